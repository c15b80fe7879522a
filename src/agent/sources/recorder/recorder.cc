#include "agent/sources/recorder/recorder.h"

#include <poll.h>
#include <sched.h>

#include <algorithm>

#include "agent/host/host.h"
#include "agent/kernel/held_switch.h"
#include "agent/kernel/own_processes.h"
#include "agent/kernel/require_tracefs.h"
#include "agent/kprobes/kprobe_events.h"
#include "agent/sources/recorder/cpu_reader.h"
#include "agent/sources/recorder/thread_watch.h"
#include "agent/sources/recorder/top_level.h"
#include "agent/sources/recorder/trace_setup.h"
#include "base/clock.h"

namespace boardtap::agent::recorder {
namespace {

constexpr int64_t kPeriod = 250 * kMillisecond;
// Before Linux 6.1 a buffer is readable from its first record on, and reading it makes records.
constexpr int64_t kRest = 10 * kMillisecond;
constexpr size_t kWorthWaking = 8 << 10;

constexpr uint64_t kSmallestDefaultBuffer = 256 << 10;
constexpr uint64_t kMaxDefaultBufferSize = 8 << 20;
constexpr uint64_t kShareOfMemory = 16;  // For all the buffers, by default.
constexpr uint64_t kIdleBuffer = 16 << 10;
// A buffer this large has room to spare at half full, so a burst can end before it is disturbed.
constexpr uint64_t kRoomyBuffer = 4 << 20;
constexpr size_t kFewEvents = 32;

class Recorder final : public EventSource {
 public:
  Recorder(linux::Tracefs tracefs, const wire::RecordingPlan& plan, Host& host, Run& run)
      : tracefs_(std::move(tracefs)), plan_(plan), host_(host), run_(run) {}

  // Sets up the buffers, sends the description and the state, and turns the events on.
  Status prepare() override {
    if (plan_.target_only) BOARDTAP_TRY(check_process_ids(run_));
    BOARDTAP_TRY(claim());
    BOARDTAP_TRY(set_up_buffers());
    BoardFiles files(host_);
    modules_ = module_places();
    BOARDTAP_TRY(setup().describe(files));
    has_symbols_ = files.has_symbols();

    BOARDTAP_TRY(threads_.start(host_.facts(false).cpus, for_compat()));
    BOARDTAP_TRY(setup().name_target());
    const int64_t state_time = monotonic_ns();
    if (in_container()) {
      run_.warn(
          "the shell on the board is in a container, so running processes will have no names");
    } else {
      files.add_processes();
    }
    files.add_system();
    files.flush();
    if (host_.stop_requested()) return ok();
    return begin(state_time);
  }

  int64_t watch(std::vector<int>& descriptors) override {
    watched_.clear();
    if (host_.is_behind()) return kNever;  // The link wakes the agent when it has room.
    if (has_more_ || must_save_) return 0;
    if (monotonic_ns() < rest_until_) return std::min(rest_until_, next_period_);
    const auto add = [&](int descriptor) {
      descriptors.push_back(descriptor);
      watched_.push_back({descriptor, POLLIN, 0});
    };
    for (const Stream& stream : threads_.instance().streams()) add(stream.descriptor());
    for (const CpuReader& reader : readers_) add(plan_.flight ? -1 : reader.descriptor());
    return next_period_;
  }

  Status deliver() override {
    if (run_.stopping() || host_.is_behind()) return ok();
    const int64_t now = monotonic_ns();
    if (now >= next_period_) {
      next_period_ = now + kPeriod;
    } else if (!has_more_ && !must_save_ && ::poll(watched_.data(), watched_.size(), 0) <= 0) {
      return ok();
    }
    sent_ = 0;
    BOARDTAP_TRY(send_notes(now));
    const auto until = static_cast<uint64_t>(now + to_page_clock_);
    if (!plan_.flight) {
      BOARDTAP_TRY(send_round(until));
    } else if (std::exchange(must_save_, false)) {
      // It all leaves the kernel at once, whatever the link, before more of it is overwritten.
      do {
        BOARDTAP_TRY(send_round(until));
      } while (has_more_);
    }
    if (sent_ < kWorthWaking) rest_until_ = now + kRest;
    return ok();
  }

  void note_output(std::string_view text, Event& hit) override {
    const int64_t time = hit.context(wire::Intrinsic::Now).number;
    const auto cpu = static_cast<uint32_t>(hit.context(wire::Intrinsic::Cpu).number);
    while (!text.empty()) {
      if (output_.empty() || output_.back().time != time || output_.back().cpu != cpu) {
        output_.push_back({time, cpu});
      }
      const std::string_view part = text.substr(0, wire::kChunkSize);
      output_.back().text += part;
      text.remove_prefix(part.size());
      output_size_ += part.size() + sizeof time;
      if (output_size_ >= wire::kChunkSize) send_output();
    }
  }

