#include "agent/sources/ftrace/source.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "agent/host/host.h"
#include "agent/kernel/bpf.h"
#include "agent/kernel/grace.h"
#include "agent/kernel/require_tracefs.h"
#include "agent/kernel/undo.h"
#include "agent/process/threads.h"
#include "agent/sources/ftrace/calls.h"
#include "agent/sources/ftrace/faults.h"
#include "agent/sources/ftrace/hit.h"
#include "agent/sources/ftrace/profile_clock.h"
#include "agent/sources/ftrace/trace_events.h"
#include "base/clock.h"
#include "wire/plan/user_plan.h"

namespace boardtap::agent::ftrace {
namespace {

using wire::Trigger;

constexpr uint64_t kLeastBuffer = 64 << 10;
constexpr uint64_t kMaxBuffer = 8 << 20;
// Every hit is a record here, where BPF would have counted most of them in place.
constexpr uint64_t kBufferShareOfMemory = 12;
// About a second of samples at the highest rate.
constexpr uint64_t kSampleBuffer = 512 << 10;

bool is_valid(const wire::Plan& plan) {
  const auto is_probe = [&](uint32_t handler) {
    if (handler >= plan.handlers.size()) return false;
    const Trigger trigger = plan.handlers[handler].site.trigger();
    return wire::in_kernel(trigger) && trigger != Trigger::Tracepoint;
  };
  return std::ranges::all_of(plan.capture.probes, [&](const wire::CaptureProbe& probe) {
    return ftrace::is_valid(probe) && std::ranges::all_of(probe.handlers, is_probe);
  });
}

// Where a kretprobe has no stack pointer, the registers that a call preserves tell calls apart.
uint64_t sign_of_call(const Hit& hit, const Layout& layout) {
  if (layout.cpu->kernel.kretprobe_has_sp()) return hit.frame_word(0);
  const uint32_t preserved = layout.cpu->registers.fp + 1 - layout.cpu->registers.first_preserved;
  uint64_t sign = 0;
  for (uint32_t word = 2; word < 2 + preserved; word++)
    sign = (sign ^ hit.frame_word(word)) * 0x100000001b3;
  return sign;
}

// The handler that a stub has named. None if it is another's stub, or another system call.
std::span<const uint32_t> selected(const Probe& probe, const Hit& hit) {
  const bool by_uprobe = probe.site->is_uprobe();
  if (!by_uprobe && hit.number(wire::kCallFetch) != wire::kStubCall) return {};
  const auto selector = static_cast<uint64_t>(hit.number(probe.selector_fetch).value_or(0));
  const uint32_t handler =
      static_cast<uint32_t>(selector >> (by_uprobe ? 32 : 0)) - probe.first_selector;
  const std::vector<uint32_t>& all = probe.plan->handlers;
  const auto [first, last] = std::equal_range(all.begin(), all.end(), handler);
  return {first, last};
}

class FtraceSource final : public EventSource {
 public:
  FtraceSource(const wire::Plan& plan, const wire::Facts& facts, Run& run, linux::Tracefs tracefs)
      : plan_(plan),
        facts_(facts),
        run_(run),
        tracefs_(std::move(tracefs)),
        events_(tracefs_, plan, facts_, run),
        threads_(tracefs_) {}

