// What must hold of every CPU's descriptors, and the frames by which a thread leaves a detour.
#include "arch/host/cpu.h"

#include <gtest/gtest.h>

#include <cstring>
#include <numeric>
#include <set>

#include "arch/host/system_call_table.h"
#include "arch/native.h"

namespace boardtap::arch {
namespace {

TEST(Cpus, AreFoundByEachOfTheirNames) {
  for (const Architecture* cpu : architectures()) {
    EXPECT_EQ(architecture(cpu->cpu), cpu);
    EXPECT_EQ(architecture_named(cpu->name), cpu);
    EXPECT_EQ(architecture_of_elf(cpu->elf_machine), cpu);
    EXPECT_EQ(cpu_of_kernel(cpu->name, cpu->word_size), cpu->cpu);
    EXPECT_FALSE(system_calls(cpu->cpu).empty());
  }
  EXPECT_EQ(architecture(Cpu::Other), nullptr);
  EXPECT_TRUE(system_calls(Cpu::Other).empty());
}

TEST(Cpus, KeepTheNumbersThatRecordingsStore) {
  EXPECT_EQ(static_cast<int>(Cpu::Arm), 1);
  EXPECT_EQ(static_cast<int>(Cpu::Arm64), 2);
}

TEST(Cpus, AKernelIsKnownByItsWordSizeUnderARelatedName) {
  EXPECT_EQ(cpu_of_kernel("armv8l", 8), Cpu::Arm64);
  EXPECT_EQ(cpu_of_kernel("armv8l", 4), Cpu::Arm);
  EXPECT_EQ(cpu_of_kernel("x86_64", 8), Cpu::Other);
}

TEST(Tracees, NumberTheirCallsAsTheHostsTableDoes) {
  const std::pair<Syscall, std::set<std::string_view>> kNames[] = {
      {Syscall::Mmap, {"mmap", "mmap2"}},
      {Syscall::Munmap, {"munmap"}},
      {Syscall::Mprotect, {"mprotect"}},
      {Syscall::RestartSyscall, {"restart_syscall"}}};
  for (const Tracee* each : {&tracee(false), &tracee(true)}) {
    for (const SyscallNumber call : each->syscalls) {
      EXPECT_NE(find_system_call(each->cpu.cpu, call.number), nullptr);
      EXPECT_EQ(each->syscall_numbered(call.number), Syscall{call.name});
    }
    for (const auto& [call, names] : kNames) {
      const auto number = static_cast<int64_t>(each->number_of(call));
      EXPECT_TRUE(names.contains(find_system_call(each->cpu.cpu, number)->name));
    }
  }
}

struct Detour : testing::Test {
  Detour() {
    std::iota(std::begin(before), std::end(before), 0x100);
    std::iota(std::begin(floats), std::end(floats), 0x900);
  }

  void push(const Tracee& thread) {
    std::ranges::copy(before, now);
    now[thread.cpu.registers.sp] = 0x8008;
    frame = thread.push_detour_frame({before, true, &mask, floats}, now);
  }

  uint64_t at(size_t offset, size_t size) const {
    uint64_t value = 0;
    frame.copy(reinterpret_cast<char*>(&value), size, offset);
    return value;
  }

  Word before[kMaxRegisterWords];
  Word now[kMaxRegisterWords] = {};
  uint64_t floats[66];
  uint64_t mask = 0x1122334455;
  std::string frame;
};

TEST_F(Detour, GoesBackToThumbCodeFromArmCode) {
  before[15] = 0x2000;
  before[16] = 0x30;
  push(arm::kTracee);
  ASSERT_EQ(frame.size(), 80);
  EXPECT_EQ(at(0, 8), mask);
  EXPECT_EQ(at(8, 8), uint64_t{0x30} << 32 | 1);
  EXPECT_EQ(at(16 + 13 * 4, 4), before[13]);
  EXPECT_EQ(at(16 + 15 * 4, 4), 0x2001);
  EXPECT_EQ(now[13], 0x8008 - 80);
  EXPECT_EQ(now[8], now[13]);
  EXPECT_EQ(now[16], 0x10);
}

TEST_F(Detour, DoesNotStartInAnItBlock) {
  before[16] = 0x30 | 0x400;
  push(arm::kTracee);
  EXPECT_EQ(frame, "");
}

TEST_F(Detour, GoesBackByASignalFrameOnArm64) {
  push(arm64::kTracee);
  ASSERT_EQ(frame.size(), 1136);
  EXPECT_EQ(at(168, 8), mask);
  EXPECT_EQ(at(312 + 33 * 8, 8), before[33]);
  EXPECT_EQ(at(592, 8), uint64_t{528} << 32 | 0x46508001);
  EXPECT_EQ(at(600, 8), floats[64]);
  EXPECT_EQ(at(608, 8), floats[0]);
  EXPECT_EQ(now[31], 0x8000 - 1136);
}

}  // namespace
}  // namespace boardtap::arch
