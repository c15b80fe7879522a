// Catches a thread as it maps a probed file or asks for seccomp, with no tracer attached to it.
//
// perf reports those moments, but does not wait. So each CPU has a process of the lowest real-time
// priority, which the report wakes. Together they keep ordinary threads off every CPU until the
// patcher has dealt with it, or a deadline has passed. They die with the patcher.
#pragma once

#include <poll.h>
#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "agent/kernel/cpu_events.h"
#include "agent/kernel/hotplug.h"
#include "agent/sources/patcher/job.h"
#include "agent/sources/patcher/ptrace.h"

namespace boardtap::agent::patcher {

// By it, the patcher and the catchers wake each other. It is blocked but for their waits.
inline constexpr int kPoke = SIGUSR1;
inline constexpr int kCatcherPriority = 1;

struct ProcessEvent {
  enum class Kind : uint8_t {
    Mapping,  // Of a probed file.
    Drop,     // The guard has seen the process drop pages of patched code.
    Seccomp,
    Fork,
    Loss,  // There may have been more of the others.
  };
  Kind kind = Kind::Loss;
  pid_t pid = 0;
  pid_t tid = 0;
  pid_t parent = 0;  // Fork
  Word address = 0;  // Mapping and Drop
  int64_t time = 0;
};

class Catchers {
 public:
  using Handler = std::function<void(const ProcessEvent&)>;

  Catchers(const Job& job, Handler handler) : job_(job), handler_(std::move(handler)) {}
  ~Catchers() { stop(); }

  Status start();
  void stop();
  bool is_on() const { return feed_.has_value(); }
  bool is_real_time() const { return is_real_time_; }
  bool is_own(pid_t pid) const;
  // Whether a thread that asks for seccomp is sure to be caught before it goes on.
  bool sees_seccomp() const { return !seccomp_events_.empty() && is_real_time_ && job_.cpus > 1; }

  // The patcher's thread that calls serve(), or 0 while one takes over from another.
  void set_worker(pid_t tid);
  // Hands on what has been seen, and lets the CPUs go. No slow step may come between two calls.
  void serve();
  bool is_waiting() const;
  // True only once.
  bool has_lost_one();
  // Gives whether a CPU has come on line since the last call.
  bool follow_cpus();
  // Gives when those two are next due, if none of the descriptors is readable first.
  int64_t watch(std::vector<pollfd>& sources) const;
  // Of CPUs that came on line unwatched. Empty if there was no such time.
  std::string gaps();

  // Keeps ordinary threads from running, for a short time. The caller must be above the catchers.
  bool brake();
  bool is_braking() const;
  void release_brake();

  // For a patcher that was killed.
  static void remove_probes_of(pid_t patcher);

 private:
  struct Shared;
  struct Feed {
    Hotplug hotplug;
    PerfRings rings;
    std::list<CpuEvents> seccomp;
  };

  void define_probes();
  Status open(Feed& feed, size_t size, bool wakes_at_once) const;
  bool is_probed(std::string_view name) const;
  std::optional<ProcessEvent> event_in(const linux::PerfRecord& record) const;
  [[noreturn]] void keep_cpu(uint32_t cpu, pid_t patcher);
  bool has_opened_probed(const Fd& opens) const;
  void poke_all() const;

  const Job& job_;
  Handler handler_;
  Shared* shared_ = nullptr;
  std::vector<pid_t> pids_;
  std::vector<uint64_t> seccomp_events_;
  std::optional<Feed> feed_;
  uint64_t reopened_at_ = 0;
  int64_t braked_at_ = 0;
  bool is_real_time_ = false;
  bool is_whole_ = true;
  bool is_serving_ = false;
};

}  // namespace boardtap::agent::patcher
