#include "agent/sources/patcher/catchers.h"

#include <sched.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <new>
#include <string_view>

#include "agent/core/liveness.h"
#include "base/clock.h"
#include "linux/maps.h"
#include "linux/proc.h"
#include "linux/tracefs.h"

namespace boardtap::agent::patcher {
namespace {

using Kind = ProcessEvent::Kind;

// Each catcher has a ring for each CPU. Beyond so many, the patcher has to win the race.
constexpr uint32_t kMaxCatchers = 32;
constexpr size_t kRingSize = 128 << 10;
constexpr size_t kCatcherRingSize = 8 << 10;
constexpr int kMaxProbes = 2;

// The longest that the CPUs are held, for an event or a brake.
constexpr int64_t kMaxHoldTime = 250 * kMillisecond;
constexpr int64_t kLonePeriod = 5 * kMillisecond;  // Of looks, once a catcher has gone.
constexpr int64_t kMaxStartTime = 5 * kSecond;
constexpr timespec kBlink{0, 100'000};
constexpr int64_t kMaxOpeningLength = 200 * kMillisecond;

std::string_view name_in(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// As with the agent's own, the next run removes it if this process is gone.
std::string probe_name(pid_t patcher, int number) {
  return "boardtap/bt" + std::to_string(patcher) + "_seccomp" + std::to_string(number);
}

// The tracer may have collected it, and its number may then be another's.
bool is_living_child(pid_t pid) { return ::waitpid(pid, nullptr, WNOHANG) == 0; }

}  // namespace

struct Catchers::Shared {
  struct Catcher {
    std::atomic<uint32_t> is_ready;
    std::atomic<uint32_t> asked;
    std::atomic<uint32_t> answered;
    std::atomic<uint32_t> braking;  // The brake that it is keeping to, or 0.
  };
  std::atomic<uint32_t> brake;  // Odd while it is on.
  std::atomic<uint32_t> cpu_changes;
  std::atomic<pid_t> worker;
  Catcher catchers[kMaxCatchers];
};

void Catchers::define_probes() {
  if (job_.plan.seccomp_sites.empty()) return;
  const std::optional<linux::Tracefs> tracefs = linux::Tracefs::open();
  for (const std::string& site : job_.plan.seccomp_sites) {
    if (!tracefs || seccomp_events_.size() == kMaxProbes) return;
    const std::string name = probe_name(::getpid(), static_cast<int>(seccomp_events_.size()));
    (void)tracefs->append("kprobe_events", std::string("p:").append(name).append(" ").append(site));
    if (const Result<uint64_t> id = tracefs->event_id(name)) seccomp_events_.push_back(*id);
  }
}

void Catchers::remove_probes_of(pid_t patcher) {
  const std::optional<linux::Tracefs> tracefs = linux::Tracefs::open();
  for (int number = 0; tracefs && number < kMaxProbes; number++) {
    const std::string name = probe_name(patcher, number);
    if (tracefs->has(("events/" + name).c_str())) {
      (void)tracefs->append("kprobe_events", "-:" + name);
    }
  }
}

Status Catchers::open(Feed& feed, size_t size, bool wakes_at_once) const {
  perf_event_attr attr = linux::timed_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
  attr.mmap = attr.mmap2 = attr.task = 1;
  attr.disabled = 0;
  attr.wakeup_watermark = wakes_at_once ? 1 : 0;
  BOARDTAP_TRY(feed.rings.open("starts of programs", attr, job_.cpus, size));
  for (const uint64_t id : seccomp_events_) {
    attr = linux::timed_event(PERF_TYPE_TRACEPOINT, id);
    attr.sample_period = 1;
    attr.disabled = 0;
    BOARDTAP_TRY(feed.rings.share("calls of seccomp", attr, 0, feed.seccomp));
  }
  return ok();
}

Status Catchers::start() {
  void* page =
      ::mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return system_error("cannot map memory");
  shared_ = new (page) Shared{};
  set_worker(::getpid());
  is_real_time_ = set_own_priority(kCatcherPriority);
  set_own_priority(0);
  define_probes();
  const pid_t patcher = ::getpid();
  for (uint32_t cpu = 0; cpu < std::min(job_.cpus, kMaxCatchers); cpu++) {
    const pid_t pid = ::fork();
    if (pid < 0) return system_error("cannot start a process");
    if (pid == 0) keep_cpu(cpu, patcher);
    pids_.push_back(pid);
  }
  const int64_t limit = monotonic_ns() + kMaxStartTime;
  for (size_t i = 0; i < pids_.size(); i++) {
    while (shared_->catchers[i].is_ready == 0 && monotonic_ns() < limit) ::poll(nullptr, 0, 1);
  }
  // The kernel writes to its newest events first, so these have a record before any catcher wakes.
  Status opened = open(feed_.emplace(), kRingSize, false);
  if (!opened) stop();
  return opened;
}

void Catchers::stop() {
  std::erase_if(pids_, [](pid_t pid) { return !is_living_child(pid); });
  for (const pid_t pid : pids_) ::kill(pid, SIGKILL);
  for (const pid_t pid : pids_) kill_child(pid);
  pids_.clear();
  feed_.reset();
  if (!seccomp_events_.empty()) remove_probes_of(::getpid());
  seccomp_events_.clear();
}

void Catchers::set_worker(pid_t tid) {
  if (shared_ != nullptr) shared_->worker = tid;
}

bool Catchers::is_own(pid_t pid) const { return std::ranges::count(pids_, pid) > 0; }

// A copy in a chroot, or one that has replaced the file, has its name.
bool Catchers::is_probed(std::string_view name) const {
  return std::ranges::any_of(job_.plan.images, [&](const wire::StubImage& image) {
    return !image.is_guard && name_in(job_.file_of(image).path) == name;
  });
}

std::optional<ProcessEvent> Catchers::event_in(const linux::PerfRecord& record) const {
  ProcessEvent seen{.pid = static_cast<pid_t>(record.pid),
                    .tid = static_cast<pid_t>(record.tid),
                    .time = static_cast<int64_t>(record.time)};
  if (record.type == PERF_RECORD_LOST) return seen;
  if (record.type == PERF_RECORD_SAMPLE) {
    seen.kind = Kind::Seccomp;
  } else if (record.type == PERF_RECORD_FORK) {
    seen.kind = Kind::Fork;
    const linux::TaskRecord task{linux::PerfFields(record.body)};
    seen.pid = static_cast<pid_t>(task.pid);
    seen.parent = static_cast<pid_t>(task.parent);
    if (seen.pid == seen.parent) return std::nullopt;
  } else if (record.type == PERF_RECORD_MMAP2) {
    uint32_t protection = 0;
    const linux::Mapping mapping = linux::parse_mapping_record(record.body, &protection);
    seen.address = static_cast<Word>(mapping.start);
    const uint64_t size = mapping.end - mapping.start;
    const uint64_t inode = mapping.inode;
    const auto is_its_file = [&](const wire::StubImage& image) {
      return !image.is_guard && job_.file_of(image).inode == inode;
    };
    seen.kind = inode != 0 ? Kind::Mapping : Kind::Drop;
    const bool is_wanted = inode != 0 ? std::ranges::any_of(job_.plan.images, is_its_file) ||
                                            is_probed(name_in(mapping.path))
                                      : size == wire::kDropSignSize && protection == PROT_EXEC;
    if (!is_wanted) return std::nullopt;
  } else {
    return std::nullopt;
  }
  // A container has no number for the processes outside it.
  return seen.pid != 0 ? std::optional(seen) : std::nullopt;
}

bool Catchers::has_opened_probed(const Fd& opens) const {
  alignas(inotify_event) char events[4096];
  const ssize_t size = ::read(opens.get(), events, sizeof events);
  bool has_any = false;
  for (ssize_t at = 0; at < size;) {
    const auto* event = reinterpret_cast<const inotify_event*>(&events[at]);
    has_any |= event->len != 0 && is_probed(event->name);
    at += static_cast<ssize_t>(sizeof *event + event->len);
  }
  return has_any;
}

void Catchers::keep_cpu(uint32_t cpu, pid_t patcher) {
  ::prctl(PR_SET_NAME, "boardtap-catch");
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  Shared::Catcher& own = shared_->catchers[cpu];
  Feed feed;
  const bool is_open = ::getppid() == patcher && open(feed, kCatcherRingSize, true);
  std::vector<pollfd> sources;
  for (const linux::PerfRing& ring : feed.rings) sources.push_back({ring.descriptor(), POLLIN, 0});
  // With one CPU, perf may wake its reader only at the next tick. inotify does so at once, and for
  // a while after a probed file has been opened, this looks at the rings often.
  const Fd opens(job_.cpus == 1 ? ::inotify_init1(IN_NONBLOCK) : -1);
  for (const wire::StubImage& image : job_.plan.images) {
    const std::string& path = job_.file_of(image).path;
    if (!opens || image.is_guard) continue;
    ::inotify_add_watch(opens.get(), path.substr(0, path.rfind('/') + 1).c_str(), IN_OPEN);
  }
  sources.push_back({opens.get(), POLLIN, 0});
  stay_on_cpu(cpu);
  set_own_priority(kCatcherPriority);
  own.is_ready = 1;

  sigset_t none;
  ::sigemptyset(&none);
  int64_t looks_until = 0;
  uint32_t cpu_changes = 0;
  uint32_t braked = 0;
  if (!is_open) ::_exit(1);
  while (true) {
    ::ppoll(sources.data(), sources.size(), monotonic_ns() < looks_until ? &kBlink : nullptr,
            &none);
    if (sources.back().revents != 0 && has_opened_probed(opens)) {
      looks_until = monotonic_ns() + kMaxOpeningLength;
    }
    bool has_event = false;
    for (linux::PerfRing& ring : feed.rings) {
      for (; ring.front().time != UINT64_MAX; ring.pop()) {
        const std::optional<ProcessEvent> seen = event_in(ring.front());
        has_event |= seen && seen->kind != Kind::Fork;
      }
    }
    // A patcher that has not answered the last time is stuck, and is not waited for again.
    if (has_event && own.answered == own.asked) {
      looks_until = 0;
      own.asked++;
      ::kill(patcher, kPoke);
      for (const int64_t limit = monotonic_ns() + kMaxHoldTime;
           is_real_time_ && own.answered != own.asked && monotonic_ns() < limit;) {
        const sched_param above{kCatcherPriority + 1};
        const pid_t worker = shared_->worker;
        if (worker != 0 && priority_of(worker) == 0)
          ::sched_setscheduler(worker, SCHED_FIFO, &above);
        // If it is waiting, that may be for a thread that is kept from running.
        const bool waits = worker != 0 && !linux::status_text(worker, "State").starts_with('R') &&
                           worker == shared_->worker && own.answered != own.asked;
        waits ? ::nanosleep(&kBlink, nullptr) : ::sched_yield();
      }
    }

    const uint32_t brake = shared_->brake;
    const bool must_brake = brake % 2 == 1 && std::exchange(braked, brake) != brake;
    if (std::exchange(cpu_changes, shared_->cpu_changes) != cpu_changes ||
        (must_brake && !stay_on_cpu(cpu))) {
      feed.hotplug.check();
    } else if (!must_brake) {
      continue;
    }
    const bool has_cpu = stay_on_cpu(cpu) || feed.rings.events().event(cpu) < 0;
    if (!must_brake || !has_cpu) continue;
    const int64_t limit = monotonic_ns() + kMaxHoldTime;
    for (own.braking = brake; shared_->brake == brake && monotonic_ns() < limit;) ::sched_yield();
    own.braking = 0;
  }
}

void Catchers::poke_all() const {
  for (const pid_t pid : pids_) {
    if (is_living_child(pid)) ::kill(pid, kPoke);
  }
}

bool Catchers::is_waiting() const {
  for (size_t i = 0; i < pids_.size(); i++) {
    if (shared_->catchers[i].asked != shared_->catchers[i].answered) return true;
  }
  return false;
}

void Catchers::serve() {
  if (!feed_ || std::exchange(is_serving_, true)) return;
  uint32_t asked[kMaxCatchers];
  for (size_t i = 0; i < pids_.size(); i++) asked[i] = shared_->catchers[i].asked;
  const auto now = static_cast<uint64_t>(monotonic_ns());
  while (linux::PerfRing* ring = feed_->rings.oldest(now)) {
    const std::optional<ProcessEvent> seen = event_in(ring->front());
    ring->pop();
    if (seen) handler_(*seen);
  }
  for (size_t i = 0; i < pids_.size(); i++) shared_->catchers[i].answered = asked[i];
  is_serving_ = false;
}

int64_t Catchers::watch(std::vector<pollfd>& sources) const {
  if (!feed_) return kNever;
  for (const linux::PerfRing& ring : feed_->rings)
    sources.push_back({ring.descriptor(), POLLIN, 0});
  sources.push_back({feed_->hotplug.descriptor(), POLLIN, 0});
  return std::min(feed_->hotplug.due(), is_whole_ ? kNever : monotonic_ns() + kLonePeriod);
}

bool Catchers::has_lost_one() {
  if (!is_whole_ || std::ranges::all_of(pids_, is_living_child)) return false;
  is_whole_ = is_real_time_ = false;
  return true;
}

bool Catchers::follow_cpus() {
  if (!feed_) return false;
  pollfd alarm{feed_->hotplug.descriptor(), POLLIN, 0};
  if (monotonic_ns() < feed_->hotplug.due() && ::poll(&alarm, 1, 0) <= 0) return false;
  feed_->hotplug.check();
  const uint64_t reopened_at = feed_->rings.events().reopened_at();
  if (std::exchange(reopened_at_, reopened_at) == reopened_at) return false;
  shared_->cpu_changes++;
  poke_all();
  return true;
}

std::string Catchers::gaps() { return feed_ ? feed_->hotplug.gaps() : ""; }

bool Catchers::brake() {
  if (!feed_ || !is_real_time_ || pids_.size() < job_.cpus) return false;
  shared_->brake++;
  braked_at_ = monotonic_ns();
  poke_all();
  while (!is_braking() && monotonic_ns() < braked_at_ + kMaxHoldTime / 4) {
    serve();
    ::nanosleep(&kBlink, nullptr);
  }
  if (is_braking()) return true;
  release_brake();
  return false;
}

// It counts as over well before the catchers give up.
bool Catchers::is_braking() const {
  if (braked_at_ == 0 || monotonic_ns() > braked_at_ + kMaxHoldTime / 2) return false;
  for (size_t i = 0; i < pids_.size(); i++) {
    if (shared_->catchers[i].braking != shared_->brake) return false;
  }
  return true;
}

void Catchers::release_brake() {
  if (std::exchange(braked_at_, 0) != 0) shared_->brake++;
}

}  // namespace boardtap::agent::patcher