  Status set_up() {
    BOARDTAP_TRY(check_process_ids(run_));
    // Unlike BPF programs, these buffers and their probes would outlive a killed agent.
    constexpr auto kRemove = UndoStep::Action::RemoveFolder;
    BOARDTAP_TRY(undo_.arm({{kRemove, events_.instance().folder()},
                            {kRemove, events_.tally_folder()},
                            {kRemove, threads_.instance().folder()}}));
    const bool only_samples = std::ranges::all_of(plan_.capture.probes, [&](const auto& probe) {
      return plan_.handlers[probe.handlers.front()].site.trigger() == Trigger::Profile;
    });
    BOARDTAP_TRY(events_.attach(only_samples ? kLeastBuffer : buffer_size()));
    const auto& probes = events_.probes();
    for (const Probe& probe : probes) {
      if (!is_sampled(probe)) continue;
      const uint64_t chosen = plan_.limits.buffer_size;
      BOARDTAP_TRY(clock_.attach(probe, facts_.cpus, chosen != 0 ? chosen : kSampleBuffer));
    }
    const bool with_names = std::ranges::any_of(probes, needs_table_name);
    if (!with_names && std::ranges::none_of(probes, [](const Probe& probe) {
          return !is_sampled(probe) &&
                 (probe.plan->needs_pid || probe.site->skips_own || probe.scope != nullptr);
        })) {
      return ok();
    }
    if (!in_container()) {
      has_threads_ = true;
      return threads_.start(facts_.cpus, with_names);
    }
    if (!with_names && std::ranges::none_of(probes, [](const Probe& probe) {
          return probe.plan->needs_pid || probe.scope != nullptr;
        })) {
      return ok();
    }
    return Error{"the shell on the board is in a container, whose /proc cannot tell pid()",
                 "reach the board outside the container, or start it with --pid=host"};
  }

  Status start(int64_t /*clock_offset*/) override {
    BOARDTAP_TRY(assign(counts_before_, events_.counts()));
    raise_priority();
    is_started_ = true;
    BOARDTAP_TRY(events_.instance().record(true));
    if (has_companions()) wait_out_handlers(facts_.cpus);
    started_ = static_cast<uint64_t>(monotonic_ns());
    // It is on for less time than the buffer, so it counts no hit that could not have been there.
    if (const Instance* tally = events_.tally()) BOARDTAP_TRY(tally->record(true));
    clock_.record(true);
    return ok();
  }

  int64_t watch(std::vector<int>& descriptors) override {
    for (const int descriptor : descriptors_) descriptors.push_back(descriptor);
    return monotonic_ns() + kDeliveryPeriod;
  }

  Status deliver() override {
    const auto now = static_cast<uint64_t>(monotonic_ns());
    if (user::ProbedFiles::kAreFollowed) events_.files().follow();
    BOARDTAP_TRY(refill());
    descriptors_.clear();
    events_.instance().add_descriptors(descriptors_);
    events_.files().add_descriptors(descriptors_);
    threads_.instance().add_descriptors(descriptors_);
    for (const PerfRings& rings : clock_.rings()) rings.add_descriptors(descriptors_);
    return threads_.instance().oldest() != nullptr || events_.instance().oldest() != nullptr ||
                   clock_.oldest() != nullptr
               ? release(now)
               : ok();
  }

  bool has_probes() const override { return true; }

  // The kernel is asked only once there has been a gap, since a script may be counting reads.
  uint64_t dropped() const override {
    const Result<uint64_t> overruns =
        met_gap_ ? events_.instance().overruns() : Result<uint64_t>(0);
    return overruns ? *overruns : 0;
  }

  Result<int64_t> catch_up() override {
    const int64_t now = monotonic_ns();
    BOARDTAP_TRY(release(now));
    return now;
  }

  Status stop() override {
    if (!std::exchange(is_started_, false)) return ok();
    clock_.record(false);
    if (const Instance* tally = events_.tally()) BOARDTAP_TRY(tally->record(false));
    BOARDTAP_TRY(events_.instance().record(false));
    const auto counts = events_.counts();
    BOARDTAP_TRY(counts);
    if (has_threads_) BOARDTAP_TRY(threads_.instance().record(false));
    if (!run_.stopping()) BOARDTAP_TRY(release(UINT64_MAX));
    report_misses(run_, counts_before_, *counts);
    if (user::ProbedFiles::kAreFollowed) events_.files().finish();
    report_own_hits(run_, plan_, own_hits_);
    return report_losses();
  }

 private:
  static bool is_sampled(const Probe& probe) { return probe.site->trigger() == Trigger::Profile; }

