#include "agent/user/dropped_pages.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "agent/core/liveness.h"
#include "agent/user/files.h"
#include "arch/native.h"
#include "base/clock.h"
#include "linux/event_format.h"
#include "linux/maps.h"

namespace boardtap::agent::user {
namespace {

constexpr size_t kRingSize = 64 << 10;
constexpr const char* kDropsPages = "advice == 4 || advice == 24";

// Since Linux 4.19, a system call's function is a wrapper that is given the registers.
std::string madvise_probe(bool is_wrapper) {
  const auto argument = [&](int64_t which) {
    const std::string name = arch::ftrace_register(arch::kNative, is_wrapper ? 0 : which);
    return is_wrapper ? "+" + std::to_string(which * arch::kNative.word_size) + "(" + name + ")"
                      : name;
  };
  return std::string(is_wrapper ? arch::kNative.system_call.wrapper_prefix : "") +
         "sys_madvise start=" + argument(0) + ":u64 size=" + argument(1) +
         ":u64 advice=" + argument(2) + ":u32";
}

std::string event_name(const char* purpose) {
  return "boardtap/bt" + std::to_string(::getpid()) + "_" + purpose;
}

}  // namespace

std::unique_ptr<DroppedPages> DroppedPages::watch(Run& run, uint32_t cpus, bool is_for_target) {
  std::optional<linux::Tracefs> tracefs = linux::Tracefs::open();
  if (!tracefs) return nullptr;
  auto watching = std::make_unique<DroppedPages>(run, std::move(*tracefs));
  const Status started = watching->start(cpus, is_for_target ? run.target() : 0);
  if (started) return watching;
  run.detail("pages that a program drops will lose their probes: " + started.error().message);
  return nullptr;
}

DroppedPages::~DroppedPages() {
  if (!std::exchange(calls_, nullptr)) return;
  (void)tracefs_.append("kprobe_events", "-:" + event_name("madvise"));
}

// Gives the event's id.
Result<uint64_t> DroppedPages::define(const char* list, const std::string& name,
                                      const std::string& rest) const {
  BOARDTAP_TRY(tracefs_.append(list, "p:" + name + " " + rest));
  return tracefs_.event_id(name);
}

Status DroppedPages::start(uint32_t cpus, uint32_t only) {
  const std::string name = event_name("madvise");
  Result<uint64_t> id = define("kprobe_events", name, madvise_probe(true));
  if (!id) id = define("kprobe_events", name, madvise_probe(false));
  BOARDTAP_TRY(id);
  calls_ = std::make_unique<PerfRings>();
  const Result<linux::EventFormat> format = tracefs_.event_format(name);
  BOARDTAP_TRY(format);
  const auto field = format->field("start");
  BOARDTAP_TRY(field);
  start_offset_ = field->offset;

  BOARDTAP_TRY(tracker_.start(cpus, only));
  perf_event_attr attr = linux::timed_event(PERF_TYPE_TRACEPOINT, *id);
  attr.sample_period = 1;
  attr.sample_type |= PERF_SAMPLE_RAW;
  BOARDTAP_TRY(calls_->open("calls of madvise", attr, cpus, kRingSize));
  BOARDTAP_TRY(calls_->events().set_up_each([](int event, uint32_t) -> Status {
    if (::ioctl(event, PERF_EVENT_IOC_SET_FILTER, kDropsPages) == 0) return ok();
    return system_error("cannot filter calls of madvise");
  }));
  calls_->events().turn(true);
  return ok();
}

void DroppedPages::add_descriptors(std::vector<int>& descriptors) const {
  tracker_.add_descriptors(descriptors);
  calls_->add_descriptors(descriptors);
}

// The kernel writes every process's breakpoint again when one more probe is put at its place.
void DroppedPages::look_at(const File& file, const process::Region& region, uint32_t pid,
                           uint64_t start, uint64_t end) {
  // perf does not tell when a file is unmapped, and other memory may be there by now.
  const std::vector<linux::Mapping> now = linux::read_mappings(pid);
  const auto is_there = [&](const linux::Mapping& mapping) {
    return mapping.inode == file.inode && mapping.start < end && start < mapping.end;
  };
  if (!now.empty() && std::ranges::none_of(now, is_there)) return;
  bool has_lost_any = false;
  for (const auto& [offset, semaphore] : file.offsets) {
    const uint64_t address = region.start + offset - region.mapping.offset;
    if (address - region.start >= region.size || address < start || address >= end) continue;
    has_lost_any = true;
    if (now.empty()) break;
    const std::string name = event_name("again");
    const Result<uint64_t> id =
        define("uprobe_events", name, uprobe_place(file.descriptor, offset, semaphore));
    if (id) linux::open_perf_event({.type = PERF_TYPE_TRACEPOINT, .config = *id, .disabled = 1});
    (void)tracefs_.append("uprobe_events", "-:" + name);
    keep_alive();
  }
  if (has_lost_any && !std::exchange(has_told_, true)) {
    run_.missed("process " + std::to_string(pid) + " dropped probed code of " + file.name +
                ", and calls may have been missed until it was probed again");
  }
}

void DroppedPages::follow(const std::vector<File>& files) {
  const auto now = static_cast<uint64_t>(monotonic_ns());
  const auto page = static_cast<uint64_t>(::getpagesize());
  tracker_.look();
  while (linux::PerfRing* ring = calls_->oldest(now)) {
    const linux::PerfRecord& record = ring->front();
    const size_t at = sizeof(uint32_t) + start_offset_;
    uint64_t range[2] = {};
    if (record.type == PERF_RECORD_SAMPLE && record.body.size() >= at + sizeof range) {
      std::memcpy(range, &record.body[at], sizeof range);
    }
    const uint64_t end = range[0] + (range[1] + page - 1) / page * page;
    tracker_.advance(record.time);
    const process::Thread* thread = tracker_.thread(record.pid, record.tid);
    for (const File& file : files) {
      if (thread == nullptr) break;
      for (const process::Region& region : *thread->process->space) {
        if (region.mapping.inode == file.inode && region.start < end &&
            range[0] < region.start + region.size) {
          look_at(file, region, record.pid, range[0], end);
        }
      }
    }
    ring->pop();
  }
  tracker_.advance(now);
}

}  // namespace boardtap::agent::user
