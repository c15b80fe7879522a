#include "linux/thread_table.h"

#include <sched.h>

namespace boardtap::linux {

Thread& ThreadTable::set(uint32_t tid, Thread thread) { return threads_[tid] = std::move(thread); }

Thread& ThreadTable::add_clone(Thread maker, uint32_t tid, uint32_t flags, std::string name) {
  Thread& made = set(tid, std::move(maker));
  made.name = std::move(name);
  if ((flags & (CLONE_THREAD | CLONE_PARENT)) == 0) made.parent = made.pid;
  if ((flags & CLONE_THREAD) == 0) made.pid = tid;
  return made;
}

}  // namespace boardtap::linux