  static bool needs_table_name(const Probe& probe) {
    return probe.plan->needs_name && !probe.layout.has_name;
  }

  bool has_companions() const {
    return std::ranges::any_of(
        events_.probes(), [](const Probe& probe) { return probe.layout.takes_several_records(); });
  }

  // The events of one kprobe run in a row on one CPU.
  Companions& companions_of(const Probe& probe, uint32_t cpu) {
    return companions_.try_emplace({&probe, cpu}, probe.layout).first->second;
  }

  uint64_t buffer_size() const {
    if (plan_.limits.buffer_size != 0) return plan_.limits.buffer_size;
    return std::clamp(facts_.memory / kBufferShareOfMemory / facts_.cpus, kLeastBuffer, kMaxBuffer);
  }

  Status advance(Stream& stream, bool holds_hits) {
    BOARDTAP_TRY(stream.advance());
    if (!stream.at_gap()) return ok();
    (holds_hits ? met_gap_ : lost_threads_) = true;
    if (holds_hits) calls_.forget();
    return ok();
  }

  Status refill() {
    for (Instance* instance : {&threads_.instance(), &events_.instance()}) {
      for (Stream& stream : instance->streams()) {
        if (stream.front() == nullptr)
          BOARDTAP_TRY(advance(stream, instance != &threads_.instance()));
      }
    }
    return clock_.refill();
  }

  // Runs the handlers of every hit up to `until`, which is in the past.
  Status release(uint64_t until) {
    wait_out_handlers(facts_.cpus);
    BOARDTAP_TRY(refill());
    while (!run_.stopping()) {
      Stream* change = threads_.instance().oldest();
      Stream* hit = events_.instance().oldest();
      const bool is_hit =
          hit != nullptr && (change == nullptr || hit->front()->time < change->front()->time);
      Stream* next = is_hit ? hit : change;
      SampleStream* sampled = clock_.oldest();
      if (sampled != nullptr && (next == nullptr || sampled->front()->time < next->front()->time)) {
        if (sampled->front()->time > until) break;
        handle(*sampled->front());
        if (!run_.stopping()) BOARDTAP_TRY(sampled->advance());
        continue;
      }
      if (next == nullptr || next->front()->time > until) break;
      if (is_hit) {
        handle(*next);
      } else {
        threads_.apply(*next->front());
      }
      if (!run_.stopping()) BOARDTAP_TRY(advance(*next, is_hit));
    }
    return ok();
  }

  void handle(const Stream& stream) {
    const linux::TraceRecord& record = *stream.front();
    const uint32_t cpu = stream.cpu();
    if (stream.at_gap()) {
      calls_.forget();
      faults_.forget();
      after_gap_.insert(cpu);
    }
    const RecordOrigin* origin = events_.origin(record.event());
    if (origin == nullptr) return;
    if (origin->probe == nullptr) {
      return faults_.add(record.thread(), linux::number_at(record.bytes, origin->start, 8));
    }
    const Probe& probe = *origin->probe;
    if (origin->companion != nullptr) {
      return companions_of(probe, cpu).add(*origin->companion, record, origin->start);
    }
    const bool follows_gap = after_gap_.erase(cpu) != 0;
    Hit hit(*probe.plan, probe.layout, record, origin->start);
    const bool is_counted = !probe.is_only_for_return;
    if (is_counted && record.time > started_) received_++;
    if (probe.layout.opens_with_fault) {
      hit.setting().failed_reads = faults_.take(record.thread());
      if (!hit.setting().failed_reads && (follows_gap || record.time <= started_)) {
        if (follows_gap && is_counted) cut_off_++;
        return;
      }
    }
    if (probe.layout.companions.empty()) return handle(probe, hit, record, cpu);

    Companions& companions = companions_of(probe, cpu);
    companions.expect_thread(record.thread());
    hit.set_companions(companions);
    // Its companions may have been overwritten, or have run before recording began.
    if (follows_gap) {
      if (is_counted) cut_off_++;
    } else if (record.time > started_) {
      handle(probe, hit, record, cpu);
    }
    companions.clear();
  }

