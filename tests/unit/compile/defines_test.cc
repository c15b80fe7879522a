#include "compile/defines.h"

#include <gmock/gmock.h>

namespace boardtap::compile {
namespace {

using testing::HasSubstr;

wire::Limits limits_of(const std::vector<std::string>& defines, arch::Cpu cpu = arch::Cpu::Arm64) {
  lang::Warnings warnings;
  return read_defines(defines, cpu, warnings).limits;
}

std::string refusal_of(const std::string& define) {
  try {
    limits_of({define});
  } catch (const Failure& failure) {
    return failure.what() + (failure.notes().empty() ? "" : "\n" + failure.notes()[0]);
  }
  return "accepted";
}

TEST(Defines, StringsFollowTheWordSize) {
  EXPECT_EQ(limits_of({}, arch::Cpu::Arm).string_size, 256);
  EXPECT_EQ(limits_of({}, arch::Cpu::Arm64).string_size, 512);
  EXPECT_EQ(limits_of({"MAXSTRINGLEN=0x400"}, arch::Cpu::Arm).string_size, 1024);
}

TEST(Defines, InterruptibleActionsAreTenTimesAsManyUnlessGiven) {
  EXPECT_EQ(limits_of({"MAXACTION=50"}).interruptible_actions, 500);
  EXPECT_EQ(limits_of({"MAXACTION_INTERRUPTIBLE=7", "MAXACTION=50"}).interruptible_actions, 7);
  EXPECT_EQ(limits_of({"MAXACTION=2000000000"}).interruptible_actions, INT32_MAX);
}

TEST(Defines, TheLastValueWinsAndABareNameIsOne) {
  EXPECT_EQ(limits_of({"MAXMAPENTRIES=5", "MAXMAPENTRIES=6"}).map_entries, 6);
  EXPECT_EQ(limits_of({"MAXERRORS"}).errors, 1);
}

TEST(Defines, BadValuesAreRefusedWithTheRange) {
  for (const char* value : {"", "0", "-1", "ten", "10k", "4097", "99999999999999999999999"}) {
    EXPECT_THAT(refusal_of(std::string("KRETACTIVE=") + value), HasSubstr("from 1 to 4096"));
  }
}

TEST(Defines, UnknownNamesGetNearOnes) {
  EXPECT_THAT(refusal_of("MAXSTRLEN=9"), HasSubstr("'MAXSTRINGLEN'"));
}

TEST(Defines, SettingsOfSystemTapsModuleOnlyWarn) {
  lang::Warnings warnings;
  read_defines({"MAXSKIPPED=9"}, arch::Cpu::Arm, warnings);
  ASSERT_EQ(warnings.size(), 1);
  EXPECT_EQ(warnings[0].message, "-D MAXSKIPPED has no effect in boardtap");
}

}  // namespace
}  // namespace boardtap::compile
