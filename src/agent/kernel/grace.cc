#include "agent/kernel/grace.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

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

}  // namespace boardtap::agent
