#include "agent/kernel/kprobes.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "agent/kernel/perf_buffers.h"

namespace boardtap::agent {
namespace {

// An event is boardtap/btPID_N. kprobe_profile shows the name without the group.
constexpr std::string_view kGroup = "boardtap/";
constexpr std::string_view kStem = "bt";

template <class Visit>
void for_each_line(const std::string& text, const Visit& visit) {
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find('\n', start), text.size());
    visit(text.substr(start, end - start));
    start = end + 1;
  }
}

Error refusal(const wire::Site& site) {
  const int reason = errno;
  Error error = system_error("the kernel will not probe " + site.point);
  if (reason == EINVAL) {
    error.advice =
        "it refuses its own probing code, and functions built without ftrace; "
        "try a caller, or add ? to make the probe point optional";
  }
  return error;
}

}  // namespace

Kprobes::Kprobes(Tracefs tracefs)
    : tracefs_(std::move(tracefs)), prefix_(std::string(kStem) + std::to_string(::getpid()) + "_") {
  sweep();
}

Kprobes::~Kprobes() {
  for (size_t i = 0; i < events_.size(); i++) {
    events_[i].attachments.clear();
    // If this fails, the next run sweeps it up.
    (void)tracefs_.append("kprobe_events", "-:" + std::string(kGroup) + name(i));
  }
}

std::string Kprobes::name(size_t event) const { return prefix_ + std::to_string(event); }

void Kprobes::sweep() const {
  const Result<std::string> definitions = tracefs_.read("kprobe_events");
  if (!definitions) return;
  const std::string marker = ":" + std::string(kGroup) + std::string(kStem);
  for_each_line(*definitions, [&](const std::string& line) {
    const size_t at = line.find(marker);
    if (at == std::string::npos) return;
    const auto owner = static_cast<pid_t>(std::strtol(&line[at + marker.size()], nullptr, 10));
    if (owner <= 0 || (owner != ::getpid() && ::kill(owner, 0) == 0)) return;
    (void)tracefs_.append("kprobe_events", "-" + line.substr(at, line.find(' ', at) - at));
  });
}

// Naming the site from _stext makes KASLR the kernel's business, and tells apart static functions
// of one name.
Status Kprobes::define(const wire::Site& site, uint32_t active_returns) {
  const bool returns = site.trigger == wire::Trigger::KernelReturn;
  const std::string event = std::string(kGroup) + name(events_.size());
  const std::string kind = returns ? "r" + std::to_string(active_returns) : "p";
  if (!tracefs_.append("kprobe_events",
                       kind + ":" + event + " _stext+" + std::to_string(site.text_offset))) {
    return refusal(site);
  }
  by_site_[{site.text_offset, site.trigger}] = events_.size();
  events_.push_back({&site});
  const Result<std::string> id = tracefs_.read("events/" + event + "/id");
  if (id) events_.back().id = std::strtoull(id->c_str(), nullptr, 10);
  return ok();
}

Result<bool> Kprobes::attach(const wire::Site& site, uint32_t active_returns, const Fd& program) {
  const std::pair key{site.text_offset, site.trigger};
  if (!by_site_.contains(key)) {
    const Status defined = define(site, active_returns);
    if (!defined && site.optional && errno != ENOMEM) return false;
    BOARDTAP_TRY(defined);
  }
  Event& event = events_[by_site_[key]];
  perf_event_attr attr{};
  attr.type = PERF_TYPE_TRACEPOINT;
  attr.config = event.id;
  attr.sample_period = 1;
  attr.disabled = 1;
  // A program belongs to the kprobe itself, so it runs on every CPU, and enabled or not.
  Fd attachment = open_perf_event(attr, 0);
  if (!attachment || ::ioctl(attachment.get(), PERF_EVENT_IOC_SET_BPF, program.get()) != 0) {
    return system_error("cannot attach a handler to " + site.point);
  }
  event.attachments.push_back(std::move(attachment));
  return true;
}

Result<Kprobes::Tally> Kprobes::tally() const {
  const Result<std::string> profile = tracefs_.read("kprobe_profile");
  if (!profile) return profile.error();
  Tally tally{0, std::vector<uint64_t>(events_.size())};
  for_each_line(*profile, [&](const std::string& line) {
    const size_t at = line.find(" " + prefix_);
    if (at == std::string::npos) return;
    char* rest = nullptr;
    const size_t event = std::strtoul(&line[at + 1 + prefix_.size()], &rest, 10);
    if (event >= events_.size()) return;
    tally.runs += std::strtoull(rest, &rest, 10) * events_[event].attachments.size();
    tally.missed[event] = std::strtoull(rest, nullptr, 10);
  });
  return tally;
}

}  // namespace boardtap::agent
