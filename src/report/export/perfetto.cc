// A Perfetto trace: ftrace events and a process tree, by the field numbers of
// protos/perfetto/trace.
#include <algorithm>
#include <map>
#include <protozero/pbf_writer.hpp>
#include <unordered_set>

#include "arch/host/cpu.h"
#include "base/parse.h"
#include "report/calls.h"
#include "report/catalog.h"
#include "report/text.h"

namespace boardtap::report {
namespace {

using Message = protozero::pbf_writer;

// Each namespace is a message of the schema.
namespace packet {
enum : uint32_t {
  kFtraceEvents = 1,
  kProcessTree = 2,
  kClockSnapshot = 6,
  kTimestamp = 8,
  kSequenceId = 10,
  kInternedData = 12,
  kSequenceFlags = 13,
  kSystemInfo = 45,
};
}
namespace bundle {
enum : uint32_t { kCpu = 1, kEvent = 2, kLostEvents = 3 };
}
namespace ftrace_event {
enum : uint32_t { kTimestamp = 1, kPid = 2, kGeneric = 327 };
}
namespace generic {
enum : uint32_t { kEventName = 1, kField = 2 };
}
namespace generic_field {
enum : uint32_t { kName = 1, kText = 3, kSigned = 4, kUnsigned = 5 };
}

constexpr size_t kFullBundle = 1 << 15;

// The events that Perfetto draws tracks from. Any other is a GenericFtraceEvent.
struct Schema {
  std::string_view event;
  uint32_t number;  // In FtraceEvent.
  // Field 1, field 2 and so on. "$" marks text, "*" a repeated number, "@" a kernel function.
  std::string_view fields;
};
constexpr Schema kSchemas[] = {
    {"ftrace:print", 3, "ip $buf"},
    {"sched:sched_switch", 4,
     "$prev_comm prev_pid prev_prio prev_state $next_comm next_pid next_prio"},
    {"power:cpu_frequency", 11, "state cpu_id"},
    {"power:cpu_frequency_limits", 12, "min_freq max_freq cpu_id"},
    {"power:cpu_idle", 13, "state cpu_id"},
    {"power:clock_enable", 14, "$name state cpu_id"},
    {"power:clock_disable", 15, "$name state cpu_id"},
    {"power:clock_set_rate", 16, "$name state cpu_id"},
    {"sched:sched_wakeup", 17, "$comm pid prio success target_cpu"},
    {"sched:sched_waking", 20, "$comm pid prio success target_cpu"},
    {"ipi:ipi_entry", 21, "$reason"},
    {"ipi:ipi_exit", 22, "$reason"},
    {"irq:softirq_entry", 24, "vec"},
    {"irq:softirq_exit", 25, "vec"},
    {"irq:softirq_raise", 26, "vec"},
    {"irq:irq_handler_entry", 36, "irq $name"},
    {"irq:irq_handler_exit", 37, "irq ret"},
    {"workqueue:workqueue_execute_end", 57, "work @function"},
    {"workqueue:workqueue_execute_start", 58, "work @function"},
    {"power:suspend_resume", 113, "$action val start"},
    {"sched:sched_wakeup_new", 114, "$comm pid prio success target_cpu"},
    {"task:task_newtask", 235, "pid $comm clone_flags oom_score_adj"},
    {"task:task_rename", 236, "pid $oldcomm $newcomm oom_score_adj"},
    {"sched:sched_process_exec", 237, "$filename pid old_pid"},
    {"sched:sched_process_exit", 238, "$comm pid tgid prio"},
    {"sched:sched_process_fork", 239, "$parent_comm parent_pid $child_comm child_pid"},
    {"sched:sched_process_free", 240, "$comm pid prio"},
    {"sched:sched_process_hang", 241, "$comm pid"},
    {"sched:sched_process_wait", 242, "$comm pid prio"},
    {"kmem:rss_stat", 313, "member size curr mm_id"},
    {"clk:clk_enable", 320, "$name"},
    {"clk:clk_disable", 321, "$name"},
    {"clk:clk_set_rate", 322, "$name rate"},
    {"signal:signal_deliver", 324, "code sa_flags sig"},
    {"signal:signal_generate", 325, "code $comm group pid result sig"},
    {"oom:oom_score_adj_update", 326, "$comm oom_score_adj pid"},
    {"raw_syscalls:sys_enter", 329, "id *args"},
    {"raw_syscalls:sys_exit", 330, "id ret"},
    {"thermal:thermal_temperature", 341, "id temp temp_prev $thermal_zone"},
    {"thermal:cdev_update", 342, "target $type"},
    {"net:netif_receive_skb", 360, "len $name skbaddr"},
    {"net:net_dev_xmit", 361, "len $name rc skbaddr"},
    {"ftrace:funcgraph_entry", 437, "depth @func"},
    {"ftrace:funcgraph_exit", 438, "calltime depth @func overrun rettime"},
};

struct Mapped {
  struct Slot {
    uint32_t number;
    const Field* field;
    bool is_function;
  };
  uint32_t number = ftrace_event::kGeneric;
  std::vector<Slot> slots;
};

// A field that the schema has no place for is left out, as Perfetto's own recorder leaves it.
Mapped map_type(const EventType& type) {
  const auto* schema = std::ranges::find(kSchemas, type.full_name, &Schema::event);
  if (schema == std::end(kSchemas)) return {};
  Mapped mapped{schema->number, {}};
  std::string_view rest = schema->fields;
  for (uint32_t number = 1; !rest.empty(); ++number) {
    std::string_view name = take_until(rest, ' ');
    const char mark = name[0];
    name.remove_prefix(name.find_first_not_of("$*@"));
    for (const Field& field : type.fields) {
      const bool is_alike = field.is_text()    ? mark == '$'
                            : field.is_array() ? mark == '*'
                                               : mark != '$' && mark != '*';
      if (field.name == name && is_alike) mapped.slots.push_back({number, &field, mark == '@'});
    }
  }
  return mapped;
}

// Finds the thread that a task_rename event is about. From Linux 6.14 the event does not say, but
// the recording has each rename a second time, as a change to a thread.
class Renames {
 public:
  explicit Renames(const Trace& trace) {
    const EventType* rename = trace.type_named("task:task_rename");
    if (rename == nullptr || rename->field("pid") != nullptr) return;
    new_name_ = rename->field("newcomm", Field::Kind::Text);
    type_ = new_name_ != nullptr ? rename : nullptr;
    for (Walk walk(trace); walk.next();) {
      const Thread* thread = walk.change();
      if (thread == nullptr || thread->change != Thread::Change::Renamed) continue;
      threads_[{thread->name, thread->time}] = thread->tid;
    }
  }

