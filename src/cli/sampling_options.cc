#include "cli/sampling_options.h"

#include <fmt/core.h>
#include <linux/perf_event.h>

#include <algorithm>
#include <vector>

#include "base/near_names.h"
#include "base/parse.h"
#include "cli/run_options.h"

namespace boardtap::cli {
namespace {

using Source = wire::SamplingPlan::Source;

// A prime, so that it does not fall in step with a program's own timers.
constexpr uint32_t kDefaultFrequency = 997;
constexpr uint32_t kMaxFrequency = 50'000;
constexpr uint32_t kMinTimerPeriod = 20'000;
constexpr uint32_t kDefaultStackKb = 24;
constexpr uint32_t kMaxStackKb = 60;  // A sample and all that is in it must be under 64 KB.
constexpr const char* kTimer = "cpu-clock";

struct PmuEvent {
  std::string name;
  uint32_t type = 0;
  uint64_t config = 0;
};

// Under perf's names, and each list in the kernel's order.
std::vector<PmuEvent> pmu_events() {
  std::vector<PmuEvent> all;
  for (const char* name :
       {"cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses",
        "bus-cycles", "stalled-cycles-frontend", "stalled-cycles-backend"}) {
    all.push_back({name, PERF_TYPE_HARDWARE, all.size()});
  }
  uint64_t cache = 0;
  for (const char* name : {"L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch"}) {
    uint64_t access = 0;
    for (const char* verb : {"load", "store"}) {
      const uint64_t config = cache | access++ << 8;
      all.push_back({fmt::format("{}-{}s", name, verb), PERF_TYPE_HW_CACHE, config});
      all.push_back(
          {fmt::format("{}-{}-misses", name, verb), PERF_TYPE_HW_CACHE, config | 1 << 16});
    }
    cache++;
  }
  return all;
}

std::optional<PmuEvent> raw_event(const std::string& name) {
  const auto config =
      name.starts_with('r') ? parse_number<uint64_t>(name.substr(1), 16) : std::nullopt;
  return config ? std::optional(PmuEvent{name, PERF_TYPE_RAW, *config}) : std::nullopt;
}

}  // namespace

void list_sampling_events(const session::BoardOptions& board) {
  session::Console console;
  std::vector<PmuEvent> events = pmu_events();
  if (board.target) {
    session::Board reached(board, true, console);
    session::Agent& agent = reached.agent();
    session::check_is_root_on_arm(agent.facts(false), reached.target(), "profiles");
    const wire::FeatureProbes probed = agent.feature_probes(true);
    if (!probed.samples_clock) {
      throw Failure(fmt::format("the kernel on {} cannot take samples", reached.target()),
                    {session::kAskTheDoctor});
    }
    std::erase_if(events, [&](const PmuEvent& event) {
      return std::ranges::count(probed.pmu_events, wire::pmu_key(event.type, event.config)) == 0;
    });
    if (events.empty()) console.say(reached.target() + " has no PMU that can take samples");
  } else {
    console.say(
        "every event except cpu-clock needs PMU support; add -t to list only the board's events");
  }
  fmt::print("{}\n", kTimer);
  for (const PmuEvent& event : events) fmt::print("{}\n", event.name);
  if (!events.empty()) fmt::print("rHEX\n");
}

void SamplingOptions::declare(bool is_for_profile) {
  parser_.option(is_for_profile ? "-e,--event" : "--sample-event", "EVENT", event_,
                 "A PMU event, or cpu-clock for the timer.\n"
                 "Default: cycles, or the timer if that fails");
  parser_.option(is_for_profile ? "-F,--frequency" : "--frequency", "HZ", frequency_,
                 "Samples per second on each CPU. Default: 997");
  parser_.option("--period", "N", period_, "Sample every N events, instead of by frequency");
  parser_.flag("-g,--stacks", stacks_, "Record each sample's call stack");
  parser_.option("--stack-size", "KB", stack_size_,
                 "How much of the user stack to copy. Default: 24");
  parser_.flag("--off-cpu", off_cpu_, "Also measure time spent blocked. Implies -g");
}

bool SamplingOptions::any() const {
  return event_ || frequency_ || period_ || stack_size_ || stacks_ || off_cpu_;
}

void SamplingOptions::read_event(wire::SamplingPlan& plan) const {
  if (event_ == kTimer || event_ == "timer" || (!event_ && off_cpu_)) plan.source = Source::Timer;
  if (!event_ || plan.source == Source::Timer) return;
  const std::vector<PmuEvent> known = pmu_events();
  const auto named = std::ranges::find(known, *event_, &PmuEvent::name);
  const std::optional<PmuEvent> event = named != known.end() ? *named : raw_event(*event_);
  if (!event) {
    std::vector<std::string> names{kTimer};
    for (const PmuEvent& one : known) names.push_back(one.name);
    std::vector<std::string> notes = did_you_mean(near_names(*event_, names));
    notes.emplace_back("it samples one event; 'boardtap profile --list' names them");
    throw Failure(fmt::format("there is no event '{}' to sample", *event_), notes);
  }
  if (off_cpu_) {
    parser_.refuse(fmt::format("--off-cpu measures time, which cannot be added to {}", *event_));
  }
  plan.source = Source::Pmu;
  plan.type = event->type;
  plan.config = event->config;
}

void SamplingOptions::read(session::RecordOptions& options) const {
  wire::SamplingPlan& plan = options.plan.sampling.emplace();
  read_event(plan);
  options.sampled_event = event_.value_or("cycles");
  options.has_sampling_rate = frequency_ || period_;
  if (frequency_ && period_) parser_.refuse("give a frequency or --period, not both");
  if (period_ && plan.source == Source::Best) parser_.refuse("--period needs an event to count");
  plan.frequency = frequency_ ? whole_number(parser_, "the frequency", *frequency_, kMaxFrequency)
                              : kDefaultFrequency;
  if (period_) plan.period = whole_number(parser_, "--period", *period_, UINT32_MAX);
  if (period_ && plan.source == Source::Timer && plan.period < kMinTimerPeriod) {
    parser_.refuse(
        fmt::format("the timer's --period is in nanoseconds, and at least {}", kMinTimerPeriod));
  }
  plan.off_cpu = off_cpu_;
  if (!stacks_ && !off_cpu_) {
    if (stack_size_) parser_.refuse("--stack-size needs -g");
    return;
  }
  plan.stack_size =
      1024 * (stack_size_ ? whole_number(parser_, "--stack-size", *stack_size_, kMaxStackKb)
                          : kDefaultStackKb);
}

}  // namespace boardtap::cli
