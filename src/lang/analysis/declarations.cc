#include "lang/analysis/declarations.h"

#include <algorithm>

#include "lang/diagnostic.h"

namespace boardtap::lang {
namespace {

bool is_shipped(const syntax::File& file) { return file.source->origin == Origin::Shipped; }

template <class T>
bool is_visible(const Declared<T>& declared, const syntax::File& from, bool only_shipped) {
  if (declared.file == &from) return true;
  return !declared.item->is_private && (!only_shipped || is_shipped(*declared.file));
}

template <class Table>
std::vector<std::string_view> names_in(const Table& table, const syntax::File& from) {
  std::vector<std::string_view> names;
  for (const auto& [name, all] : table) {
    const bool is_internal = name.starts_with("__");
    if (std::ranges::any_of(all, [&](const auto& declared) {
          return is_internal ? declared.file == &from : is_visible(declared, from, false);
        })) {
      names.push_back(name);
    }
  }
  return names;
}

}  // namespace

Declarations::Declarations(const Parsed& parsed) : script_(parsed.script) {
  add(parsed.script);
  for (const syntax::File& file : parsed.library) add(file);
}

void Declarations::add(const syntax::File& file) {
  for (const syntax::Global& global : file.globals) {
    auto& all = globals_[global.name];
    if (!all.empty() && all.back().file == &file) {
      throw ScriptError(global.location,
                        "the global " + in_quotes(global.name) + " is declared twice",
                        {note_at(all.back().item->location, "it is first declared here")});
    }
    all.push_back({&global, &file});
  }
  for (const syntax::Function& function : file.functions) {
    functions_[function.name].push_back({&function, &file});
  }
  for (const syntax::Alias& alias : file.aliases) {
    for (const ProbePoint& name : alias.names) {
      auto& all = aliases_.try_emplace(to_string(name), AliasName{&name, shape_of(name)})
                      .first->second.definitions;
      const bool is_replaced =
          !all.empty() && all.back().file != &file && all.back().file != &script_;
      if (!is_replaced) all.push_back({&alias, &file});
    }
  }
}

Declared<syntax::Global> Declarations::global(std::string_view name, const syntax::File& from,
                                              bool in_function) const {
  const auto entry = globals_.find(name);
  if (entry == globals_.end()) return {};
  Declared<syntax::Global> found;
  for (const auto& declared : entry->second) {
    if (declared.file == &from) return declared;
    if (found.item == nullptr && is_visible(declared, from, in_function && is_shipped(from))) {
      found = declared;
    }
  }
  return found;
}

std::vector<Declared<syntax::Function>> Declarations::functions(std::string_view name,
                                                                const syntax::File& from) const {
  const auto entry = functions_.find(name);
  if (entry == functions_.end()) return {};
  std::vector<Declared<syntax::Function>> found = entry->second;
  std::erase_if(found, [&](const auto& each) { return !is_visible(each, from, is_shipped(from)); });
  return found;
}

std::vector<std::string_view> Declarations::global_names() const {
  return names_in(globals_, script_);
}

std::vector<std::string_view> Declarations::function_names() const {
  return names_in(functions_, script_);
}

}  // namespace boardtap::lang