  bool lacks_thread(const Event& event) const { return event.type == type_; }

  // The one that was given the name nearest in time, or else the one that was running.
  uint32_t thread_of(const Event& event) const {
    const std::string name(new_name_->text(event.record));
    uint32_t tid = event.tid;
    uint64_t nearest = 100'000'000;
    const auto consider = [&](const auto& entry) {
      const auto& [its_name, time] = entry.first;
      const uint64_t distance = std::max(event.time, time) - std::min(event.time, time);
      if (its_name != name || distance > nearest) return;
      nearest = distance;
      tid = entry.second;
    };
    const auto after = threads_.lower_bound({name, event.time});
    if (after != threads_.begin()) consider(*std::prev(after));
    if (after != threads_.end()) consider(*after);
    return tid;
  }

 private:
  const EventType* type_ = nullptr;
  const Field* new_name_ = nullptr;
  std::map<std::pair<std::string, uint64_t>, uint32_t> threads_;  // By new name and time.
};

class Perfetto {
 public:
  Perfetto(const Trace& trace, Output& out) : trace_(trace), out_(out), renames_(trace) {
    for (const EventType& type : trace.types()) types_.push_back(map_type(type));
  }

  // Perfetto takes ftrace's times as CLOCK_BOOTTIME.
  void write_clocks(const recording::ClockStep& from, bool is_first) {
    constexpr uint32_t kRealtime = 1;
    constexpr uint32_t kMonotonic = 3;
    constexpr uint32_t kBootTime = 6;
    write_packet([&](Message& top) {
      if (is_first) top.add_uint32(packet::kSequenceFlags, 1);  // Interned data starts here.
      Message snapshot(top, packet::kClockSnapshot);
      for (const uint32_t id : {kBootTime, kMonotonic, kRealtime}) {
        Message clock(snapshot, 1);
        clock.add_uint32(1, id);
        const auto offset = static_cast<uint64_t>(id == kRealtime ? from.realtime_offset : 0);
        clock.add_uint64(2, from.time + offset);
      }
    });
  }

