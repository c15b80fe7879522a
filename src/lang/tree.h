// Expressions and statements. The parser makes them, and later passes fill in names and types.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/operators.h"
#include "lang/source.h"
#include "wire/plan/bytecode.h"
#include "wire/plan/globals.h"
#include "wire/plan/intrinsics.h"

namespace boardtap::lang {

using wire::Type;

enum class Operator : uint8_t {
  None,
  // Unary. A unary + is Plus.
  Plus,
  Negate,
  Not,
  Complement,
  BOARDTAP_BINARY_OPERATORS,
  And,  // && and || evaluate their right side only if they must, and give 0 or 1.
  Or,
};

using wire::Extractor;

// The comments give `args` in brackets. VARIABLE is a Local, or a Global with all its keys.
enum class ExprKind : uint8_t {
  Number,  // `number`
  String,  // `text`
  Any,     // A * in place of a key, or a part of a statement that was left out
  Local,   // Local `index`, named `text`
  Global,  // (keys...) of global `index`, named `text`. No keys for a scalar or a whole array.

  Unary,        // (a) by `op`
  Binary,       // (a, b) by `op`
  Conditional,  // (condition, then, else)
  Assign,       // (VARIABLE, value) -> the new value. `op` is None, or the X of X=.
  Prefix,       // (VARIABLE) -> the new value. `op` is Add for ++ and Subtract for --.
  Postfix,      // (VARIABLE) -> the old value
  Sample,       // (Global, value) -> the value: <<<
  Match,        // (string) against the regular expression `text`. `op` is Not for !~.
  In,           // (Global, whose keys may be Any)

  Call,       // (arguments...) of function `index`, named `text`
  Intrinsic,  // (arguments...) of wire::Intrinsic `index`
  // (arguments...) by the printf format `text`, which the whole print family comes down to. Its
  // type is Void, or String for the sprint forms.
  Print,
  PrintHistogram,  // (Histogram). Void, or String for the sprint forms.
  Extract,         // (Global) -> Extractor `index`
  Histogram,       // (Global): the global's histogram `index`. Never a value by itself.
  Bucket,          // (Histogram, bucket)

  // The rest mean something only at a site. They are numbers unless it says otherwise.
  Context,        // The variable `text`, written with its $: "$count", "$return"
  ContextText,    // A string: `text` is "$$vars", "$$parms" or the like. `number` as for Pretty.
  Var,            // @var(`text`, `module`)
  Cast,           // (address): @cast(address, `text`, `module`)
  Member,         // (a) -> `text`, where a is one of these, or any number with a remembered type
  Element,        // (a, index): a[index]
  AddressOf,      // (a): &a
  Pretty,         // (a) -> string. `number` is 1 for a$, and 2 for a$$.
  Entry,          // (a), of a's type. It uses no local.
  Defined,        // (a), which is not evaluated
  ChooseDefined,  // (a, b), of their type: @defined(a) ? a : b
  Dereference,    // (address) -> `number` bytes. `text` is "@kderef" or "@uderef".
  Register,       // DWARF register `number`. `text` is "@kregister" or "@uregister".

  // Only the parser makes these. A typed program has none.
  Name,        // (keys...) of the variable `text`
  ProbeWrite,  // (a): @probewrite(a)
};

struct Expr {
  ExprKind kind = ExprKind::Any;
  Operator op = Operator::None;
  Type type = Type::Void;
  uint16_t depth = 1;  // Of the tree from here down, as parsed.
  uint32_t index = 0;
  int64_t number = 0;
  std::string text;
  std::string module;  // Var and Cast. Empty if the script gives none.
  std::vector<Expr> args;
  Location location;

  // Whether it is any of these kinds or intrinsics.
  bool is(ExprKind which) const { return kind == which; }
  bool is(wire::Intrinsic id) const {
    return is(ExprKind::Intrinsic) && index == static_cast<uint32_t>(id);
  }
  bool is(auto first, auto second, auto... more) const { return is(first) || is(second, more...); }
  bool is_any() const { return kind == ExprKind::Any; }
  bool is_probed_data() const {
    return is(ExprKind::Context, ExprKind::Var, ExprKind::Cast, ExprKind::Member,
              ExprKind::Element);
  }
};

// The comments give `exprs` in brackets, then `body` in braces.
enum class StmtKind : uint8_t {
  Block,       // {statements...}
  Expression,  // (a)
  If,          // (condition) {then, else}. A missing else is an empty Block.
  Loop,        // (start, condition, step) {body}: for and while. Each of the three may be Any.
  Foreach,     // (array, limit, value, keys...) {body}. See the accessors below.
  Break,
  Continue,
  Return,    // (value), or () in a function of type Void
  Next,      // Leaves the handler. In a function, continues after the enclosing Overload.
  Delete,    // (Local, or Global with no keys or with keys that may be Any)
  Try,       // (VARIABLE for the message, or Any) {body, handler}
  Overload,  // {body}: one definition of a function that uses `next`. Always ends in a Return.
};

struct Sort {
  using By = wire::ForeachLoop::Order;
  By by = By::None;
  bool descending = false;
  bool names_extractor = false;
  Extractor extractor = Extractor::Count;  // By::Value of statistics
  uint32_t key = 0;                        // By::Key
};

struct Stmt {
  StmtKind kind = StmtKind::Block;
  uint16_t depth = 1;
  Sort sort;  // Foreach
  std::vector<Expr> exprs;
  std::vector<Stmt> body;
  Location location;

  // A Global with no keys or with a slice's keys, which may be Any; or a Histogram, whose one key
  // is the bucket.
  const Expr& foreach_array() const { return exprs[0]; }
  const Expr& foreach_limit() const { return exprs[1]; }  // Or Any.
  const Expr& foreach_value() const { return exprs[2]; }  // Or Any. Once typed, a Local.
  // Once typed, each is a Local.
  std::span<const Expr> foreach_keys() const { return std::span(exprs).subspan(3); }

  bool is(auto... kinds) const { return ((kind == kinds) || ...); }
  bool is_empty() const { return kind == StmtKind::Block && body.empty(); }
};

}  // namespace boardtap::lang
