#include "agent/vm/interpreter.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>

#include "agent/vm/arithmetic.h"
#include "agent/vm/errors.h"
#include "agent/vm/histogram.h"
#include "agent/vm/intrinsics.h"
#include "agent/vm/printf.h"
#include "agent/vm/text.h"

namespace boardtap::agent {
namespace {

using wire::Instruction;
using wire::Opcode;

// Registers and cursors, in all the calls under way.
constexpr size_t kMaxStack = 1 << 21;

// The compiler puts a Step in every loop and function, but the plan is not trusted to have them.
// So calls and jumps back are counted too, against a limit that compiled code does not reach.
constexpr int64_t kLapsPerAction = 16;
constexpr int64_t kSpareLaps = 4096;
// The environment has its say once in 1,024 actions.
constexpr int64_t kLookMask = 1023;

// Where a `foreach` has got to. It holds keys, so the array can safely change under it.
struct Cursor {
  std::vector<PackedKey> keys;
  size_t next = 0;
};

struct Frame {
  const wire::Function* function;
  size_t first_register;
  size_t first_cursor;
  uint32_t current = 0;  // The instruction being run, which in a caller is its Call.
  uint32_t next = 0;
};

// A file's handler is like an end probe in that it reports on whole arrays.
bool may_run_long(const wire::Site& site) {
  return is_interruptible(site.trigger()) || site.as<wire::ProcfsFile>() ||
         site.as<wire::StandardInput>();
}

// One run of a handler. Calls nest on `frames_`, not on the C++ stack.
class Interpreter {
 public:
  Interpreter(LoadedPlan& loaded, const wire::Site& site, Event& event)
      : loaded_(loaded),
        limits_(loaded.plan.limits),
        hit_{loaded.environment, event, site, limits_.string_size - 1, loaded.random_state,
             loaded.plan.calls},
        action_limit_(may_run_long(site) ? limits_.interruptible_actions : limits_.actions),
        actions_left_(action_limit_),
        laps_left_(actions_left_ * kLapsPerAction + kSpareLaps) {}

  std::optional<HandlerError> run(const wire::Function& function) {
    push_frame(function);
    while (!frames_.empty()) {
      Frame& frame = frames_.back();
      frame.current = frame.next++;
      execute(frame.function->code[frame.current]);
      if (error_) unwind();
    }
    return std::move(error_);
  }

 private:
  void execute(const Instruction& in) {
    Value& result = registers_[in.a];
    switch (in.op) {
      case Opcode::Number:
        result.number = static_cast<int64_t>(uint64_t{in.c} << 32 | in.b);
        return;
      case Opcode::String:
        result.text = loaded_.plan.bytecode.strings[in.c];
        return;
      case Opcode::CopyNumber:
        result.number = registers_[in.b].number;
        return;
      case Opcode::CopyString:
        result.text = registers_[in.b].text;
        return;
      case Opcode::CompareText:
        result.number = evaluate(static_cast<Opcode>(in.d),
                                 registers_[in.b].text.compare(registers_[in.c].text), 0);
        return;
      case Opcode::Concat:
        return set_text(result, registers_[in.b].text + registers_[in.c].text);
      case Opcode::Jump:
        return jump(in.c);
      case Opcode::JumpIfZero:
        if (registers_[in.b].number == 0) jump(in.c);
        return;
      case Opcode::Step:
        return spend(actions_left_);
      case Opcode::Return:
        return return_from_call(std::move(registers_[in.b]));
      case Opcode::StartForeach:
        return start_foreach(in);
      case Opcode::NextEntry:
        return next_entry(in);
      case Opcode::Call:
        return call(in);
      case Opcode::Intrinsic:
        return call_intrinsic(in);
      case Opcode::Print:
        return hit_.environment.print(render(loaded_.formats[in.c], registers_ + in.b));
      case Opcode::Format:
        return set_text(result, render(loaded_.formats[in.c], registers_ + in.b));
      case Opcode::Match:
        return match(in);
      case Opcode::Captured:
        return read_captured(in);
      case Opcode::Load:
      case Opcode::Store:
      case Opcode::Increase:
      case Opcode::Sample:
      case Opcode::Has:
      case Opcode::Delete:
        return access(in, *loaded_.tables[in.c]);
      case Opcode::Extract:
      case Opcode::Bucket:
      case Opcode::PrintHistogram:
      case Opcode::FormatHistogram:
        return read_statistic(in, *loaded_.tables[in.c]);
      default:
        return arithmetic(in);
    }
  }

  void set_text(Value& result, std::string text) const {
    cut(text, hit_.longest_string);
    result.text = std::move(text);
  }