  // It needs the machine to name system calls, and the release to read a thread's state.
  void describe_board() {
    const recording::Description& about = trace_.description();
    write_clocks({about.start, about.realtime_offset}, true);
    for (const recording::ClockStep& step : trace_.reader().clock_steps())
      write_clocks(step, false);
    write_packet([&](Message& top) {
      Message info(top, packet::kSystemInfo);
      Message name(info, 1);
      add_text(name, 1, "Linux");
      add_text(name, 3, about.release);
      const arch::Architecture* cpu = arch::architecture_named(about.machine);
      const bool is_compat_name = cpu != nullptr && cpu->word_size == about.word_size &&
                                  about.machine == arch::host_traits(*cpu).compat_machine;
      add_text(name, 4, is_compat_name ? arch::host_traits(*cpu).machine : about.machine);
    });
  }

  void describe_thread(const Thread& thread, uint64_t time, const recording::Process* process) {
    write_packet([&](Message& top) {
      top.add_uint64(packet::kTimestamp, time);
      Message tree(top, packet::kProcessTree);
      if (thread.tid == thread.pid) {
        Message leader(tree, 1);
        leader.add_uint32(1, thread.pid);
        leader.add_uint32(2, thread.parent);
        if (process == nullptr || process->arguments.empty()) {
          add_text(leader, 3, thread.name);
        } else {
          for (const std::string& argument : process->arguments) add_text(leader, 3, argument);
        }
      }
      Message member(tree, 2);
      member.add_uint32(1, thread.tid);
      add_text(member, 2, thread.name);
      member.add_uint32(3, thread.pid);
    });
  }

  void add(const Event& event, const Call* call) {
    Bundle& open = bundles_[event.cpu];
    {
      Message events(open.events);
      Message message(events, bundle::kEvent);
      message.add_uint64(ftrace_event::kTimestamp, event.time);
      message.add_uint32(ftrace_event::kPid, event.tid);
      const Mapped& mapped = types_[event.type->index];
      // Perfetto would name a 32-bit program's calls by the 64-bit table.
      if (call != nullptr && call->is_compat) {
        add_generic(message, event, "compat_", call->name);
      } else if (mapped.slots.empty()) {
        add_generic(message, event, "", "");
      } else {
        add_mapped(message, event, mapped);
      }
    }
    if (open.events.size() >= kFullBundle) write_bundle(event.cpu, open);
  }

  // The mark is on the bundle that follows the loss.
  void lose(uint32_t cpu) {
    Bundle& open = bundles_[cpu];
    if (!open.events.empty()) write_bundle(cpu, open);
    open.follows_loss = true;
  }

  void finish() {
    for (auto& [cpu, open] : bundles_) {
      if (!open.events.empty() || open.follows_loss) write_bundle(cpu, open);
    }
    out_.flush();
  }

 private:
  struct Bundle {
    std::string events;
    bool follows_loss = false;
  };

  template <class Fill>
  void write_packet(Fill fill) {
    {
      Message file(out_.bytes);
      Message top(file, 1);
      top.add_uint32(packet::kSequenceId, 1);
      fill(top);
    }
    out_.drain();
  }

  void write_bundle(uint32_t cpu, Bundle& open) {
    std::string head;
    Message fields(head);
    fields.add_uint32(bundle::kCpu, cpu);
    if (open.follows_loss) fields.add_bool(bundle::kLostEvents, true);
    write_packet([&](Message& top) { top.add_message(packet::kFtraceEvents, head + open.events); });
    open.events.clear();
    open.follows_loss = false;
  }

  void add_text(Message& message, uint32_t number, std::string_view text) {
    clean_.clear();
    append_utf8(clean_, text);
    message.add_string(number, clean_);
  }

