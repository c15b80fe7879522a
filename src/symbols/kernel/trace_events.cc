#include "symbols/kernel/trace_events.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/parse.h"
#include "linux/event_format.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/kernel/modules.h"
#include "wire/protocol/remedies.h"

namespace boardtap::symbols {
namespace {

constexpr std::string_view kTracepoint = "__tracepoint_";
constexpr std::string_view kEvent = "event_";
constexpr std::string_view kClass = "event_class_";
// A struct trace_event_call starts with a list head, and then points to its class.
constexpr size_t kWordOfClass = 2;

// Other tracers' probes, defined by lines such as "p:kprobes/open do_sys_open".
std::set<TraceEvent> dynamic_events(Kernel& kernel) {
  std::set<TraceEvent> events;
  for (const char* file : {"dynamic_events", "kprobe_events", "uprobe_events"}) {
    const std::optional<std::string> text = kernel.ask_board().read_tracefs(file);
    if (!text) continue;
    for (std::string_view line : split_lines(*text)) {
      line = line.substr(0, line.find_first_of(" \t"));
      line.remove_prefix(line.find(':') + 1);
      const size_t slash = line.find('/');
      events.insert({std::string(line.substr(0, slash)), std::string(line.substr(slash + 1))});
    }
    if (std::string_view(file) == "dynamic_events") break;  // It has every kind.
  }
  return events;
}

std::vector<TraceEvent> events_of_board(Kernel& kernel) {
  const std::optional<std::string> text = kernel.ask_board().read_tracefs("available_events");
  if (!text) {
    throw Failure("cannot read the board's list of tracepoints",
                  {"that needs root, and a kernel that is not locked down",
                   wire::advice(wire::remedy::kTracepoints)});
  }
  const std::set<TraceEvent> dynamic = dynamic_events(kernel);
  std::vector<TraceEvent> events;
  for (const std::string_view line : split_lines(*text)) {
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos) continue;
    TraceEvent event{std::string(line.substr(0, colon)), std::string(line.substr(colon + 1))};
    // Another run of ours may be adding and removing its own as we read.
    const bool is_made_up = event.system == "syscalls" || event.system == "ftrace" ||
                            event.system.starts_with("boardtap") || dynamic.contains(event);
    if (!is_made_up && is_plain_name(event.system) && is_plain_name(event.name)) {
      events.push_back(std::move(event));
    }
  }
  return events;
}

std::string_view text_at(const ElfImage& file, uint64_t address) {
  return linux::text_at(file.bytes_at({address}), 0, SIZE_MAX);
}

std::optional<LinkAddress> pointer_in(const ElfImage& file, const Symbol& object, size_t word) {
  const std::vector<uint64_t> words = file.words_at(file.address_of(object.offset), word + 1);
  return words.size() > word ? std::optional(LinkAddress{words[word]}) : std::nullopt;
}

const Symbol* class_of(const ElfImage& file, const Symbol& event) {
  const std::optional<LinkAddress> address = pointer_in(file, event, kWordOfClass);
  if (!address) return nullptr;
  for (const Symbol& symbol : file.symbols().at(file.offset_of(*address))) {
    if (symbol.name.starts_with(kClass)) return &symbol;
  }
  return nullptr;
}

std::vector<TraceEvent> events_of_file(const ElfImage& file) {
  std::set<std::string_view> tracepoints;
  for (const Symbol& symbol : file.symbols().all()) {
    if (symbol.name.starts_with(kTracepoint)) {
      tracepoints.insert(symbol.name.substr(kTracepoint.size()));
    }
  }
  std::vector<TraceEvent> events;
  for (const Symbol& symbol : file.symbols().all()) {
    if (!symbol.name.starts_with(kEvent)) continue;
    const std::string_view name = symbol.name.substr(kEvent.size());
    const Symbol* its_class = tracepoints.contains(name) ? class_of(file, symbol) : nullptr;
    // A class starts with the name of its system.
    const auto address = its_class != nullptr ? pointer_in(file, *its_class, 0) : std::nullopt;
    const std::string_view system = address ? text_at(file, address->value) : "";
    if (is_plain_name(system)) events.push_back({std::string(system), std::string(name)});
  }
  return events;
}

struct EventClass {
  const ElfImage& file;
  TextOffset event;
  std::string_view name;
};

std::optional<EventClass> class_of_event(Kernel& kernel, std::string_view name) {
  if (!kernel.debug_info_at_hand()) return std::nullopt;
  const ElfImage& file = kernel.debug_info("").file();
  const Symbol* event = file.symbols().find(fmt::format("{}{}", kEvent, name));
  const Symbol* its_class = event != nullptr ? class_of(file, *event) : nullptr;
  if (its_class == nullptr) return std::nullopt;
  return EventClass{file, event->offset, its_class->name.substr(kClass.size())};
}

// A record holds only where such an array is. Since Linux 5.6, a table has each field's type before
// its name.
std::string_view dynamic_type(const ElfImage& file, std::string_view of_class,
                              std::string_view field) {
  const Symbol* table = file.symbols().find(fmt::format("trace_event_fields_{}", of_class));
  const auto words = table != nullptr ? file.words_at(file.address_of(table->offset),
                                                      table->size / file.cpu().word_size)
                                      : std::vector<uint64_t>();
  for (size_t i = 1; i < words.size(); i++) {
    if (text_at(file, words[i]) == field) return text_at(file, words[i - 1]);
  }
  return "__data_loc char[]";
}

// The format file that the kernel would show, from the struct of the event's records.
std::optional<std::string> format_in_file(Kernel& kernel, std::string_view name) {
  constexpr std::string_view kLocation = "__data_loc_";
  const std::optional<EventClass> found = class_of_event(kernel, name);
  if (!found) return std::nullopt;
  std::string text;
  for (const Member& member :
       kernel.type(fmt::format("struct trace_event_raw_{}", found->name)).own_members()) {
    if (member.bit_offset == 0 || member.name == "__data" ||
        member.name.starts_with("__rel_loc_")) {
      continue;
    }
    const bool is_array = member.type.kind() == Type::Kind::Array;
    const Type element = is_array ? member.type.target() : member.type;
    std::string declaration = fmt::format("{} {}", element.name(), member.name);
    if (is_array) declaration += fmt::format("[{}]", member.type.length().value_or(0));
    if (member.name.starts_with(kLocation)) {
      const std::string_view field = member.name.substr(kLocation.size());
      declaration = fmt::format("{} {}", dynamic_type(found->file, found->name, field), field);
    }
    text += fmt::format("\tfield:{};\toffset:{};\tsize:{};\tsigned:{:d};\n", declaration,
                        member.bit_offset / 8, member.type.size().value_or(0),
                        element.kind() == Type::Kind::Integer && element.is_signed());
  }
  return text;
}

}  // namespace

