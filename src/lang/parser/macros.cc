#include "lang/parser/macros.h"

#include <utility>

#include "lang/parser/lexer.h"
#include "lang/parser/library_folders.h"
#include "lang/parser/preprocessor.h"

namespace boardtap::lang::parser {

bool is_macro_file(const Source& source) {
  return source.origin != Origin::Script && source.name.ends_with(".stpm");
}

void skip_library_file(const Source& source, const ScriptError& fault, Warnings& warnings) {
  if (source.origin != Origin::Included) throw ScriptError(fault.diagnostic());
  Diagnostic warning = fault.diagnostic();
  warning.message = "skipping the library file " + in_quotes(source.name) + ": " + warning.message;
  warnings.push_back(std::move(warning));
}

Environment::Environment(const Options& options, Sources& sources, Warnings& warnings)
    : options_(options), sources_(sources), warnings_(warnings) {
  for (const Source& source : options.library) {
    if (is_macro_file(source)) files_.push_back({&source});
  }
}

const Macro* Environment::library_macro(std::string_view name) {
  if (const auto known = found_.find(name); known != found_.end()) return known->second;
  for (File& file : files_) {
    if (!file.started && file.source->text.find(name) != std::string::npos) read(file);
    if (const auto macro = file.macros.find(name); macro != file.macros.end()) {
      return found_[macro->first] = &macro->second;
    }
  }
  return nullptr;
}

std::vector<std::string> Environment::library_macro_names() const {
  std::vector<std::string> names;
  for (const File& file : files_) {
    Scanner scanner(*file.source);
    try {
      for (Token token = scanner.next(); token.kind != TokenKind::End; token = scanner.next()) {
        if (token.is("@define")) names.push_back("@" + std::string(scanner.next().text));
      }
    } catch (const ScriptError&) {
      continue;  // The names are only for a suggestion.
    }
  }
  return names;
}

void Environment::read(File& file) {
  file.started = true;
  if (!is_for_board(*file.source, options_)) return;
  try {
    Preprocessor preprocessor(sources_.add(*file.source), *this);
    const Token token = preprocessor.next();
    if (token.kind != TokenKind::End) {
      unexpected(token, "'@define'", {"a .stpm file holds only macros: move this to a .stp file"});
    }
    file.macros = preprocessor.take_macros();
  } catch (const ScriptError& fault) {
    skip_library_file(*file.source, fault, warnings_);
  }
}

}  // namespace boardtap::lang::parser
