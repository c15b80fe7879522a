#include "agent/sources/bpf/attachments.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <optional>

#include "agent/core/liveness.h"
#include "agent/kernel/bpf.h"
#include "agent/kernel/held_switch.h"
#include "linux/event_format.h"

namespace boardtap::agent {
namespace {

using wire::Trigger;

constexpr uint32_t kFewLinks = 16;
constexpr int kCannotStep = 524;  // The kernel's ENOTSUPP.

Error cannot_attach(const wire::Site& site) {
  const bool is_taken = errno == EEXIST;
  Error error = system_error("cannot attach a handler to " + site.point);
  if (is_taken) {
    error.advice =
        "before Linux 4.15 a tracepoint takes one BPF program, and another tracer has this one; "
        "try --engine capture";
  }
  return error;
}

bool set_program(int event, const Fd& program) {
  return ::ioctl(event, PERF_EVENT_IOC_SET_BPF, program.get()) == 0;
}

}  // namespace

Result<bool> Attachments::attach(const wire::Site& site, const Fd& program) {
  if (site.kprobe()) return attach_kprobe(site, program);
  if (site.is_uprobe()) {
    uprobes_.emplace_back(&site, &program);
    return attach_uprobe(site, program);
  }
  const std::string event(site.tracepoint());
  Status status = ok();
  if (site.trigger() == Trigger::Profile) {
    status = attach_profile(site, program);
  } else if (site.trigger() == Trigger::Event) {
    status = open_event(event, site, &program);
  } else if (Fd link = open_raw_tracepoint(event.substr(event.find('/') + 1), program)) {
    links_.push_back(std::move(link));
  } else {
    status = cannot_attach(site);
  }
  if (!status && !site.optional) return status.error();
  return static_cast<bool>(status);
}

Result<bool> Attachments::attach_kprobe(const wire::Site& site, const Fd& program) {
  const std::string key = site.probe_key();
  if (plan_.kernel.is_stack_only || !kprobe_at_.contains(key)) {
    const Result<size_t> defined = kprobes_.define(site, active_returns(plan_, site));
    if (!defined && site.optional && errno != ENOMEM) return false;
    BOARDTAP_TRY(defined);
    kprobe_at_[key] = *defined;
    programs_.resize(kprobes_.size());
  }
  const size_t kprobe = kprobe_at_[key];
  BOARDTAP_TRY(open_event(kprobes_.name(kprobe), site, &program));
  programs_[kprobe]++;
  const std::string& tracepoint = site.kprobe()->tracepoint;
  if (!tracepoint.empty()) BOARDTAP_TRY(open_event(tracepoint, site, nullptr));
  return true;
}

Result<std::vector<bpf_insn>> Attachments::guard_for(const wire::Site& site) {
  // The patcher chooses the processes that get stubs.
  if (!site.uses(wire::Mechanism::Uprobe) || site.is_stub_trigger) return std::vector<bpf_insn>();
  const wire::UserProbe* user = site.user();
  const auto threads = scope_.threads(*user);
  BOARDTAP_TRY(threads);
  if (*threads == nullptr || user->pid != 0) return std::vector<bpf_insn>();
  auto known = families_.find(*threads);
  if (known == families_.end()) {
    Result<user::Family> family = user::Family::of(**threads);
    BOARDTAP_TRY(family);
    known = families_.emplace(*threads, std::move(*family)).first;
    for (const bool forks : {true, false}) BOARDTAP_TRY(follow(known->second, forks, site));
  }
  return known->second.guard();
}

Status Attachments::follow(const user::Family& family, bool forks, const wire::Site& site) {
  const std::string event = forks ? "sched/sched_process_fork" : "sched/sched_process_free";
  const Result<linux::EventFormat> format = tracefs_.event_format(event);
  BOARDTAP_TRY(format);
  const auto field = format->field(forks ? "child_pid" : "pid");
  BOARDTAP_TRY(field);
  const auto at = static_cast<int16_t>(field->offset);
  const Result<Fd> program =
      load_program(BPF_PROG_TYPE_TRACEPOINT, forks ? family.on_fork(at) : family.on_free(at), true);
  BOARDTAP_TRY(program);
  return open_event(event, site, &*program);
}

// For process(PID), the kernel patches only the process whose threads have the site's events open.
Result<bool> Attachments::attach_uprobe(const wire::Site& site, const Fd& program) {
  const wire::UserProbe* user = site.user();
  const auto threads = scope_.threads(*user);
  BOARDTAP_TRY(threads);
  const auto [events, is_new] = uprobes_at_.try_emplace(site.probe_key());
  if (is_new || plan_.kernel.is_stack_only) {
    const Result<size_t> first = kprobes_.define_in_program(site);
    BOARDTAP_TRY(first);
    events->second = {*first, kprobes_.size()};
    programs_.resize(kprobes_.size());
  }
  for (size_t event = events->second.first; event < events->second.second; event++) {
    size_t link = links_.size();
    const Status opened =
        open_event(kprobes_.name(event), site, &program, user->pid != 0 ? *threads : nullptr);
    for (; link < links_.size(); link++) links_of_uprobe_.emplace(event, link);
    if (!opened && site.optional && (errno == kCannotStep || errno == EINVAL)) return false;
    BOARDTAP_TRY(opened);
  }
  return true;
}

void Attachments::follow_files() {
  const auto attach_again = [this](const std::string& path) -> Status {
    uprobes_at_.clear();
    for (const auto& [site, program] : uprobes_) {
      keep_alive();
      if (site->user()->path == path) BOARDTAP_TRY(attach_uprobe(*site, *program));
    }
    return ok();
  };
  const auto turn_off = [this](size_t event) {
    for (auto [link, end] = links_of_uprobe_.equal_range(event); link != end; ++link) {
      links_[link->second].reset();
    }
  };
  files().start({attach_again, turn_off}, cpus_);
}

// A program belongs to the trace event itself, so it runs on every CPU. The perf event only counts,
// and is enabled once it has its program.
Status Attachments::open_event(const std::string& event, const wire::Site& site, const Fd* program,
                               const std::vector<uint32_t>* threads) {
  const Result<uint64_t> id = tracefs_.event_id(event);
  BOARDTAP_TRY(id);
  const perf_event_attr attr{.type = PERF_TYPE_TRACEPOINT, .config = *id, .disabled = 1};
  for (const uint32_t tid : threads != nullptr ? *threads : std::vector<uint32_t>{0}) {
    Fd link = tid != 0 ? linux::open_perf_event(attr, static_cast<int>(tid), linux::kEveryCpu)
                       : linux::open_perf_event(attr);
    if (!link && errno == ESRCH) continue;
    if (!link || (program != nullptr && !set_program(link.get(), *program)) ||
        ::ioctl(link.get(), PERF_EVENT_IOC_ENABLE, 0) != 0) {
      return cannot_attach(site);
    }
    program = nullptr;
    links_.push_back(std::move(link));
  }
  return ok();
}

Status Attachments::attach_profile(const wire::Site& site, const Fd& program) {
  perf_event_attr attr{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};
  attr.sample_period = site.as<wire::Profile>()->period_ns;
  CpuEvents& clocks = clocks_.emplace_back();
  BOARDTAP_TRY(clocks.open("hits of timer.profile", attr, cpus_));
  return clocks.set_up_each([&site, &program](int event, uint32_t /*cpu*/) {
    return set_program(event, program) ? ok() : cannot_attach(site);
  });
}

void Attachments::detach(Run& run) {
  clocks_.clear();
  const auto total = static_cast<uint32_t>(links_.size());
  std::optional<Hurry> hurry;
  if (total > kFewLinks) hurry.emplace();
  // A kprobe goes in two steps, which are shown as one count.
  const uint64_t steps = total + kprobes_.size();
  const auto show = [&](uint64_t step) {
    run.removal_progress(static_cast<uint32_t>(step * total / steps), total);
  };
  for (uint32_t done = 0; done < total; done++) {
    show(done);
    links_[done].reset();
  }
  kprobes_.remove_all([&](size_t removed) { show(total + removed); });
}

Result<KprobeCounts> Attachments::counts() const {
  Result<KprobeCounts> counts = kprobes_.counts();
  for (size_t i = 0; counts && i < counts->size(); i++) (*counts)[i].hits *= programs_[i];
  return counts;
}

}  // namespace boardtap::agent
