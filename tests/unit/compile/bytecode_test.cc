#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "../agent/vm/fakes.h"
#include "agent/vm/vm.h"
#include "compile/bytecode/generate.h"
#include "compile/ir/build.h"
#include "compile/ir/placed_failure.h"

namespace boardtap::compile {
namespace {

using namespace ir;
using testing::HasSubstr;
using testing::StartsWith;
using wire::Intrinsic;

// Every function here has the same locals, and every program the same globals and formats.
enum : uint32_t { kI, kJ, kText };
enum : uint32_t { kArray, kStats };
enum : uint32_t { kShowNumber, kShowText, kCharacters };

Node i() { return local(kI, Type::Long); }
Node j() { return local(kJ, Type::Long); }
Node text() { return local(kText, Type::String); }
Node any() { return {.op = Op::Any}; }
Node step() { return {.op = Op::Step}; }
Node raise(const char* message) { return intrinsic(Intrinsic::Error, string(message)); }
Node call(uint32_t function, Node argument) {
  return indexed(Op::Call, Type::Long, function, std::move(argument));
}
Node show(Node value) {
  const uint32_t format = value.type == Type::String ? kShowText : kShowNumber;
  return indexed(Op::Print, Type::Void, format, std::move(value));
}
Node catching(Node body, Node handler = show(text())) {
  return indexed(Op::Try, Type::Void, kText, std::move(body), std::move(handler));
}
Node then_value(Node first, Node value) {
  return make(Op::Sequence, Type::Long, std::move(first), std::move(value));
}
Node store(int64_t key, int64_t value) {
  return indexed(Op::Store, Type::Void, kArray, number(key), number(value));
}
Node sample(int64_t key, int64_t value) {
  return indexed(Op::Sample, Type::Void, kStats, number(key), number(value));
}
Node extract(Extractor extractor, int64_t key) {
  Node node = indexed(Op::Extract, Type::Long, kStats, number(key));
  node.number = static_cast<int64_t>(extractor);
  return node;
}
Node at(wire::Place place, Node node) {
  node.place = place;
  return node;
}

class BytecodeTest : public testing::Test {
 protected:
  BytecodeTest() {
    program_.formats = {"%d ", "%s ", "%c%c%c"};
    program_.patterns = {"a(b+)"};
    program_.globals = {{.name = "array", .keys = {Type::Long}, .capacity = 3},
                        {.name = "stats",
                         .type = Type::Stat,
                         .keys = {Type::Long},
                         .capacity = 3,
                         .histograms = {{}, {true, 1, 3, 1}},
                         .variance = true}};
  }

  static Function function(Node body, uint32_t parameters = 0) {
    return {"f", parameters, {Type::Long, Type::Long, Type::String}, std::move(body)};
  }

  // Function 0 becomes f(i) = i == 0 ? 0 : i + f(i - 1).
  void add_sum_function() {
    Node rest = at(8, call(0, binary(Op::Subtract, i(), number(1))));
    program_.functions.push_back(
        function(make(Op::If, Type::Long, i(), binary(Op::Add, i(), rest), number(0)), 1));
  }

  Node foreach (ForeachLoop loop, Node body, Node limit = any()) {
    program_.foreach_loops.push_back(std::move(loop));
    return indexed(Op::Foreach, Type::Void, program_.foreach_loops.size() - 1, any(),
                   std::move(limit), std::move(body));
  }

  wire::Plan plan_of(Node body) const {
    const Function handler = function(std::move(body));
    return {program_.limits,
            program_.globals,
            program_.anchors,
            {{site_, 0}},
            bytecode::generate(program_, {&handler})};
  }

  // What the statements print, and then the message of any error.
  template <class... Nodes>
  std::string run(Nodes... nodes) {
    const wire::Plan plan = plan_of(statements(std::move(nodes)...));
    environment_ = {};
    const auto vm = agent::Vm::create(plan, environment_);
    if (!vm) return vm.error().message;
    error_ = (*vm)->run(plan.handlers[0], event_).value_or(agent::HandlerError{});
    return environment_.output + error_.message;
  }

  std::string calculate(Op op, int64_t a, int64_t b) {
    return run(show(binary(op, number(a), number(b))));
  }

