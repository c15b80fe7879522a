#include "agent/sources/sampler/sampler.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <map>

#include "agent/kernel/bpf.h"
#include "agent/kernel/hidden_addresses.h"
#include "agent/kernel/symbols.h"
#include "agent/sources/recorder/board_files.h"
#include "agent/sources/recorder/recorder.h"
#include "agent/sources/sampler/batch.h"
#include "agent/sources/sampler/sample_events.h"
#include "agent/sources/sampler/throttle.h"
#include "agent/unwind/unwinder.h"
#include "base/clock.h"
#include "base/file.h"
#include "linux/proc.h"

namespace boardtap::agent::sampler {
namespace {

using linux::PerfFields;
using linux::PerfRecord;
using linux::PerfRing;
using linux::Word;
using wire::Cut;
using wire::SampledFrame;

constexpr int64_t kLookPeriod = 100 * kMillisecond;
// Each write to an ssh server costs as much as twenty samples. With a look and the host's flush,
// this still has a sample on the disk within a second.
constexpr int64_t kSendPeriod = 650 * kMillisecond;
// Of the board's memory, for stacks that wait for a table, and as much for those of blocked
// threads.
constexpr uint64_t kHeldShare = 12;
constexpr uint64_t kMaxHeld = 48 << 20;
constexpr size_t kMaxSampleHeadSize = 2048;  // All but its program's stack.

uint64_t tick_length() {
  timespec length{};
  ::clock_getres(CLOCK_MONOTONIC_COARSE, &length);
  return static_cast<uint64_t>(length.tv_nsec);
}

struct Sample {
  uint64_t time = 0;
  uint64_t weight = 0;  // 0 for the usual.
  uint32_t cpu = 0;
  uint32_t pid = 0;
  uint32_t task = 0;
  bool is_off_cpu = false;
  std::string_view kernel;  // Addresses of 8 bytes, innermost first.
  Word link = 0;
  unwind::UserStack user;
};

// A sample that has left its ring, with the code that its process had then.
struct Held {
  Held(const Sample& from, std::shared_ptr<process::Space> its_space, bool keeps_stack)
      : sample(from), space(std::move(its_space)) {
    if (!keeps_stack) sample.user.bytes = {};
    bytes.reserve(sample.kernel.size() + sample.user.bytes.size());
    bytes.append(sample.kernel).append(sample.user.bytes);
    sample.kernel = {bytes.data(), sample.kernel.size()};
    sample.user.bytes = {bytes.data() + sample.kernel.size(), sample.user.bytes.size()};
  }
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  size_t size() const { return sizeof(Held) + bytes.size(); }

  Sample sample;
  std::shared_ptr<process::Space> space;
  alignas(uint64_t) std::string bytes;
};

struct Cpu {
  uint64_t latest = 0;  // The time of its last record.
  Throttle throttle;
  // When its ring was seen full, until the next record, which tells of any loss.
  uint64_t was_full = 0;
  uint32_t preempted = 0;      // The thread whose next switch is no wait.
  std::shared_ptr<Held> last;  // The sample that began the throttle's pause.
};

class Sampler final : public EventSource {
 public:
  Sampler(const wire::RecordingPlan& plan, std::unique_ptr<EventSource> events, Host& host,
          Run& run)
      : plan_(*plan.sampling),
        buffer_size_(plan.buffer_size),
        events_(std::move(events)),
        host_(host),
        run_(run) {}

