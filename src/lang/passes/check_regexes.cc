// Refuses a regular expression that the board could not run.
#include <fmt/core.h>

#include <set>
#include <string_view>

#include "lang/analysis/visit.h"
#include "lang/passes/passes.h"
#include "wire/runtime/pattern.h"

namespace boardtap::lang {

void check_regexes(Program& program, const PassContext&) {
  // The agent keeps them all compiled.
  constexpr size_t kMaxPatterns = 1000;
  std::set<std::string_view> checked;
  each_body(program, [&](const Body& body) {
    each_expr(body.code, [&](const Expr& expr) {
      if (expr.kind != ExprKind::Match || !checked.insert(expr.text).second) return;
      if (checked.size() > kMaxPatterns) {
        throw ScriptError(expr.location,
                          fmt::format("the script has over {} regular expressions", kMaxPatterns));
      }
      const Result<wire::Pattern> pattern = wire::Pattern::compile(expr.text);
      if (pattern) return;
      throw ScriptError(expr.location, printable(pattern.error().message),
                        Failure(pattern.error()).notes());
    });
  });
}

}  // namespace boardtap::lang