std::vector<TraceEvent> trace_events(Kernel& kernel) {
  std::vector<TraceEvent> events =
      kernel.has_board() ? events_of_board(kernel)
                         : events_of_file(kernel.debug_info("listing tracepoints").file());
  std::ranges::sort(events);
  return events;
}

std::optional<std::vector<EventField>> recorded_fields(Kernel& kernel, const TraceEvent& event) {
  const auto text = !kernel.has_board() ? format_in_file(kernel, event.name)
                                        : kernel.ask_board().read_tracefs(fmt::format(
                                              "events/{}/{}/format", event.system, event.name));
  return text ? std::optional(parse_event_format(*text)) : std::nullopt;
}

std::vector<TracepointCarrier> tracepoint_carriers(Kernel& kernel, std::string_view name) {
  std::vector<TracepointCarrier> carriers;
  const std::string iterator = fmt::format("__traceiter_{}", name);  // Since Linux 5.10.
  const auto add_from = [&](Kernel& image) {
    if (const Symbol* own = image.symbols().find(iterator)) carriers.push_back({own});
    const std::optional<EventClass> found = class_of_event(image, name);
    if (!found) return;
    // The class's trace_event_raw_event_ function would run once for each tracer that is listening.
    const Symbol* shared = found->file.symbols().find(fmt::format("perf_trace_{}", found->name));
    if (shared != nullptr) carriers.push_back({shared, found->event});
  };
  add_from(kernel);
  if (Module* module = carriers.empty() ? kernel.modules().defining(iterator) : nullptr) {
    add_from(module->kernel());
  }
  return carriers;
}

}  // namespace boardtap::symbols
