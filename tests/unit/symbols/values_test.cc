// Recipes for variables, run against data that the compiler laid out.
#include "small_kernel.h"
#include "symbols/values/pretty.h"

namespace boardtap::symbols::test {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

Expression at(int64_t index) { return Expression::constant(index); }

class Values : public testing::TestWithParam<std::string> {
 protected:
  std::string refusal(const Value& value) {
    return failure_of([&] { value.number(); });
  }

  Kernel kernel{{.vmlinux = vmlinux(GetParam())}};
  Machine machine{kernel};
  Value head = kernel.global("head");
  bool is_64_bit = kernel.identity().cpu == arch::Cpu::Arm64;
};

INSTANTIATE_TEST_SUITE_P(, Values,
                         testing::Values(kArm, kArm64, kThumb + " -gdwarf-4"s,
                                         kArm + " -gdwarf-2 -gz"s, kArm64 + " -O0"s));

TEST_P(Values, FollowMembersAndElements) {
  EXPECT_EQ(machine(head.member("corner").element(at(1)).member("x")), -7);
  EXPECT_EQ(machine(head.member("corner").element(at(1)).member("y")), int64_t{1} << 40);
  EXPECT_EQ(machine(head.member("next").member("name").element(at(1))), 'a');
  EXPECT_EQ(machine(head.member("part").element(at(0))), 0x84);
  EXPECT_EQ(machine(head.member("mood")), -1);
  EXPECT_EQ(machine(head.member("next")), machine(kernel.global("tail").address()));
  machine.operand = 1;
  EXPECT_EQ(machine(head.member("grid").element(Expression::operand(0)).element(at(2))), 6);
}

TEST_P(Values, ReadBitFields) {
  EXPECT_EQ(machine(head.member("kind")), 5);
  EXPECT_EQ(machine(head.member("depth")), -3);
  EXPECT_EQ(machine(head.member("span")), -(int64_t{1} << 38));
  EXPECT_EQ(machine(kernel.global("tight").member("wide")), 0x1edcba9876543210);
  EXPECT_EQ(machine(kernel.global("tight").member("last")), -9);
}

TEST_P(Values, SayWhyAStepCannotBeTaken) {
  EXPECT_EQ(failure_of([&] { head.member("nxet"); }),
            "no member 'nxet' in struct shape\ndid you mean 'next'?");
  EXPECT_THAT(failure_of([&] { head.member("kind").member("x"); }), HasSubstr("@cast("));
  EXPECT_THAT(failure_of([&] { head.member("corner").element(at(2)); }), HasSubstr("is outside"));
  EXPECT_THAT(failure_of([&] { head.member("kind").address(); }), HasSubstr("is a bit field"));
  EXPECT_THAT(refusal(head), HasSubstr("is a whole struct shape"));
  EXPECT_THAT(refusal(head.member("scale")), HasSubstr("has type float"));
  EXPECT_THAT(refusal(kernel.global("per_cpu")), HasSubstr("is a per-CPU variable"));
  EXPECT_THAT(refusal(kernel.global("boot_only")), HasSubstr("is __initdata"));
}

TEST_P(Values, AreCastToTypesOfAnyUnit) {
  machine.operand = machine(head.address());
  for (const char* name : {"shape", "struct shape", "const struct shape *"}) {
    EXPECT_EQ(machine(Value::cast(kernel.type(name), Expression::operand(0)).member("depth")), -3);
  }
  EXPECT_EQ(kernel.type("unsigned long").size(), is_64_bit ? 8 : 4);
  EXPECT_EQ(kernel.global("far_hidden").type().target().size(), 16);
  EXPECT_THAT(failure_of([&] { kernel.type("shap"); }), HasSubstr("did you mean 'shape'"));

  EXPECT_THAT(failure_of([&] { kernel.type("twin"); }), HasSubstr("2 different types"));
  EXPECT_EQ(kernel.type("twin", "kernel<fs/work.c>").size(), 16);
  const Scope near = scope(kernel, "widen");
  EXPECT_EQ(kernel.type("twin", "", &near).size(), 4);
}

TEST_P(Values, OfStaticsBelongToTheirFiles) {
  EXPECT_THAT(failure_of([&] { kernel.global("level"); }),
              HasSubstr("2 files each define a static"));
  EXPECT_EQ(machine(kernel.global("level@main.c")), 1);
  EXPECT_EQ(machine(kernel.global("level@fs/work.c")), 2);
  EXPECT_EQ(machine(scope(kernel, "steps").variable("level")), 2);
  EXPECT_EQ(machine(scope(kernel, "steps").variable("head").member("kind")), 5);
  EXPECT_EQ(machine(scope(kernel, "describe").variable("calls")), 17);
  EXPECT_THAT(failure_of([&] { kernel.global("haed"); }), HasSubstr("did you mean 'head'"));
}

TEST_P(Values, OfWideParametersFollowTheConvention) {
  if (is_64_bit) {
    const uint64_t junk = 0xdeadbeef00000000;
    machine.registers = {junk | 0xffffffff, 0x180000000, junk | 0xfe, junk | 0x80000000, junk | 5};
  } else {
    machine.registers = {0xffffffff, 0xdead, 0x80000000, 1};
    machine.registers[13] = Machine::kStack;
    for (const uint32_t word : {0xfffffffeU, 0x80000000U, 5U}) machine.push(word, 4);
  }
  const Scope widen = scope(kernel, "widen");
  EXPECT_EQ(machine(widen.variable("tag")), -1);
  EXPECT_EQ(machine(widen.variable("big")), 0x180000000);
  EXPECT_EQ(machine(widen.variable("small")), -2);
  EXPECT_EQ(machine(widen.variable("high")), 0x80000000);
  EXPECT_EQ(machine(widen.variable("last")), 5);

  machine.registers = {is_64_bit ? 0x280000000U : 0x80000000U, 2};
  EXPECT_EQ(machine(widen.return_value()), 0x280000000);
}

TEST_P(Values, OfParametersAreFoundOnTheStack) {
  if (!is_64_bit) machine.stack.assign(16, 'x');
  machine.push(0x787878787878fffd, 8);
  machine.push(0x123456789, 8);
  EXPECT_EQ(machine(scope(kernel, "many").variable("i")), -3);
  EXPECT_EQ(machine(scope(kernel, "many").variable("j")), 0x123456789);
}

TEST_P(Values, OfStructsArePassedInPiecesOrByReference) {
  if (is_64_bit) {
    machine.registers[0] = 9;
    machine.registers[1] = Machine::kStack;
    for (const int word : {1, 2, 3}) machine.push(word, 8);
  } else {
    std::ranges::copy(std::array{0xdead, 9, 1, 2}, machine.registers.begin());
    machine.push(3, 4);
  }
  const Scope function = scope(kernel, "by_value");
  EXPECT_EQ(machine(function.variable("first")), 9);
  EXPECT_EQ(machine(function.variable("value").member("b")), 2);
  EXPECT_EQ(machine(function.variable("value").member("c")), 3);
  EXPECT_THAT(failure_of([&] { function.return_value(); }), HasSubstr("is not returned in"));
}

TEST_P(Values, AreListedWithTheirTypes) {
  const Scope function = scope(kernel, "describe");
  std::string listed;
  for (const Variable& each : function.parameters()) listed += each.type.name() + ";";
  EXPECT_EQ(listed, "struct shape const*;size_t;int()*;");
  EXPECT_THAT(failure_of([&] { function.variable("shap"); }),
              testing::EndsWith("here you can read $shape, $size, $callback, $calls"));
  EXPECT_THAT(failure_of([&] { function.variable("local"); }), HasSubstr("is a local variable"));
  EXPECT_THAT(failure_of([&] { function.return_value(); }), HasSubstr("which is void"));
  EXPECT_EQ(scope(kernel, "widen").source(),
            "init/main.c:" + std::to_string(line("widen", "init/main.c")));
}

TEST_P(Values, AreLaidOutAsText) {
  EXPECT_EQ(pretty(head.member("next"), false, 500).format,
            "{.name=%s, .kind=%u, .depth=%d, .span=%d, .corner=[...], .next=%p, <union>={...}, "
            ".grid=[...], .mood=%d, .scale=?, .hidden=%p}");
  const Pretty deep = pretty(head, true, 500);
  EXPECT_THAT(deep.format, HasSubstr(".corner=[{.x=%d, .y=%d}, ...], .next=%p, <union>={.whole=%d, "
                                     ".part=%s}, .grid=[[%d, ...], ...]"));
  EXPECT_EQ(machine.run(deep.arguments[2].value), -3);
  EXPECT_EQ(deep.arguments[8].string_length, 4);
  EXPECT_EQ(pretty(head.member("name").element(at(0)), false, 500).format, "'%#c'");
  EXPECT_EQ(pretty(head, true, 12).format, "{.name=%s, .kind=");
}

TEST(Clones, HaveParametersWhereDwarfSays) {
  for (const char* compiler : {kArm, kArm64}) {
    Kernel kernel({.vmlinux = vmlinux(compiler)});
    const auto all = kernel.symbols().all();
    const auto clone = std::ranges::find_if(
        all, [](const Symbol& symbol) { return symbol.name.starts_with("cloned."); });
    ASSERT_NE(clone, all.end());
    const Scope function = kernel.scope(clone->offset, clone->name);
    Machine machine(kernel);
    machine.registers = {11, 22, 33};
    EXPECT_EQ(machine(function.variable("used")), 11);
    EXPECT_EQ(machine(function.variable("fixed")), 5);
    EXPECT_THAT(failure_of([&] { function.variable("unused"); }), HasSubstr("is optimised out"));
  }
}

}  // namespace
}  // namespace boardtap::symbols::test
