#include "compile/bpf/join.h"

#include <algorithm>
#include <set>

#include "arch/host/code.h"
#include "compile/bpf/frame.h"
#include "compile/ir/build.h"

namespace boardtap::compile::bpf {
namespace {

using wire::BpfInstruction;
using wire::BpfProgram;

constexpr size_t kMaxTestedNumbers = 32;
// Leaves room for the test, within the limit of kernels before Linux 5.2.
constexpr size_t kMaxJoinedLength = BPF_MAXINSNS - 128;

void append(BpfProgram& whole, const BpfProgram& part) {
  for (wire::Relocation relocation : part.relocations) {
    relocation.at += static_cast<uint32_t>(whole.code.size());
    whole.relocations.push_back(relocation);
  }
  whole.code.insert(whole.code.end(), part.code.begin(), part.code.end());
}

// Each Assembler::exit() is two instructions, and leads instead to whatever is appended.
void go_on_after(BpfProgram& program) {
  std::vector<BpfInstruction>& code = program.code;
  for (size_t at = 1; at < code.size(); at++) {
    if (code[at].code != (BPF_JMP | BPF_EXIT)) continue;
    code[at - 1] = {.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst = R1, .src = kContext};
    code[at] = {.code = BPF_JMP | BPF_JA, .offset = static_cast<int16_t>(code.size() - at - 1)};
  }
}

// Both tracepoints take the program's registers, and then the entry takes the number.
BpfProgram test_of(const std::set<int32_t>& numbers, bool is_return, const wire::Facts& facts) {
  const arch::Architecture& cpu = arch::traits(facts.cpu);
  Assembler code;
  const Label start = code.label();
  const Label wanted = code.label();
  code.bind(start);
  code.move(kContext, R1);
  Address number{kContext, sizeof(uint64_t)};
  if (is_return) {
    number = Frame::kArrayKey;
    code.load(R3, {kContext});
    code.alu(BPF_ADD, R3, static_cast<int32_t>(cpu.system_call.saved_number * cpu.word_size));
    code.pointer(R1, number);
    code.constant(R2, sizeof(int32_t));
    code.call(facts.features.read_helpers ? BPF_FUNC_probe_read_kernel : BPF_FUNC_probe_read);
  }
  code.load(R0, number, sizeof(int32_t));
  for (const int32_t each : numbers) code.jump_if(BPF_JEQ, R0, each, wanted);
  code.exit();
  code.bind(wanted);
  code.move(R1, kContext);
  return code.finish(start).value();
}

void join_on(std::string_view event, bool is_return, std::vector<BpfProgram>& programs,
             const ir::Program& script, const wire::Facts& facts) {
  std::vector<std::vector<BpfProgram*>> groups;
  const auto has_short_jit = arch::code_traits(facts.cpu).has_short_jit;
  const bool joins = has_short_jit == nullptr || !has_short_jit(facts.machine);
  size_t room = 0;
  for (BpfProgram& program : programs) {
    const wire::Site& site = script.handlers[program.handler].site;
    if (program.loop_map != 0 || site.trigger() != wire::Trigger::Tracepoint ||
        site.tracepoint() != event) {
      continue;
    }
    // A loop may take all that the verifier allows a program, or go on in another program.
    const bool loops = ir::contains(script.handlers[program.handler].code.body, Op::Loop);
    const size_t length = loops || !joins ? SIZE_MAX : program.code.size();
    if (length > room) {
      groups.emplace_back();
      room = kMaxJoinedLength;
    }
    groups.back().push_back(&program);
    room -= std::min(room, length);
  }
  for (const std::vector<BpfProgram*>& group : groups) {
    std::set<int32_t> numbers;
    bool is_tested = group[0]->code.size() <= kMaxJoinedLength;
    for (const BpfProgram* part : group) {
      const std::vector<int32_t>& own = script.handlers[part->handler].call_numbers;
      numbers.insert(own.begin(), own.end());
      is_tested &= !own.empty() && numbers.size() <= kMaxTestedNumbers;
    }
    BpfProgram whole = is_tested ? test_of(numbers, is_return, facts) : BpfProgram();
    whole.handler = group[0]->handler;
    for (BpfProgram* part : group) {
      if (part != group.back()) go_on_after(*part);
      append(whole, *part);
      part->code.clear();
    }
    *group[0] = std::move(whole);
  }
  std::erase_if(programs, [](const BpfProgram& program) { return program.code.empty(); });
}

}  // namespace

void join_call_programs(std::vector<BpfProgram>& programs, const ir::Program& script,
                        const wire::Facts& facts) {
  join_on("raw_syscalls/sys_enter", false, programs, script, facts);
  join_on("raw_syscalls/sys_exit", true, programs, script, facts);
}

}  // namespace boardtap::compile::bpf
