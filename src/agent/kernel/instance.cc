#include "agent/kernel/instance.h"

#include <unistd.h>

#include <cerrno>
#include <set>

#include "agent/core/assign.h"
#include "agent/core/liveness.h"
#include "base/parse.h"
#include "linux/proc.h"

namespace boardtap::agent {

std::string instance_folder(const std::string& purpose) {
  return "instances/" + std::string(kInstancePrefix) + std::to_string(::getpid()) + "-" + purpose;
}

Status Stream::advance() {
  has_front_ = at_gap_ = false;
  while (true) {
    if (std::string_view bytes; page_.next(bytes)) {
      front_ = {page_.time(), bytes};
      has_front_ = true;
      return ok();
    }
    if (page_.is_malformed()) return Error{"a page of records from the kernel is malformed"};
    const Result<bool> found = read_page(bytes_.data());
    BOARDTAP_TRY(found);
    if (!*found) return ok();
    page_ = linux::TracePage({bytes_.data(), bytes_.size()}, format_.data.offset);
    at_gap_ |= page_.follows_gap();
  }
}

Result<bool> Stream::read_page(char* page) {
  while (true) {
    const ssize_t size = ::read(file_.get(), page, format_.size());
    is_absent_ = size < 0 && errno == ENODEV;
    if (size >= 0 || errno == EAGAIN || is_absent_) return size > 0;
    if (errno != EINTR) return system_error("cannot read the trace");
  }
}

Instance::Instance(const linux::Tracefs& tracefs, const std::string& purpose)
    : tracefs_(tracefs), folder_(instance_folder(purpose)) {}

void Instance::remove() {
  streams_.clear();
  if (!std::exchange(exists_, false)) return;
  // The kernel would turn them all off in one call, in which the agent could not answer the host.
  constexpr int kFewEvents = 64;
  const std::string list = folder_ + "/set_event";
  const Result<std::string> events = tracefs_.read(list);
  if (events && std::ranges::count(*events, '\n') > kFewEvents) {
    for (const std::string_view event : split_lines(*events)) {
      keep_alive();
      (void)tracefs_.append(list.c_str(), std::string("!").append(event));
    }
  }
  // If this fails, the next run sweeps it up.
  tracefs_.remove_folder(folder_);
}

Status Instance::create(uint32_t cpus, uint64_t buffer_size) {
  BOARDTAP_TRY(make(buffer_size, "mono"));
  return open(cpus);
}

Status Instance::make(uint64_t buffer_size, const std::string& clock) {
  if (folder_ != ".") {
    BOARDTAP_TRY(tracefs_.make_folder(folder_));
    exists_ = true;
  }
  BOARDTAP_TRY(record(false));
  BOARDTAP_TRY(set("trace_clock", clock));
  // Only a buffer that overwrites marks the page before which it lost records.
  BOARDTAP_TRY(set("trace_options", "overwrite"));
  // These come from the top-level buffer, and would add a record to every hit. record-cmd stays,
  // since turning it off does so for every other tracer too.
  for (const char* option : {"nostacktrace", "nouserstacktrace"}) {
    (void)set("trace_options", option);
  }
  wakes_when_filling_ = static_cast<bool>(set("buffer_percent", "10"));
  const std::string kilobytes = std::to_string((buffer_size + 1023) >> 10);
  if (!set("buffer_size_kb", kilobytes)) {
    return Error{"the board has no memory for a buffer of " + kilobytes + " KB for each CPU",
                 "ask for less with -s"};
  }
  return ok();
}

Status Instance::open(uint32_t cpus) {
  cpus_ = cpus;
  const Result<std::string> header = tracefs_.read("events/header_page");
  BOARDTAP_TRY(header);
  BOARDTAP_TRY(assign(page_format_, linux::PageFormat::parse(*header)));
  for (uint32_t cpu = 0; cpu < cpus; cpu++) {
    Fd file =
        tracefs_.open_stream(folder_ + "/per_cpu/cpu" + std::to_string(cpu) + "/trace_pipe_raw");
    if (!file && errno == ENOENT) continue;
    if (!file) return system_error("cannot open the trace of CPU " + std::to_string(cpu));
    streams_.emplace_back(std::move(file), page_format_, cpu);
  }
  return ok();
}

Status Instance::set(const std::string& file, const std::string& value) const {
  if (tracefs_.append((folder_ + "/" + file).c_str(), value)) return ok();
  return system_error("cannot set " + file + " in tracefs");
}

Status Instance::set_event(const std::string& event, const char* file,
                           const std::string& value) const {
  return set("events/" + event + "/" + file, value);
}

Status Instance::enable(const std::string& event, const std::string& filter) const {
  if (!filter.empty()) BOARDTAP_TRY(set_event(event, "filter", filter));
  return set_event(event, "enable", "1");
}

// A thread that is not yet listed can start another.
Result<bool> Instance::list_threads(const char* list, uint32_t pid, const Instance* twin) const {
  for (std::set<uint32_t> listed;;) {
    std::string more;
    for (const uint32_t tid : linux::thread_ids(pid)) {
      if (listed.insert(tid).second) more += std::to_string(tid) + " ";
    }
    if (more.empty()) return !listed.empty();
    BOARDTAP_TRY(set(list, more));
    if (twin != nullptr) BOARDTAP_TRY(twin->set(list, more));
  }
}

Stream* Instance::oldest() {
  Stream* found = nullptr;
  for (Stream& stream : streams_) {
    const linux::TraceRecord* record = stream.front();
    if (record != nullptr && (found == nullptr || record->time < found->front()->time))
      found = &stream;
  }
  return found;
}

void Instance::add_descriptors(std::vector<int>& descriptors) const {
  if (!wakes_when_filling_) return;
  for (const Stream& stream : streams_) descriptors.push_back(stream.descriptor());
}

Result<uint64_t> Instance::sum_of(std::initializer_list<const char*> statistics) const {
  uint64_t total = 0;
  for (const Stream& stream : streams_) {
    for (const char* name : statistics) {
      const Result<uint64_t> count = statistic(stream.cpu(), name);
      BOARDTAP_TRY(count);
      total += *count;
    }
  }
  return total;
}

Result<uint64_t> Instance::statistic(uint32_t cpu, const std::string& name) const {
  const Result<std::string> stats =
      tracefs_.read(folder_ + "/per_cpu/cpu" + std::to_string(cpu) + "/stats");
  BOARDTAP_TRY(stats);
  std::string digits(linux::labelled_value(*stats, name));
  std::erase(digits, '.');  // So a time is in microseconds.
  return leading_number(digits);
}

}  // namespace boardtap::agent
