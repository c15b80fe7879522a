#include "agent/kernel/facts.h"

#include <gtest/gtest.h>

namespace boardtap::agent {
namespace {

TEST(Facts, OnlyLittleEndianArmHasProbes) {
  EXPECT_EQ(arch::cpu_of_machine("armv5tejl"), arch::Cpu::Arm);
  EXPECT_EQ(arch::cpu_of_machine("armv7l"), arch::Cpu::Arm);
  EXPECT_EQ(arch::cpu_of_machine("aarch64"), arch::Cpu::Arm64);
  for (const char* machine : {"armv7b", "aarch64_be", "x86_64", "mipsel", ""}) {
    EXPECT_EQ(arch::cpu_of_machine(machine), arch::Cpu::Other) << machine;
  }
}

TEST(Facts, CpusAreCountedToTheHighest) {
  EXPECT_EQ(cpus_in_list("0\n"), 1);
  EXPECT_EQ(cpus_in_list("0-3\n"), 4);
  EXPECT_EQ(cpus_in_list("0-1,12\n"), 13);
  EXPECT_EQ(cpus_in_list(""), 0);
}

}  // namespace
}  // namespace boardtap::agent
