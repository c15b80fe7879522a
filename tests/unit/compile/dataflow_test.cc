// The dataflow framework, under analyses that are too small to hide its behaviour.
#include <gmock/gmock.h>

#include <set>

#include "compile/dataflow/backward.h"
#include "compile/dataflow/forward.h"

namespace boardtap::compile::dataflow {
namespace {

using namespace ir;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr int64_t kVaries = -1;
constexpr int64_t kOpaque = -2;

Node get(uint32_t index) { return local(index, Type::Long); }
Node set(uint32_t index, int64_t value) { return set_local(index, number(value)); }
Node show(uint32_t index) { return make(Op::Print, Type::Void, get(index)); }
Node loop(Node body) { return make(Op::Loop, Type::Void, std::move(body)); }

// Constant propagation. It refuses to print a value that varies, and its facts are what it prints.
class Constants : Forward<int64_t, int64_t, std::vector<int64_t>> {
 public:
  static std::vector<int64_t> printed(const Node& body, DeadCode dead_code = DeadCode::Skip) {
    const ir::Program program;
    Constants analysis({.locals = {Type::Long, Type::Long}, .body = body}, program, dead_code);
    analysis.visit(body);
    return analysis.state_.facts;
  }

 private:
  Constants(const Function& handler, const ir::Program& program, DeadCode dead_code)
      : Forward(handler, program, dead_code, {}) {}

  int64_t value_of(const int64_t& result) const override { return result; }
  int64_t join(const int64_t& a, const int64_t& b) const override {
    return a == b ? a : std::min({a, b, kVaries});
  }
  int64_t unknown_in(const Node&) const override { return kVaries; }
  bool follow(const Node& node, int64_t&) override { return unroll(node, 4); }
  bool is_opaque(const int64_t& value) const override { return value == kOpaque; }
  std::optional<int64_t> constant(const int64_t& value) const override {
    return value >= 0 ? std::optional(value) : std::nullopt;
  }

  int64_t transfer(const Node& node, std::vector<int64_t> args, bool) override {
    if (node.op == Op::Number) return node.number;
    if (node.op == Op::Local) return local(node.index);
    if (node.op == Op::Print) {
      state_.facts.push_back(args[0]);
      if (args[0] == kVaries) state_.refusal = PlacedFailure(node.place, "it varies");
    }
    const bool is_constant = is_binary_operator(node.op) && args[0] >= 0 && args[1] >= 0;
    return is_constant ? evaluate(node.op, args[0], args[1]) : kVaries;
  }
};

TEST(Forward, JoinsThePathsThatMeet) {
  const auto after = [](Node code) {
    return Constants::printed(statements(std::move(code), show(0)));
  };
  EXPECT_THAT(after(when(number(kVaries), set(0, 1), set(0, 1))), ElementsAre(1));
  EXPECT_THAT(after(when(number(kVaries), set(0, 1))), ElementsAre(kVaries));
  EXPECT_THAT(after(when(number(0), set(0, 1), set(0, 2))), ElementsAre(2));
  EXPECT_THAT(after(block(0, statements(set(0, 1), leave(0), set(0, 2)))), ElementsAre(1));
  EXPECT_THAT(after(loop(nothing())), IsEmpty());
}

TEST(Forward, ACatchSeesEveryValueOfItsBody) {
  EXPECT_THAT(Constants::printed(attempt(statements(set(0, 1), set(0, 0)), show(0))),
              ElementsAre(kVaries));
  EXPECT_THAT(Constants::printed(attempt(set(1, 1), show(0))), ElementsAre(0));
}

TEST(Forward, FollowsALoopOnlyIfOneVisitFails) {
  const auto counting = [](int64_t bound, uint32_t shown) {
    return Constants::printed(
        block(0, loop(statements(when(binary(Op::Equal, get(0), number(bound)), leave(0)),
                                 show(shown), set_local(0, binary(Op::Add, get(0), number(1)))))));
  };
  EXPECT_THAT(counting(3, 1), ElementsAre(0));
  EXPECT_THAT(counting(3, 0), ElementsAre(0, 1, 2));
  EXPECT_THAT(counting(9, 0), ElementsAre(kVaries));
}

TEST(Forward, WhatSpeculatedCodeAssignsIsOpaque) {
  const Node test = number(kOpaque);
  EXPECT_THAT(Constants::printed(statements(when(test, set(0, 1), set(0, 1)), show(0), show(1)),
                                 DeadCode::Visit),
              ElementsAre(kOpaque, 0));
  const Node skipped = block(0, statements(when(test, leave(0)), set(0, 1), show(0)));
  EXPECT_THAT(Constants::printed(statements(skipped, show(0)), DeadCode::Visit),
              ElementsAre(1, kOpaque));
}

using LocalSet = std::set<uint32_t>;

class Liveness : public Backward<LocalSet> {
 public:
  Liveness() : Backward({0, 1, 2}) {}

 private:
  LocalSet transfer(const Node& node, LocalSet after) const override {
    if (node.op == Op::SetLocal) after.erase(node.index);
    if (node.op == Op::Local) after.insert(node.index);
    return after;
  }
  LocalSet join(const Node&, const LocalSet& then, const LocalSet& otherwise) const override {
    LocalSet both = then;
    both.insert(otherwise.begin(), otherwise.end());
    return both;
  }
};

TEST(Backward, FollowsJumpsAndConditions) {
  const auto live = [](const Node& code) { return Liveness().before(code, {}); };
  EXPECT_THAT(live(statements(set(0, 1), show(0), show(1))), ElementsAre(1));
  EXPECT_THAT(live(when(get(0), show(1), show(2))), ElementsAre(0, 1, 2));
  EXPECT_THAT(live(when(binary(Op::Equal, number(1), number(0)), show(1), show(2))),
              ElementsAre(2));
  EXPECT_THAT(live(statements(block(0, statements(leave(0), set(0, 1))), show(0))), ElementsAre(0));
  EXPECT_THAT(live(loop(nothing())), ElementsAre(0, 1, 2));
}

}  // namespace
}  // namespace boardtap::compile::dataflow