  void set_value(Value& result, Value value) const {
    result.number = value.number;
    set_text(result, std::move(value.text));
  }

  // Only what was made from a backtrace can be over the limit.
  void load(Value& result, Value value) {
    if (value.text.size() > hit_.longest_string) hit_.allow_backtraces();
    result = std::move(value);
  }

  void arithmetic(const Instruction& in) {
    const int64_t right = registers_[in.c].number;
    if (right == 0 && (in.op == Opcode::Divide || in.op == Opcode::Modulo)) {
      return fail(division_by_zero(in.place));
    }
    registers_[in.a].number = evaluate(in.op, registers_[in.b].number, right);
  }

  // The innermost place that is known.
  wire::Place place() const {
    for (size_t depth = frames_.size(); depth > 0; --depth) {
      const Frame& frame = frames_[depth - 1];
      const wire::Place found = frame.function->code[frame.current].place;
      if (found != wire::kNoPlace) return found;
    }
    return wire::kNoPlace;
  }

  void fail(HandlerError error) {
    if (error.place == wire::kNoPlace) error.place = place();
    error_ = std::move(error);
  }

  void spend(int64_t& budget) {
    if ((--budget & kLookMask) == kLookMask) look_at(budget);  // As it is for -1.
  }

  void look_at(int64_t budget) {
    if (budget >= 0 && !loaded_.environment.must_cut_short(hit_.site)) return;
    fail(budget >= 0 ? cut_short() : too_many_actions(action_limit_, may_run_long(hit_.site)));
    frames_.clear();  // No `try` may catch this, or a loop around one would never end.
  }

  // Continues at the innermost `catch`, or ends the run.
  void unwind() {
    for (; !frames_.empty(); pop_frame()) {
      Frame& frame = frames_.back();
      for (const wire::Catch& entry : frame.function->catches) {
        if (frame.current < entry.begin || frame.current >= entry.end) continue;
        if (error_ && entry.message_register != wire::kNoRegister) {
          set_text(registers_[entry.message_register], std::move(error_->message));
        }
        error_.reset();
        frame.next = entry.target;
        return;
      }
    }
  }

  void jump(uint32_t target) {
    Frame& frame = frames_.back();
    frame.next = target;
    if (target <= frame.current) spend(laps_left_);
  }

  void push_frame(const wire::Function& function) {
    const size_t first = stack_.size();
    frames_.push_back({&function, first, cursors_.size()});
    stack_.resize(first + function.registers);
    cursors_.resize(cursors_.size() + function.foreach_loops.size());
    registers_ = &stack_[first];
  }

  void pop_frame() {
    stack_.resize(frames_.back().first_register);
    cursors_.resize(frames_.back().first_cursor);
    frames_.pop_back();
    if (!frames_.empty()) registers_ = &stack_[frames_.back().first_register];
  }

  void call(const Instruction& in) {
    const wire::Function& callee = loaded_.plan.bytecode.functions[in.c];
    spend(laps_left_);
    if (error_) return;
    if (frames_.size() > limits_.nesting) return fail(too_deep(limits_.nesting));
    if (stack_.size() + cursors_.size() > kMaxStack) return fail(out_of_stack());
    const size_t arguments = frames_.back().first_register + in.b;
    push_frame(callee);
    std::move(stack_.data() + arguments, stack_.data() + arguments + callee.parameters, registers_);
  }

  void return_from_call(Value value) {
    pop_frame();
    if (frames_.empty()) return;
    const Frame& caller = frames_.back();
    registers_[caller.function->code[caller.current].a] = std::move(value);
  }

  void call_intrinsic(const Instruction& in) {
    const auto id = static_cast<wire::Intrinsic>(in.c);
    // Only a warning needs its place at once, and finding it can take a walk up the calls.
    IntrinsicCall call{hit_, id, registers_ + in.b,
                       id == wire::Intrinsic::Warn ? place() : in.place};
    implementation_of(id)(call);
    if (call.ends_handler) return frames_.clear();
    if (call.error) return fail(std::move(*call.error));
    set_value(registers_[in.a], std::move(call.result));
  }

  void match(const Instruction& in) {
    const wire::Pattern& pattern = loaded_.patterns[in.c];
    hit_.matched_subject = registers_[in.b].text;
    const bool found = pattern.matches(hit_.matched_subject);
    hit_.matched_pattern = found ? &pattern : nullptr;
    registers_[in.a].number = found;
  }

