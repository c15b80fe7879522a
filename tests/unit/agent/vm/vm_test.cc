#include "agent/vm/vm.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "fakes.h"

namespace boardtap::agent {
namespace {

using testing::HasSubstr;
using wire::Opcode;
using wire::Type;

enum : uint32_t { kCounts, kSizes };

class VmTest : public testing::Test {
 protected:
  VmTest() {
    plan_.globals = {{.name = "counts", .keys = {Type::String}, .capacity = 2},
                     {.name = "sizes", .type = Type::Stat, .histograms = {{true, 0, 0, 1}}}};
    plan_.bytecode.formats = {"%d "};
    plan_.handlers = {{.function = 0}};
    set_code({});
  }

  void set_code(std::vector<wire::Instruction> code) {
    code.push_back({Opcode::Return});
    plan_.bytecode.functions = {{.registers = 2, .code = std::move(code)}};
  }

  std::unique_ptr<Vm> create() { return std::move(*Vm::create(plan_, environment_)); }
  bool accepts(const wire::Instruction& instruction) {
    set_code({instruction});
    return static_cast<bool>(Vm::create(plan_, environment_));
  }

  wire::Plan plan_;
  FakeEnvironment environment_;
  FakeEvent event_;
};

TEST_F(VmTest, TakesInAndGivesBackTheKernelsEntries) {
  const auto vm = create();
  EXPECT_TRUE(vm->store(kCounts, {{0, "a"}}, {5}));
  EXPECT_TRUE(vm->increase(kCounts, {{0, "a"}}, 2));
  EXPECT_TRUE(vm->increase(kCounts, {{0, "b"}}, -1));
  EXPECT_THAT(vm->increase(kCounts, {{0, "c"}}, 1).error().advice, HasSubstr("MAXMAPENTRIES"));

  std::string seen;
  const auto note = [&](const Key& key, const Value& value) {
    seen += key[0].text + std::to_string(value.number);
  };
  vm->for_each(kCounts, note);
  vm->clear(kCounts);
  vm->for_each(kCounts, note);
  EXPECT_EQ(seen, "a7b-1");
}

TEST_F(VmTest, MergesSamplesAndIgnoresEmptyOnes) {
  std::vector<wire::Instruction> code;
  for (uint32_t extractor = 0; extractor < 5; ++extractor) {
    code.push_back({.op = Opcode::Extract, .c = kSizes, .d = extractor});
    code.push_back({Opcode::Print});
  }
  code.push_back({.op = Opcode::Number, .b = 2});
  code.push_back({.op = Opcode::Bucket, .c = kSizes});
  code.push_back({Opcode::Print});
  set_code(code);
  const auto vm = create();
  EXPECT_TRUE(vm->merge(kSizes, {}, {2, 10, 4, 6, {0, 0, 2}}));
  EXPECT_TRUE(vm->merge(kSizes, {}, {}));
  EXPECT_TRUE(vm->merge(kSizes, {}, {1, 9, 9, 9, {0, 0, 1}}));
  EXPECT_FALSE(vm->run(plan_.handlers[0], event_));
  EXPECT_EQ(environment_.output, "3 19 4 9 6 3 ");
}

TEST_F(VmTest, RefusesKernelDataOfTheWrongShape) {
  const auto vm = create();
  EXPECT_FALSE(vm->store(9, {}, {}));
  EXPECT_FALSE(vm->store(kCounts, {}, {}));
  EXPECT_FALSE(vm->increase(kSizes, {}, 1));
  EXPECT_FALSE(vm->merge(kSizes, {}, {1, 1, 1, 1, {1}}));
  EXPECT_FALSE(vm->print(0, {}));
  EXPECT_FALSE(vm->print(1, Key{{1}}));
  EXPECT_TRUE(vm->print(0, Key{{1}}));
  EXPECT_EQ(environment_.output, "1 ");
}

TEST_F(VmTest, RefusesInstructionsThatReachOutside) {
  EXPECT_TRUE(accepts({.op = Opcode::Add, .a = 1, .b = 1, .c = 1}));
  EXPECT_FALSE(accepts({.op = Opcode::Add, .c = 2}));
  EXPECT_TRUE(accepts({.op = Opcode::CompareText, .d = static_cast<uint32_t>(Opcode::Greater)}));
  EXPECT_FALSE(accepts({.op = Opcode::CompareText, .d = static_cast<uint32_t>(Opcode::Divide)}));
  EXPECT_FALSE(accepts({.op = Opcode::Jump, .c = 2}));
  EXPECT_FALSE(accepts({.op = Opcode::Store, .b = 1, .c = kCounts}));
  EXPECT_FALSE(accepts({.op = Opcode::Sample, .c = kCounts}));
  EXPECT_FALSE(accepts({.op = Opcode::Extract, .c = kSizes, .d = 5}));
  EXPECT_FALSE(accepts({.op = Opcode::Intrinsic, .c = uint32_t(wire::Intrinsic::Register)}));
  EXPECT_FALSE(accepts({static_cast<Opcode>(200)}));
}

TEST_F(VmTest, KnowsEveryIntrinsicThatIsNotTheKernels) {
  for (const wire::IntrinsicInfo& info : wire::kIntrinsics) {
    set_code({{.op = Opcode::Intrinsic, .c = static_cast<uint32_t>(info.id)}});
    plan_.bytecode.functions[0].registers = 16;
    const bool known = static_cast<bool>(Vm::create(plan_, environment_));
    using enum wire::Intrinsic;
    const bool needs_probe = info.id == Register || info.id == UserNumber || info.id == UserString;
    EXPECT_EQ(known, !needs_probe && info.purity != wire::Purity::Lowered) << info.name;
  }
}

TEST_F(VmTest, EndsALoopThatCountsNoActions) {
  set_code({{Opcode::Jump}});
  const HandlerError error = create()->run(plan_.handlers[0], event_).value_or(HandlerError{});
  EXPECT_THAT(error.message, HasSubstr("MAXACTION"));
}

}  // namespace
}  // namespace boardtap::agent