  // Perfetto looks a function up by an ID, for which its address serves.
  void intern(uint64_t address) {
    constexpr uint32_t kKernelSymbols = 26;
    const KernelNames::Symbol* symbol = trace_.kernel().symbol_at(address);
    if (symbol == nullptr || !interned_.insert(address).second) return;
    write_packet([&](Message& top) {
      Message data(top, packet::kInternedData);
      Message name(data, kKernelSymbols);
      name.add_uint64(1, address);
      add_text(name, 2, symbol->name);
    });
  }

  // Every kind of number in these messages is a plain varint, with a negative one in 64 bits.
  void add_mapped(Message& parent, const Event& event, const Mapped& mapped) {
    Message message(parent, mapped.number);
    if (renames_.lacks_thread(event)) message.add_uint32(1, renames_.thread_of(event));
    for (const Mapped::Slot& slot : mapped.slots) {
      const Field& field = *slot.field;
      const auto add = [&](int64_t value) { message.add_int64(slot.number, value); };
      if (field.is_text()) {
        add_text(message, slot.number, trace_.kernel().text_in(field, event.record));
      } else if (field.is_array()) {
        field.each_number(event.record, add);
      } else {
        add(field.number(event.record));
        if (slot.is_function) intern(static_cast<uint64_t>(field.number(event.record)));
      }
    }
  }

  void add_generic(Message& parent, const Event& event, const std::string& prefix,
                   std::string_view call) {
    Message message(parent, ftrace_event::kGeneric);
    add_text(message, generic::kEventName, prefix + event.type->name);
    const auto add_string = [&](std::string_view name, std::string_view text) {
      Message each(message, generic::kField);
      add_text(each, generic_field::kName, name);
      add_text(each, generic_field::kText, text);
    };
    for (const Field& field : event.type->fields) {
      const auto add_number = [&](std::string_view name, int64_t value) {
        Message each(message, generic::kField);
        add_text(each, generic_field::kName, name);
        each.add_int64(field.integer.is_signed ? generic_field::kSigned : generic_field::kUnsigned,
                       value);
      };
      if (field.is_text()) {
        add_string(field.name, trace_.kernel().text_in(field, event.record));
      } else if (field.is_array()) {
        size_t index = 0;
        field.each_number(event.record, [&](int64_t value) {
          add_number(field.name + "[" + std::to_string(index++) + "]", value);
        });
      } else {
        add_number(field.name, field.number(event.record));
      }
      if (!event.type->names_function(field)) continue;
      add_string(field.name + "_name", trace_.kernel().function_in(field, event.record));
    }
    if (!call.empty()) add_string("syscall", call);
  }

  const Trace& trace_;
  Output& out_;
  std::vector<Mapped> types_;
  Renames renames_;
  std::map<uint32_t, Bundle> bundles_;
  std::unordered_set<uint64_t> interned_;
  std::string clean_;
};

}  // namespace

void write_perfetto(const Source& source, Destination& destination) {
  Output out = destination.file();
  Perfetto perfetto(source.trace, out);
  perfetto.describe_board();
  const recording::State& state = source.trace.reader().state();
  std::map<uint32_t, const recording::Process*> processes;
  for (const recording::Process& process : state.processes) processes[process.pid] = &process;
  for (const Thread& thread : state.threads) {
    perfetto.describe_thread(thread, state.time, processes[thread.pid]);
  }

  Calls calls(source.trace);
  for (Walk walk(source.trace); walk.next();) {
    if (const Thread* thread = walk.change(); thread && thread->time <= source.selection.to()) {
      perfetto.describe_thread(*thread, thread->time, nullptr);
    }
    const Event* event = walk.event();
    const Call* call = event != nullptr ? calls.follow(*event) : nullptr;
    if (!source.gaps.follow(walk)) continue;
    if (event != nullptr) {
      perfetto.add(*event, call);
    } else if (drops_events(*walk.loss())) {
      perfetto.lose(walk.loss()->cpu);
    }
  }
  perfetto.finish();
  if (source.trace.reader().sampling() && source.selection.has_every_event()) {
    write_perfetto_samples(source, out);
  }
}

}  // namespace boardtap::report
