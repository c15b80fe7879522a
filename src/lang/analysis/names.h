// Resolves the names in the code of one function or handler, and checks what stands where.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "lang/analysis/symbol_table.h"
#include "lang/program.h"

namespace boardtap::lang {

class NameResolver {
 public:
  // Says for @probewrite whether the probe writes a variable.
  using WriteTest = std::function<bool(const std::string& name)>;

  // Adds to `locals`, with Void for a type that is not declared.
  NameResolver(SymbolTable& symbols, std::vector<Local>& locals, bool in_function)
      : symbols_(symbols), locals_(locals), in_function_(in_function) {}

  // A local that hides any global of its name.
  Expr add_parameter(const syntax::Parameter& parameter);

  // Makes $value the text of a procfs file.
  void serve_file() { has_file_ = true; }

  // The pieces of code that one resolver is given share their locals.
  Stmt resolve(Stmt code, const syntax::File& file, WriteTest is_written = {});
  Expr resolve_condition(Expr condition, const syntax::File& file);

 private:
  void statement(Stmt& stmt);
  void foreach_statement(Stmt& stmt);
  void value(Expr& expr);
  void values(std::vector<Expr>& exprs);
  void call(Expr& expr);
  bool intrinsic(Expr& expr);
  bool file_text(Expr& expr);
  void probe_write(Expr& expr);
  void defined(Expr& expr);
  void entry(Expr& expr);
  void read(Expr& expr);
  void one_variable(Expr& expr);
  void variable(Expr& expr);
  void statistic(Expr& expr);
  void global(Expr& expr, const char* what);
  bool find_global(Expr& expr);
  Expr add_local(const std::string& name, const Location& location, Type type = Type::Void);

  SymbolTable& symbols_;
  std::vector<Local>& locals_;
  bool in_function_;
  bool has_file_ = false;
  std::map<std::string, uint32_t> parameters_;
  std::map<std::string, uint32_t> named_;
  const syntax::File* file_ = nullptr;
  WriteTest is_written_;
};

}  // namespace boardtap::lang
