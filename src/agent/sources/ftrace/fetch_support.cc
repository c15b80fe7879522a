#include "agent/sources/ftrace/fetch_support.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>

#include "agent/kernel/instance.h"
#include "agent/kernel/version.h"
#include "agent/kprobes/kprobe_events.h"
#include "agent/sources/ftrace/layout.h"
#include "arch/native.h"
#include "base/parse.h"

namespace boardtap::agent::ftrace {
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

// With `page` there, and then with it missing.
Result<std::array<Seen, 2>> read_twice(void* page, bool has_constants, const wire::Site& site,
                                       KprobeEvents& kprobes, Instance& instance) {
  struct Defined {
    std::string name;
    uint32_t id = 0;
    uint32_t start = 0;  // Of its arguments, which take 4 bytes each.
  };
  Defined reads;
  Defined marks;
  const pid_t key = 0x40000000 + 2 * ::getpid();  // No process has so high an id.
  const auto define = [&](Defined& event, const std::string& number) -> Status {
    const Result<size_t> defined = kprobes.define(
        site, 0, "key=" + arch::ftrace_register(arch::kNative, 0) + ":u32 number=" + number);
    BOARDTAP_TRY(defined);
    const std::string name = kprobes.name(*defined);
    const Result<linux::EventFormat> format = instance.format(name);
    BOARDTAP_TRY(format);
    const Result<linux::Field> first = format->field("key");
    BOARDTAP_TRY(first);
    event = {name, format->id, first->offset};
    return instance.enable(
        name, "key == " + std::to_string(key) + " || key == " + std::to_string(key + 1));
  };
  const auto at = [&](uint32_t offset) {
    const std::string address = hexadecimal(reinterpret_cast<uintptr_t>(page) + offset);
    return has_constants ? "+u0(\\" + address + ")" : "@" + address;
  };
  static_cast<uint32_t*>(page)[1] = kContents;
  BOARDTAP_TRY(define(reads, at(4) + ":u32 text=" + at(0) + ":string"));
  BOARDTAP_TRY(define(marks, (has_constants ? "\\" + hexadecimal(kMark) : "%sp") + ":u32"));
  BOARDTAP_TRY(instance.record(true));
  ::getpgid(key);
  ::mprotect(page, 1, PROT_NONE);
  ::getpgid(key + 1);
  BOARDTAP_TRY(instance.record(false));
  BOARDTAP_TRY(instance.set_event(reads.name, "enable", "0"));
  BOARDTAP_TRY(instance.set_event(marks.name, "enable", "0"));

  std::array<Seen, 2> seen{};
  uint32_t last_event = 0;
  BOARDTAP_TRY(instance.drain([&](const linux::TraceRecord& record) {
    const bool follows_marks = std::exchange(last_event, record.event()) == marks.id;
    if (record.event() != reads.id) return;
    const std::string_view bytes = record.bytes;
    seen[linux::number_at(bytes, reads.start, 4) == key ? 0 : 1] = {
        follows_marks, static_cast<uint32_t>(linux::number_at(bytes, reads.start + 4, 4)),
        linux::DataLoc(bytes, reads.start + 8).size != 0, bytes.size() > reads.start + 12};
  }));
  return seen;
}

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
  void* page = ::mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return system_error("cannot map a page");
  const auto seen = read_twice(page, support.has_constants, site, kprobes, instance);
  ::munmap(page, 1);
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
  (void)instance.drain([&](const linux::TraceRecord& record) {
    if (record.thread() != static_cast<uint32_t>(self)) return;
    seen++;
    support.returns_in_order = record.event() != first->id;
  });
  support.returns_in_order |= seen < 2;
  return seen >= 2;
}

}  // namespace boardtap::agent::ftrace
