// The program that the agent's VM runs: functions of instructions over numbered registers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/operators.h"

namespace boardtap::wire {

// Each call has registers of its own, which start as 0 and "". The result goes to register `a`,
// which an instruction that fails leaves alone. There is no operand stack and `try` is a table, so
// leaving a loop or a `try`, even in the middle of an expression, is a plain jump.
enum class Opcode : uint8_t {
  Number,      // The low 32 bits are b, and the high ones c.
  String,      // Bytecode::strings[c]
  CopyNumber,  // Register b
  CopyString,

  BOARDTAP_BINARY_OPERATORS,  // Registers b and c
  CompareText,                // Registers b and c, by the comparison whose Opcode is d

  Jump,          // To instruction c
  JumpIfZero,    // To instruction c, if register b is 0
  Step,          // Counts one action.
  Return,        // Register b
  StartForeach,  // Function::foreach_loops[c], with keys and then a limit in the registers from b
  NextEntry,     // Function::foreach_loops[c]: sets its registers, or jumps to instruction d at the
                 // end.

  // The arguments are in the registers from b, which a Call uses up.
  Call,       // Bytecode::functions[c]
  Intrinsic,  // wire::Intrinsic c
  Print,      // Bytecode::formats[c]
  Format,
  Match,     // Bytecode::patterns[c]
  Captured,  // Slot c of the event

  // Global c, with its keys and then any other argument in the registers from b
  Load,
  Store,
  Increase,
  Sample,
  Has,      // d is a KeySet.
  Delete,   // d is a KeySet.
  Extract,  // d is an Extractor.
  Bucket,   // d is one of the global's histograms, here and below.
  PrintHistogram,
  FormatHistogram,
};

enum class Extractor : uint8_t { Count, Sum, Min, Max, Average, Variance };

// Bit N says that key N is given. The others are wildcards, and their registers are ignored.
using KeySet = uint32_t;
inline constexpr uint32_t kMaxKeys = 31;
inline constexpr uint32_t kMaxRegisters = 1 << 17;
inline constexpr uint32_t kNoRegister = UINT32_MAX;

struct Instruction {
  Opcode op = Opcode::Step;
  uint32_t a = 0;
  uint32_t b = 0;
  uint32_t c = 0;
  uint32_t d = 0;
  uint32_t place = 0;  // A wire::Place. With none, an error is placed at the call.
};

// A failure in instructions [begin, end) continues at `target`, which comes after them.
struct Catch {
  uint32_t begin = 0;
  uint32_t end = 0;
  uint32_t target = 0;
  uint32_t message_register = kNoRegister;
};

// One `foreach`.
struct ForeachLoop {
  enum class Order : uint8_t { None, Key, Value };
  uint32_t global = 0;
  KeySet given = 0;
  bool limited = false;
  std::vector<uint32_t> key_registers;
  uint32_t value_register = kNoRegister;
  Order order = Order::None;
  uint32_t sort_key = 0;                   // Order::Key: which one.
  Extractor extractor = Extractor::Count;  // Order::Value of statistics: what to compare.
  bool descending = false;
};

struct Function {
  uint32_t parameters = 0;  // The first registers.
  uint32_t registers = 0;
  std::vector<Instruction> code;  // Ends with a Return.
  std::vector<Catch> catches;     // Inner ones come first.
  std::vector<ForeachLoop> foreach_loops;
};

struct Bytecode {
  std::vector<Function> functions;
  std::vector<std::string> strings;
  std::vector<std::string> formats;
  std::vector<std::string> patterns;
};

}  // namespace boardtap::wire
