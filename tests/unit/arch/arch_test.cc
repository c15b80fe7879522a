// The calling conventions, against AAPCS, and the decoder, against the assemblers.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cstdio>
#include <string>
#include <vector>

#include "arch/arm/decode.h"
#include "arch/arm64/decode.h"
#include "arch/host/calling_convention.h"
#include "arch/host/code.h"

namespace boardtap::arch {
namespace {

constexpr Shape kVoid{};
constexpr Shape kChar{1, 1};
constexpr Shape kInt{4, 4};
constexpr Shape kLongLong{8, 8};
constexpr Shape kDouble{8, 8, false, 1};
constexpr Shape record(uint64_t size, uint32_t alignment) { return {size, alignment, true}; }

// Such as "r0 r2:r3 *r4 @8", where * is by reference and @ is on the stack.
std::string passed(const char* cpu, const Shape& result, const std::vector<Shape>& arguments,
                   Floats floats = Floats::Soft) {
  std::string text;
  for (const Passing& passing :
       pass_arguments(*architecture_named(cpu), result, arguments, floats)) {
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

TEST(CallingConvention, OfArmWithAnFpu) {
  constexpr Shape kFloat{4, 4, false, 1};
  constexpr Shape kTwoDoubles{16, 8, true, 2};
  const auto hard = [](const Shape& result, const std::vector<Shape>& arguments) {
    return passed("arm", result, arguments, Floats::Hard);
  };
  EXPECT_EQ(hard(kTwoDoubles, {kFloat, kInt, kDouble, kLongLong, kInt}), "- r0 - r2:r3 @0");
  // The second float fills the gap after the first. Then no argument is split.
  EXPECT_EQ(hard(kVoid, {kFloat, kTwoDoubles, kTwoDoubles, kTwoDoubles, kDouble, kFloat, kFloat,
                         kInt, record(16, 4), kInt}),
            "- - - - - - @0 r0 @4 @20");
  EXPECT_EQ(pass_result(*architecture_named("arm"), kDouble, Floats::Hard).slots.size(), 0);
}

TEST(CallingConvention, PassesAClassWithADestructorByItsAddress) {
  constexpr Shape kOwner{4, 4, true, 0, true};
  EXPECT_EQ(passed("arm", kOwner, {kOwner, kInt}), "*r1 r2");
  EXPECT_EQ(passed("arm64", kOwner, {kOwner, kInt}), "*r0 r1");
  EXPECT_EQ(pass_result(*architecture_named("arm64"), kOwner).slots.size(), 0);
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
    EXPECT_EQ(architecture_named(name), architecture(arch::Cpu::Arm)) << name;
  }
  EXPECT_EQ(architecture_named("aarch64"), architecture(arch::Cpu::Arm64));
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

std::string flow_of(const InstructionSet& set, std::string_view code, size_t at) {
  const Instruction it = set.decode(word_at(code, at));
  const bool is_predicated = code_traits(set.cpu.cpu).is_predicated(set, code, at);
  return fmt::format("{}{}{}{}{}", it.falls_through() || is_predicated ? "on" : "off",
                     it.flow == Flow::Jump ? fmt::format(" {}", it.target(int64_t{0})) : "",
                     it.flow == Flow::IndirectJump ? " computed" : "",
                     it.op == Op::Compare ? " comparison" : "", is_predicated ? " predicated" : "");
}

// Such as "r0 = r1+4", or for a push "r4 r5 -> [r13-8] -8", which ends with what the base gains.
std::string effect_of(const InstructionSet& set, std::string_view code, size_t at) {
  const Instruction it = set.decode(word_at(code, at));
  std::string text;
  for (uint32_t number = 0; number < 32; number++) {
    if (number == it.rd || number == it.rd2 || it.has_in_list(number))
      text += fmt::format("r{} ", number);
  }
  std::string value = fmt::format("r{}{:+}", it.rn, it.immediate);
  if (it.rm != kNoRegister) value = fmt::format("r{}+r{}<<{}", it.rn, it.rm, it.shift);
  if (it.is_pc_relative) value = fmt::format("{:#x}", it.target(uint64_t{0x1000} + at % 32));
  if (it.op == Op::Move) value = fmt::format("r{}", it.rm);
  if (it.op >= Op::Constant && it.op <= Op::MoveTop) value = std::to_string(it.immediate);
  if (!it.uses_memory())
    return text.empty() ? "" : text + "= " + (it.op == Op::Compute ? "?" : value);
  return fmt::format("{}{} [{}]{}", text, it.is_store() ? "->" : "<-", value,
                     it.writes_back ? fmt::format(" {:+}", it.step) : "");
}

struct Case {
  const char* source;
  const char* expected;
  size_t offset = 0;  // Of the instruction in question.
};

void check(const InstructionSet& set, const char* tools, std::string source,
           const std::vector<Case>& cases, decltype(flow_of) describe = flow_of) {
  constexpr size_t kRoom = 32;
  for (const Case& each : cases) source += fmt::format("\n{}\n.balign {}, 0", each.source, kRoom);
  const std::string code = assembled(tools, source);
  ASSERT_EQ(code.size(), cases.size() * kRoom);
  for (size_t i = 0; i < cases.size(); ++i) {
    EXPECT_EQ(describe(set, code, i * kRoom + cases[i].offset), cases[i].expected)
        << cases[i].source;
  }
  EXPECT_FALSE(set.at(code, code.size() - 1));
}

TEST(Instructions, OfArm64) {
  check(arm64::kCode, "aarch64-linux-gnu", ".arch armv8.3-a",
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
  check(arm::kArmCode, "arm-linux-gnueabihf", ".syntax unified; .arch armv7ve; .arm",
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
  check(arm::kThumbCode, "arm-linux-gnueabihf", ".syntax unified; .arch armv7-a; .thumb",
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

TEST(Instructions, SayWhatArmAndThumbCodeDoesToRegisters) {
  const std::vector<Case> both{{"push {r4, lr}", "r4 r14 -> [r13-8] -8"},
                               {"pop {r4, r8, pc}", "r4 r8 r15 <- [r13+0] +12"},
                               {"ldmdb r1, {r2, r3}", "r2 r3 <- [r1-8]"},
                               {"str lr, [sp, #-4]!", "r14 -> [r13-4] -4"},
                               {"ldrd r4, r5, [sp], #16", "r4 r5 <- [r13+0] +16"},
                               {"ldrh r0, [r1, #6]", "r0 <- [r1+6]"},
                               {"ldr r0, [r1, r2, lsl #2]", "r0 <- [r1+r2<<2]"},
                               {"ldr r3, [pc, #8]", ""},
                               {"vpush {d8-d9}", "-> [r13-16] -16"},
                               {"vmov r0, r1, d0", "r0 r1 = ?"},
                               {"sub sp, sp, #0x1000", "r13 = r13-4096"},
                               {"add r7, sp, #8", "r7 = r13+8"},
                               {"mov sp, r7", "r13 = r7"},
                               {"mov r7, #173", "r7 = 173"},
                               {"movt r2, #0xabcd", "r2 = 43981"},
                               {"umull r0, lr, r2, r3", "r0 r14 = ?"},
                               {"udiv r9, r2, r3", "r9 = ?"},
                               {"clz r1, r2", "r1 = ?"},
                               {"cmp r8, #1", ""}};
  for (const bool is_thumb : {false, true}) {
    std::vector<Case> cases = both;
    cases[7].expected = is_thumb ? "r3 <- [0x100c]" : "r3 <- [0x1010]";
    check(
        code_traits(Cpu::Arm).set(is_thumb), "arm-linux-gnueabihf",
        fmt::format(".syntax unified; .arch armv7ve; .fpu vfpv3; .{}", is_thumb ? "thumb" : "arm"),
        cases, effect_of);
  }
}

TEST(Instructions, SayWhatAArch64CodeDoesToRegisters) {
  check(arm64::kCode, "aarch64-linux-gnu", ".arch armv8.3-a",
        {{"stp x29, x30, [sp, -32]!", "r29 r30 -> [r31-32] -32"},
         {"ldp d8, d9, [sp], 16", "<- [r31+0] +16"},
         {"ldr w0, [x1, 8]", "r0 <- [r1+8]"},
         {"str xzr, [x1, -8]", "-> [r1-8]"},
         {"sub sp, sp, 1, lsl 12", "r31 = r31-4096"},
         {"and sp, x0, -16", "r31 = ?"},
         {"mov x19, x0", "r19 = r0"},
         {"mov x8, 93", "r8 = 93"},
         {"adr x1, .+6", "r1 = 0x1006"},
         {"fmov x2, d0", "r2 = ?"},
         {"ccmp x0, 1, 4, ne", ""}},
        effect_of);
}

// Such as "16 x0=19 x1=? sp=31+32": the offset, and where x0 to x2 and sp are if they have moved.
std::string late_entry(const std::string& source) {
  const std::string code = assembled("aarch64-linux-gnu", ".arch armv8.3-a\n" + source + "; ret");
  if (code.empty()) return "not assembled";
  const std::optional<LateEntry> entry = code_traits(Cpu::Arm64).find_late_entry(code);
  if (!entry) return "none";
  EXPECT_EQ(entry->registers[32], (LateEntry::Moved{32, -int64_t{entry->offset}}));
  std::string text = std::to_string(entry->offset);
  for (const uint32_t index : {0, 1, 2, 31}) {
    const std::optional<LateEntry::Moved>& moved = entry->registers[index];
    if (moved == LateEntry::Moved{index}) continue;
    text += index == 31 ? " sp=" : fmt::format(" x{}=", index);
    text += moved ? std::to_string(moved->index) : "?";
    if (moved && moved->addend != 0) text += fmt::format("{:+}", moved->addend);
  }
  return text;
}

TEST(LateEntry, FollowsTheRegistersToTheFirstSimulatedInstruction) {
  const std::pair<const char*, const char*> cases[] = {
      {"paciasp; stp x29, x30, [sp, -32]!; mov x29, sp; mov x19, x0; ldr w0, [x0, 68]; "
       "tbz w0, 0, .+4",
       "28 x0=19 sp=31+32"},
      {"sub sp, sp, 1, lsl 12; str x1, [sp, 4088]; add x1, x1, 8; adrp x0, .",
       "20 x1=1-8 sp=31+4096"},
      {"mov w3, w1; mrs x1, sp_el0; ldp x0, x4, [x2], 16; cmp x0, 1; tst x0, 1; b.ne .+4",
       "28 x0=? x1=? x2=2-16"},
      {"mov x10, x0; mov x0, 5; and x1, x1, 7; ldr x2, [x2, x3]; bl .+4096", "24 x0=10 x1=? x2=?"},
  };
  for (auto [source, expected] : cases) {
    EXPECT_EQ(late_entry(std::string("mov x9, x30; nop; ") + source), expected) << source;
  }
  EXPECT_EQ(late_entry("mov x9, x30; bl .+4096; cbz x0, .+4"), "8");
  EXPECT_EQ(late_entry("str x19, [sp, -16]!; cbz x0, .+4; b .-8"), "4 sp=31+16");
}

TEST(LateEntry, IsNoneWhereAHandlerCouldTellTheDifference) {
  for (const char* source : {
           "1: sub x0, x0, 1; cbnz x0, 1b",      // A loop
           "1: cbz x0, .+8; b 1b",               // Its head
           "cbz x0, .+4; br x1",                 // A jump table
           "cbz x0, .+4; brk 4",                 // Another's kprobe
           "nop; cbz x0, .+4",                   // A static key that is off,
           "b .+8; cbz x0, .+4",                 // or on
           "str x1, [x0]; cbz x0, .+4",          // A write to the heap,
           "str x1, [sp]; cbz x0, .+4",          // to an argument,
           "stp x1, x2, [sp, -8]; cbz x0, .+4",  // or to part of one
           "ldadd x1, x2, [x0]; cbz x0, .+4",
           "ldtr x1, [x0]; cbz x0, .+4",
           "sub sp, sp, x1; cbz x0, .+4",
           "msr daifset, 3; cbz x0, .+4",
       }) {
    EXPECT_EQ(late_entry(std::string("mov x9, x30; nop; ") + source), "none") << source;
  }
  EXPECT_EQ(late_entry("cmp x0, 1; b.eq .+4"), "none");                  // Perhaps assembler
  EXPECT_EQ(late_entry("stp x29, x30, [sp, -16]!; bl .+4096"), "none");  // Perhaps _mcount
}

}  // namespace
}  // namespace boardtap::arch
