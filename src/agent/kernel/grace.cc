#include "agent/kernel/grace.h"

#include <fcntl.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <string>

#include "agent/kernel/bpf.h"
#include "agent/kernel/instance.h"
#include "agent/kernel/undo.h"
#include "base/file.h"
#include "linux/tracefs.h"

namespace boardtap::agent {
namespace {

// Every handler is a reader to RCU, so each of these has the kernel wait for a grace period. None
// needs the agent to run on another CPU, which may be isolated or held by a real-time thread.

// Before it empties a trace buffer, the kernel waits for all that may be writing to it.
class SpareBuffer {
 public:
  SpareBuffer() {
    const std::string folder = instance_folder("grace");
    if (!tracefs_ || !undo_.arm({{UndoStep::Action::RemoveFolder, folder}}) ||
        !tracefs_->make_folder(folder)) {
      return;
    }
    (void)tracefs_->replace((folder + "/buffer_size_kb").c_str(), "1");
    // Emptying every CPU's buffer takes some kernels a grace period for each.
    file_ = folder + "/per_cpu/cpu" + std::to_string(::sched_getcpu()) + "/trace";
  }

  bool wait() const { return !file_.empty() && tracefs_->replace(file_.c_str(), ""); }

 private:
  std::optional<linux::Tracefs> tracefs_ = linux::Tracefs::open();
  Undo undo_;
  std::string file_;
};

}  // namespace

void wait_out_handlers(uint32_t cpus) {
  if (cpus > 1 && ::sysconf(_SC_NPROCESSORS_ONLN) > 1) {
    if (::syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) == 0) return;
    // A kernel with nohz_full refuses that.
    static const SpareBuffer buffer;
    if (buffer.wait()) return;
  }
  // With one CPU online membarrier does not wait, yet the agent may have preempted a handler. That
  // can happen only to a BPF program, and only on kernels that have this wait.
  wait_for_programs();
}

// The kernel starts after five ticks, and reading its setting takes the lock that it then holds.
void wait_for_jumps() {
  constexpr useconds_t kSixSlowTicks = 60'000;
  const Fd setting(::open("/proc/sys/debug/kprobes-optimization", O_RDONLY | O_CLOEXEC));
  if (!setting) return;
  ::usleep(kSixSlowTicks);
  (void)read_all(setting.get(), 2);
}

}  // namespace boardtap::agent
