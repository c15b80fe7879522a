#include "agent/sources/bpf/source.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "agent/host/host.h"
#include "agent/kernel/bpf.h"
#include "agent/kernel/grace.h"
#include "agent/kernel/require_tracefs.h"
#include "agent/sources/bpf/attachments.h"
#include "agent/sources/bpf/handler_time.h"
#include "agent/sources/bpf/loader.h"
#include "agent/sources/bpf/losses.h"
#include "agent/sources/bpf/perf_buffers.h"
#include "agent/sources/bpf/record_queue.h"
#include "agent/sources/bpf/replay.h"
#include "agent/sources/bpf/shared_globals.h"
#include "agent/unwind/programs.h"
#include "base/clock.h"

namespace boardtap::agent {
namespace {

constexpr uint64_t kLeastBuffer = 64 << 10;
constexpr uint64_t kMaxBuffer = 4 << 20;
constexpr uint64_t kBufferShareOfMemory = 32;

// Of each ring, so that the agent's memory does not grow with the backlog.
constexpr size_t kPortion = 64 << 10;

bool runs_between_hits(const wire::Handler& handler) {
  return wire::runs_between_hits(handler.site.trigger());
}

bool is_valid(const wire::Plan& plan, uint32_t cpus) {
  return SharedGlobals::fits(plan, cpus) && plan.kernel.maps.size() > wire::kSpillMap &&
         plan.kernel.maps[wire::kSpillMap].key_size == sizeof(wire::SpillKey) &&
         plan.kernel.maps[wire::kControlMap].value_size >= wire::kControlHeaderSize &&
         plan.kernel.stub_map < plan.kernel.maps.size() &&
         cpu_share(plan.kernel, wire::kScratchMap) >= sizeof(wire::Counters) &&
         (plan.kernel.banks == 2 || std::ranges::none_of(plan.handlers, runs_between_hits)) &&
         std::ranges::all_of(plan.kernel.programs, [&](const wire::BpfProgram& program) {
           return program.handler < plan.handlers.size() &&
                  program.loop_map < plan.kernel.maps.size();
         });
}

class BpfSource final : public EventSource {
 public:
  BpfSource(const wire::Plan& plan, const wire::Facts& facts, Vm& vm, Run& run,
            linux::Tracefs tracefs)
      : plan_(plan),
        facts_(facts),
        run_(run),
        attachments_(std::move(tracefs), plan, facts.cpus, run),
        queue_(facts.cpus, plan.kernel.levels),
        replay_(plan, vm, run),
        globals_(plan, maps_, vm, run),
        losses_(plan, maps_, attachments_, run) {}

  ~BpfSource() override { attachments_.detach(run_); }

  Status set_up() {
    for (const wire::BpfMap& shape : plan_.kernel.maps) {
      Result<Map> map = Map::create(shape, facts_.cpus);
      BOARDTAP_TRY(map);
      maps_.push_back(std::move(*map));
    }
    if (plan_.kernel.sends_records) {
      BOARDTAP_TRY(buffers_.open(maps_[wire::kRecordMap], facts_.cpus, buffer_size()));
      BOARDTAP_TRY(run_.programs().serve_map(maps_[wire::kRecordMap], planned_cpus(plan_.kernel)));
    }
    BOARDTAP_TRY(assign(programs_, load_programs(plan_, maps_, attachments_, run_)));
    BOARDTAP_TRY(attach_all());
    if (user::ProbedFiles::kAreFollowed) attachments_.follow_files();
    return ok();
  }

  Status start(int64_t clock_offset) override {
    control_.assign(maps_[wire::kControlMap].value_size(), '\0');
    BOARDTAP_TRY(globals_.upload(control_));
    BOARDTAP_TRY(step_clock(0, clock_offset));  // The values must be there before the gate opens.
    BOARDTAP_TRY(losses_.start());
    if (plan_.kernel.streams) raise_priority();
    return set_gate(1);
  }

  Status step_clock(int64_t /*time*/, int64_t clock_offset) override {
    if (control_.empty()) return ok();  // It has not started.
    const char other = control_[wire::kClockChoiceAt] == 0 ? 1 : 0;
    std::memcpy(&control_[wire::kClockOffsetsAt + other * sizeof clock_offset], &clock_offset,
                sizeof clock_offset);
    BOARDTAP_TRY(set_gate(gate_));
    control_[wire::kClockChoiceAt] = other;
    return set_gate(gate_);
  }

