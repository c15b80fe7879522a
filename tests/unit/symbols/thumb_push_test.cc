// Sites are refused where a kprobe would panic a Thumb-2 kernel.
#include "small_kernel.h"
#include "symbols/kernel/probe_rules.h"

namespace boardtap::symbols::test {
namespace {

using testing::HasSubstr;
using testing::Optional;

std::string function(const std::string& name, const std::string& code) {
  return ".type " + name + ", %function\n" + name + ":\n" + code + "\nbx lr\n.size " + name +
         ", . - " + name + "\n";
}

// A kernel that calls the emulation of push and of pop through these registers.
Kernel kernel_with(const std::string& push, const std::string& pop) {
  const std::string load = "ldmia ip, {r0-r7}\nblx ";
  const std::string source =
      ".syntax unified\n.thumb\n.text\n.section .note.GNU-stack\n.text\n" +
      function("t16_emulate_push", load + push) + function("t16_emulate_pop_pc", load + pop) +
      function("short_push", "push {r4, lr}") + function("long_push", "push {r8, lr}") +
      function("short_pop", "pop {r4, pc}");
  return Kernel({.vmlinux = vmlinux(std::string(kThumb) + " " + write(push + pop + ".s", source))});
}

std::optional<std::string> refusal_of(Kernel& kernel, const char* name) {
  return kernel.probe_rules().why_unprobeable(kernel.symbols().find(name)->offset);
}

TEST(ThumbPush, IsRefusedOnlyWhereItsEmulationCallsThroughR7) {
  Kernel bad_push = kernel_with("r7", "r10");
  EXPECT_THAT(refusal_of(bad_push, "short_push"), Optional(HasSubstr("-ffixed-r7")));
  EXPECT_FALSE(refusal_of(bad_push, "long_push"));
  EXPECT_FALSE(refusal_of(bad_push, "short_pop"));
  EXPECT_FALSE(bad_push.probe_rules().unchecked_push(false));
  EXPECT_TRUE(bad_push.probe_rules().unchecked_push(true));

  Kernel bad_pop = kernel_with("r10", "r7");
  EXPECT_FALSE(refusal_of(bad_pop, "short_push"));
  EXPECT_THAT(refusal_of(bad_pop, "short_pop"), Optional(HasSubstr("panics")));
}

TEST(ThumbPush, IsLeftToTheAgentWithNoVmlinux) {
  const SymbolTable thumb({{"t16_emulate_push", {0x40}}});
  EXPECT_EQ(ProbeRules(thumb, nullptr).unchecked_push(false), TextOffset{0x40});
  const SymbolTable arm({{"vfs_read", {0x40}}});
  EXPECT_FALSE(ProbeRules(arm, nullptr).unchecked_push(true));
}

}  // namespace
}  // namespace boardtap::symbols::test
