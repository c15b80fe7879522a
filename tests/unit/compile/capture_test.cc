// What ftrace is asked to fetch and filter for a handler, and what is refused.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "compile/ir/placed_failure.h"
#include "compile/pipeline.h"
#include "fake_points.h"

namespace boardtap::compile {
namespace {

using testing::HasSubstr;
using wire::Fetch;
using wire::HitFilter;

wire::CaptureProbe probe_of(const std::string& body) {
  Places places;
  const std::string text = "global g; probe kernel.function(\"f\") { p = pointer_arg(1); " + body +
                           " } probe begin { g = 1 } probe timer { println(g++) }";
  const Target target{.facts = {.cpu = arch::Cpu::Arm, .features = {.kprobe_events = true}}};
  return generate(lower_text(text, places), target).plan.capture.probes.at(0);
}

std::string spelled(const wire::CaptureProbe& probe, uint32_t number) {
  const Fetch& fetch = probe.fetches[number];
  if (fetch.kind == Fetch::Kind::Register) return fmt::format("r{}", fetch.offset);
  if (fetch.kind == Fetch::Kind::Address) return fmt::format("{:#x}", fetch.offset);
  const std::string type = fetch.kind == Fetch::Kind::String  ? "string"
                           : fetch.kind == Fetch::Kind::Bytes ? fmt::format("bytes{}", fetch.size)
                                                              : "";
  return fmt::format("{}[{}{:+}]", type, spelled(probe, fetch.base), fetch.offset);
}

std::string reads(const std::string& body) {
  try {
    const wire::CaptureProbe probe = probe_of(body);
    std::string text;
    for (uint32_t i = 0; i < probe.fetches.size(); i++) {
      if (probe.fetches[i].reads_memory()) text += (text.empty() ? "" : " ") + spelled(probe, i);
    }
    return text;
  } catch (const PlacedFailure& failure) {
    return std::string(failure.what()) + ": " + failure.notes().front();
  }
}

std::string spelled(const wire::CaptureProbe& probe, const HitFilter& filter) {
  constexpr const char* kRelations[] = {"==", "!=", "<", ">=", ">", "<="};
  const char* relation = kRelations[static_cast<size_t>(filter.relation)];
  switch (filter.kind) {
    case HitFilter::Kind::InTarget:
      return "target";
    case HitFilter::Kind::Faults:
      return "fault" + spelled(probe, filter.fetch);
    case HitFilter::Kind::Value:
      return fmt::format("{}:{}{}{}{}", spelled(probe, filter.fetch), filter.is_signed ? 's' : 'u',
                         filter.size * 8, relation, filter.number);
    case HitFilter::Kind::Thread:
      return fmt::format("tid{}{}", relation, filter.number);
    case HitFilter::Kind::Name:
      return "name" + (relation + filter.text);
    default:
      std::string text = filter.kind == HitFilter::Kind::All ? "all(" : "any(";
      for (const HitFilter& part : filter.parts) {
        text += (text.ends_with('(') ? "" : " ") + spelled(probe, part);
      }
      return text + ")";
  }
}

TEST(Capture, FetchesEachAddressThatAReadMayHave) {
  const std::pair<const char*, const char*> cases[] = {
      {"print(kernel_int(kernel_pointer(p + 8) - 4))", "[r0+8] [[r0+8]-4]"},
      {"print(kernel_int(long_arg(2) + 4) + kernel_int((p + 4) & 0xffffffff))", "[r1+4] [r0+4]"},
      {"print(kernel_int(g ? p : pointer_arg(2)))", "[r0+0] [r1+0]"},
      {"if (g) p += 4; print(kernel_int(p))", "[r0+0] [r0+4]"},
      {"try { q = p; q = kernel_pointer(q) } catch {} print(kernel_int(q + 4))",
       "[r0+0] [r0+4] [[r0+0]+4]"},
      {"for (i = 0; i < 3; i++) print(kernel_int(p + 4 * i))", "[r0+0] [r0+4] [r0+8]"},
      {"for (i = 0; i < 2 && p; i++) p = kernel_pointer(p); print(i)", "[r0+0] [[r0+0]+0]"},
      {"for (i = 0; i < 4; i++) print(kernel_int(p + 4 * (i % 2)))", "[r0+0] [r0+4]"},
      {"while (g--) print(kernel_int(p))", "[r0+0]"},
      {"print(kernel_int(0xc0000000) + kernel_int(8))", "[0xc0000000+0]"},
      {"print(user_string(p) . user_string_n(p, 5) . user_string_n(p, g))",
       "string[r0+0] bytes511[r0+0]"},
  };
  for (const auto& [body, expected] : cases) EXPECT_EQ(reads(body), expected) << body;
}

TEST(Capture, RefusesWhatFtraceCannotFetch) {
  const std::pair<const char*, const char*> cases[] = {
      {"print(kernel_int(g))", "comes from the global 'g'"},
      {"for (; p; p = kernel_pointer(p)) print(p)", "changes in a loop"},
      {"print(kernel_int(p + pointer_arg(2)))", "not a constant offset"},
      {"print(kernel_int(p & ~7))", "not a constant offset"},
      {"print(kernel_int(kernel_short(p)))", "narrower"},
      {"for (i = 0; i < 60; i++) print(kernel_int(p + 4 * i))", "changes in a loop"},
      {"print(uid())", "uid() and gid()"},
      {"print(task_current())", "task_struct"},
  };
  for (const auto& [body, reason] : cases) EXPECT_THAT(reads(body), HasSubstr(reason)) << body;
}

TEST(Capture, FiltersOutOnlyHitsThatDoNothing) {
  const std::pair<const char*, const char*> cases[] = {
      {"if (pid() != target()) next; g++", "target"},
      {"if (pid() == target() && int_arg(2) > -3) g++", "all(target r1:s32>-3)"},
      {R"(if (execname() == "sh" || 7 < tid()) g++)", "any(name==sh all(name!=sh tid>7))"},
      {"if (!p) next; if (kernel_int(p) == 1) g++",
       "all(r0:u32!=0 any(fault[r0+0] [r0+0]:s32==1))"},
      {"i = 2; i ^= 2; if (i) g++; if (p == 1) g++", "r0:u32==1"},
      {"if (p == -1) g++", "all()"},
      {"if (p + 1 == 3) g++", "all()"},
      {"g++; if (p == 1) g++", "all()"},
      {"if (p == 1 || g) g++", "all()"},
      {"if (pid() != target()) g++", "all()"},
      {"x = 5 / p; if (p == 1) g = x", "all()"},
      {"if (g) p = 1; if (p == 1) g++", "all()"},
  };
  for (const auto& [body, expected] : cases) {
    const wire::CaptureProbe probe = probe_of(body);
    EXPECT_EQ(spelled(probe, probe.filter), expected) << body;
  }
}

}  // namespace
}  // namespace boardtap::compile