  int64_t watch(std::vector<int>& descriptors) override {
    buffers_.rings().add_descriptors(descriptors);
    attachments_.files().add_descriptors(descriptors);
    return monotonic_ns() + kDeliveryPeriod;
  }

  Status deliver() override {
    timers_ran_last_ = false;
    if (user::ProbedFiles::kAreFollowed) attachments_.files().follow();
    const auto now = static_cast<uint64_t>(monotonic_ns());
    PerfRings& rings = buffers_.rings();
    const uint64_t reopened_at = rings.events().reopened_at();
    const bool may_have_spilled = std::exchange(reopened_at_, reopened_at) != reopened_at;
    const bool is_empty = queue_.empty() && std::ranges::all_of(rings, &linux::PerfRing::empty);
    if (is_empty && !may_have_spilled) return ok();
    wait_out_handlers(facts_.cpus);
    BOARDTAP_TRY(release([&](const wire::RecordHeader& record) { return record.time <= now; }));
    return check_stop_map();
  }

  bool has_probes() const override { return true; }

  uint64_t dropped() const override {
    return plan_.kernel.sends_records ? std::max(losses_.dropped(), gaps_) : 0;
  }

  bool takes_most_time(int64_t now) override { return handler_time_.is_over_half(programs_, now); }

  Result<int64_t> catch_up() override {
    const uint8_t before = gate_;
    BOARDTAP_TRY(set_gate(before == 1 ? 2 : 1));
    wait_out_handlers(facts_.cpus);
    const auto settled = static_cast<uint64_t>(monotonic_ns());
    BOARDTAP_TRY(release([&](const wire::RecordHeader& record) { return record.gate == before; }));
    BOARDTAP_TRY(globals_.fold(before - 1U));
    timers_ran_last_ = !run_.stopping();
    // After every hit that the timers will see, and before every one that they will not.
    return static_cast<int64_t>(std::max(queue_.oldest(settled), delivered_until_));
  }

  Status stop() override {
    if (gate_ == wire::kGateClosed) return ok();
    // What the handlers have added since a timer's tick came after its exit().
    const bool stopped_by_timer = timers_ran_last_ && run_.stopping();
    const uint32_t bank = gate_ - 1U;
    BOARDTAP_TRY(set_gate(wire::kGateClosed));
    wait_out_handlers(facts_.cpus);
    BOARDTAP_TRY(release([](const wire::RecordHeader&) { return true; }));
    if (!stopped_by_timer) BOARDTAP_TRY(globals_.fold(bank));
    BOARDTAP_TRY(globals_.fetch_thread_arrays());
    if (user::ProbedFiles::kAreFollowed) attachments_.files().finish();
    return losses_.report(buffers_.size(), queue_.added(), spilled_, replay_.overlong_loops());
  }

 private:
  size_t buffer_size() const {
    if (plan_.limits.buffer_size != 0) return plan_.limits.buffer_size;
    if (!plan_.kernel.streams) return kLeastBuffer;
    const uint64_t share = facts_.memory / kBufferShareOfMemory / facts_.cpus;
    return static_cast<size_t>(std::bit_floor(std::clamp(share, kLeastBuffer, kMaxBuffer)));
  }

  Status attach_all() {
    const auto total = static_cast<uint32_t>(programs_.size());
    std::vector<const wire::Site*> refused;
    size_t sites = 0;
    for (uint32_t i = 0; i < total; i++) {
      if (!run_.progress(i, total)) return Error{"stopped while attaching probes"};
      const wire::BpfProgram& planned = plan_.kernel.programs[i];
      const wire::Site& site = plan_.handlers[planned.handler].site;
      if (planned.loop_map != 0) {
        BOARDTAP_TRY(maps_[planned.loop_map].set_descriptor(0, programs_[i].get()));
        continue;
      }
      sites++;
      if (site.is_stub()) {
        BOARDTAP_TRY(
            maps_[plan_.kernel.stub_map].set_descriptor(planned.handler, programs_[i].get()));
        continue;
      }
      const Result<bool> attached = attachments_.attach(site, programs_[i]);
      BOARDTAP_TRY(attached);
      if (!*attached) refused.push_back(&site);
    }
    return report_refusals(run_, refused, sites);
  }

