// The calling conventions, against AAPCS, and the decoder, against the assemblers.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cstdio>
#include <string>
#include <vector>

#include "arch/calling_convention.h"
#include "arch/instructions.h"

namespace boardtap::arch {
namespace {

constexpr Shape kVoid{};
constexpr Shape kChar{1, 1};
constexpr Shape kInt{4, 4};
constexpr Shape kLongLong{8, 8};
constexpr Shape kDouble{8, 8, false, 1};
constexpr Shape record(uint64_t size, uint32_t alignment) { return {size, alignment, true}; }

// Such as "r0 r2:r3 *r4 @8", where * is by reference and @ is on the stack.
std::string passed(const char* cpu, const Shape& result, const std::vector<Shape>& arguments) {
  std::string text;
  for (const Passing& passing : pass_arguments(*architecture_named(cpu), result, arguments)) {
    text += text.empty() ? "" : " ";
    text += passing.by_reference ? "*" : passing.slots.empty() ? "-" : "";
    for (const Slot& slot : passing.slots) {
      text += fmt::format("{}{}{}", &slot == passing.slots.data() ? "" : ":",
                          slot.kind == Slot::Kind::Register ? 'r' : '@', slot.position);
    }
  }
  return text;
}

TEST(CallingConvention, OfArm) {
  EXPECT_EQ(passed("arm", kVoid, {kInt, kLongLong, kChar, kLongLong}), "r0 r2:r3 @0 @8");
  EXPECT_EQ(passed("arm", kVoid, {kInt, kInt, kInt, kLongLong, kInt}), "r0 r1 r2 @0 @8");
  EXPECT_EQ(passed("arm", kVoid, {kInt, kInt, record(12, 4), kInt}), "r0 r1 r2:r3:@0 @4");
  EXPECT_EQ(passed("arm", record(8, 4), {kInt}), "r1");
  EXPECT_EQ(passed("arm", record(4, 4), {kDouble}), "r0:r1");
}

TEST(CallingConvention, OfArm64) {
  EXPECT_EQ(passed("arm64", record(24, 8), {kInt, record(16, 8), record(24, 8)}), "r0 r1:r2 *r3");
  EXPECT_EQ(passed("arm64", kVoid, {kDouble, kInt, {16, 16}}), "- r0 r2:r3");
  std::vector<Shape> many(7, kInt);
  many.insert(many.end(), {record(16, 8), kChar, kInt});
  EXPECT_EQ(passed("arm64", kVoid, many), "r0 r1 r2 r3 r4 r5 r6 @0 @16 @24");
}

TEST(CallingConvention, LosesSightOfAResultInMemory) {
  EXPECT_EQ(pass_result(*architecture_named("arm"), kLongLong).slots.size(), 2);
  EXPECT_EQ(pass_result(*architecture_named("arm"), record(8, 4)).slots.size(), 0);
  EXPECT_EQ(pass_result(*architecture_named("arm64"), record(16, 8)).slots.size(), 2);
  EXPECT_EQ(pass_result(*architecture_named("arm64"), kDouble).slots.size(), 0);
}

TEST(Architecture, GoesByUnamesNames) {
  for (const char* name : {"armv5tejl", "armv7l", "armhf"}) {
    EXPECT_EQ(architecture_named(name), architecture(wire::Cpu::Arm)) << name;
  }
  EXPECT_EQ(architecture_named("aarch64"), architecture(wire::Cpu::Arm64));
  for (const char* name : {"armv7b", "x86_64", "armv", ""}) {
    EXPECT_EQ(architecture_named(name), nullptr) << name;
  }
}

std::string assembled(const char* tools, const std::string& source) {
  const std::string command = fmt::format(
      "f=$(mktemp) && echo '{1}' | {0}-as -o \"$f\" && {0}-objcopy -O binary -j .text \"$f\" && "
      "cat \"$f\"; rm -f \"$f\"",
      tools, source);
  FILE* pipe = popen(command.c_str(), "r");
  std::string bytes(4096, '\0');
  bytes.resize(std::fread(bytes.data(), 1, bytes.size(), pipe));
  pclose(pipe);
  return bytes;
}

std::string described(const Instruction& instruction) {
  return fmt::format("{}{}{}{}{}", instruction.falls_through ? "on" : "off",
                     instruction.branch ? fmt::format(" {}", *instruction.branch) : "",
                     instruction.is_computed_jump ? " computed" : "",
                     instruction.is_comparison ? " comparison" : "",
                     instruction.is_predicated ? " predicated" : "");
}

struct Case {
  const char* source;
  const char* expected;
  size_t offset = 0;  // Of the instruction in question.
};

void check(InstructionSet set, const char* tools, std::string source,
           const std::vector<Case>& cases) {
  constexpr size_t kRoom = 32;
  for (const Case& each : cases) source += fmt::format("\n{}\n.balign {}, 0", each.source, kRoom);
  const std::string code = assembled(tools, source);
  ASSERT_EQ(code.size(), cases.size() * kRoom);
  for (size_t i = 0; i < cases.size(); ++i) {
    const std::optional<Instruction> instruction = decode(set, code, i * kRoom + cases[i].offset);
    EXPECT_EQ(instruction ? described(*instruction) : "", cases[i].expected) << cases[i].source;
  }
  EXPECT_FALSE(decode(set, code, code.size() - 1));
}

TEST(Instructions, OfArm64) {
  check(InstructionSet::Arm64, "aarch64-linux-gnu", ".arch armv8.3-a",
        {{"b .-8", "off -8"},
         {"b.ne .+4096", "on 4096"},
         {"cbnz w1, .-4", "on -4"},
         {"tbz x1, 63, .-32", "on -32"},
         {"bl .+8", "on"},
         {"blr x3", "on"},
         {"br x3", "off computed"},
         {"ret", "off"},
         {"retaa", "off"},
         {"brk 0x800", "off"}});
}

TEST(Instructions, OfArm) {
  check(InstructionSet::Arm, "arm-linux-gnueabihf", ".syntax unified; .arch armv7ve; .arm",
        {{"b .-8", "off -8"},
         {"bne .+64", "on 64 predicated"},
         {"bl .+8", "on"},
         {"blx r3", "on"},
         {"bx lr", "off"},
         {"bx r3", "off computed"},
         {"pop {r4, pc}", "off"},
         {"pop {pc}", "off"},
         {"popeq {r4, pc}", "on predicated"},
         {"ldrls pc, [pc, r3, lsl #2]", "on computed predicated"},
         {"add pc, pc, r3, lsl #2", "off computed"},
         {"cmp r0, #1", "on comparison"},
         {"tst r0, r1, lsl r2", "on comparison"},
         {"ldrh r0, [r1, #2]", "on"},
         {"movw r0, #1", "on"},
         {"nop", "on"},
         {"sdiv r0, r1, r2", "on"},
         {"dmb ish", "on"},
         {"udf #18", "off"}});
}

TEST(Instructions, OfThumb) {
  check(InstructionSet::Thumb, "arm-linux-gnueabihf", ".syntax unified; .arch armv7-a; .thumb",
        {{"b.n .-8", "off -8"},
         {"bne.n .-8", "on -8"},
         {"cbz r0, .+100", "on 100"},
         {"b.w .-5000000", "off -5000000"},
         {"b.w .+5000000", "off 5000000"},
         {"bne.w .+300000", "on 300000"},
         {"bne.w .-300000", "on -300000"},
         {"bl .+8", "on"},
         {"dmb ish", "on"},
         {"bx lr", "off"},
         {"pop {r4, pc}", "off"},
         {"pop {r4, r8, pc}", "off"},
         {"ldr pc, [sp], #4", "off"},
         {"tbb [pc, r3]", "off computed"},
         {"it eq; bxeq lr", "on predicated", 2},
         {"it eq; moveq r0, r1; nop", "on", 4},
         {"itete eq; addeq.w r0, #1; addne.w r0, #1; addeq.w r0, #1; nopne", "on predicated", 14},
         // The second half of this branch has the bits of an IT.
         {"b.w .-8; nop", "on", 4}});
}

}  // namespace
}  // namespace boardtap::arch
