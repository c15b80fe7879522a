// The events and the state dump, under the names that LTTng gives them.
#include <arpa/inet.h>

#include <algorithm>
#include <utility>

#include "report/calls.h"
#include "report/catalog.h"
#include "report/export/ctf_writer.h"

namespace boardtap::report {
namespace {

constexpr Integer kInt{4, true};
constexpr Integer kUnsigned{4, false};
constexpr Integer kWide{8, false};
constexpr int64_t kRealTimePriorities = 100;  // LTTng takes them from every priority.

// LTTng starts an event's name with its system's, but for these.
constexpr std::pair<std::string_view, std::string_view> kOtherNames[] = {
    {"skb:kfree_skb", "skb_kfree"},
    {"skb:consume_skb", "skb_consume"},
    {"ftrace:print", "lttng_logger"},
};

std::string lttng_name(const EventType& type) {
  for (const auto& [ours, theirs] : kOtherNames) {
    if (ours == type.full_name) return std::string(theirs);
  }
  if (type.system == "net" && type.name.starts_with("netif_")) return "net_" + type.name.substr(3);
  if (type.system == "compaction" && type.name.starts_with("mm_")) return type.name.substr(3);
  if (type.system == "vmscan" || type.name.starts_with(type.system + "_")) return type.name;
  return type.system + "_" + type.name;
}

// What the scheduler's events call a pid is a thread.
std::string lttng_field(const EventType& type, const Field& field) {
  const std::string& name = field.name;
  if (type.system == "sched" && (name == "pid" || name.ends_with("_pid"))) {
    return name.substr(0, name.size() - 3) + "tid";
  }
  return type.full_name == "ftrace:print" && name == "buf" ? "msg" : name;
}

// LTTng has bits for the letters of a block request. An F is a flush before the request if it comes
// in front of the operation's letter, and forced unit access if it comes after.
int64_t lttng_rwbs(std::string_view letters) {
  constexpr std::string_view kByBit = "WDRA-SMEF";
  constexpr int64_t kForcedAccess = 1 << 9;
  constexpr int64_t kFlushFirst = 1 << 10;
  int64_t bits = 0;
  if (letters.size() > 1 && letters[0] == 'F' &&
      std::string_view("WDRFN").find(letters[1]) != std::string_view::npos) {
    bits = kFlushFirst;
    letters.remove_prefix(1);
  }
  for (size_t at = 0; at < letters.size(); ++at) {
    const size_t bit = kByBit.find(letters[at]);
    if (bit == std::string_view::npos) continue;
    bits |= at > 0 && letters[at] == 'F' ? kForcedAccess : int64_t{1} << bit;
  }
  return bits;
}

// LTTng's numbers for what a thread is doing.
int64_t lttng_status(char state) {
  constexpr int64_t kWaitingForCpu = 2;
  constexpr int64_t kZombie = 4;
  constexpr int64_t kWaiting = 5;
  constexpr int64_t kDead = 7;
  if (state == 'R') return kWaitingForCpu;
  if (state == 'Z') return kZombie;
  if (state == 'X') return kDead;
  return state == '?' ? 0 : kWaiting;
}

void write_thread(CtfWriter& ctf, const Thread& thread) {
  constexpr int64_t kUnknownMode = 5;
  const std::pair<std::string_view, uint32_t> ids[] = {
      {"tid", thread.tid},  {"vtid", thread.tid},    {"pid", thread.pid},
      {"vpid", thread.pid}, {"ppid", thread.parent}, {"vppid", thread.parent}};
  for (const auto& [name, id] : ids) ctf.number(name, kInt, id);
  ctf.text("name", thread.name);
  ctf.number("type", kInt, thread.is_kernel ? 1 : 0);
  ctf.number("mode", kInt, kUnknownMode);
  ctf.number("submode", kInt, 0);
  ctf.number("status", kInt, lttng_status(thread.state));
  ctf.number("ns_level", kInt, 0);
  ctf.number("cpu", kUnsigned, thread.last_cpu);
}

void write_mapping(CtfWriter& ctf, const recording::Mapping& mapping, uint32_t page_size) {
  int64_t flags = 0;  // VM_READ, VM_WRITE, VM_EXEC and VM_SHARED.
  for (const char letter : mapping.permissions) {
    const size_t bit = std::string_view("rwxs").find(letter);
    if (bit != std::string_view::npos) flags |= 1 << bit;
  }
  ctf.number("pid", kInt, mapping.pid);
  ctf.number("start", kWide, static_cast<int64_t>(mapping.start), true);
  ctf.number("end", kWide, static_cast<int64_t>(mapping.end), true);
  ctf.number("flags", kWide, flags, true);
  ctf.number("inode", kWide, static_cast<int64_t>(mapping.inode));
  ctf.number("pgoff", kWide, static_cast<int64_t>(mapping.offset / page_size));
  ctf.text("filename", mapping.path);
}

void write_state_dump(CtfWriter& ctf, const Trace& trace) {
  const recording::State& state = trace.reader().state();
  const Event moment{std::min(state.time, trace.description().start)};
  const auto begin = [&](const std::string& name) { ctf.begin(moment, "lttng_statedump_" + name); };
  begin("start");
  for (const Thread& thread : state.threads) {
    begin("process_state");
    write_thread(ctf, thread);
  }
  for (const recording::OpenFile& file : state.files) {
    begin("file_descriptor");
    ctf.number("pid", kInt, file.pid);
    ctf.number("fd", kInt, file.descriptor);
    ctf.number("flags", kUnsigned, file.flags, true);
    ctf.number("fmode", kUnsigned, (file.flags + 1) & 3, true);
    ctf.text("filename", file.path);
  }
  for (const recording::Mapping& mapping : state.mappings) {
    begin("vm_map");
    write_mapping(ctf, mapping, trace.description().page_size);
  }
  for (const recording::Interrupt& interrupt : state.interrupts) {
    begin("interrupt");
    ctf.number("irq", kUnsigned, interrupt.number);
    ctf.text("name", interrupt.chip);
    ctf.text("action", interrupt.action);
  }
  for (const recording::Interface& interface : state.interfaces) {
    std::vector<uint32_t> addresses;
    for (const std::string& text : interface.addresses) {
      in_addr address{};
      if (::inet_pton(AF_INET, text.c_str(), &address) == 1) addresses.push_back(address.s_addr);
    }
    if (addresses.empty()) addresses.push_back(0);
    for (const uint32_t address : addresses) {
      begin("network_interface");
      ctf.text("name", interface.name);
      ctf.number("address_ipv4", kUnsigned, ntohl(address), true);
    }
  }
  for (const recording::BlockDevice& device : state.block_devices) {
    constexpr int kMinorBits = 20;  // As in the block events.
    begin("block_device");
    ctf.number("dev", kUnsigned, device.major << kMinorBits | device.minor);
    ctf.text("diskname", device.name);
  }
  for (const recording::Module& module : state.modules) {
    ctf.begin(moment, "boardtap_statedump_module");
    ctf.text("name", module.name);
    ctf.number("address", kWide, static_cast<int64_t>(module.address), true);
    ctf.number("size", kWide, static_cast<int64_t>(module.size));
  }
  begin("end");
}

class Events {
 public:
  Events(const Trace& trace, CtfWriter& ctf) : trace_(trace), ctf_(ctf) {
    for (const EventType& type : trace.types()) {
      Names& names = names_.emplace_back(Names{lttng_name(type), {}});
      for (const Field& field : type.fields) names.fields.push_back(lttng_field(type, field));
    }
  }