  Status set_gate(uint8_t gate) {
    gate_ = gate;
    control_[0] = static_cast<char>(gate);
    return maps_[wire::kControlMap].set(0, control_);
  }

  Status take_spilled() {
    if (facts_.cpus == 1 || !plan_.kernel.sends_records) return ok();
    return maps_[wire::kSpillMap].take_all(
        [&](const std::string& bytes, const std::string& record) {
          wire::SpillKey key;
          std::memcpy(&key, bytes.data(), sizeof key);
          if (queue_.add_spilled(key.cpu, record)) spilled_++;
        });
  }

  // Delivers what is due of all that has been sent so far.
  template <class Due>
  Status release(const Due& due) {
    // Where handlers nest, a ring is not in time order, and no part of it can go before the rest.
    const size_t portion = plan_.kernel.levels == 1 ? kPortion : SIZE_MAX;
    Status status = take_spilled();
    for (linux::PerfRing& ring : buffers_.rings()) ring.mark();
    // For each ring, a time before all that it still holds.
    std::vector<uint64_t> reached(buffers_.rings().size(), 0);
    for (uint64_t horizon = 0; horizon != UINT64_MAX && status;) {
      const uint64_t before = std::exchange(horizon, UINT64_MAX);
      for (size_t ring = 0; ring < reached.size(); ring++) {
        const uint32_t cpu = buffers_.rings()[ring].cpu();
        const auto take = [&](std::string_view bytes) {
          if (bytes.empty()) {
            gaps_++;
            return queue_.skip_to_next_record(cpu);
          }
          if (!(plan_.kernel.is_stack_only ? queue_.add_fragment(cpu, bytes)
                                           : queue_.add(cpu, bytes))) {
            status = Error{"a record from the kernel is malformed"};
          }
        };
        if (reached[ring] <= before) {
          reached[ring] = buffers_.drain(ring, portion, take) ? queue_.newest() : UINT64_MAX;
        }
        horizon = std::min(horizon, reached[ring]);
      }
      queue_.release(
          [&](const wire::RecordHeader& record) { return record.time <= horizon && due(record); },
          [&](const Record& record) {
            if (!status || run_.stopping()) return;
            delivered_until_ = std::max(delivered_until_, record.header.time);
            if (Status done = replay_.deliver(record); !done) status = std::move(done);
          });
    }
    return status;
  }

  // A handler that ends the run says so in its record too, but a full buffer may have dropped it.
  Status check_stop_map() {
    if (run_.stopping()) return ok();
    const Result<std::string> flag = maps_[wire::kStopMap].get(0);
    BOARDTAP_TRY(flag);
    if (flag->front() == 0) return ok();
    wait_out_handlers(facts_.cpus);
    BOARDTAP_TRY(release([](const wire::RecordHeader&) { return true; }));
    if (!run_.stopping()) run_.request_exit();
    return ok();
  }

  const wire::Plan& plan_;
  const wire::Facts facts_;
  Run& run_;
  std::vector<Map> maps_;
  std::vector<Fd> programs_;
  HandlerTime handler_time_;
  PerfBuffers buffers_;
  Attachments attachments_;
  RecordQueue queue_;
  Replay replay_;
  SharedGlobals globals_;
  Losses losses_;
  std::string control_;
  uint8_t gate_ = wire::kGateClosed;
  uint64_t delivered_until_ = 0;
  uint64_t gaps_ = 0;  // Places in the rings where records were lost.
  uint64_t spilled_ = 0;
  uint64_t reopened_at_ = 0;
  bool timers_ran_last_ = false;
};

}  // namespace

OpenedSource open_bpf(const SourceContext& context) {
  const wire::Plan& plan = context.plan;
  if (plan.kernel.empty() || !plan.capture.empty()) return no_source();
  const wire::Facts& facts = context.host.facts(true);
  if (!is_valid(plan, facts.cpus)) return Error{"the kernel's part of the plan is malformed"};
  lift_resource_limits();
  Result<linux::Tracefs> tracefs = require_tracefs();
  BOARDTAP_TRY(tracefs);
  auto source =
      std::make_unique<BpfSource>(plan, facts, context.vm, context.run, std::move(*tracefs));
  BOARDTAP_TRY(source->set_up());
  return std::unique_ptr<EventSource>(std::move(source));
}

}  // namespace boardtap::agent
