// The process and name of each thread, kept up to date from events that give only its id.
#pragma once

#include <sched.h>

#include <cstdint>
#include <map>
#include <string>

namespace boardtap::linux {

struct Thread {
  uint32_t pid = 0;
  std::string name;
  uint32_t ancestor = 0;  // The process that was running at the start, which it descends from.
  uint32_t parent = 0;    // A process.
  bool is_kernel = false;
  uint32_t word_size = 0;  // Of its program. 0 if unknown.
};

class ThreadTable {
 public:
  // Null if it is not known.
  Thread* find(uint32_t tid) {
    const auto found = threads_.find(tid);
    return found != threads_.end() ? &found->second : nullptr;
  }
  Thread& set(uint32_t tid, Thread thread) { return threads_[tid] = std::move(thread); }
  // Adds what `creator` has made by a call of clone() with these flags.
  Thread& add_clone(Thread creator, uint32_t tid, uint32_t flags, std::string name) {
    Thread& made = set(tid, std::move(creator));
    made.name = std::move(name);
    if ((flags & (CLONE_THREAD | CLONE_PARENT)) == 0) made.parent = made.pid;
    if ((flags & CLONE_THREAD) == 0) made.pid = tid;
    return made;
  }
  void erase(uint32_t tid) { threads_.erase(tid); }

 private:
  std::map<uint32_t, Thread> threads_;
};

}  // namespace boardtap::linux
