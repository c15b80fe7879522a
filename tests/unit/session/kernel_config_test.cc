#include "session/board/kernel_config.h"

#include <gtest/gtest.h>

namespace boardtap::session {
namespace {

using namespace std::string_literals;

TEST(KernelConfig, ReadsEachKindOfLine) {
  const KernelConfig config(
      "# CONFIG_OFF is not set\nCONFIG_HZ=250\r\n\nCONFIG_CMDLINE=\"a=b\"\nCONFIG_LAST=m");
  EXPECT_EQ(config.value("CONFIG_OFF"), "");
  EXPECT_EQ(config.value("CONFIG_HZ"), "250");
  EXPECT_EQ(config.value("CONFIG_CMDLINE"), "a=b");
  EXPECT_EQ(config.value("CONFIG_LAST"), "m");
}

TEST(KernelConfig, IgnoresWhatEditorsAdd) {
  const KernelConfig config(
      "\ufeffCONFIG_A=y \n\tCONFIG_B = m\t\rCONFIG_C=\" a#b \" # why\r\nCONFIG_D=y\u00a0# why\n"
      "CONFIG_E=n\nCONFIG_F=y\n # CONFIG_F is not set \n");
  EXPECT_EQ(config.value("CONFIG_A"), "y");
  EXPECT_EQ(config.value("CONFIG_B"), "m");
  EXPECT_EQ(config.value("CONFIG_C"), " a#b ");
  EXPECT_EQ(config.value("CONFIG_D"), "y");
  EXPECT_EQ(config.value("CONFIG_E"), "");
  EXPECT_EQ(config.value("CONFIG_F"), "");
}

TEST(KernelConfig, UnpacksOnlyAWholeFile) {
  const std::string packed =
      "\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x73\xf6\xf7\x73\xf3\x74\x8f"
      "\x0f\xf6\x0d\xb0\xad\xe4\x02\x00\xff\x85\x45\x0d\x0d\x00\x00\x00"s;
  EXPECT_EQ(gunzip(packed), "CONFIG_SMP=y\n");
  EXPECT_EQ(gunzip(packed.substr(0, packed.size() - 1)), std::nullopt);
  EXPECT_EQ(gunzip("CONFIG_SMP=y\n"), std::nullopt);
}

}  // namespace
}  // namespace boardtap::session
