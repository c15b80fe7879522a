// The names of C++ functions, and the operands of markers.
#include <gtest/gtest.h>

#include "symbols/dwarf/entries.h"
#include "symbols/dwarf/source_pattern.h"
#include "symbols/user/markers.h"

namespace boardtap::symbols {
namespace {

TEST(CxxNames, LoseTheirSignatures) {
  for (const auto& [whole, name] : std::vector<std::pair<std::string, std::string>>{
           {"main", "main"},
           {"a::B::get[abi:cxx11]() const &", "a::B::get"},
           {"std::pair<int, int> a::f<void (*)(int)>(void (*)(int))", "a::f<void (*)(int)>"},
           {"(anonymous namespace)::hide(int)", "hide"},
           {"B::operator()(int) const", "B::operator()"},
           {"B::operator->() const", "B::operator->"},
           {"bool operator< <int>(C<int>, C<int>)", "operator< <int>"},
           {"B::operator unsigned int() const", "B::operator unsigned int"},
           {"operator new[](unsigned long)", "operator new[]"},
           {"f(int)::{lambda(int)#1}::operator()(int) const",
            "f(int)::{lambda(int)#1}::operator()"}}) {
    EXPECT_EQ(without_signature(whole), name);
  }
}

TEST(CxxNames, MatchOnlyAtTheirScopes) {
  constexpr const char* kPush = "_ZNSt6vectorIN1a1BESaIS1_EE9push_backERKS1_";
  for (const char* text : {"push_back", "vector::push_back", "std::vector<*>::push*",
                           "push_back(a::B const&)", "_ZNSt6vector*"}) {
    EXPECT_TRUE(SourcePattern(text).matches_symbol(kPush)) << text;
  }
  for (const char* text : {"back", "B", "a::push_back", "vector", "push_back(int)"}) {
    EXPECT_FALSE(SourcePattern(text).matches_symbol(kPush)) << text;
  }
  EXPECT_TRUE(SourcePattern("B::operator+").matches_symbol("_ZN1BplEi"));
  EXPECT_TRUE(SourcePattern("B::operator[]").matches_symbol("_ZN1BixEi"));
  EXPECT_FALSE(SourcePattern("*").matches_symbol("_ZThn8_N1B1fEv"));
}

std::string operand(const char* cpu, const char* text) {
  const std::optional<Expression> value = marker_argument(text, *arch::architecture_named(cpu));
  return value ? to_string(*value) : "none";
}

TEST(Markers, HaveTheOperandsOfEachAssembler) {
  EXPECT_EQ(operand("arm64", "8@x19"), "r19");
  EXPECT_EQ(operand("arm64", "-4@[sp, 12]"), "s32[(r31 + 12)]");
  EXPECT_EQ(operand("arm64", "2@[x1, x2, lsl 1]"), "u16[(r1 + (r2 << 1))]");
  EXPECT_EQ(operand("arm64", "-4@-7"), "-7");
  EXPECT_EQ(operand("arm", "1@#-1"), "255");
  EXPECT_EQ(operand("arm", "4@ip"), "r12");
  EXPECT_EQ(operand("arm", "-8@r2"), "(r2 | (r3 << 32))");
  EXPECT_EQ(operand("arm", "-8@[fp, #-20]"), "s64[(r11 + -20)]");
  for (const char* text :
       {"8f@x0", "8@d0", "4@[x0, #:lo12:count]", "4@.L3+4", "3@x0", "4@x31", "4@[]"}) {
    EXPECT_EQ(operand("arm64", text), "none") << text;
  }
}

}  // namespace
}  // namespace boardtap::symbols
