#include "agent/kernel/facts.h"

#include <gtest/gtest.h>

namespace boardtap::agent {
namespace {

using namespace std::string_literals;

TEST(Facts, OnlyLittleEndianArmHasProbes) {
  EXPECT_EQ(arch::cpu_of_machine("armv5tejl"), arch::Cpu::Arm);
  EXPECT_EQ(arch::cpu_of_machine("armv7l"), arch::Cpu::Arm);
  EXPECT_EQ(arch::cpu_of_machine("aarch64"), arch::Cpu::Arm64);
  for (const char* machine : {"armv7b", "aarch64_be", "x86_64", "mipsel", ""}) {
    EXPECT_EQ(arch::cpu_of_machine(machine), arch::Cpu::Other) << machine;
  }
}

TEST(Facts, TheBuildIdIsTheGnuNoteOfItsType) {
  const std::string other = "\6\0\0\0\1\0\0\0\3\0\0\0Linux\0\0\0x\0\0\0"s;
  const std::string notes = other + "\4\0\0\0\3\0\0\0\3\0\0\0GNU\0\x0a\xff\x10"s;
  EXPECT_EQ(build_id_in_notes(notes), "0aff10");
  for (size_t size = 0; size < notes.size(); ++size) {
    EXPECT_EQ(build_id_in_notes(notes.substr(0, size)), "");
  }
  EXPECT_EQ(build_id_in_notes(std::string(40, '\xff')), "");
}

TEST(Facts, CpusAreCountedToTheHighest) {
  EXPECT_EQ(cpus_in_list("0\n"), 1);
  EXPECT_EQ(cpus_in_list("0-3\n"), 4);
  EXPECT_EQ(cpus_in_list("0-1,12\n"), 13);
  EXPECT_EQ(cpus_in_list(""), 0);
}

}  // namespace
}  // namespace boardtap::agent