  Status prepare() override {
    const wire::Facts& facts = host_.facts(false);
    watched_ = static_cast<pid_t>(run_.target());
    const auto target = static_cast<uint32_t>(plan_.follows_target ? watched_ : 0);
    lift_resource_limits();
    BOARDTAP_TRY(perf_.open(facts, target, buffer_size_));
    BOARDTAP_TRY(tracker_.start(facts.cpus, target));
    // Until a -c command is executed, its process is a copy of the agent.
    const std::string program = link_target(linux::proc_path(target, "exe"));
    if (program == link_target("/proc/self/exe")) unstarted_ = target;
    room_ = static_cast<size_t>(std::min(facts.memory / kHeldShare, kMaxHeld));
    if (const Result<uint64_t> text = kernel_text_address()) text_ = static_cast<Word>(*text);

    BOARDTAP_TRY(describe());
    if (host_.stop_requested()) return ok();
    send(wire::SamplingBegan{perf_.pmu(), target != 0, perf_.period(), text_});
    raise_priority();
    const auto now = static_cast<uint64_t>(monotonic_ns());
    cpus_.assign(facts.cpus, {now, {now, perf_.interval(), tick_length()}});
    perf_.turn(true);
    return ok();
  }

  int64_t watch(std::vector<int>& descriptors) override {
    perf_.rings().add_descriptors(descriptors);
    tracker_.add_descriptors(descriptors);
    return std::min(monotonic_ns() + kLookPeriod, events_ ? events_->watch(descriptors) : kNever);
  }

  Status deliver() override {
    if (run_.stopping()) return ok();
    const int64_t now = monotonic_ns();
    drain(static_cast<uint64_t>(now));
    if (std::exchange(was_throttled_, false)) perf_.restore_rate_limit(now);
    if (now >= next_send_ && !host_.is_behind()) {
      next_send_ = now + kSendPeriod;
      send_batch();
    }
    if (events_) return events_->deliver();
    if (watched_ != 0 && ::kill(watched_, 0) != 0) run_.request_exit();
    return ok();
  }

  void note_output(std::string_view text, Event& hit) override {
    if (events_) events_->note_output(text, hit);
  }
  Status step_clock(int64_t time, int64_t offset) override {
    if (events_) return events_->step_clock(time, offset);
    if (!cpus_.empty() && end_ == 0) send(wire::ClockStepped{time, offset});
    return ok();
  }

  Status stop() override {
    if (end_ == 0) {
      perf_.turn(false);
      end_ = static_cast<uint64_t>(monotonic_ns());
    }
    return events_ ? events_->stop() : ok();
  }

  Status finish() override {
    BOARDTAP_TRY(stop());
    drain(end_);
    for (uint32_t cpu = 0; cpu < cpus_.size(); cpu++) {
      if (cpus_[cpu].was_full != 0) batch_.add({cpus_[cpu].latest, end_, cpu});
      end_pause(cpu, end_);
    }
    while (!blocked_.empty()) resume(blocked_.begin()->first, end_);
    for (retry(); !waiting_.empty() && !host_.gone(); retry()) host_.wait(kNever);
    send_batch();
    host_.wait_until_symbolized();
    report_totals();
    if (events_) return events_->finish();
    send(wire::RecordingEnded{static_cast<int64_t>(end_)});
    return ok();
  }

 private:
  void send(const wire::RecordingPart& part) { host_.send(wire::pack(part)); }

  void send_batch() {
    if (batch_.empty()) return;
    send(batch_.take());
    if (batch_.has_no_frames()) recent_.forget_all();
  }

  Status describe() {
    recorder::BoardFiles files(host_);
    if (plan_.copies_kallsyms) modules_ = recorder::module_places();
    if (!events_) files.copy("/proc/sys/kernel/hostname");
    for (const char* path : {"/proc/kallsyms", "/proc/modules"}) {
      if (!plan_.copies_kallsyms) break;
      files.copy(wire::kForSamples + std::string(path), open_with_addresses(path));
    }
    files.flush();
    if (events_) return events_->prepare();
    const int64_t now = monotonic_ns();
    send(wire::RecordingBegan{now, now, clock_ns(CLOCK_REALTIME) - now, 0, sizeof(Word),
                              static_cast<uint32_t>(::sysconf(_SC_PAGESIZE))});
    return ok();
  }