  Program program_;
  wire::Site site_;
  agent::FakeEnvironment environment_;
  agent::FakeEvent event_;
  agent::HandlerError error_;
};

TEST_F(BytecodeTest, ArithmeticWrapsAndTruncates) {
  EXPECT_EQ(calculate(Op::Add, INT64_MAX, 1), "-9223372036854775808 ");
  EXPECT_EQ(calculate(Op::Subtract, INT64_MIN, 1), "9223372036854775807 ");
  EXPECT_EQ(calculate(Op::Multiply, INT64_MAX, 2), "-2 ");
  EXPECT_EQ(calculate(Op::Divide, INT64_MIN, -1), "-9223372036854775808 ");
  EXPECT_EQ(calculate(Op::Modulo, INT64_MIN, -1), "0 ");
  EXPECT_EQ(calculate(Op::Divide, -7, 2), "-3 ");
  EXPECT_EQ(calculate(Op::Modulo, -7, 3), "-1 ");
  EXPECT_EQ(calculate(Op::Modulo, 1, 0), "division by 0");
  EXPECT_EQ(calculate(Op::BitAnd, 6, 3), "2 ");
  EXPECT_EQ(calculate(Op::BitOr, 6, 3), "7 ");
  EXPECT_EQ(calculate(Op::BitXor, 6, 3), "5 ");
  EXPECT_EQ(calculate(Op::ShiftLeft, -1, 65), "-2 ");
  EXPECT_EQ(calculate(Op::ShiftRight, -16, 2), "-4 ");
  EXPECT_EQ(calculate(Op::ShiftRightUnsigned, -1, -1), "1 ");
}

TEST_F(BytecodeTest, ComparesSignedNumbersAndUnsignedBytes) {
  const std::pair<Op, const char*> cases[] = {
      {Op::Equal, "0 1 0 "},     {Op::NotEqual, "1 0 1 "}, {Op::Less, "1 0 0 "},
      {Op::LessEqual, "1 1 0 "}, {Op::Greater, "0 0 1 "},  {Op::GreaterEqual, "0 1 1 "}};
  for (const auto& [op, expected] : cases) {
    EXPECT_EQ(calculate(op, -1, 1) + calculate(op, 1, 1) + calculate(op, 1, -1), expected);
    EXPECT_EQ(
        run(show(binary(op, string("a"), string("ab"))), show(binary(op, string("a"), string("a"))),
            show(binary(op, string("\xff"), string("a")))),
        expected);
  }
}

TEST_F(BytecodeTest, ReadsAnOperandBeforeTheNextOneChangesIt) {
  EXPECT_EQ(run(set_local(kI, number(5)),
                set_local(kI, binary(Op::Subtract, i(), then_value(set_local(kI, number(1)), i()))),
                show(i())),
            "4 ");
}

TEST_F(BytecodeTest, CutsStringsButNotWhatIsPrinted) {
  program_.limits.string_size = 3;
  const auto characters = [](Op op, Type type, int64_t middle) {
    return indexed(op, type, kCharacters, number('a'), number(middle), number('c'));
  };
  EXPECT_EQ(run(show(make(Op::Concat, Type::String, string("x"), string("yz"))),
                show(characters(Op::Format, Type::String, 'b')),
                show(characters(Op::Format, Type::String, 0)), show(intrinsic(Intrinsic::Execname)),
                characters(Op::Print, Type::Void, 'b')),
            "xy ab a in abc");
}

TEST_F(BytecodeTest, LeavesATryAndAForeachFromInsideAnExpression) {
  Node search = foreach ({.global = kArray, .key_registers = {kI}, .value_register = kJ},
                         catching(when(binary(Op::Equal, j(), number(20)), leave(1))));
  EXPECT_EQ(run(store(1, 10), store(2, 20), store(3, 30),
                show(binary(Op::Add, number(100), then_value(block(1, search), i()))),
                raise("not caught")),
            "102 not caught");
}

TEST_F(BytecodeTest, CatchesAtTheInnermostTryAcrossCalls) {
  program_.functions.push_back(function(binary(Op::Divide, number(1), i()), 1));
  EXPECT_EQ(run(set_local(kJ, number(7)),
                catching(catching(set_local(kJ, call(0, number(0))),
                                  statements(show(text()), raise("again")))),
                show(j())),
            "division by 0 again 7 ");
}

TEST_F(BytecodeTest, PlacesAnErrorAtTheCallIfItHasNoPlace) {
  program_.functions.push_back(function(then_value(raise("no"), number(0)), 1));
  run(at(5, call(0, number(0))));
  EXPECT_EQ(error_.place, 5U);
  run(at(6, binary(Op::Divide, number(1), number(0))));
  EXPECT_EQ(error_.place, 6U);
}

TEST_F(BytecodeTest, NoTryCatchesRunningOutOfActions) {
  program_.limits.actions = 2;
  program_.limits.interruptible_actions = 3;
  const Node loop = catching(make(Op::Loop, Type::Void, statements(at(4, step()), show(i()))));
  EXPECT_THAT(run(loop), StartsWith("0 0 0 MAXACTION exceeded"));
  EXPECT_THAT(error_.advice, HasSubstr("-D MAXACTION_INTERRUPTIBLE="));
  site_.kind = wire::Timer();
  EXPECT_THAT(run(loop), StartsWith("0 0 MAXACTION exceeded"));
  EXPECT_THAT(error_.advice, HasSubstr("-D MAXACTION="));
  EXPECT_EQ(error_.place, 4U);
}

TEST_F(BytecodeTest, RecursesAsDeepAsTheLimitAllows) {
  add_sum_function();
  EXPECT_EQ(run(show(call(0, number(9)))), "45 ");
  EXPECT_THAT(run(show(call(0, number(10)))), StartsWith("MAXNESTING exceeded"));
  EXPECT_EQ(error_.place, 8U);
  program_.limits.nesting = 100000;
  EXPECT_EQ(run(show(call(0, number(99999)))), "4999950000 ");
}

TEST_F(BytecodeTest, AbortEndsTheHandlerWithNoError) {
  EXPECT_EQ(run(intrinsic(Intrinsic::Exit), show(number(1))), "1 ");
  EXPECT_EQ(run(catching(intrinsic(Intrinsic::Abort)), show(number(1))), "");
  EXPECT_TRUE(environment_.exit_requested);
}

TEST_F(BytecodeTest, ReadingDoesNotAddAnEntryAndAFullArrayFails) {
  EXPECT_THAT(run(show(indexed(Op::Load, Type::Long, kArray, number(9))),
                  show(indexed(Op::Has, Type::Long, kArray, any())), store(1, 0), store(2, 0),
                  indexed(Op::Increase, Type::Void, kArray, number(3), number(4)),
                  show(indexed(Op::Load, Type::Long, kArray, number(3))), store(4, 0)),
              StartsWith("0 0 4 Array overflow, check size limit (3)"));
}

TEST_F(BytecodeTest, AForeachSkipsWhatItsBodyDeletes) {
  EXPECT_EQ(
      run(store(1, 0), store(2, 0), store(3, 0),
          foreach ({.global = kArray, .key_registers = {kI}},
                   statements(show(i()), indexed(Op::Delete, Type::Void, kArray, number(2))))),
      "1 3 ");
}

TEST_F(BytecodeTest, SortsStatisticsByAnExtractorUpToALimit) {
  const ForeachLoop by_max{.global = kStats,
                           .key_registers = {kI},
                           .order = ForeachLoop::Order::Value,
                           .extractor = Extractor::Max,
                           .descending = true};
  EXPECT_EQ(run(sample(1, 5), sample(1, 5), sample(2, 9), sample(3, 7),
                foreach (by_max, show(i()), number(2)), foreach (by_max, show(i()), number(-1))),
            "2 3 ");
}

TEST_F(BytecodeTest, AnEmptyStatisticHasOnlyACountAndASum) {
  EXPECT_EQ(run(show(extract(Extractor::Count, 1)), show(extract(Extractor::Sum, 1))), "0 0 ");
  for (const auto other :
       {Extractor::Min, Extractor::Max, Extractor::Average, Extractor::Variance}) {
    EXPECT_EQ(run(show(extract(other, 1))), "empty aggregate");
  }
  EXPECT_EQ(run(indexed(Op::PrintHistogram, Type::Void, kStats, number(1))), "empty aggregate");
}

TEST_F(BytecodeTest, IndexesTheBucketsOfASecondHistogram) {
  const auto bucket = [](int64_t index) {
    Node node = indexed(Op::Bucket, Type::Long, kStats, number(1), number(index));
    node.number = 1;
    return show(node);
  };
  EXPECT_EQ(run(sample(1, -100), sample(1, 3), sample(1, 3), sample(1, 4), bucket(0), bucket(1),
                bucket(3), bucket(4), bucket(5)),
            "1 0 2 1 histogram index out of range");
}

TEST_F(BytecodeTest, RemembersOnlyTheLatestMatch) {
  const auto match = [](const char* subject) {
    return show(indexed(Op::Match, Type::Long, 0, string(subject)));
  };
  const auto group = [](int64_t n) { return show(intrinsic(Intrinsic::Matched, number(n))); };
  EXPECT_EQ(run(match("cabbc"), group(0), group(1), show(intrinsic(Intrinsic::MatchGroups))),
            "1 abb bb 2 ");
  EXPECT_THAT(run(match("ab"), group(2)), HasSubstr("no group 2"));
  EXPECT_THAT(run(match("ab"), match("c"), group(0)), HasSubstr("no match to read"));
}

TEST_F(BytecodeTest, AsksTheSiteTheEventAndTheEnvironment) {
  site_ = {.kind = wire::Kprobe{wire::Position::Return}, .function = "sys_open"};
  EXPECT_EQ(run(show(intrinsic(Intrinsic::ProbeFunction)), show(intrinsic(Intrinsic::AtReturn)),
                show(intrinsic(Intrinsic::Pid)), show(intrinsic(Intrinsic::Target)),
                show(intrinsic(Intrinsic::Symbol, number(1), number(0))),
                show(indexed(Op::Captured, Type::Long, 0, number(4))),
                at(3, intrinsic(Intrinsic::Warn, string("hot; "))),
                at(9, indexed(Op::Captured, Type::Long, 1, number(4)))),
            "sys_open 1 1 77 vfs_read 40 warning at 3: hot; read fault");
  EXPECT_EQ(error_.place, 9U);
}

TEST_F(BytecodeTest, LeavesOutFunctionsThatNoHandlerCalls) {
  program_.functions = {function({.op = Op::Register, .type = Type::Long}), function(i(), 1)};
  EXPECT_EQ(plan_of(call(1, number(0))).bytecode.functions.size(), 2U);
  EXPECT_THROW(plan_of(indexed(Op::Call, Type::Long, 0)), PlacedFailure);
}

TEST_F(BytecodeTest, RefusesABadPatternOnTheHost) {
  program_.patterns = {"("};
  EXPECT_THROW(plan_of(indexed(Op::Match, Type::Long, 0, text())), PlacedFailure);
}

void mutate(wire::Plan& plan, std::mt19937& random) {
  const auto pick = [&](auto& items) -> auto& { return items[random() % std::size(items)]; };
  const auto value = static_cast<uint32_t>(random() % 8 == 0 ? 0 - random() % 3 : random() % 12);
  wire::Function& function = pick(plan.bytecode.functions);
  wire::Instruction& instruction = pick(function.code);
  wire::Global& global = pick(plan.globals);
  wire::ForeachLoop& loop = pick(plan.bytecode.functions[0].foreach_loops);
  wire::Catch& entry = pick(plan.bytecode.functions[0].catches);
  uint32_t* const numbers[] = {&instruction.a,
                               &instruction.b,
                               &instruction.c,
                               &instruction.d,
                               &instruction.b,
                               &instruction.c,
                               &function.parameters,
                               &function.registers,
                               &global.capacity,
                               &loop.global,
                               &loop.given,
                               &loop.sort_key,
                               &loop.value_register,
                               &entry.begin,
                               &entry.end,
                               &entry.target,
                               &entry.message_register,
                               &loop.key_registers[0],
                               &plan.limits.nesting,
                               &plan.limits.string_size};
  switch (random() % 12) {
    case 0:
    case 1:
      instruction.op = static_cast<wire::Opcode>(random() % 50);
      break;
    case 2:
      instruction = pick(function.code);
      break;
    case 3:
      global.type = static_cast<Type>(random() % 5);
      break;
    case 4:
      global.keys.assign(random() % 3, static_cast<Type>(random() % 4));
      break;
    case 5:
      global.histograms = {{true, -1, value, static_cast<int64_t>(random() % 3)}};
      global.wraps = global.variance = random() % 2 == 0;
      break;
    case 6:
      loop.order = static_cast<wire::ForeachLoop::Order>(random() % 4);
      loop.extractor = static_cast<wire::Extractor>(random() % 7);
      break;
    default:
      *pick(numbers) = value;
  }
}

TEST_F(BytecodeTest, MutatedPlansAreRefusedOrRunToAnEnd) {
  add_sum_function();
  program_.limits.interruptible_actions = 50;
  const wire::Plan original = plan_of(statements(
      store(1, 2), store(2, 1), sample(1, 5), sample(1, -5), show(call(0, number(3))),
      foreach ({.global = kArray,
                .key_registers = {kI},
                .value_register = kJ,
                .order = ForeachLoop::Order::Key},
               statements(step(), show(j())), number(2)),
      foreach ({.global = kStats, .key_registers = {kI}, .order = ForeachLoop::Order::Value},
               show(extract(Extractor::Variance, 1))),
      catching(raise("oops")), indexed(Op::Match, Type::Long, 0, string("ab")),
      set_local(kText, intrinsic(Intrinsic::Matched, number(1))),
      show(intrinsic(Intrinsic::Substr, make(Op::Concat, Type::String, text(), text()), i(), j())),
      indexed(Op::PrintHistogram, Type::Void, kStats, number(1)),
      indexed(Op::Delete, Type::Void, kArray, i())));

  std::mt19937 random(1);
  int refused = 0;
  int failed = 0;
  int finished = 0;
  for (int round = 0; round < 5000; ++round) {
    wire::Plan plan = original;
    for (auto count = 1 + random() % 4; count > 0; --count) mutate(plan, random);
    agent::FakeEnvironment environment;
    const auto vm = agent::Vm::create(plan, environment);
    ++(!vm ? refused : (*vm)->run(plan.handlers[0], event_) ? failed : finished);
  }
  EXPECT_GT(refused, 100);
  EXPECT_GT(failed, 100);
  EXPECT_GT(finished, 100);
}

}  // namespace
}  // namespace boardtap::compile
