// Where handlers are placed, and why. tests/board checks that each placement is exact.
#include <gmock/gmock.h>
#include <linux/bpf.h>

#include "compile/ir/placed_failure.h"
#include "compile/pipeline.h"
#include "fake_points.h"

namespace boardtap::compile {
namespace {

using testing::HasSubstr;

constexpr wire::Features kLinux44{.kprobe_events = true, .bpf = true, .user_reads = true};
constexpr wire::Features kEveryFeature{.kprobe_events = true,
                                       .bpf = true,
                                       .bounded_loops = true,
                                       .map_values = true,
                                       .read_helpers = true,
                                       .raw_tracepoints = true,
                                       .map_arguments = true,
                                       .event_programs = true,
                                       .user_reads = true};

Generated generated(const std::string& text, const wire::Features& features = kEveryFeature) {
  Places places;
  return generate(lower_text("probe hit = kernel.function(\"f\") {}\n" + text, places),
                  {.facts = {.cpu = arch::Cpu::Arm, .cpus = 2, .features = features}});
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
           "global most; probe hit { if (pid() > most) most = pid() } probe timer { most = -1 }",
           "global a; probe hit { if (a[cpu()] <= pid()) a[cpu()] = pid() } probe timer {delete a}",
           "global a; probe hit { a[syscall_name(ulong_arg(1))]++ }",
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
      {"global n; probe hit { if (pid() > n) n = tid() }", "several CPUs"},
      {"global n; probe hit { if (pid() > n) { n = pid(); println(1) } }", "several CPUs"},
      {"global n; probe hit { if (pid() > n) n = pid(); if (tid() < n) n = tid() }", "several"},
      {"global n; probe hit { if (pid() > n) n = pid(); n++ }", "several CPUs"},
      {"global a; probe hit { if (pid() > a[1]) a[1] = pid() } probe begin { a[1] = -5 }", "CPUs"},
      {"global a; probe hit { a[syscall_name(pid())]++; a[execname()]++ }", "only the agent has"},
      {"global a; probe hit { if (pid()) s = syscall_name(1); a[s]++ }", "only the agent has"},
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
  EXPECT_EQ(placed(walk, old), "it loops");
}

// These are the rules of that kernel's verifier which a newer one would not show to be broken.
TEST(Placement, CodeForLinux44HasOnlyItsJumpsHelpersAndPointers) {
  const Generated old = generated(R"(global s, n, last, want
      probe hit { s <<< ulong_arg(1) / 3; n += pid() in want; last = execname() }
      probe hit { if (ulong_arg(2) < 9) println(kernel_string(ulong_arg(1)), cpu()) }
      probe hit { for (p = ulong_arg(1); p; p = kernel_pointer(p)) print(p) }
      probe begin { want[1] = 1 }
      probe timer { print(@hist_log(s)); print(n, last) })",
                                  kLinux44);
  // The probe point has two sites.
  EXPECT_EQ(old.placements[0].engine, Engine::Kernel);
  EXPECT_EQ(old.placements[2].engine, Engine::Kernel);
  ASSERT_EQ(old.plan.kernel.programs.size(), 2 * 4);
  for (const wire::BpfMap& map : old.plan.kernel.maps) {
    EXPECT_NE(map.kind, wire::BpfMap::Kind::PerCpuArray);
  }
  for (const wire::BpfProgram& program : old.plan.kernel.programs) {
    EXPECT_LE(program.code.size(), BPF_MAXINSNS);
    uint8_t copied_to[11] = {};  // For each register: the last one that was moved to it.
    for (const wire::BpfInstruction& in : program.code) {
      if (in.code == (BPF_ALU64 | BPF_MOV | BPF_X)) copied_to[in.dst] = in.src;
      if (BPF_CLASS(in.code) != BPF_JMP) continue;
      EXPECT_LT(BPF_OP(in.code), BPF_JLT);
      // One may go back only to the end, which is "return 0".
      EXPECT_TRUE(in.offset >= 0 || (&in)[in.offset + 2].code == (BPF_JMP | BPF_EXIT));
      if (BPF_OP(in.code) != BPF_CALL) continue;
      EXPECT_LE(in.imm, BPF_FUNC_perf_event_output);
      const int memory = in.imm == BPF_FUNC_perf_event_output                                   ? 4
                         : in.imm == BPF_FUNC_map_lookup_elem                                   ? 2
                         : in.imm == BPF_FUNC_probe_read || in.imm == BPF_FUNC_get_current_comm ? 1
                                                                                                : 0;
      EXPECT_TRUE(memory == 0 || copied_to[memory] == BPF_REG_10) << "helper " << in.imm;
    }
  }
}

TEST(Placement, WhatAnOldKernelLacksIsLeftToTheAgent) {
  EXPECT_THAT(placed("global a; probe hit { a[pid()]++ }", kLinux44), HasSubstr("Linux 4.9"));
  EXPECT_THAT(placed("probe hit { println(execname() . execname()) }", kLinux44),
              HasSubstr("Linux 4.18"));
}

TEST(Placement, OnlyScriptsThatPrintAtProbesLeaveOutTheLink) {
  const auto skips = [](const std::string& text) {
    return generated(text).plan.handlers.front().site.skips_own;
  };
  EXPECT_TRUE(skips("probe hit { println(1) }"));
  EXPECT_FALSE(skips("global n; probe hit { n++ }"));
  EXPECT_FALSE(skips(R"(probe kernel.trace("sched/sched_switch") { println(1) })"));
}

TEST(Placement, OnlyRawTracepointsNeedLevels) {
  EXPECT_EQ(generated("global n; probe hit { n++ }").plan.kernel.levels, 1);
  EXPECT_EQ(generated(R"(global n; probe kernel.trace("a/b") { n++ })").plan.kernel.levels,
            wire::kMaxLevels);
}

// In the first program, on whatever path.
size_t calls_of(bpf_func_id helper, const std::string& text) {
  return std::ranges::count_if(generated(text).plan.kernel.programs.front().code,
                               [&](const wire::BpfInstruction& in) {
                                 return in.code == (BPF_JMP | BPF_CALL) && in.imm == helper;
                               });
}

TEST(BackEnd, CallsNoHelperTwiceForOneAnswer) {
  EXPECT_EQ(calls_of(BPF_FUNC_get_current_pid_tgid, "probe hit { if (pid()) println(tid()) }"), 1);
  EXPECT_EQ(calls_of(BPF_FUNC_get_current_comm,
                     R"(probe hit { if (execname() == "a") println(execname()) })"),
            1);
  EXPECT_EQ(calls_of(BPF_FUNC_map_lookup_elem, "global n, s; probe hit { n++; s <<< 1 }"), 0);
  EXPECT_EQ(calls_of(BPF_FUNC_map_lookup_elem,
                     "global n, s; probe hit { n++; s <<< 1 } probe timer { print(n, @count(s)) }"),
            1);
  const std::string twice = "global t; probe hit { if (!(tid() in t)) next; print(t[tid()]); ";
  EXPECT_EQ(calls_of(BPF_FUNC_map_lookup_elem, twice + "t[tid()] = 1 }"), 1);
  EXPECT_EQ(calls_of(BPF_FUNC_map_lookup_elem, twice + "t[tid()] = 1; print(t[tid()]) }"), 2);
}

TEST(BackEnd, OnlyAScriptThatSendsMuchGetsALargeBuffer) {
  EXPECT_TRUE(generated("probe hit { println(1) }").plan.kernel.streams);
  EXPECT_FALSE(generated("global n; probe hit { n[pid()]++ }").plan.kernel.streams);
}

TEST(Placement, ArraysTogetherTakeAnEighthOfTheBoardsMemory) {
  Places places;
  const Generated result =
      generate(lower_text(R"(global a[10000], b[10000], c[10000]
          probe kernel.trace("x/a") { a[pid()]++ } probe kernel.trace("x/b") { b[pid()]++ }
          probe kernel.trace("x/c") { c[pid()]++ })",
                          places),
               {.facts = {.cpu = arch::Cpu::Arm, .memory = 32 << 20, .features = kEveryFeature}});
  EXPECT_EQ(result.placements[1].engine, Engine::Kernel);
  EXPECT_THAT(result.placements[2].reason, HasSubstr("too much of the kernel's memory"));
}

TEST(LateEntries, AreTakenOnlyIfEveryHandlerOfTheFunctionCanMove) {
  const auto first_offset = [](const std::string& text) {
    // mov x9, x30; nop; mov x0, #0; cbz x1, .+4
    const uint32_t words[] = {0xaa1e03e9, 0xd503201f, 0xd2800000, 0xb4000021};
    Target target{.facts = {.cpu = arch::Cpu::Arm64, .features = kEveryFeature}};
    target.function_code = [&](int64_t) {
      return std::string(reinterpret_cast<const char*>(words), sizeof words);
    };
    Places places;
    return generate(
               lower_text("probe kernel.function(\"f\") { print(@kregister(1)) }" + text, places),
               target)
        .plan.handlers.front()
        .site.kprobe()
        ->offset;
  };
  EXPECT_EQ(first_offset(""), 16 + 12);
  EXPECT_EQ(first_offset("probe kernel.function(\"f\") { print(@kregister(0)) }"), 16);
  EXPECT_EQ(first_offset("probe kernel.function(\"f\").return { print(1) }"), 16);
}

}  // namespace
}  // namespace boardtap::compile
