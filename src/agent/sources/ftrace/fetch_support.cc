#include "agent/sources/ftrace/fetch_support.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>

#include "agent/kernel/instance.h"
#include "agent/kprobes/kprobe_events.h"
#include "agent/sources/ftrace/layout.h"
#include "arch/native.h"
#include "base/parse.h"

namespace boardtap::agent::capture {
namespace {

constexpr uint32_t kContents = 0x600dda7a;
constexpr auto kMark = static_cast<uint32_t>(kFirstMark);

// What one call recorded.
struct Seen {
  bool is_in_order = false;  // The event that was defined last ran first.
  uint32_t number = 0;
  bool has_string = false;
  bool has_room = false;  // For a string, after the fields.
};

class FetchFeatureProbe {
 public:
  FetchFeatureProbe(const FetchSupport& support, KprobeEvents& kprobes, Instance& instance)
      : support_(support), kprobes_(kprobes), instance_(instance) {}
  FetchFeatureProbe(const FetchFeatureProbe&) = delete;
  FetchFeatureProbe& operator=(const FetchFeatureProbe&) = delete;
  ~FetchFeatureProbe() { ::munmap(page_, 1); }

  // With the page there, and then with it missing.
  Result<std::array<Seen, 2>> run(const wire::Site& site) {
    if (page_ == MAP_FAILED) return system_error("cannot map a page");
    static_cast<uint32_t*>(page_)[1] = kContents;
    const std::string mark = support_.has_constants ? "\\" + hexadecimal(kMark) : "%sp";
    BOARDTAP_TRY(define(site, reads_, at(4) + ":u32 text=" + at(0) + ":string"));
    BOARDTAP_TRY(define(site, marks_, mark + ":u32"));
    BOARDTAP_TRY(instance_.record(true));
    ::getpgid(key_);
    ::mprotect(page_, 1, PROT_NONE);
    ::getpgid(key_ + 1);
    BOARDTAP_TRY(instance_.record(false));
    for (const Event* event : {&reads_, &marks_}) {
      BOARDTAP_TRY(instance_.set_event(event->name, "enable", "0"));
    }
    return collect();
  }

 private:
  struct Event {
    std::string name;
    uint32_t id = 0;
    uint32_t start = 0;  // Of its arguments, which take 4 bytes each.
  };

  std::string at(uint32_t offset) const {
    const std::string address = hexadecimal(reinterpret_cast<uintptr_t>(page_) + offset);
    return support_.has_constants ? "+u0(\\" + address + ")" : "@" + address;
  }

  Status define(const wire::Site& site, Event& event, const std::string& number) {
    const std::string key = "key=" + arch::ftrace_register(arch::kNative, 0) + ":u32";
    const Result<size_t> defined = kprobes_.define(site, 0, key + " number=" + number);
    BOARDTAP_TRY(defined);
    event.name = kprobes_.name(*defined);
    const Result<linux::EventFormat> format = instance_.format(event.name);
    BOARDTAP_TRY(format);
    const Result<linux::Field> first = format->field("key");
    BOARDTAP_TRY(first);
    event.id = format->id;
    event.start = first->offset;
    BOARDTAP_TRY(instance_.set_event(
        event.name, "filter",
        "key == " + std::to_string(key_) + " || key == " + std::to_string(key_ + 1)));
    return instance_.enable(event.name);
  }

  Result<std::array<Seen, 2>> collect() {
    std::array<Seen, 2> seen{};
    for (Stream& stream : instance_.streams()) {
      uint32_t last_event = 0;
      while (true) {
        BOARDTAP_TRY(stream.advance());
        if (stream.front() == nullptr) break;
        const std::string_view bytes = stream.front()->bytes;
        if (stream.front()->event() == reads_.id) {
          seen[linux::number_at(bytes, reads_.start, 4) == key_ ? 0 : 1] = {
              last_event == marks_.id,
              static_cast<uint32_t>(linux::number_at(bytes, reads_.start + 4, 4)),
              linux::DataLoc(bytes, reads_.start + 8).size != 0, bytes.size() > reads_.start + 12};
        }
        last_event = stream.front()->event();
      }
    }
    return seen;
  }

  const FetchSupport& support_;
  KprobeEvents& kprobes_;
  Instance& instance_;
  void* const page_ =
      ::mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const pid_t key_ = 0x40000000 + 2 * ::getpid();  // No process has so high an id.
  Event reads_;
  Event marks_;
};

}  // namespace

FetchSupport FetchSupport::documented_in(const linux::Tracefs& tracefs) {
  return {.has_comm = tracefs.documents("$comm"),
          .has_arrays = tracefs.documents("<array-size>"),
          .has_user_prefix = tracefs.documents("[u]<offset>"),
          .has_constants = tracefs.documents("imm-string"),
          .overruns_filtered_events = agent::overruns_filtered_events(kernel_version())};
}

Status try_reads(FetchSupport& support, const wire::Site& site, KprobeEvents& kprobes,
                 Instance& instance) {
  using FailedRead = FetchSupport::FailedRead;
  const auto seen = FetchFeatureProbe(support, kprobes, instance).run(site);
  BOARDTAP_TRY(seen);
  const auto& [there, missing] = *seen;
  support.reads_processes = there.number == kContents;
  support.failed_read = support.has_constants && missing.number == kMark ? FailedRead::KeepsMark
                        : missing.number == 0                            ? FailedRead::Zero
                                                                         : FailedRead::Unknown;
  support.empty_looks_failed = !there.has_string && there.has_room && !missing.has_room;
  // With marks, a string's first byte tells whether it is empty.
  const bool tells_empty = there.has_string || support.empty_looks_failed ||
                           support.failed_read == FailedRead::KeepsMark || !support.reads_processes;
  if (there.is_in_order && missing.is_in_order && !missing.has_string && tells_empty) return ok();
  return Error{"this kernel's ftrace does not show when a read of memory fails",
               "without BPF, its handlers can use registers and tracepoints' fields"};
}

bool try_returns(FetchSupport& support, const wire::Site& site, KprobeEvents& kprobes,
                 Instance& instance) {
  const pid_t self = ::getpid();
  std::array<std::string, 2> events;
  for (std::string& event : events) {
    const Result<size_t> defined = kprobes.define(site, 0);
    if (!defined) return false;
    event = kprobes.name(*defined);
  }
  const Result<linux::EventFormat> first = instance.format(events[0]);
  if (!first) return false;
  const auto turn = [&](const char* on) {
    for (const std::string& event : events) (void)instance.set_event(event, "enable", on);
    (void)instance.set("tracing_on", on);
  };
  turn("1");
  ::getpgid(self);
  turn("0");
  // Other threads may have called it too. The last two of ours are of one call.
  size_t seen = 0;
  for (Stream& stream : instance.streams()) {
    while (stream.advance() && stream.front() != nullptr) {
      if (stream.front()->thread() != static_cast<uint32_t>(self)) continue;
      seen++;
      support.returns_in_order = stream.front()->event() != first->id;
    }
  }
  support.returns_in_order |= seen < 2;
  return seen >= 2;
}

}  // namespace boardtap::agent::capture
