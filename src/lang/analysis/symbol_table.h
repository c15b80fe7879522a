// Numbers the globals, functions and library files that a script uses, as their names are met.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "lang/analysis/declarations.h"

namespace boardtap::lang {

// The definitions that a call may run, in the order that `next` leads through them.
using Overloads = std::vector<Declared<syntax::Function>>;

bool uses_next(const syntax::Function& function);

class SymbolTable {
 public:
  explicit SymbolTable(const Declarations& declarations) : declarations_(declarations) {
    add_file(declarations.script());
  }

  const Declarations& declarations() const { return declarations_; }

  std::optional<uint32_t> global(const std::string& name, const syntax::File& from,
                                 bool in_function);
  // Throws if `call` fits no function.
  uint32_t function(const Expr& call, const syntax::File& from);
  void add_file(const syntax::File& file);

  // These grow, and what is in them keeps its place.
  const std::vector<const syntax::Global*>& globals() const { return globals_; }
  const std::vector<Overloads>& functions() const { return functions_; }
  const std::vector<const syntax::File*>& files() const { return files_; }

 private:
  Overloads overloads(const Expr& call, const syntax::File& from) const;

  const Declarations& declarations_;
  std::vector<const syntax::Global*> globals_;
  std::vector<Overloads> functions_;
  std::vector<const syntax::File*> files_;
  std::map<const syntax::Global*, uint32_t> global_numbers_;
  std::map<Overloads, uint32_t> function_numbers_;
  std::map<std::tuple<std::string, size_t, const syntax::File*>, uint32_t> calls_;
};

}  // namespace boardtap::lang