  void drain(uint64_t until) {
    retry();
    tracker_.look();
    // The rings are emptied all the same, so that a slow link is not taken for a small buffer.
    drops_ = end_ == 0 && host_.is_behind();
    for (const PerfRing& ring : perf_.rings()) {
      if (ring.is_full(plan_.stack_size + kMaxSampleHeadSize)) cpus_[ring.cpu()].was_full = until;
    }
    while (PerfRing* ring = perf_.rings().oldest(until)) {
      const PerfRecord& record = ring->front();
      tracker_.advance(record.time);
      take(record, ring->cpu());
      Cpu& cpu = cpus_[ring->cpu()];
      cpu.latest = record.time;
      if (record.type == PERF_RECORD_LOST || record.time > cpu.was_full) cpu.was_full = 0;
      ring->pop();
    }
    tracker_.advance(until);
  }

  void take(const PerfRecord& record, uint32_t cpu) {
    PerfFields fields(record.body);
    switch (record.type) {
      case PERF_RECORD_SAMPLE:
        return take_sample(record, cpu);
      case PERF_RECORD_SWITCH:
      case PERF_RECORD_SWITCH_CPU_WIDE:
        if ((record.flags & PERF_RECORD_MISC_SWITCH_OUT) == 0) {
          resume(record.tid, record.time);
        } else if ((record.flags & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0) {
          unblock(record.tid);
        }
        return;
      case PERF_RECORD_LOST:
        fields.next();
        batch_.add({cpus_[cpu].latest, record.time, cpu, fields.next()});
        end_pause(cpu, cpus_[cpu].latest);
        cpus_[cpu].preempted = 0;
        // Any of them may have run meanwhile.
        ended_early_ += blocked_.size();
        while (!blocked_.empty()) resume(blocked_.begin()->first, cpus_[cpu].latest);
        return;
      case PERF_RECORD_THROTTLE:
        was_throttled_ |= record.tid != 0;
        return cpus_[cpu].throttle.pause(record.time);
      case PERF_RECORD_UNTHROTTLE:
        return end_pause(cpu, record.time);
      default:
        return;
    }
  }

  void take_sample(const PerfRecord& record, uint32_t cpu) {
    Cpu& state = cpus_[cpu];
    if (record.body.empty()) {
      state.preempted = record.tid;
      return;
    }
    PerfFields fields(record.body);
    const uint64_t weight = perf_.has_weights() ? fields.next() : 0;
    const bool is_off_cpu = plan_.off_cpu && weight == SampleEvents::kSwitchWeight;
    if (!is_off_cpu) {
      state.throttle.count_sample();
    } else if (std::exchange(state.preempted, 0) == record.tid) {
      return;
    }
    process::Thread* thread = tracker_.thread(record.pid, record.tid);
    if (thread == nullptr) return;
    const process::Process& process = *thread->process;
    if (unstarted_ != 0 && process.pid == unstarted_ && !process.has_executed) return;
    if (drops_) return batch_.add({record.time, record.time, cpu, 1, true});

    Sample& sample = latest_;
    sample.time = record.time;
    sample.weight = weight;
    sample.cpu = cpu;
    sample.pid = process.pid;
    sample.is_off_cpu = is_off_cpu;
    const bool is_leaving = thread->ended != 0 || record.tid > INT32_MAX;
    if (sample.is_off_cpu && (is_leaving || record.tid == 0 || process.pid == own_pid_)) return;
    sample.task = batch_.task(*thread, record.tid);
    if (plan_.stack_size == 0) {
      fields.next();
      if ((record.flags & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER) {
        sample.user = {sizeof(Word), {static_cast<Word>(fields.next())}};
        sample.kernel = {};
      } else {
        sample.user.word_size = 0;
        sample.kernel = fields.bytes(sizeof(uint64_t));
      }
    } else {
      sample.kernel = fields.bytes(static_cast<size_t>(fields.next()) * sizeof(uint64_t));
      if (!sample.kernel.empty()) sample.kernel.remove_prefix(sizeof(uint64_t));  // A marker.
      sample.user = unwind::UserStack::take(fields);
      sample.link = fields.next() != 0 && !sample.is_off_cpu ? static_cast<Word>(fields.next()) : 0;
    }
    if (is_off_cpu) return block(record.tid, sample, process.space);
    if (!state.throttle.is_paused()) return add(sample, process.space);
    if (state.last) add(state.last->sample, state.last->space);  // The pause's end was lost.
    state.last = std::make_shared<Held>(sample, process.space, true);
  }

  void end_pause(uint32_t cpu, uint64_t time) {
    const std::shared_ptr<Held> held = std::exchange(cpus_[cpu].last, nullptr);
    const uint64_t weight = held && held->sample.weight != 0 ? held->sample.weight : perf_.period();
    // The timer runs while a CPU is idle, and most counters do not.
    const bool is_idle =
        held && held->sample.pid == 0 && perf_.pmu() != wire::SamplingBegan::Pmu::Used;
    const uint64_t with_pause = cpus_[cpu].throttle.resume(time, weight, is_idle);
    if (!held) return;
    held->sample.weight = with_pause;
    add(held->sample, held->space);
  }

  void block(uint32_t tid, const Sample& sample, const std::shared_ptr<process::Space>& space) {
    unblock(tid);
    auto held = std::make_unique<Held>(sample, space, blocked_size_ < room_);
    blocked_size_ += held->size();
    blocked_[tid] = std::move(held);
  }

  std::unique_ptr<Held> unblock(uint32_t tid) {
    const auto found = blocked_.find(tid);
    if (found == blocked_.end()) return nullptr;
    std::unique_ptr<Held> held = std::move(found->second);
    blocked_.erase(found);
    blocked_size_ -= held->size();
    return held;
  }

  void resume(uint32_t tid, uint64_t time) {
    const std::unique_ptr<Held> held = unblock(tid);
    if (!held || time <= held->sample.time) return;
    held->sample.weight = time - held->sample.time;
    add(held->sample, held->space);
  }

  void add(const Sample& sample, const std::shared_ptr<process::Space>& space) {
    const std::optional<Cut> cut = unwind(sample, *space);
    if (cut != Cut::TableLate || waiting_size_ >= room_) return add_to_batch(sample, space, cut);
    waiting_.push_back(std::make_unique<Held>(sample, space, true));
    waiting_size_ += waiting_.back()->size();
  }

  void retry() {
    if (!unwinder_.take_tables()) return;
    std::erase_if(waiting_, [&](const std::unique_ptr<Held>& held) {
      const std::optional<Cut> cut = unwind(held->sample, *held->space);
      if (cut == Cut::TableLate) return false;
      add_to_batch(held->sample, held->space, cut);
      waiting_size_ -= held->size();
      return true;
    });
  }

  std::optional<Cut> unwind(const Sample& sample, process::Space& space) {
    frames_.clear();
    recent_.begin();
    const unwind::UserStack& user = sample.user;
    // Some of the kernel's threads have registers for a program, all zeros.
    if (user.word_size == 0 || (!sample.kernel.empty() && user.start == 0)) return std::nullopt;
    if (plan_.stack_size != 0) return unwinder_.unwind(user, sample.pid, space, frames_, &recent_);
    frames_.push_back({tracker_.find(sample.pid, space, user.registers.pc), user.registers.pc});
    return std::nullopt;
  }

  void add_to_batch(const Sample& sample, const std::shared_ptr<process::Space>& space,
                    std::optional<Cut> cut) {
    uint32_t frame = recent_.label().value_or(Batch::kNoCaller);
    if (cut) frame = batch_.frame(frame, SampledFrame::kCut, false, static_cast<Word>(*cut));
    const process::Region* region = nullptr;
    uint32_t place = SampledFrame::kUnmapped;
    Word bias = 0;
    for (const unwind::UserFrame* user = frames_.data() + frames_.size(); user != frames_.data();) {
      if (--user; std::exchange(region, user->region) != user->region) {
        place =
            region != nullptr ? batch_.place(*user->region, sample.pid) : SampledFrame::kUnmapped;
        bias = region != nullptr ? region->bias : 0;
      }
      if (user == frames_.data() && !cut) recent_.keep(space, frame);
      frame = batch_.frame(frame, place, user->is_return, user->address - bias);
    }
    for (size_t at = sample.kernel.size(); at > 0;) {
      at -= sizeof(uint64_t);
      if (at == 0 && sample.link != 0) {
        frame = batch_.frame(frame, SampledFrame::kLink, true, sample.link - text_);
      }
      const auto address = static_cast<Word>(PerfFields(sample.kernel.substr(at)).next());
      frame = batch_.frame(frame, SampledFrame::kKernel, at != 0 || sample.is_off_cpu,
                           arch::code_address(address) - text_);
    }
    if (frame == Batch::kNoCaller) {
      frame = batch_.frame(frame, SampledFrame::kCut, false, static_cast<Word>(Cut::Kernel));
    }
    batch_.add(sample.time, sample.cpu, sample.is_off_cpu, sample.task, frame,
               sample.weight == perf_.period() ? 0 : sample.weight);
    if (batch_.is_full()) send_batch();
  }

  void report_totals() {
    if (plan_.copies_kallsyms && recorder::module_places() != modules_) {
      run_.missed(
          "modules were loaded or unloaded during the run, and their samples are named as at its "
          "start, which may be wrong");
    }
    if (ended_early_ != 0) {
      run_.missed("off-CPU time is too low: " + std::to_string(ended_early_) +
                  " waits were ended where the buffer overflowed; raise it with -s");
    }
    if (tracker_.lost() == 0) return;
    run_.missed("lost " + std::to_string(tracker_.lost()) +
                " changes to processes, so some samples are missing or have no name");
  }

  const wire::SamplingPlan plan_;
  const uint32_t buffer_size_;
  std::unique_ptr<EventSource> events_;
  Host& host_;
  Run& run_;
  SampleEvents perf_{plan_};
  process::Tracker tracker_;
  unwind::Unwinder unwinder_{host_, tracker_, true};
  unwind::RecentCallers recent_;  // Their labels are the batch's frames.
  Batch batch_{tracker_};
  Sample latest_;  // Kept, since clearing a new one for each record would show in a sample's cost.
  std::vector<unwind::UserFrame> frames_;  // Of the sample that was last unwound.
  std::vector<std::unique_ptr<Held>> waiting_;
  std::map<uint32_t, std::unique_ptr<Held>> blocked_;  // By thread.
  size_t waiting_size_ = 0;
  size_t blocked_size_ = 0;
  size_t room_ = 0;
  std::vector<Cpu> cpus_;
  std::string modules_;  // At the start, if there is no workstation to follow them.
  const uint32_t own_pid_ = static_cast<uint32_t>(::getpid());
  pid_t watched_ = 0;  // A profile ends with it.
  uint32_t unstarted_ = 0;
  Word text_ = 0;
  int64_t next_send_ = 0;
  uint64_t end_ = 0;
  uint64_t ended_early_ = 0;
  bool drops_ = false;
  bool was_throttled_ = false;  // Since the last look, while a CPU was busy.
};

}  // namespace

OpenedSource open_source(const SourceContext& context) {
  const auto& plan = context.options.recording;
  if (!plan || !plan->sampling) return no_source();
  OpenedSource events = recorder::open_recorder(context);
  BOARDTAP_TRY(events);
  return std::unique_ptr<EventSource>(
      new Sampler(*plan, std::move(*events), context.host, context.run));
}

}  // namespace boardtap::agent::sampler
