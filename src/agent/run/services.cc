#include "agent/run/services.h"

#include <algorithm>

#include "agent/kernel/facts.h"
#include "base/clock.h"
#include "linux/proc.h"

namespace boardtap::agent {
namespace {

using wire::Intrinsic;

constexpr size_t kMaxRunning = 8;
constexpr size_t kMaxWaiting = 1024;
constexpr int64_t kLastWait = 10 * kSecond;

Value process_name(int64_t pid) {
  return {0, pid > 0 && pid <= INT32_MAX ? linux::thread_name(static_cast<uint32_t>(pid)) : ""};
}

// Whether the function does, or one that it calls. `seen` has those that need no second look.
bool reads_kernel(const wire::Bytecode& bytecode, uint32_t function, std::vector<char>& seen) {
  for (std::vector<uint32_t> left{function}; !left.empty();) {
    function = left.back();
    left.pop_back();
    if (std::exchange(seen[function], 1) != 0) continue;
    for (const wire::Instruction& step : bytecode.functions[function].code) {
      if (step.op == wire::Opcode::Call) left.push_back(step.c);
      const auto which = static_cast<Intrinsic>(step.c);
      if (step.op == wire::Opcode::Intrinsic &&
          (which == Intrinsic::KernelNumber || which == Intrinsic::KernelString ||
           which == Intrinsic::CurrentTask)) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

Status Services::prepare(const wire::Plan& plan) {
  anchors_ = AnchorAddresses(plan.anchors);
  std::vector<char> seen(plan.bytecode.functions.size());
  const auto reader = std::ranges::find_if(plan.handlers, [&](const wire::Handler& handler) {
    return handler.function != wire::kNoFunction &&
           reads_kernel(plan.bytecode, handler.function, seen);
  });
  if (reader == plan.handlers.end()) return ok();
  Result<KernelMemory> made = can_probe(host_.facts(false))
                                  ? KernelMemory::create()
                                  : Error{"that needs root on an ARM board"};
  if (!made) {
    return Error{
        "probe " + reader->site.point + " reads the kernel's memory, but " + made.error().message,
        "read the value in a kernel probe, and keep it in a global"};
  }
  memory_ = std::move(*made);
  return ok();
}

Result<Value> Services::serve(Intrinsic which, const Value* arguments, Event& hit) {
  switch (which) {
    case Intrinsic::FileText:
    case Intrinsic::SetFileText:
      return hit.access_file(which, arguments);
    case Intrinsic::UserFrame:
      return Value{
          programs_.frame(arguments, static_cast<uint32_t>(hit.context(Intrinsic::Cpu).number))};
    case Intrinsic::UserSymbol:
    case Intrinsic::KeepAddress:
    case Intrinsic::KeptSymbol:
      return names_.serve(which, arguments,
                          static_cast<uint64_t>(hit.context(Intrinsic::Now).number));
    case Intrinsic::Anchor: {
      const Result<uint64_t> address = anchors_.at(static_cast<uint64_t>(arguments[0].number));
      BOARDTAP_TRY(address);
      return Value{static_cast<int64_t>(*address)};
    }
    case Intrinsic::ProcessName:
      return process_name(arguments[0].number);
    case Intrinsic::IsProgram:
      if (!running_programs_) running_programs_.emplace();
      return Value{running_programs_->is_program(static_cast<uint32_t>(arguments[0].number),
                                                 arguments[1].text, arguments[2].text)};
    case Intrinsic::TargetThread: {
      const auto number = static_cast<uint64_t>(arguments[0].number);
      if (number == 0) relatives_ = user::relatives_of(run_.target());
      if (number >= relatives_.size()) return Value{};
      const user::Relative& relative = relatives_[static_cast<size_t>(number)];
      return Value{int64_t{relative.creator} << 32 | relative.tid};
    }
    case Intrinsic::SwitchFile:
      host_.send(wire::NextFile{});
      return Value{};
    case Intrinsic::System:
      if (waiting_.size() == kMaxWaiting) {
        return Error{"system() has 1024 commands waiting to start", "call it less often"};
      }
      // The shell stays until what it put in the background has ended too.
      waiting_.push_back(arguments[0].text + "\nwait");
      return Value{};
    default:
      return read_kernel(which, arguments);
  }
}

Result<Value> Services::read_kernel(Intrinsic which, const Value* arguments) {
  const arch::Cpu cpu = host_.facts(false).cpu;
  if (!memory_) return Error{"the plan asks for an unknown service"};
  const uint64_t mask = arch::word_mask(arch::traits(cpu).word_size);
  if (which == Intrinsic::CurrentTask)
    return Value{static_cast<int64_t>(memory_->own_task() & mask)};

  const uint64_t address = static_cast<uint64_t>(arguments[0].number) & mask;
  if (which == Intrinsic::KernelNumber) {
    const Result<int64_t> number = memory_->number(
        address, static_cast<uint32_t>(arguments[1].number), arguments[2].number != 0);
    BOARDTAP_TRY(number);
    return Value{*number};
  }
  const auto most =
      std::clamp(arguments[1].number, int64_t{0}, static_cast<int64_t>(longest_string_));
  Result<std::string> text = memory_->string(address, static_cast<size_t>(most));
  BOARDTAP_TRY(text);
  return Value{0, std::move(*text)};
}

void Services::add_descriptors(std::vector<int>& descriptors) const {
  for (const auto& command : running_) {
    for (const int descriptor : command->descriptors()) descriptors.push_back(descriptor);
  }
}

void Services::carry_on() {
  for (const auto& command : running_) command->carry_output();
  std::erase_if(running_, [](const auto& command) { return command->ended(); });
  while (!waiting_.empty() && running_.size() < kMaxRunning) {
    auto command = Command::hold(
        waiting_.front(),
        [this](wire::Stream stream, std::string_view bytes) { host_.print(stream, bytes); });
    waiting_.erase(waiting_.begin());
    if (command) {
      running_.emplace_back(std::move(*command))->release();
    } else {
      run_.lost("system(): " + command.error().message, "");
    }
  }
}

void Services::finish() {
  const int64_t limit = monotonic_ns() + kLastWait;
  for (carry_on(); !running_.empty() && !host_.gone(); carry_on()) {
    if (monotonic_ns() >= limit) {
      run_.warn("ended " + std::to_string(running_.size() + waiting_.size()) +
                " of system()'s commands, 10 s after the script ended");
      break;
    }
    std::vector<int> descriptors;
    add_descriptors(descriptors);
    host_.wait(limit, descriptors);
  }
  running_.clear();
}

void Services::report_losses() {
  if (programs_.changes_lost() != 0) {
    run_.lost("lost " + counted(programs_.changes_lost(), "change") +
                  " to processes, so programs' names and backtraces may be missing or wrong",
              "");
  }
  if (programs_.stacks_lost() != 0) {
    run_.lost("lost the program's stack in " + counted(programs_.stacks_lost(), "hit") +
                  ", whose backtrace is only '...'",
              "raise the buffer with -s, or take fewer backtraces");
  }
  if (names_.lost() != 0) {
    run_.lost("lost the names of " + counted(names_.lost(), "frame") +
                  ": the backtraces had more addresses than the agent has room to remember",
              "store sprint_ubacktrace(), which is already symbolized");
  }
}

}  // namespace boardtap::agent
