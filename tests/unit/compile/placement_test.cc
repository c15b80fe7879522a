// Where handlers are placed, and why. tests/board checks that each placement is exact.
#include <gmock/gmock.h>

#include "compile/generate.h"
#include "compile/placed_failure.h"
#include "fake_points.h"

namespace boardtap::compile {
namespace {

using testing::HasSubstr;

constexpr wire::Features kEveryFeature{true, true, true, true, true, true};

Generated generated(const std::string& text, const wire::Features& features = kEveryFeature) {
  Places places;
  return generate(lower_text("probe hit = kernel.function(\"f\") {}\n" + text, places),
                  {.facts = {.cpu = wire::Cpu::Arm, .cpus = 2, .features = features}});
}

// "kernel", or why the first handler is split, or why it is refused.
std::string placed(const std::string& text, const wire::Features& features = kEveryFeature) {
  try {
    const Placement first = generated(text, features).placements.front();
    return first.engine == Engine::Kernel ? "kernel" : first.reason;
  } catch (const PlacedFailure& failure) {
    return "refused: " + std::string(failure.what()) + ": " + failure.notes().front();
  }
}

TEST(Placement, TheKernelRunsWhatNeedsNoLock) {
  for (const char* script : {
           "global n; probe hit { n++ }",
           "global a; probe hit { a[execname(), pid()] += 2 } probe timer { delete a }",
           "global s; probe hit { s <<< ulong_arg(1) / 3 } probe end { print(@hist_log(s)) }",
           "global last; probe hit { last = execname() }",
           "global want; probe hit { if (pid() in want) println(1) } probe begin { want[1] = 1 }",
           "global t; probe hit { println(t[tid()]); t[tid()] = gettimeofday_ns() }",
           "probe hit { try { println(kernel_long(8)) } catch { exit() } }",
           "function f(x) { return x + 1 } probe hit { println(f(f(pid()))) }",
           R"(global t; probe kernel.trace("raw_syscalls/sys_enter") { println(t[tid()]++) })",
           "global t; probe hit { print(t[tid()]++) } probe timer {exit()} probe end {delete t}",
       }) {
    EXPECT_EQ(placed(script), "kernel") << script;
  }
}

TEST(Placement, TheRestIsSplitWithAReason) {
  const std::pair<const char*, const char*> cases[] = {
      {"global n; probe hit { println(++n) }", "several CPUs"},
      {"global n; probe hit { println(n) } probe timer { n++ }", "a timer changes"},
      {"global a%[4]; probe hit { a[pid()]++ }", "wraps"},
      {"global t; probe hit { println(t[tid()]++) } probe timer { delete t }", "a timer uses"},
      {R"(global t; probe kernel.trace("irq/entry") { println(t[tid()]++) })", "an interrupt"},
      {R"(probe hit { if (execname() =~ "a+") println(1) })", "regular expression"},
      {"probe hit { for (i = 0; i < pid(); i++) print(i) }", "loops"},
      {"function f(n) { return n ? f(n - 1) : 0 } probe hit { println(f(pid())) }", "inlined"},
      {"global n; probe hit { n++ } probe error { println(n) }", "as it was at the error"},
      {"global n; probe hit { n++ } probe hit { abort() }", "exactly at exit()"},
      {"global n; probe hit { n++; if (pid() == 1) exit() }", "exactly at exit()"},
  };
  for (const auto& [script, reason] : cases) EXPECT_THAT(placed(script), HasSubstr(reason));
}

TEST(Placement, AReadThatTheProbeCannotMakeIsRefused) {
  EXPECT_THAT(placed("global p; probe hit { println(kernel_long(p)); p = ulong_arg(1) }"),
              HasSubstr("refused: this read cannot be made at the probe"));
  const std::string walk =
      "probe hit { for (p = ulong_arg(1); p; p = kernel_pointer(p)) print(p) }";
  EXPECT_EQ(placed(walk), "it loops");
  EXPECT_THAT(placed("global n; probe hit { for (i = 0; i < 2; i++) for (j = 0; j < n; j++) "
                     "n += kernel_int(ulong_arg(1) + i + j) }"),
              HasSubstr("only the agent can count"));
  wire::Features old = kEveryFeature;
  old.bounded_loops = false;
  EXPECT_THAT(placed(walk, old), HasSubstr("this kernel's BPF has none"));
}

TEST(Placement, OnlyScriptsThatPrintAtProbesLeaveOutTheLink) {
  const auto skips = [](const std::string& text) {
    return generated(text).plan.handlers.front().site.skips_own;
  };
  EXPECT_TRUE(skips("probe hit { println(1) }"));
  EXPECT_FALSE(skips("global n; probe hit { n++ }"));
  EXPECT_FALSE(skips(R"(probe kernel.trace("sched/sched_switch") { println(1) })"));
}

TEST(Placement, OnlyRawTracepointsNeedLanes) {
  EXPECT_EQ(generated("global n; probe hit { n++ }").plan.kernel.lanes, 1);
  EXPECT_EQ(generated(R"(global n; probe kernel.trace("a/b") { n++ })").plan.kernel.lanes,
            wire::kMaxLanes);
}

}  // namespace
}  // namespace boardtap::compile
