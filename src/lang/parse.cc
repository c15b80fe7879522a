#include "lang/parse.h"

#include <utility>

#include "lang/parser/grammar.h"
#include "lang/parser/lexer.h"
#include "lang/parser/library_folders.h"
#include "lang/print_tree.h"

namespace boardtap::lang {
namespace {

syntax::File parse_script(const Source& script, parser::Environment& environment) {
  syntax::File file = parser::file(script, environment);
  if (file.probes.empty() && file.aliases.empty() && file.functions.empty() &&
      file.globals.empty()) {
    const bool blank = parser::Scanner(script).next().kind == parser::TokenKind::End;
    throw ScriptError(Location(),
                      "the script " + in_quotes(script.name) +
                          (blank ? " is empty" : " is empty after preprocessing"),
                      {"a script needs a probe, such as: probe oneshot { println(\"hello\") }"});
  }
  return file;
}

std::vector<syntax::File> parse_library(const Source& script, parser::Environment& environment,
                                        Warnings& warnings) {
  std::vector<syntax::File> files;
  for (const Source& source : environment.options().library) {
    // -I may name the directory that the script itself is in.
    const bool is_script = source.origin == Origin::Included && source.text == script.text;
    if (is_script || parser::is_macro_file(source)) continue;
    if (!parser::is_for_board(source, environment.options())) continue;
    try {
      files.push_back(parser::file(environment.sources().add(source), environment));
    } catch (const ScriptError& fault) {
      parser::skip_library_file(source, fault, warnings);
    }
  }
  return files;
}

}  // namespace

Parsed parse(Source script, const Options& options, Sources& sources, Warnings& warnings) {
  parser::Environment environment(options, sources, warnings);
  const Source& source = sources.add(std::move(script));
  return {parse_script(source, environment), parse_library(source, environment, warnings)};
}

Parsed parse_points(const std::string& points, const Options& options, Sources& sources) {
  Warnings unused;
  parser::Environment environment(options, sources, unused);
  const Source& source = sources.add(Source{"<input>", points});
  parser::Cursor cursor(source, environment);
  size_t brace_bytes = 0;
  syntax::File script{&source};
  script.probes.push_back({parser::probe_points(cursor, brace_bytes)});
  if (!cursor.at_end()) parser::unexpected(cursor.peek(), "',' or the end of the probe points");
  return {std::move(script), parse_library(source, environment, unused)};
}

Expr parse_shipped_expression(const std::string& code, const Options& options, Sources& sources) {
  Warnings unused;
  parser::Environment environment(options, sources, unused);
  parser::Cursor cursor(sources.add(Source{"<built in>", code, Origin::Shipped}), environment);
  return parser::expression(cursor);
}

std::string print_parsed(Source script, const Options& options) {
  Sources sources;
  Warnings unused;
  parser::Environment environment(options, sources, unused);
  return print_file(parse_script(sources.add(std::move(script)), environment));
}

}  // namespace boardtap::lang
