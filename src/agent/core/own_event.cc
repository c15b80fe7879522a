#include "agent/core/own_event.h"

#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>

namespace boardtap::agent {

Value OwnEvent::context(wire::Intrinsic which) {
  switch (which) {
    case wire::Intrinsic::Pid:
    case wire::Intrinsic::Tid:
      return {::getpid()};
    case wire::Intrinsic::Uid:
      return {::getuid()};
    case wire::Intrinsic::Gid:
      return {::getgid()};
    case wire::Intrinsic::Cpu:
      if (cpu_ < 0) cpu_ = std::max(0, ::sched_getcpu());
      return {cpu_};
    case wire::Intrinsic::Execname: {
      char name[17] = {};
      ::prctl(PR_GET_NAME, name);
      return {0, name};
    }
    case wire::Intrinsic::Now:
      return {now_};
    default:
      return {};
  }
}

bool OwnEvent::captured(uint32_t /*slot*/, int64_t /*key*/, Value& /*value*/, HandlerError& error) {
  error.message = "only a kernel probe can read registers and memory";
  return false;
}

}  // namespace boardtap::agent
