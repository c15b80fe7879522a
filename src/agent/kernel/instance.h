// An ftrace instance of our own: buffers and switches that no other tracer shares.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "base/file.h"
#include "linux/event_format.h"
#include "linux/tracefs.h"

namespace boardtap::agent {

// An instance is named with this and its agent's pid, so that one left by a killed agent is known.
inline constexpr std::string_view kInstancePrefix = "boardtap-";
std::string instance_folder(const std::string& purpose);

// The records of one CPU, in time order. It reads a page only when the last is used up.
class Stream {
 public:
  Stream(Fd file, const linux::PageFormat& format, uint32_t cpu)
      : file_(std::move(file)), format_(format), cpu_(cpu), bytes_(format.size()) {}

  uint32_t cpu() const { return cpu_; }
  // -1 for a CPU that has never been online, whose file is always readable.
  int descriptor() const { return is_absent_ ? -1 : file_.get(); }

  // Null if there is none now.
  const linux::TraceRecord* front() const { return has_front_ ? &front_ : nullptr; }
  // Whether records were lost between front() and the one before it.
  bool at_gap() const { return at_gap_; }
  // Drops front(), if there is one, and looks for the next.
  Status advance();
  // In place of records: reads the next page into `page`, which has room for one. False if there is
  // none now.
  Result<bool> read_page(char* page);

 private:
  Fd file_;
  linux::PageFormat format_;
  uint32_t cpu_;
  std::vector<char> bytes_;
  linux::TracePage page_;
  linux::TraceRecord front_;
  bool has_front_ = false;
  bool at_gap_ = false;
  bool is_absent_ = false;
};

class Instance {
 public:
  // `tracefs` must outlive it.
  Instance(const linux::Tracefs& tracefs, const std::string& purpose);
  // The top-level buffer, which every tracer shares. Whoever uses it must put its settings back.
  explicit Instance(const linux::Tracefs& tracefs) : tracefs_(tracefs), folder_(".") {}
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance() { remove(); }

  // Makes it, with recording off and `buffer_size` bytes for each CPU.
  Status create(uint32_t cpus, uint64_t buffer_size);
  // The two halves of create(). A tracer can be chosen only before the second.
  Status make(uint64_t buffer_size, const std::string& clock);
  Status open(uint32_t cpus);
  // Turns its events off, too.
  void remove();

  const std::string& folder() const { return folder_; }
  Status set(const std::string& file, const std::string& value) const;
  Status record(bool on) const { return set("tracing_on", on ? "1" : "0"); }
  // An event is named as in "sched/sched_switch".
  Status set_event(const std::string& event, const char* file, const std::string& value) const;
  Status enable(const std::string& event, const std::string& filter = "") const;
  // Has `list`, here and in `twin`, hold the threads of a process. False if it has none.
  Result<bool> list_threads(const char* list, uint32_t pid, const Instance* twin = nullptr) const;
  Result<linux::EventFormat> format(const std::string& event) const {
    return tracefs_.event_format(event);
  }

  const linux::PageFormat& page_format() const { return page_format_; }
  uint32_t cpus() const { return cpus_; }
  std::vector<Stream>& streams() { return streams_; }
  // The stream whose front() is the earliest. Null if none has one.
  Stream* oldest();
  // Passes on every record that is waiting, one CPU after another.
  template <class Take>
  Status drain(const Take& take) {
    for (Stream& stream : streams_) {
      do {
        BOARDTAP_TRY(stream.advance());
        if (stream.front() != nullptr) take(*stream.front());
      } while (stream.front() != nullptr);
    }
    return ok();
  }
  // It adds none if the kernel would wake its reader for every record.
  void add_descriptors(std::vector<int>& descriptors) const;
  // How many records the buffers had no room for.
  Result<uint64_t> overruns() const { return sum_of({"overrun", "commit overrun"}); }
  // How many records wait to be read.
  Result<uint64_t> entries() const { return sum_of({"entries"}); }
  // A line of a CPU's stats, such as "overrun".
  Result<uint64_t> statistic(uint32_t cpu, const std::string& name) const;

 private:
  Result<uint64_t> sum_of(std::initializer_list<const char*> statistics) const;

  const linux::Tracefs& tracefs_;
  std::string folder_;
  uint32_t cpus_ = 0;
  bool exists_ = false;
  bool wakes_when_filling_ = false;
  linux::PageFormat page_format_;
  std::vector<Stream> streams_;
};

}  // namespace boardtap::agent
