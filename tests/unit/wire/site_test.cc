#include "wire/plan/site.h"

#include <gtest/gtest.h>

#include "wire/protocol/codec.h"

namespace boardtap::wire {
namespace {

Site in_program(Mechanism mechanism, Position position = Position::Entry) {
  return {UserProbe{position, arch::Cpu::Arm64, mechanism, "/bin/app"}};
}

TEST(Site, TheTriggerFollowsFromTheKind) {
  EXPECT_EQ(Site().trigger(), Trigger::Begin);
  EXPECT_EQ(Site{Lifetime{Lifetime::Phase::Error}}.trigger(), Trigger::Error);
  EXPECT_EQ(Site{Kprobe{Position::Inside}}.trigger(), Trigger::KernelEntry);
  EXPECT_FALSE(Site{Kprobe{Position::Inside}}.is_entry());
  EXPECT_EQ(Site{Tracepoint{"irq/softirq_entry"}}.trigger(), Trigger::Event);
  EXPECT_EQ(in_program(Mechanism::Uprobe, Position::Return).trigger(), Trigger::UserReturn);
}

TEST(Site, FilesAndInputRunBetweenHitsAsTimersDo) {
  for (const Site& site : {Site{Timer()}, Site{ProcfsFile()}, Site{StandardInput()}}) {
    EXPECT_TRUE(runs_between_hits(site.trigger()));
  }
  EXPECT_FALSE(runs_between_hits(Trigger::End));
  EXPECT_FALSE(runs_between_hits(Trigger::Profile));
}

TEST(Site, OneProbeServesAnEntryAndAStatementThereButNotTheReturn) {
  const auto key = [](const Kprobe& kprobe) { return Site{kprobe}.probe_key(); };
  EXPECT_EQ(key({Position::Entry, {}, 16}), key({Position::Inside, {}, 16, 0, "irq/x"}));
  EXPECT_NE(key({Position::Entry, {}, 16}), key({Position::Return, {}, 16}));
  EXPECT_NE(key({Position::Entry, {}, 16}), key({Position::Entry, {"f", "mod"}, 16}));
}

TEST(Site, ADecodedOneIsCheckedForValuesThatCannotBe) {
  const auto passes = [](const Site& site) { return decode<Site>(encode(site))->is_well_formed(); };
  EXPECT_TRUE(passes(in_program(Mechanism::UprobeStub)));
  EXPECT_FALSE(passes(in_program(static_cast<Mechanism>(3))));
  EXPECT_FALSE(passes({UserProbe()}));
  EXPECT_FALSE(passes({Kprobe{static_cast<Position>(3)}}));
  EXPECT_FALSE(passes({.kind = Timer(), .is_stub_trigger = true}));
}

}  // namespace
}  // namespace boardtap::wire
