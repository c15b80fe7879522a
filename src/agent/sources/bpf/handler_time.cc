#include "agent/sources/bpf/handler_time.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <utility>

#include "agent/kernel/bpf.h"
#include "base/clock.h"
#include "base/parse.h"

namespace boardtap::agent {
namespace {

constexpr int64_t kRest = 60 * kSecond;

// The columns of /proc/stat.
enum Column { kUser, kNice, kSystem, kIdle, kWaiting, kInterrupts, kSoftInterrupts, kColumns };

}  // namespace

HandlerTime::HandlerTime() : stat_(::open("/proc/stat", O_RDONLY | O_CLOEXEC)) {}

HandlerTime::Ticks HandlerTime::read_ticks() const {
  char line[256] = {};
  const iovec part{line, sizeof line - 1};
  ::preadv(stat_.get(), &part, 1, 0);  // Scripts count read() and vfs_read, and seldom this.
  Ticks ticks;
  std::string_view rest = line + sizeof "cpu";
  for (int column = 0; column < kColumns; column++) {
    const uint64_t count = take_number(rest);
    ticks.all += count;
    if (column == kSystem || column >= kInterrupts) ticks.in_kernel += count;
  }
  return ticks;
}

bool HandlerTime::is_over_half(std::span<const Fd> programs, int64_t now) {
  const int64_t since = std::exchange(looked_at_, now);
  // The first call comes as the run starts, and a short run is spared all of this.
  if (since == 0 || now < cleared_until_) return false;
  const Ticks before = std::exchange(ticks_, read_ticks());
  if (before.all == 0 || 2 * (ticks_.in_kernel - before.in_kernel) <= ticks_.all - before.all) {
    timing_.reset();
    return false;
  }
  uint64_t spent = 0;
  for (const Fd& program : programs) spent += run_time(program);
  const uint64_t added = spent - std::exchange(spent_, spent);
  if (!timing_) {
    timing_ = time_programs();
    return false;
  }
  const auto available = static_cast<uint64_t>((now - since) * ::sysconf(_SC_NPROCESSORS_ONLN));
  if (2 * added > available) return true;
  timing_.reset();
  cleared_until_ = now + kRest;
  return false;
}

}  // namespace boardtap::agent