  void handle(const Probe& probe, Hit& hit, const linux::TraceRecord& record, uint32_t cpu) {
    std::span<const uint32_t> handlers = probe.plan->handlers;
    if (probe.first_selector != 0) {
      handlers = selected(probe, hit);
      if (handlers.empty()) return;
    }
    hit.setting().cpu = cpu;
    const linux::Thread* thread = has_threads_ ? threads_.find(record.thread(), cpu) : nullptr;
    if (thread != nullptr) {
      hit.setting().pid = thread->pid;
      hit.setting().name = thread->name;
      if (probe.is_target_only && thread->pid != target_) return;
      if (probe.scope != nullptr && std::ranges::count(*probe.scope, thread->ancestor) == 0) return;
      if (probe.site->skips_own && std::ranges::count(events_.own(), thread->pid) > 0) {
        own_hits_++;
        return;
      }
    }
    if (hit.lacks_companion()) {
      overlong_++;
      return;
    }
    if (probe.pairs_calls) pair_call(probe, hit, record.thread());
    if (thread == nullptr &&
        (probe.plan->needs_pid || needs_table_name(probe) || probe.scope != nullptr)) {
      strangers_++;
    } else if (!hit.is_sealed()) {
      unsealed_++;
    } else {
      run_handlers(handlers, hit);
      if (hit.took_zero_on_trust()) unproved_++;
    }
  }

  void handle(Sample& sample) {
    if (sample.probe->plan->needs_name && sample.tid != Sample::kGone) {
      const linux::Thread* thread = threads_.find(sample.tid, sample.cpu);
      if (thread == nullptr) {
        strangers_++;
        return;
      }
      sample.name = thread->name;
    }
    run_handlers(sample.probe->plan->handlers, sample);
    if (sample.gave_gone_thread) gone_++;
  }

  void pair_call(const Probe& probe, Hit& hit, uint32_t tid) {
    const Calls::Caller caller{probe.function, tid, tid == 0 ? hit.setting().cpu : 0};
    const uint64_t sign = sign_of_call(hit, probe.layout);
    if (probe.site->is_return()) {
      hit.setting().frame = calls_.leave(caller, sign);
      if (hit.setting().frame == 0 && met_gap_) unpaired_++;
      return;
    }
    hit.setting().frame = hit.frame_word(0);
    // Bit 0 marks Thumb code.
    if (probe.trampoline == 0 ||
        arch::code_address(hit.frame_word(1)) == arch::code_address(probe.trampoline)) {
      calls_.enter(caller, hit.setting().frame, sign);
    }
  }

  void run_handlers(std::span<const uint32_t> handlers, Event& hit) {
    for (const uint32_t number : handlers) {
      if (run_.stopping()) return;
      run_.run_handler(plan_.handlers[number], hit);
    }
  }

  // How many hits the buffer had no room for, out of `records` that it lost.
  Result<uint64_t> hits_among(uint64_t records) {
    const Instance* tally = events_.tally();
    if (tally == nullptr) return records;
    // Those after an exit() are not lost.
    for (Stream& stream : events_.instance().streams()) {
      while (stream.front() != nullptr) {
        const RecordOrigin* origin = events_.origin(stream.front()->event());
        if (origin != nullptr && origin->probe != nullptr && origin->companion == nullptr &&
            !origin->probe->is_only_for_return) {
          received_++;
        }
        BOARDTAP_TRY(stream.advance());
      }
    }
    const Result<uint64_t> kept = tally->entries();
    BOARDTAP_TRY(kept);
    const Result<uint64_t> overwritten = tally->overruns();
    BOARDTAP_TRY(overwritten);
    return std::max(*kept + *overwritten, received_) - received_;
  }