  void write(const Walk& walk, const Event& event, const Call* call) {
    const EventType& type = *event.type;
    const Names& names = names_[type.index];
    if (call != nullptr) {
      text_ = call->is_compat ? "compat_syscall_" : "syscall_";
      text_ += call->is_entry ? "entry_" : "exit_";
      text_ += call->name.empty() ? "unknown" : call->name;
    }
    ctf_.begin(event, call != nullptr ? text_ : names.event, type.index + 1);
    if (call != nullptr && call->is_entry && call->known != nullptr) write_parameters(event, *call);
    for (size_t at = 0; at < type.fields.size(); ++at) {
      const Field& field = type.fields[at];
      if (type.system == "block" && field.name == "rwbs" && field.kind == Field::Kind::Text) {
        ctf_.number("rwbs", kUnsigned, lttng_rwbs(field.text(event.record)));
        write_field("rwbs_text", field, event.record);
      } else if (type.system == "sched" && field.name.ends_with("prio") &&
                 field.kind == Field::Kind::Number) {
        ctf_.number(field.name, kInt, field.number(event.record) - kRealTimePriorities);
      } else {
        write_field(names.fields[at], field, event.record);
      }
      if (!type.names_function(field)) continue;
      ctf_.text(field.name + "_name", trace_.kernel().function_in(field, event.record));
    }
    if (type.full_name == "sched:sched_process_fork") {
      for (const std::string_view name : {"parent_pid", "child_pid"}) {
        const Field* field = type.field(name);
        const auto tid = static_cast<uint32_t>(field != nullptr ? field->number(event.record) : 0);
        const Thread* thread = walk.thread(tid);
        ctf_.number(name, kInt, thread != nullptr ? thread->pid : tid);
      }
    }
  }

