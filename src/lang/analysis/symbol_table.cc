#include "lang/analysis/symbol_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/intern.h"
#include "base/near_names.h"
#include "lang/analysis/printing.h"
#include "lang/analysis/visit.h"
#include "lang/diagnostic.h"

namespace boardtap::lang {
namespace {

[[noreturn]] void fail_unknown(const Expr& call, const Declarations& declarations) {
  NearNames near(call.text);
  for (const std::string_view name : declarations.function_names()) near.consider(name);
  for (const std::string_view name : kPrintFamily) near.consider(name);
  throw ScriptError(call.location, "no function " + in_quotes(call.text),
                    did_you_mean(near.best()));
}

[[noreturn]] void fail_arity(const Expr& call, const Overloads& all) {
  std::set<size_t> arities;
  for (const auto& each : all) arities.insert(each.item->parameters.size());
  std::string counts;
  for (const size_t arity : arities) {
    if (!counts.empty()) counts += arity == *arities.rbegin() ? " or " : ", ";
    counts += std::to_string(arity);
  }
  throw ScriptError(call.location,
                    fmt::format("{} takes {} argument{}, but is given {}", in_quotes(call.text),
                                counts, counts == "1" ? "" : "s", call.args.size()),
                    {note_at(all[0].item->location, "it is defined here")});
}

}  // namespace

bool uses_next(const syntax::Function& function) {
  bool found = false;
  each_stmt(function.body, [&](const Stmt& stmt) { found = found || stmt.kind == StmtKind::Next; });
  return found;
}

std::optional<uint32_t> SymbolTable::global(const std::string& name, const syntax::File& from,
                                            bool in_function) {
  const Declared<syntax::Global> declared = declarations_.global(name, from, in_function);
  if (declared.item == nullptr) return std::nullopt;
  add_file(*declared.file);
  return intern(declared.item, global_numbers_, globals_);
}

uint32_t SymbolTable::function(const Expr& call, const syntax::File& from) {
  const std::tuple key(call.text, call.args.size(), &from);
  if (const auto known = calls_.find(key); known != calls_.end()) return known->second;
  const Overloads found = overloads(call, from);
  for (const auto& definition : found) add_file(*definition.file);
  return calls_[key] = intern(found, function_numbers_, functions_);
}

void SymbolTable::add_file(const syntax::File& file) {
  if (std::ranges::find(files_, &file) == files_.end()) files_.push_back(&file);
}

Overloads SymbolTable::overloads(const Expr& call, const syntax::File& from) const {
  const Overloads all = declarations_.functions(call.text, from);
  if (all.empty()) fail_unknown(call, declarations_);
  Overloads fit = all;
  std::erase_if(fit,
                [&](const auto& each) { return each.item->parameters.size() != call.args.size(); });
  if (fit.empty()) fail_arity(call, all);
  if (std::ranges::any_of(fit, [](const auto& each) { return each.item->is_private; })) {
    std::erase_if(fit, [&](const auto& each) { return each.file != &from; });
  }
  std::ranges::stable_sort(fit, {}, [](const auto& each) { return each.item->priority; });
  const auto last = std::ranges::find_if(fit, [](auto& each) { return !uses_next(*each.item); });
  if (last != fit.end()) fit.erase(last + 1, fit.end());
  return fit;
}

}  // namespace boardtap::lang
