// Encodings are as GNU as gives them. tests/board/stub_test.cc runs the moved code.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <string>
#include <vector>

#include "arch/arm/stub/code_file.h"
#include "arch/arm/tracee.h"

namespace boardtap::arch::arm {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using namespace stub;
using Kind = Placed::Kind;
using Halves = std::vector<uint16_t>;

constexpr uint32_t kStart = 0x1000;
constexpr uint16_t kNop = 0xbf00;
constexpr uint16_t kAdds = 0x3001;
constexpr uint16_t kReturn = 0x4770;

CodeFile thumb(const Halves& halves, const std::string& name = "f", uint32_t start = kStart,
               const std::string& machine = "armv7l") {
  const auto size = static_cast<uint32_t>(halves.size() * 2);
  return CodeFile(
      {.segments = {{start, 0, true, {reinterpret_cast<const char*>(halves.data()), size}}},
       .functions = {{name, start | 1, size}},
       .machine = machine});
}

std::string refusal_in(const CodeFile& file, const Probe& probe) {
  Patches patches;
  return file.add(probe, patches).value_or("");
}

// "" if a probe can be `offset` bytes in.
std::string refusal(const Halves& halves, uint32_t offset = 0, uint32_t start = kStart) {
  const CodeFile file = thumb(halves, "f", start);
  return refusal_in(file, {(start + offset) | 1, offset == 0});
}

Halves moved(uint32_t address, uint32_t word, const uint32_t* when = nullptr) {
  Assembler code;
  move_thumb(place(address | 1, word), when, code);
  code.pool();
  Halves halves(code.here() / 2);
  std::memcpy(halves.data(), code.bytes().data(), code.here());
  return halves;
}

TEST(StubInstructions, FindWhatThumbCodeReachesByThePc) {
  const auto decoded = [](uint32_t word) {
    const Placed it = place(0x1003, word);
    return std::pair(it.kind, it.destination);
  };
  EXPECT_EQ(decoded(0x4901), std::pair(Kind::Load, 0x1008U));          // ldr r1, [pc, #4]
  EXPECT_EQ(decoded(0x1008f93f), std::pair(Kind::Load, 0xffcU));       // ldrsh r1, [pc, #-8]
  EXPECT_EQ(decoded(0x447a), std::pair(Kind::AddAddress, 0x1006U));    // add r2, pc
  EXPECT_EQ(decoded(0xb32b), std::pair(Kind::BranchIfZero, 0x1051U));  // cbz r3
  EXPECT_EQ(decoded(0xd0fe), std::pair(Kind::Branch, 0x1003U));        // beq .
  EXPECT_EQ(decoded(0xffa4f7ff), std::pair(Kind::Call, 0xf4fU));       // bl
  EXPECT_EQ(decoded(0xe802f000), std::pair(Kind::Call, 0x1008U));      // blx
  EXPECT_EQ(place(0x1003, 0xf000e8df).op, Op::BranchTable);            // tbb [pc, r0]
  EXPECT_EQ(decoded(0xf000e8df).first, Kind::Other);
  EXPECT_EQ(decoded(0xf000f8df).first, Kind::Other);  // ldr pc, [pc]
  EXPECT_EQ(decoded(0x8010e8bd).first, Kind::Leave);  // pop {r4, pc}
  EXPECT_EQ(decoded(0x8f5bf3bf).first, Kind::Plain);  // dmb ish
}

TEST(StubInstructions, TellWhichArmCodeCanMove) {
  const auto kind = [](uint32_t word) { return place(kStart, word).kind; };
  EXPECT_EQ(kind(0xe79f2002), Kind::ReadsPc);  // ldr r2, [pc, r2]
  EXPECT_EQ(kind(0xe1a0e00f), Kind::ReadsPc);  // mov lr, pc
  EXPECT_EQ(kind(0xe30f0fff), Kind::Plain);    // movw r0, #0xffff
  EXPECT_EQ(kind(0xe16f0f10), Kind::Plain);    // clz r0, r0
  EXPECT_EQ(kind(0xe49df004), Kind::Leave);    // pop {pc}
  EXPECT_EQ(kind(0xe92dd800), Kind::Other);    // push {fp, ip, lr, pc}
  EXPECT_EQ(kind(0x908ff100), Kind::Other);    // addls pc, pc, r0, lsl #2
}

TEST(StubInstructions, KeepTheirConditionsAndReturnAddresses) {
  const uint32_t equal = Equal;
  EXPECT_THAT(moved(kStart, 0x2101, &equal), ElementsAre(0xbf08, 0x2101));  // it eq; moveq r1, #1
  // bne over; ldr.w pc, =0x1001
  EXPECT_THAT(moved(kStart, 0xd0fe), ElementsAre(0xd101, 0xf8df, 0xf004, kNop, 0x1001, 0));
  // ldr.w lr, =0x1005; ldr.w pc, =0xf4d
  EXPECT_THAT(moved(kStart, 0xffa4f7ff),
              ElementsAre(0xf8df, 0xe004, 0xf8df, 0xf004, 0x1005, 0, 0xf4d, 0));
}

TEST(StubInstructions, BranchAsFarAsThumbCan) {
  constexpr uint32_t kFrom = 0x2000003;
  for (const int32_t distance : {-(1 << 24), -0x400002, -2, 0, 0x7ffffe, (1 << 24) - 2}) {
    const uint32_t to = kFrom + 3 + static_cast<uint32_t>(distance);
    EXPECT_EQ(place(kFrom, branch(kFrom, to)).destination, to | 1);
    EXPECT_EQ(place(kFrom - 3, branch(kFrom - 3, to & ~3U)).destination, to & ~3U);
  }
}

TEST(StubInstructions, CallArmCodeFromEitherHalfOfAWord) {
  for (const uint32_t at : {0x2000, 0x2002}) {
    for (const uint32_t to : {0x60, 0x4000}) {
      Assembler code;
      code.bytes().resize(at);
      code.thumb_call(to);
      const Placed call = place(at | 1, word_at(code.bytes(), at));
      EXPECT_EQ(call.kind, Kind::Call);
      EXPECT_EQ(call.destination, to);
    }
  }
}

TEST(StubSites, AreRefusedWithTheirReasons) {
  EXPECT_EQ(refusal({kAdds, kReturn}), "");
  EXPECT_EQ(refusal({kReturn, kNop}), "");
  EXPECT_THAT(refusal({kReturn, kAdds}), HasSubstr("its code ends before"));
  EXPECT_THAT(refusal({kAdds, kAdds, 0xd1fd, kReturn}), HasSubstr("a jump lands"));
  EXPECT_THAT(refusal({0x4798, kAdds}), HasSubstr("a call returns"));
  EXPECT_THAT(refusal({kAdds, 0xdf00}), HasSubstr("system call"));
  EXPECT_THAT(refusal({kAdds, kReturn}, 0, 0x1ffe), HasSubstr("two pages"));
  EXPECT_THAT(refusal({0xbf04, kAdds, kAdds, kAdds, kAdds}, 4), HasSubstr("IT block"));
  EXPECT_EQ(refusal({0xbf04, kAdds, kAdds, kAdds, kAdds}, 6), "");
  EXPECT_THAT(refusal({0xe850, 0x1f00, kAdds, kAdds, 0xe840, 0x1200}, 4), HasSubstr("atomic"));
  const CodeFile file = thumb({kAdds, kReturn}, "f", kStart, "armv6l");
  EXPECT_THAT(refusal_in(file, {kStart | 1, true}), HasSubstr("long Thumb"));
}

TEST(StubSites, SeeTheCasesOfATableAndJumpsAfterALiteral) {
  // tbb, with cases at 6 and 8.
  EXPECT_THAT(refusal({0xe8df, 0xf000, 0x0201, kAdds, kAdds, kReturn}, 6), HasSubstr("a jump"));
  // The literal's second half looks like the start of a wide instruction, which hides the jump.
  EXPECT_THAT(refusal({0x4801, kAdds, kReturn, kNop, 0, 0xf000, 0xe7f9}), HasSubstr("a jump"));
}

TEST(StubSites, SeeTheLabelsOfAComputedGoto) {
  // A table has the address of a label, with no Thumb bit.
  const CodeFile file = thumb({kAdds, kAdds, kAdds, kReturn, kStart + 2, 0});
  EXPECT_THAT(refusal_in(file, {kStart | 1}), HasSubstr("a jump may land"));
  // After orr.w r3, r3, #1 and bx r3, or after mov pc, r3, any instruction may be a label.
  EXPECT_THAT(refusal({0xf043, 0x0301, 0x4718, kAdds, kAdds, kReturn}, 6), HasSubstr("may land"));
  EXPECT_THAT(refusal({kAdds, kAdds, 0x469f, kAdds, kAdds, kReturn}, 6), HasSubstr("may land"));
  EXPECT_EQ(refusal({0xf042, 0x0201, 0x4718, kAdds, kAdds, kReturn}, 6), "");
  // Its entry is refused only for a label that a table has.
  EXPECT_EQ(refusal({kAdds, kAdds, 0x469f, kNop}), "");
  EXPECT_THAT(refusal({kAdds, kAdds, 0x469f, kNop, kStart + 2, 0}), HasSubstr("a jump lands"));
}

TEST(StubSites, TakeNoArmInstructionForAJump) {
  // As Thumb, the second half of the ARM instruction would jump to 2.
  const Halves halves{kAdds, kReturn, 0x0000, 0xe7fc};
  const Segment code{kStart, 0, true, {reinterpret_cast<const char*>(halves.data()), 8}};
  EXPECT_TRUE(CodeFile({{code}, {}}).is_jumped_to(kStart + 2));
  EXPECT_FALSE(CodeFile({{code}, {{"arm", kStart + 4, 4}}}).is_jumped_to(kStart + 2));
  EXPECT_FALSE(CodeFile({{code}, {}, {{kStart + 4, kStart + 8}}}).is_jumped_to(kStart + 2));
}

TEST(StubSites, SeeWhereAnExceptionLands) {
  // Code, an entry of .ARM.exidx for it, and a table with one call, whose pad is 6 bytes in.
  const Halves halves{kAdds, kAdds, kAdds,  kReturn, 0xfff8, 0x7fff, 4,      0,
                      0,     0,     0xb0b0, 0x00b0,  0xffff, 0x0401, 0x0200, 0x0006};
  const Segment all{kStart, 0, true, {reinterpret_cast<const char*>(halves.data()), 32}};
  const std::vector<Range> data{{kStart + 8, kStart + 32}};
  EXPECT_FALSE(CodeFile({{all}, {}, data}).is_jumped_to(kStart + 6));
  EXPECT_TRUE(CodeFile({{all}, {}, data, {kStart + 8, kStart + 16}}).is_jumped_to(kStart + 6));
}

TEST(StubSites, KnowWhereTheCpuMayBeBigEndian) {
  constexpr uint16_t kBig = 0xb658;
  constexpr uint16_t kLittle = 0xb650;
  const CodeFile file = thumb({kAdds, kBig, kAdds, kAdds, kLittle, kAdds, kAdds, kReturn});
  for (uint32_t offset = 0; offset < 14; offset += 2) {
    EXPECT_EQ(file.may_be_big_endian(kStart + offset), offset >= 4 && offset <= 8) << offset;
  }
  EXPECT_FALSE(file.why_not_return(kStart | 1));
  // ldr r1, [pc, #4] would find its own address swapped.
  EXPECT_THAT(refusal({kBig, kAdds, 0x4901, 0x4901, kLittle, kReturn}, 4), HasSubstr("SETEND"));
  EXPECT_TRUE(thumb({kBig, kReturn, kLittle, kReturn}).why_not_return(kStart | 1));
}

TEST(StubSites, ShareAPatchOrStartAnInstructionEarlier) {
  const CodeFile file = thumb({kAdds, kAdds, kAdds, kAdds, kReturn, kAdds});
  Patches patches;
  for (const uint32_t offset : {0, 2, 8}) EXPECT_FALSE(file.add({(kStart + offset) | 1}, patches));
  ASSERT_EQ(patches.all.size(), 2U);
  EXPECT_EQ(patches.all[0].probes.size(), 2U);
  EXPECT_EQ(patches.all[1].address, kStart + 6);
}

TEST(StubSites, KeepReturnAddressesThatAreRead) {
  const auto why = [](const Halves& halves, const std::string& name) {
    return thumb(halves, name).why_not_return(kStart | 1).value_or("");
  };
  EXPECT_EQ(why({kAdds, kReturn}, "f"), "");
  EXPECT_THAT(why({kAdds, kReturn}, "__sigsetjmp"), HasSubstr("returns twice"));
  EXPECT_THAT(why({kAdds, kReturn}, "dlsym"), HasSubstr("reads its return address"));
  EXPECT_THAT(why({0x4670, kReturn}, "f"), HasSubstr("reads its return address"));  // mov r0, lr
  EXPECT_THAT(why({0xea4f, 0x000e, kReturn}, "f"), HasSubstr("reads its return"));  // mov.w r0, lr
  EXPECT_EQ(why({0xb500, 0x468e, 0x4670, 0xbd00}, "f"), "");  // After mov lr, r1
  EXPECT_TRUE(thumb({kAdds, kAdds, 0xd1fc, kReturn}).why_not_entry(kStart | 1));
}

TEST(StubSites, KeepReturnAddressesThatATailCallReads) {
  // f jumps to g, and g to a thunk of lld's. That and a `bx pc` lead to an entry of the PLT.
  const Halves halves{0xe000, kNop, 0xe000, kNop, 0xf240, 0x0c08, 0xf2c0, 0x0c00, 0x44fc, 0x4760,
                      kNop,   kNop, 0x4778, kNop, 0xc600, 0xe28f, 0xca01, 0xe28c, 0xf010, 0xe5bc};
  const Segment code{kStart, 0, true, {reinterpret_cast<const char*>(halves.data()), 40}};
  const auto file = [&](const std::string& name) {
    return CodeFile(
        {{code}, {{"f", kStart + 1, 4}, {"g", kStart + 5, 4}}, {}, {}, {{kStart + 0x1034, name}}});
  };
  EXPECT_EQ(file("puts").import_at(kStart + 25), "puts");
  EXPECT_FALSE(file("puts").why_not_return(kStart + 1));
  EXPECT_THAT(file("dlsym").why_not_return(kStart + 1).value_or(""), HasSubstr("a jump to dlsym"));
}

}  // namespace
}  // namespace boardtap::arch::arm
