// The shapes of IR that later passes rely on. tests/scripts checks what the IR means.
#include "compile/lower/lower.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "compile/ir/build.h"
#include "fake_points.h"

namespace boardtap::compile {
namespace {

using ir::Op;
using testing::ElementsAre;
using testing::HasSubstr;
using wire::Trigger;

class Lowering : public testing::Test {
 protected:
  ir::Program lowered(const std::string& text) { return lower_text(text, places_); }

  std::string refusal(const std::string& text) {
    try {
      lowered(text);
    } catch (const lang::ScriptError& error) {
      return error.render();
    }
    return "accepted";
  }

  static std::vector<ir::Node> all(const ir::Handler& handler, Op op) {
    std::vector<ir::Node> found;
    ir::for_each(handler.code.body, [&](const ir::Node& node) {
      if (node.op == op) found.push_back(node);
    });
    return found;
  }

  std::string position(const ir::Node& node) const { return places_.position(node.place); }

 private:
  Places places_;
};

TEST_F(Lowering, MakesAHandlerForEachSiteAndNoneForNever) {
  const ir::Program program = lowered("probe vfs.read, never, begin { exit() }");
  ASSERT_EQ(program.handlers.size(), 3);
  EXPECT_EQ(program.handlers[1].site.kprobe()->offset, 32);
  EXPECT_EQ(program.handlers[1].site.name, "vfs.read");
  EXPECT_EQ(program.handlers[2].site.trigger(), Trigger::Begin);
}

TEST_F(Lowering, AnUpdateWhoseValueIsUnusedReadsNothing) {
  const ir::Program program = lowered(R"(global n, a
      probe begin { n++; --n; a[pid()] += 2; pid() ? n++ : n--; for (; pid(); n -= 3) next })");
  EXPECT_EQ(all(program.handlers[0], Op::Increase).size(), 6);
  EXPECT_EQ(all(program.handlers[0], Op::Load).size(), 0);
}

TEST_F(Lowering, TheThreadStaysVisibleAsAKey) {
  const ir::Program program = lowered("global a probe begin { println(a[tid()] |= 2) }");
  for (const Op op : {Op::Load, Op::Store}) {
    EXPECT_TRUE(all(program.handlers[0], op).at(0).args[0].is(wire::Intrinsic::Tid));
  }
}

TEST_F(Lowering, TheLibraryCostsNoCallsOrActions) {
  const ir::Program program = lowered("probe vfs.read { println(user_int(buf), int_arg(5)) }");
  EXPECT_TRUE(program.functions.empty());
  EXPECT_EQ(all(program.handlers[0], Op::Step).size(), 1);
}

TEST_F(Lowering, EveryRoundOfALoopIsAnAction) {
  const ir::Program program = lowered("probe begin { while (1) {} }");
  const ir::Node loop = all(program.handlers[0], Op::Loop).at(0);
  EXPECT_TRUE(ir::any_of(loop, [](const ir::Node& node) { return node.op == Op::Step; }));
}

TEST_F(Lowering, FaultsInTheLibraryAreTheCallers) {
  const ir::Program program = lowered("probe vfs.read {\n  println(user_string(buf, \"\"))\n}");
  EXPECT_EQ(position(all(program.handlers[0], Op::ReadString).at(0)), "test.stp:2:11");
  EXPECT_EQ(position(all(program.handlers[0], Op::Register).at(0)), "test.stp:1:7");
}

TEST_F(Lowering, TheNestingLimitFitsTheScript) {
  const std::string functions = "function f(n) { return g(n) + 1 } function g(n) { return n } ";
  EXPECT_EQ(lowered(functions + "probe begin { println(f(1)) }").limits.nesting, 2);
  EXPECT_EQ(lowered("function f(n) { return n ? f(n - 1) : 0 } probe begin { println(f(1)) }")
                .limits.nesting,
            11);
}

TEST_F(Lowering, EntryValuesGetAHandlerBeforeEachReturnAndShareArrays) {
  const ir::Program program = lowered(
      R"(probe kernel.function("f").return { println(@entry(int_arg(1)) * @entry(int_arg(1))) })");
  std::vector<Trigger> triggers;
  for (const ir::Handler& handler : program.handlers) triggers.push_back(handler.site.trigger());
  EXPECT_THAT(triggers, ElementsAre(Trigger::KernelEntry, Trigger::KernelReturn,
                                    Trigger::KernelEntry, Trigger::KernelReturn));
  ASSERT_EQ(program.globals.size(), 1);
  EXPECT_EQ(program.globals[0].capacity, 4096);
  EXPECT_TRUE(all(program.handlers[0], Op::Try).empty());

  const ir::Node first = all(program.handlers[0], Op::Store).at(0);
  EXPECT_TRUE(first.args[0].is(wire::Intrinsic::Tid));
  EXPECT_EQ(first.args[1].op, Op::Frame);
  EXPECT_EQ(first.args[2].number, all(program.handlers[1], Op::Delete).at(0).args[2].number);
  EXPECT_NE(first.args[2].number, all(program.handlers[2], Op::Store).at(0).args[2].number);
}

TEST_F(Lowering, AnEntryValueThatCanFailIsGuarded) {
  const ir::Program program =
      lowered(R"(probe kernel.function("f").return { println(@entry(kernel_string(8))) })");
  EXPECT_EQ(program.globals.size(), 2);
  EXPECT_EQ(all(program.handlers[0], Op::Try).size(), 1);
}

TEST_F(Lowering, DefinedSavesNothingAtEntry) {
  const ir::Program program =
      lowered(R"(probe kernel.function("f").return { println(@defined(@entry(pid()))) })");
  EXPECT_EQ(program.handlers.size(), 2);
  EXPECT_TRUE(program.globals.empty());
}

TEST_F(Lowering, OnlyTheVariablesOfAnAliasThatAreUsedNeedAVmlinux) {
  EXPECT_EQ(refusal("probe vfs.read.return { println(bytes_to_read, error_str) }"), "accepted");
  EXPECT_THAT(refusal("probe vfs.read { println(ino) }"),
              testing::AllOf(HasSubstr("vmlinux"), HasSubstr("test.stp:1:7")));
}

TEST_F(Lowering, DefinedDoesNotGuessWithoutAVmlinux) {
  EXPECT_THAT(refusal("probe vfs.read { println(@defined($count)) }"), HasSubstr("vmlinux"));
}

TEST_F(Lowering, CallsThatMultiplyAreRefused) {
  std::string script = "function f0() { return @defined($x) + pid() }\n";
  for (int i = 1; i < 40; ++i) {
    const std::string inner = "f" + std::to_string(i - 1) + "()";
    script += fmt::format("function f{0}() {{ return {1} + {1} }}\n", i, inner);
  }
  EXPECT_THAT(refusal(script + "probe begin { println(f39()) }"), HasSubstr("operations"));
}

TEST_F(Lowering, AChainOfCallsCannotOverflowTheStack) {
  std::string script = "function f0() { return pid() }\n";
  for (int i = 1; i <= 5000; ++i) {
    script += "function f" + std::to_string(i) + "() { return f" + std::to_string(i - 1) + "() }\n";
  }
  EXPECT_THAT(refusal(script + "probe begin { println(f5000()) }"), HasSubstr("deep"));
}

}  // namespace
}  // namespace boardtap::compile
