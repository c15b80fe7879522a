#include "agent/kprobes/kprobe_events.h"

#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <string_view>

#include "agent/core/liveness.h"
#include "agent/kernel/instance.h"
#include "agent/kernel/push_check.h"
#include "agent/kernel/version.h"
#include "agent/kprobes/missed_returns.h"
#include "base/parse.h"
#include "wire/protocol/remedies.h"

namespace boardtap::agent {
namespace {

// An event is boardtap/btPID_N. kprobe_profile shows the name without the group.
constexpr std::string_view kGroup = "boardtap/";
constexpr std::string_view kStem = "bt";

constexpr uint32_t kMaxActiveReturns = 4096;  // The kernel's limit.
constexpr uint32_t kLeastActiveReturns = 128;
constexpr uint64_t kActiveReturnsInAll = 65536;
constexpr uint64_t kMemoryPerActiveReturn = 8192;  // A slot takes about a hundredth of that.

Error refusal(const wire::Site& site) {
  const int reason = errno;
  Error error = system_error("the kernel will not probe " + site.point);
  if (reason == EINVAL) {
    error.advice =
        "it refuses its own probing code, and functions built without ftrace; "
        "try a caller, or add ? to make the probe point optional";
  }
  if (reason == EPERM) error.advice = wire::advice(wire::remedy::kLockdown);
  errno = reason;
  return error;
}

// `name` starts with the pid of the agent that made something.
bool is_orphan(std::string_view name) {
  const auto owner = static_cast<pid_t>(leading_number(name));
  return owner > 0 && (owner == ::getpid() || ::kill(owner, 0) != 0);
}

// Those are the handler's reads of missing memory.
bool counts_faults_as_misses() { return kernel_version() < linux_version(5, 14); }

// Naming the site from _stext makes KASLR the kernel's business, and tells apart static functions
// of one name.
std::string place_of(const wire::Site& site) {
  const wire::Kprobe& at = *site.kprobe();
  return at.anchor.text() + "+" + std::to_string(at.offset);
}

}  // namespace

KprobeEvents::KprobeEvents(const linux::Tracefs& tracefs, int64_t return_trampoline, Run& run)
    : tracefs_(tracefs),
      prefix_(std::string(kStem) + std::to_string(::getpid()) + "_"),
      return_trampoline_(return_trampoline),
      run_(run) {
  sweep_tracefs(tracefs);
}

KprobeEvents::~KprobeEvents() { remove_all(); }

void KprobeEvents::remove_all(const std::function<void(size_t)>& before_each) {
  for (size_t i = 0; i < size(); i++) {
    if (before_each) before_each(i);
    // If this fails, the next run sweeps it up.
    (void)tracefs_.append(sites_[i]->is_uprobe() ? "uprobe_events" : "kprobe_events",
                          "-:" + name(i));
  }
  sites_.clear();
  missed_returns_.reset();
}

std::string KprobeEvents::name(size_t event) const {
  return std::string(kGroup) + prefix_ + std::to_string(event);
}

size_t sweep_tracefs(const linux::Tracefs& tracefs) {
  size_t count = 0;
  for (const std::string& name : tracefs.list("instances")) {
    if (name.starts_with(kInstancePrefix) && is_orphan(&name[kInstancePrefix.size()])) {
      tracefs.remove_folder("instances/" + name);
      count++;
    }
  }
  const std::string marker = ":" + std::string(kGroup) + std::string(kStem);
  for (const char* file : {"kprobe_events", "uprobe_events"}) {
    const Result<std::string> definitions = tracefs.read(file);
    if (!definitions) continue;
    for (std::string_view line : split_lines(*definitions)) {
      line.remove_prefix(std::min(line.find(marker), line.size()));
      if (line.empty() || !is_orphan(line.substr(marker.size()))) continue;
      keep_alive();
      if (tracefs.append(file, std::string("-").append(take_word(line)))) count++;
    }
  }
  return count;
}

// Some stable kernels count these themselves, and the two counts then agree.
Status KprobeEvents::watch_for_misses(const wire::Site& site) {
  if (return_trampoline_ == 0 || kernel_version() >= linux_version(5, 17)) return ok();
  if (!missed_returns_) {
    missed_returns_ =
        std::make_unique<MissedReturns>(tracefs_, std::string(kGroup) + prefix_ + "calls");
    if (const Status created = missed_returns_->create(return_trampoline_); !created) {
      run_.warn("returns missed for lack of a kretprobe instance will not be counted: " +
                created.error().message);
      missed_returns_.reset();
      return_trampoline_ = 0;
      return ok();
    }
  }
  return missed_returns_->watch(place_of(site)) ? ok() : refusal(site);
}

Result<size_t> KprobeEvents::define(const wire::Site& site, uint32_t active_returns,
                                    const std::string& fetch_arguments) {
  BOARDTAP_TRY(check_lone_push(tracefs_, site));
  std::string kind = "p";
  if (site.trigger() == wire::Trigger::KernelReturn) kind = "r";
  if (active_returns != 0) {
    BOARDTAP_TRY(watch_for_misses(site));
    if (tracefs_.documents("r[maxactive]")) kind += std::to_string(active_returns);
  }
  if (!tracefs_.append("kprobe_events",
                       kind + ":" + name(size()) + " " + place_of(site) + " " + fetch_arguments)) {
    Error error = refusal(site);
    const int reason = errno;
    if (missed_returns_ && active_returns != 0) missed_returns_->unwatch(place_of(site));
    errno = reason;
    return error;
  }
  sites_.push_back(&site);
  return size() - 1;
}

Result<size_t> KprobeEvents::define_in_program(const wire::Site& site,
                                               const std::string& fetch_arguments) {
  if (!user::ProbedFiles::kAreFollowed) return Error{"uprobes are only for 64-bit code"};
  wire::UserProbe user = *site.user();
  if (!site.is_return()) user.exits = {{user.offset}};
  const size_t first = size();
  const Result<int> file = files_.open(user, first, user.exits.size());
  if (!file && files_.leaves_out(user.path)) return first;
  BOARDTAP_TRY(file);
  for (const wire::Exit& exit : user.exits) {
    std::string line = (exit.is_tail ? "r:" : "p:") + name(size()) + " " +
                       user::uprobe_place(*file, exit.offset, user.semaphore_offset);
    if (!tracefs_.append("uprobe_events", line.append(" ").append(fetch_arguments))) {
      Error error = system_error("the kernel will not probe " + site.point);
      if (user.semaphore_offset != 0) error.advice = "a marker with a semaphore needs Linux 4.20";
      return error;
    }
    sites_.push_back(&site);
  }
  return first;
}

Result<KprobeCounts> KprobeEvents::counts() const {
  KprobeCounts counts(size());
  if (counts.empty()) return counts;
  const Result<std::string> profile = tracefs_.read("kprobe_profile");
  if (!profile) return profile.error();
  for (std::string_view line : split_lines(*profile)) {
    const std::string_view name = take_word(line);
    if (!name.starts_with(prefix_)) continue;
    const auto event = parse_number<uint64_t>(name.substr(prefix_.size()));
    if (event && *event < counts.size())
      counts[*event] = {nullptr, take_number(line), take_number(line)};
  }
  std::map<std::string, uint64_t> without_slot;
  if (missed_returns_) BOARDTAP_TRY(assign(without_slot, missed_returns_->counts()));
  if (first_counts_.empty()) first_counts_ = counts;
  first_counts_.resize(counts.size());  // An update of a program adds events.
  const bool faults_are_misses = counts_faults_as_misses();
  bool has_returns = false;
  uint64_t doubtful = 0;
  for (size_t i = 0; i < counts.size(); i++) {
    const wire::Site& where = *sites_[i];
    counts[i].site = &where;
    const bool is_return = where.trigger() == wire::Trigger::KernelReturn;
    has_returns |= is_return;
    const uint64_t sure = is_return ? without_slot[place_of(where)] : 0;
    const uint64_t all = std::max(counts[i].missed - first_counts_[i].missed, sure);
    counts[i].missed = faults_are_misses ? sure : all;
    if (!where.never_in_interrupt() && !where.is_stub_trigger) {
      doubtful += all - counts[i].missed;
    }
  }
  // Interrupts are off in a kprobe, so a hit inside one is of a call that its own handler made.
  // They can be on around the handler of a return.
  if (doubtful != 0 && has_returns) {
    run_.missed("the kernel counted " + std::to_string(doubtful) +
                " times that a handler's read failed or a hit was missed; before Linux 5.14 it "
                "does not tell the two apart");
  }
  return counts;
}

uint32_t active_returns(const wire::Plan& plan, const wire::Site& site) {
  if (site.trigger() != wire::Trigger::KernelReturn) return 0;
  const uint32_t asked =
      site.kprobe()->max_active != 0 ? site.kprobe()->max_active : plan.limits.active_returns;
  if (asked != 0) return std::min(asked, kMaxActiveReturns);
  const auto returns = std::count_if(
      plan.handlers.begin(), plan.handlers.end(),
      [](const wire::Handler& h) { return h.site.trigger() == wire::Trigger::KernelReturn; });
  struct sysinfo board {};
  ::sysinfo(&board);
  const auto in_all = static_cast<uint32_t>(std::min(
      kActiveReturnsInAll, uint64_t{board.totalram} * board.mem_unit / kMemoryPerActiveReturn));
  return std::clamp(in_all / std::max(static_cast<uint32_t>(returns), 1U), kLeastActiveReturns,
                    kMaxActiveReturns);
}

void report_misses(Run& run, const KprobeCounts& before, KprobeCounts after) {
  after.resize(before.size());
  uint64_t total = 0;
  for (size_t i = 0; i < after.size(); i++) {
    after[i].missed -= before[i].missed;
    total += after[i].missed;
  }
  if (total == 0) return;
  const KprobeCount& worst = *std::ranges::max_element(after, {}, &KprobeCount::missed);
  const bool returns = worst.site->trigger() == wire::Trigger::KernelReturn;
  const char* limit = kernel_version() < linux_version(4, 12)
                          ? "the few that a kretprobe can track before Linux 4.12"
                      : returns && worst.site->kprobe()->max_active != 0 ? ".maxactive allows"
                                                                         : "-DKRETACTIVE allows";
  std::string causes = "they came from inside another probe";
  if (returns) causes += std::string(", or more calls were in progress than ") + limit;
  run.missed("the kernel missed " + counted(total, "hit") + ", " + std::to_string(worst.missed) +
             " of them on " + worst.site->point + ": " + causes);
}

Status report_refusals(Run& run, const std::vector<const wire::Site*>& refused, size_t total) {
  if (refused.empty()) return ok();
  const std::string message = "the kernel will not probe " + std::to_string(refused.size()) +
                              " of " + std::to_string(total) + " sites, such as " +
                              refused.front()->point;
  if (refused.size() == total) return Error{message, "try a function that calls it"};
  run.warn(message);
  return ok();
}

}  // namespace boardtap::agent