  void read_captured(const Instruction& in) {
    Value value;
    HandlerError error;
    if (!hit_.event.captured(in.c, registers_[in.b].number, value, error)) {
      return fail(std::move(error));
    }
    set_value(registers_[in.a], std::move(value));
  }

  void start_foreach(const Instruction& in) {
    const Frame& frame = frames_.back();
    const wire::ForeachLoop& loop = frame.function->foreach_loops[in.c];
    const Value* keys = registers_ + in.b;
    const int64_t asked = loop.limited ? keys[loop.key_registers.size()].number : INT64_MAX;
    const auto limit = static_cast<size_t>(std::clamp<int64_t>(asked, 0, UINT32_MAX));
    cursors_[frame.first_cursor + in.c] = {loaded_.tables[loop.global]->select(loop, keys, limit)};
  }

  void next_entry(const Instruction& in) {
    const Frame& frame = frames_.back();
    const wire::ForeachLoop& loop = frame.function->foreach_loops[in.c];
    Table& table = *loaded_.tables[loop.global];
    Cursor& cursor = cursors_[frame.first_cursor + in.c];
    while (cursor.next < cursor.keys.size()) {
      const Entry* entry = table.find_packed(cursor.keys[cursor.next++]);
      if (entry == nullptr) continue;
      for (size_t i = 0; i < loop.key_registers.size(); ++i) {
        load(registers_[loop.key_registers[i]], table.key_of(*entry, i));
      }
      if (loop.value_register != wire::kNoRegister)
        load(registers_[loop.value_register], entry->value);
      return;
    }
    cursor = {};
    jump(in.d);
  }

  void access(const Instruction& in, Table& table) {
    const Value* keys = registers_ + in.b;
    if (in.op == Opcode::Load) {
      const Entry* entry = table.find(keys);
      load(registers_[in.a], entry != nullptr ? entry->value : Value{});
    } else if (in.op == Opcode::Has) {
      registers_[in.a].number = table.has(keys, in.d);
    } else if (in.op == Opcode::Delete) {
      table.erase(keys, in.d);
    } else {
      const Value& value = keys[table.global().keys.size()];
      const bool fitted = in.op == Opcode::Store      ? table.store(keys, value)
                          : in.op == Opcode::Increase ? table.increase(keys, value.number)
                                                      : table.sample(keys, value.number);
      if (!fitted) fail(array_full(table.global(), in.place));
    }
  }

  void read_statistic(const Instruction& in, Table& table) {
    const wire::Global& global = table.global();
    const Entry* entry = table.find(registers_ + in.b);
    const Statistic* statistic = entry != nullptr ? entry->statistic.get() : nullptr;
    if (in.op == Opcode::Extract) return extract(in, global, statistic);
    if (statistic == nullptr) return fail(empty_statistic(global));

    const std::span<const int64_t> buckets = statistic->buckets(in.d);
    if (in.op == Opcode::Bucket) {
      const int64_t bucket = registers_[in.b + global.keys.size()].number;
      if (bits(bucket) >= buckets.size()) return fail(no_such_bucket(bucket, buckets.size()));
      registers_[in.a].number = buckets[static_cast<size_t>(bucket)];
      return;
    }
    std::string chart = draw_histogram(global.histograms[in.d], buckets, limits_.histogram_elision);
    if (in.op == Opcode::PrintHistogram) return hit_.environment.print(chart);
    set_text(registers_[in.a], std::move(chart));
  }

  void extract(const Instruction& in, const wire::Global& global, const Statistic* statistic) {
    const auto extractor = static_cast<wire::Extractor>(in.d);
    if (statistic == nullptr && extractor != wire::Extractor::Count &&
        extractor != wire::Extractor::Sum) {
      return fail(empty_statistic(global));
    }
    const std::optional<int64_t> value = statistic != nullptr ? statistic->extract(extractor) : 0;
    if (!value) return fail(variance_overflow(global));
    registers_[in.a].number = *value;
  }

  LoadedPlan& loaded_;
  const wire::Limits& limits_;
  Hit hit_;
  const uint32_t action_limit_;
  int64_t actions_left_;
  int64_t laps_left_;
  std::vector<Frame> frames_;
  std::vector<Value> stack_;
  std::vector<Cursor> cursors_;
  Value* registers_ = nullptr;  // The innermost call's part of `stack_`.
  std::optional<HandlerError> error_;
};

}  // namespace

std::optional<HandlerError> interpret(LoadedPlan& loaded, const wire::Handler& handler,
                                      Event& event) {
  return Interpreter(loaded, handler.site, event)
      .run(loaded.plan.bytecode.functions[handler.function]);
}

}  // namespace boardtap::agent
