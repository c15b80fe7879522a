#include "agent/kernel/grace.h"

#include <fcntl.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"

namespace boardtap::agent {

void wait_out_handlers(uint32_t cpus) {
  if (cpus == 1 || ::syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) == 0) return;

  // A kernel with nohz_full has no such barrier. Handlers cannot be preempted, so having run on a
  // CPU shows that its handler has ended.
  cpu_set_t before;
  if (::sched_getaffinity(0, sizeof before, &before) != 0) return;
  for (uint32_t cpu = 0; cpu < cpus && cpu < CPU_SETSIZE; cpu++) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    ::sched_setaffinity(0, sizeof one, &one);
  }
  ::sched_setaffinity(0, sizeof before, &before);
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
