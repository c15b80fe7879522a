// Lets the gate see that the patcher is in a call which waits while another process is in execve.
#pragma once

#include <sys/mman.h>

namespace boardtap::agent::patch {

// Attaching to a process takes that lock, and so does reading its maps, mem, stat or syscall in
// /proc. Have one of these meanwhile.
class MayWaitForExec {
 public:
  MayWaitForExec() { *count_ = *count_ + 1; }
  MayWaitForExec(const MayWaitForExec&) = delete;
  MayWaitForExec& operator=(const MayWaitForExec&) = delete;
  ~MayWaitForExec() { *count_ = *count_ - 1; }

  // Makes is_under_way() speak of this process in those that it forks from now on.
  static bool share() {
    void* page =
        ::mmap(nullptr, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page != MAP_FAILED) count_ = static_cast<int*>(page);
    return page != MAP_FAILED;
  }
  static bool is_under_way() { return *count_ != 0; }

 private:
  static inline volatile int unshared_ = 0;
  static inline volatile int* count_ = &unshared_;
};

}  // namespace boardtap::agent::patch