 private:
  struct Names {
    std::string event;
    std::vector<std::string> fields;
  };

  void write_field(const std::string& name, const Field& field, std::string_view record) {
    if (field.is_text()) {
      ctf_.text(name, trace_.kernel().text_in(field, record));
    } else if (field.is_array()) {
      ctf_.numbers(name, field.integer, field.bytes(record), field.is_pointer);
    } else {
      ctf_.number(name, field.integer, field.number(record), field.is_pointer);
    }
  }

  // raw_syscalls has only registers. LTTng names each argument.
  void write_parameters(const Event& event, const Call& call) {
    using Kind = wire::CallArgument::Kind;
    const Field* registers = event.type->field("args", Field::Kind::Numbers);
    if (registers == nullptr) return;
    const uint32_t word = call.known->is_32_bit ? 4 : 8;
    const auto read = [&](size_t index) {
      return Integer{word, false}.read(registers->bytes(event.record),
                                       index * registers->integer.size);
    };
    for (const arch::CallParameter& parameter : call.known->parameters) {
      std::string name(parameter.names.front());
      if (name.ends_with("_uaddr")) name.erase(name.rfind('_'));  // SystemTap's mark of a pointer.
      if (event.type->field(name) != nullptr || name == "args") name += '_';
      const Kind kind = parameter.argument.kind;
      auto value = static_cast<uint64_t>(read(parameter.argument.word));
      Integer type{word, kind == Kind::Long};
      if (kind == Kind::Int || kind == Kind::Unsigned) type = {4, kind == Kind::Int};
      if (kind == Kind::Wide) {
        type = {8, true};
        if (call.known->is_32_bit)
          value |= static_cast<uint64_t>(read(parameter.argument.word + 1U)) << 32;
      }
      const bool in_hex = !type.is_signed && kind != Kind::Unsigned && kind != Kind::Size;
      ctf_.number(name, type, static_cast<int64_t>(value), in_hex);
    }
  }

  const Trace& trace_;
  CtfWriter& ctf_;
  std::vector<Names> names_;
  std::string text_;
};

}  // namespace

void write_ctf(const Source& source, Destination& destination) {
  // A CTF clock has one offset, and the board's last is the best guess at the true time.
  recording::Description about = source.trace.description();
  for (const recording::ClockStep& step : source.trace.reader().clock_steps()) {
    about.realtime_offset = step.realtime_offset;
  }
  CtfWriter ctf(about, destination);
  write_state_dump(ctf, source.trace);
  Events events(source.trace, ctf);
  Calls calls(source.trace);
  for (Walk walk(source.trace); walk.next();) {
    const Event* event = walk.event();
    const Call* call = event != nullptr ? calls.follow(*event) : nullptr;
    if (!source.gaps.follow(walk)) continue;
    if (event != nullptr) {
      // A call that both kinds of tracepoint saw must be one call to a viewer.
      const bool is_the_call = call != nullptr && call->is_raw == calls.has_raw();
      events.write(walk, *event, is_the_call ? call : nullptr);
    } else if (drops_events(*walk.loss())) {
      ctf.lose(*walk.loss());
    }
  }
  ctf.finish();
}

}  // namespace boardtap::report