  void save() override { must_save_ = plan_.flight; }

  Status step_clock(int64_t time, int64_t offset) override {
    if (next_period_ != 0 && end_ == 0) send(wire::ClockStepped{time, offset});
    return ok();
  }

  Status stop() override {
    if (end_ != 0) return ok();
    BOARDTAP_TRY(record(false));
    end_ = monotonic_ns();
    return ok();
  }

  Status finish() override {
    BOARDTAP_TRY(stop());
    BOARDTAP_TRY(send_notes(end_));
    // A record that another CPU was writing has been committed by the second look.
    for (int look = 0; look < 2; look++) {
      do {
        BOARDTAP_TRY(send_round(UINT64_MAX));
        while (host_.is_behind()) host_.wait(kNever);
      } while (has_more_ && !host_.gone());
      if (look == 0) host_.wait(monotonic_ns() + kRest);
    }
    if (!host_.gone()) BOARDTAP_TRY(send_ending());
    return put_back();
  }

 private:
  TraceSetup setup() { return {tracefs_, plan_, run_, filter_}; }

  bool for_compat() {
    return arch::traits(host_.facts(false).cpu).compat != arch::Cpu::Other &&
           std::ranges::any_of(plan_.events, [](const wire::ChosenEvent& event) {
             return event.name.starts_with("raw_syscalls/");
           });
  }

  Status claim() {
    std::vector<UndoStep> steps;
    if (plan_.needs_top_level()) {
      BOARDTAP_TRY(
          assign(top_lock_, claim_top_level(tracefs_, !plan_.graphs.empty(), run_, steps)));
    }
    steps.push_back({UndoStep::Action::RemoveFolder, own_.folder()});
    threads_.plan_undo(steps, for_compat());
    return undo_.arm(steps);
  }

  Status set_up_buffers() {
    const wire::Facts& facts = host_.facts(false);
    const bool uses_own = !plan_.events.empty() || !plan_.functions.empty();
    const uint64_t buffers = uint64_t{facts.cpus} * (uses_own && plan_.needs_top_level() ? 2 : 1);
    uint64_t size = plan_.buffer_size;
    if (size == 0) {
      size = std::clamp(facts.memory / kShareOfMemory / buffers, kSmallestDefaultBuffer,
                        kMaxDefaultBufferSize);
    } else if (size * buffers > facts.memory / 2) {
      return Error{"-s would take over half of the board's memory for " + std::to_string(buffers) +
                       " buffers",
                   "ask for at most " + std::to_string(facts.memory / 2 / buffers >> 10) + "K"};
    }
    run_.detail("each CPU's buffer is " + std::to_string(size >> 10) + " KB");
    BOARDTAP_TRY(own_.make(uses_own ? size : kIdleBuffer, plan_.clock));
    BOARDTAP_TRY(setup().set_up_own(own_));
    BOARDTAP_TRY(open_readers(own_, size));
    if (!plan_.needs_top_level()) return ok();
    BOARDTAP_TRY(top_.make(size, plan_.clock));
    BOARDTAP_TRY(setup().set_up_top_level(top_, own_));
    return open_readers(top_, size);
  }

  Status open_readers(Instance& instance, uint64_t size) {
    if (size >= kRoomyBuffer) (void)instance.set("buffer_percent", "50");
    BOARDTAP_TRY(instance.open(host_.facts(false).cpus));
    for (Stream& stream : instance.streams()) {
      readers_.emplace_back(instance, stream, &instance == &top_);
    }
    return ok();
  }

  Status begin(int64_t state_time) {
    if (plan_.clock != "mono") {
      const Result<uint64_t> microseconds =
          own_.statistic(static_cast<uint32_t>(std::max(::sched_getcpu(), 0)), "now ts");
      BOARDTAP_TRY(microseconds);
      to_page_clock_ = static_cast<int64_t>(*microseconds) * 1000 - monotonic_ns();
    }
    const linux::PageFormat& format = own_.page_format();
    const int64_t now = monotonic_ns();
    send(wire::RecordingBegan{state_time, now, clock_ns(CLOCK_REALTIME) - now, to_page_clock_,
                              format.word_size(), format.size(), threads_.sees_compat()});
    next_period_ = now + kPeriod;
    host_.take_stall();  // One before the first event has lost none.
    return record(true);
  }

  Status record(bool on) {
    if (plan_.needs_top_level()) BOARDTAP_TRY(top_.record(on));
    return own_.record(on);
  }