  Status report_losses() {
    Result<uint64_t> overruns = events_.instance().overruns();
    BOARDTAP_TRY(overruns);
    // A buffer that has overrun can be left with entries that no read gives.
    const Result<uint64_t> unread = events_.instance().entries();
    if (unread && !run_.stopping()) *overruns += *unread;
    // What was overwritten after exit() is no loss.
    if (*overruns > 0 && (met_gap_ || !run_.stopping())) {
      const Result<uint64_t> lost = hits_among(*overruns);
      BOARDTAP_TRY(lost);
      run_.overran(
          std::max<uint64_t>(*lost + cut_off_ + unpaired_, 1),
          "each CPU's buffer has " + std::to_string(buffer_size() >> 10) +
              " KB; raise it with -s MB, or start the handler with a test that leaves hits out");
    }
    if (overlong_ > 0) {
      run_.lost("lost " + counted(overlong_, "hit") + " whose strings came to about a page or more",
                "ftrace copies a string up to its NUL: give it a length, as in user_string_n()");
    }
    if (unsealed_ > 0) {
      run_.lost("lost " + counted(unsealed_, "hit") +
                    " in which a failed read could not be told from a value",
                "that happens when a hit interrupts another tracer's filtered event");
    }
    if (lost_threads_) {
      run_.lost("threads came and went faster than the agent could follow",
                "pid() and execname() may have been out of date; tid() is always right");
    }
    if (strangers_ > 0) {
      run_.lost("lost " + counted(strangers_, "hit") + " in threads whose process is not known",
                "tid() is known for every hit");
    }
    if (unproved_ > 0) {
      run_.warn("in " + counted(unproved_, "hit") +
                ", a read of a 64-bit program's memory gave 0 or an empty string. Without BPF, "
                "this kernel gives the same for an address that the program has not mapped, "
                "and its faults could not be watched");
    }
    if (gone_ > 0) {
      run_.warn("in " + counted(gone_, "hit") +
                " of timer.profile, the thread was ending and had no id: "
                "pid() and tid() gave -1, and execname() nothing");
    }
    return clock_.report_losses(run_);
  }

  const wire::Plan& plan_;
  const wire::Facts facts_;
  Run& run_;
  const uint32_t target_ = run_.target();
  const linux::Tracefs tracefs_;
  Undo undo_;
  TraceEvents events_;
  ProfileClock clock_;
  process::Threads threads_;
  Calls calls_;
  Faults faults_;
  std::map<std::pair<const Probe*, uint32_t>, Companions> companions_;
  std::set<uint32_t> after_gap_;  // The CPUs that have had no hit since they lost records.
  uint64_t started_ = 0;
  std::vector<int> descriptors_;
  KprobeCounts counts_before_;
  bool has_threads_ = false;
  bool is_started_ = false;
  bool met_gap_ = false;
  bool lost_threads_ = false;
  uint64_t received_ = 0;  // Of the hits that the tally counts.
  uint64_t own_hits_ = 0;
  uint64_t overlong_ = 0;
  uint64_t cut_off_ = 0;
  uint64_t unsealed_ = 0;
  uint64_t unpaired_ = 0;
  uint64_t strangers_ = 0;
  uint64_t unproved_ = 0;
  uint64_t gone_ = 0;
};

}  // namespace

OpenedSource open_source(const SourceContext& context) {
  const wire::Plan& plan = context.plan;
  if (plan.capture.empty()) return no_source();
  const wire::Facts& facts = context.host.facts(true);
  if (!is_valid(plan)) return Error{"the kernel's part of the plan is malformed"};
  lift_resource_limits();
  Result<linux::Tracefs> tracefs = require_tracefs();
  BOARDTAP_TRY(tracefs);
  auto source = std::make_unique<FtraceSource>(plan, facts, context.run, std::move(*tracefs));
  BOARDTAP_TRY(source->set_up());
  return std::unique_ptr<EventSource>(std::move(source));
}

}  // namespace boardtap::agent::ftrace
