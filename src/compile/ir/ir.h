// The intermediate representation: a script as trees of a few operations, with every name resolved
// and every $variable turned into reads of registers and memory.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "wire/plan/bytecode.h"
#include "wire/plan/globals.h"
#include "wire/plan/intrinsics.h"
#include "wire/plan/limits.h"
#include "wire/plan/plan.h"

namespace boardtap::compile::ir {

using wire::Extractor;
using wire::Type;

// Arguments are evaluated from left to right. Numbers are 64 bits wide and wrap around.
// KEYS stands for one argument per key of the global, and none for a scalar.
enum class Op : uint8_t {
  Number,    // `number`
  String,    // `text`, already cut to the string limit
  Local,     // local `index`, which starts as 0 or ""
  SetLocal,  // (value) -> void

  // (a, b). Divide and Modulo fail when b is 0, and Concat is cut to the string limit.
  BOARDTAP_BINARY_OPERATORS,
  Match,  // (string) against regular expression `index` -> 0 or 1, and remembers the groups

  Sequence,  // (any...) -> the last one's value, unless `type` is Void. Other values are dropped.
  If,        // (condition, then, else) -> the value of the branch taken, unless `type` is Void
  Block,     // (body) -> void. `index` is its label, unique in the function.
  Leave,     // Continues after the enclosing Block with label `index`. Only ever a statement.
  Loop,      // (body), repeated until it leaves. `number` bounds the iterations, unless it is 0.
  Foreach,  // (KEYS, limit, body) as Program::foreach_loops[index] says. KEYS and limit may be Any.
  Try,      // (body, handler) -> void. Local `index` gets the message, unless it is kNone.
  Step,     // Counts one action against the limit. No Try catches running out of them.
  Call,     // (arguments...) of Program::functions[index]
  Intrinsic,  // (arguments...) of wire::Intrinsic `index`
  Print,      // (arguments...) by Program::formats[index] -> void
  Format,     // The same -> string

  // `index` is the global.
  Any,              // The wildcard in place of a key
  Load,             // (KEYS) -> its value, or 0 or "" for a missing entry
  Store,            // (KEYS, value) -> void
  Increase,         // (KEYS, amount) -> void: a += or ++ whose value is unused
  Sample,           // (KEYS, value) -> void: <<<
  Has,              // (KEYS, which may be Any) -> 0 or 1
  Delete,           // (KEYS, which may be Any) -> void. Resets a scalar.
  Extract,          // (KEYS) -> Extractor `number`
  Bucket,           // (KEYS, bucket) -> its count in the global's histogram `number`
  PrintHistogram,   // (KEYS) -> void, for the global's histogram `number`
  FormatHistogram,  // (KEYS) -> string

  // These read the probe's context, so only the kernel can run them.
  Register,       // Word `index` of struct pt_regs, or a Tracepoint's argument, zero-extended
  Frame,          // The stack pointer at the function's entry, at its entry and its return alike
  CurrentTask,    // The address of the running task_struct
  KernelAddress,  // The run-time address of Program::anchors[`index`], plus `number`
  Field,          // `number` bytes at offset `index` of an Event's record, extended by `is_signed`
  FieldText,      // A char[`number`] there. If `number` is 0, the string that a __data_loc finds.
  ReadNumber,     // (address) -> `number` bytes, extended as `is_signed` says. Fails on a fault.
  ReadString,     // (address, most characters) -> string. Fails on a fault.

  // These join the two halves of a split handler. `index` is a slot of the record.
  Capture,   // Kernel: (key, value) -> the value, which also goes into the record, as does a fault
  Captured,  // VM: (key) -> what Capture saw, or its failure
  Keep,      // Kernel: the VM has work to do for this hit, so the record must be sent
};

inline constexpr uint32_t kNone = UINT32_MAX;

struct Node {
  Op op = Op::Sequence;
  Type type = Type::Void;  // Of its value: Void, Long or String.
  std::vector<Node> args;
  uint32_t index = 0;
  int64_t number = 0;
  std::string text;
  bool is_signed = false;  // ReadNumber and Field
  bool user = false;       // ReadNumber and ReadString: the address is in the current process.
  wire::Place place = wire::kNoPlace;
  bool is_certain = false;  // ReadNumber: the memory is known to be there.

  // Whether it is any of these operations or intrinsics.
  bool is(Op which) const { return op == which; }
  bool is(wire::Intrinsic id) const {
    return is(Op::Intrinsic) && index == static_cast<uint32_t>(id);
  }
  bool is(auto first, auto second, auto... more) const { return is(first) || is(second, more...); }
};

// Its registers are locals. The back end sets `given` and `limited` from the Foreach node.
using wire::ForeachLoop;

struct Function {
  std::string name;
  uint32_t parameters = 0;  // The first locals.
  std::vector<Type> locals;
  Node body;  // Its value is the result.
};

struct Handler {
  wire::Site site;
  Function code;
  wire::Place place = wire::kNoPlace;  // Of its probe point.
  // On a tracepoint of system calls: it acts for no other numbers. Empty if it may act for any.
  std::vector<int32_t> call_numbers;

  // Where to report a fault of one of its nodes.
  wire::Place place_of(const Node& node) const {
    return node.place != wire::kNoPlace ? node.place : place;
  }
};

struct Program {
  wire::Limits limits;
  std::vector<wire::Global> globals;
  std::vector<wire::Anchor> anchors{wire::Anchor{}};  // Starts with wire::kTextAnchor.
  std::vector<Function> functions;
  std::vector<Handler> handlers;      // In script order.
  std::vector<std::string> formats;   // printf formats. The whole print family comes down to these.
  std::vector<std::string> patterns;  // POSIX extended regular expressions.
  std::vector<ForeachLoop> foreach_loops;
};

}  // namespace boardtap::compile::ir

// Nearly every file of the compiler names these.
namespace boardtap::compile {
using ir::Node;
using ir::Op;
using ir::Type;
using wire::Intrinsic;
}  // namespace boardtap::compile