  void send(const wire::RecordingPart& part) { host_.send(wire::pack(part)); }

  void send_output() {
    if (!output_.empty()) send(std::exchange(output_, {}));
    output_size_ = 0;
  }

  // All but the pages.
  Status send_notes(int64_t until) {
    send_output();
    while (true) {
      Result<std::vector<wire::ThreadChange>> changes = threads_.take(until);
      BOARDTAP_TRY(changes);
      if (changes->empty()) return ok();
      for (const wire::ThreadChange& change : *changes) filter_.note(change, to_page_clock_);
      send(std::move(*changes));
    }
  }

  // One batch from each reader, so that a slow link starves no CPU.
  Status send_round(uint64_t until) {
    has_more_ = false;
    if (host_.take_stall()) std::ranges::for_each(readers_, &CpuReader::blame_link);
    for (CpuReader& reader : readers_) {
      Result<wire::RecordedPages> batch = reader.take(until, has_more_);
      BOARDTAP_TRY(batch);
      if (batch->pages.empty()) continue;
      // A thread's birth comes before its first record, so these are all that the batch needs.
      if (filter_.follows_births()) BOARDTAP_TRY(send_notes(end_ != 0 ? end_ : monotonic_ns()));
      if (filter_.is_used()) batch->pages = filter_.filter(batch->pages, own_.page_format());
      sent_ += batch->pages.size();
      if (!batch->pages.empty() || batch->follows_gap) send(std::move(*batch));
    }
    return ok();
  }

  Status send_ending() {
    if (has_symbols_ && module_places() != modules_) {
      BoardFiles files(host_, true);
      files.copy("/proc/modules");
      files.add_symbols(true);
      files.flush();
    }
    send(wire::RecordingEnded{end_});
    for (const CpuReader& reader : readers_) {
      Result<wire::RecordedPages> rest = reader.take_unmarked_loss();
      BOARDTAP_TRY(rest);
      if (rest->lost != 0) send(std::move(*rest));
    }
    if (const Result<uint64_t> lost = threads_.instance().overruns(); lost && *lost != 0) {
      run_.missed("lost " + std::to_string(*lost) +
                  " changes to threads, so some events will have no name or an old one" +
                  (filter_.follows_births() ? ", and children of the process may be missing" : ""));
    }
    if (threads_.unsized() != 0) {
      run_.missed("the system calls of " + std::to_string(threads_.unsized()) +
                  " programs have no names: they ended before the agent could tell 32-bit from "
                  "64-bit, which needs CONFIG_KPROBE_EVENTS");
    }
    return ok();
  }

  Status put_back() {
    std::optional<Hurry> hurry;
    if (plan_.events.size() > kFewEvents) hurry.emplace();
    readers_.clear();
    for (Instance* instance : {&own_, &top_, &threads_.instance()}) instance->remove();
    return undo_.run();
  }

  linux::Tracefs tracefs_;
  const wire::RecordingPlan& plan_;
  Host& host_;
  Run& run_;
  Fd top_lock_;
  Undo undo_;  // It runs after the instances below have closed their files.
  Instance own_{tracefs_, "record"};
  Instance top_{tracefs_};
  ThreadWatch threads_{tracefs_};
  ThreadFilter filter_;
  std::vector<CpuReader> readers_;
  std::vector<pollfd> watched_;
  std::vector<wire::ScriptText> output_;
  size_t output_size_ = 0;
  size_t sent_ = 0;
  int64_t to_page_clock_ = 0;
  int64_t next_period_ = 0;
  int64_t rest_until_ = 0;
  int64_t end_ = 0;
  std::string modules_;
  bool has_symbols_ = false;
  bool has_more_ = false;
  bool must_save_ = false;
};

}  // namespace

// This changes nothing that a script's probes could notice, and so comes before they are attached.
OpenedSource open_recorder(const SourceContext& context) {
  const wire::RecordingPlan& plan = context.options.recording.value();
  if (context.host.facts(false).cpu == arch::Cpu::Other) return Error{"this is not an ARM board"};
  if (plan.sampling && plan.sampling->is_alone) return no_source();
  Result<linux::Tracefs> tracefs = require_tracefs();
  BOARDTAP_TRY(tracefs);
  sweep_tracefs(*tracefs);
  expand_top_level(*tracefs);
  return std::unique_ptr<EventSource>(
      new Recorder(std::move(*tracefs), plan, context.host, context.run));
}

OpenedSource open_source(const SourceContext& context) {
  const auto& plan = context.options.recording;
  return plan && !plan->sampling ? open_recorder(context) : no_source();
}

}  // namespace boardtap::agent::recorder
