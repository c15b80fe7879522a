// trace.dat, version 6, as trace-cmd.dat.v6(5) lays it out.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <optional>

#include "base/failure.h"
#include "linux/page_builder.h"
#include "report/catalog.h"
#include "report/text.h"

namespace boardtap::report {
namespace {

// A line of a script's output needs this much.
uint32_t page_size(const recording::Description& about) { return std::max(about.page_size, 4096U); }

// One CPU's pages. They are made anew, since a CPU's events come from several buffers, and from
// scripts. The file wants each CPU's in one piece, so they wait in a scratch file.
class Pages {
 public:
  Pages(const recording::Description& about, Output scratch)
      : page_(about.word_size, page_size(about)), out_(std::move(scratch)) {}

  void add(const Event& event) {
    if (lost_) {
      close();
      page_.follow_loss(is_counted_ ? *lost_ : 0);
      lost_.reset();
    }
    if (page_.add(event.time, event.record)) return;
    close();
    if (!page_.add(event.time, event.record)) {
      throw Failure(fmt::format("the event at {} is larger than a page", seconds(event.time)));
    }
  }

  void lose(uint64_t count) {
    is_counted_ = (is_counted_ || !lost_) && count != 0;
    lost_ = lost_.value_or(0) + count;
  }

  Output& close() {
    if (!page_.empty()) out_.bytes += page_.whole();
    out_.drain();
    return out_;
  }

 private:
  linux::PageBuilder page_;
  Output out_;
  std::optional<uint64_t> lost_;
  bool is_counted_ = true;
};

void append_name(std::string& out, std::string_view name) { out.append(name) += '\0'; }

template <class Size>
void append_sized(std::string& out, std::string_view text) {
  append_binary(out, static_cast<Size>(text.size()));
  out += text;
}

// From the facts that the pages were built by, which a recording's own text might contradict.
std::string page_header(const recording::Description& about) {
  const uint32_t data = 8 + about.word_size;
  return fmt::format(
      "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
      "\tfield: local_t commit;\toffset:8;\tsize:{};\tsigned:1;\n"
      "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
      "\tfield: char data;\toffset:{};\tsize:{};\tsigned:0;\n",
      about.word_size, data, page_size(about) - data);
}

// A 64-bit libtraceevent prints a 32-bit board's -9 as 4294967287 under %ld, and as -9 under %d.
std::string with_longs_as_ints(std::string format) {
  constexpr std::string_view kPrint = "\nprint fmt: \"";
  size_t at = format.find(kPrint);
  if (at == std::string::npos) return format;
  for (at += kPrint.size(); at < format.size() && format[at] != '"'; ++at) {
    if (format[at] == '\\') {
      ++at;
    } else if (format[at] == '%') {
      at = std::min(format.find_first_not_of("-+ #.*0123456789", at + 1), format.size());
      const std::string letters = format.substr(at, 2);
      if (letters == "ld" || letters == "li" || letters == "zd") format.erase(at, 1);
    }
  }
  return format;
}

void append_formats(std::string& out, const Trace& trace) {
  std::map<std::string, std::vector<const EventType*>> systems;
  for (const EventType& type : trace.types()) systems[printable(type.system)].push_back(&type);
  const auto append_system = [&](const std::vector<const EventType*>& types) {
    append_binary(out, static_cast<uint32_t>(types.size()));
    for (const EventType* type : types) {
      const std::string& text = type->format_text;
      append_sized<uint64_t>(
          out, trace.description().word_size == sizeof(int32_t) ? with_longs_as_ints(text) : text);
    }
  };
  append_system(systems["ftrace"]);
  systems.erase("ftrace");
  append_binary(out, static_cast<uint32_t>(systems.size()));
  for (const auto& [name, types] : systems) {
    append_name(out, name);
    append_system(types);
  }
}

// `marker` is where markers were written from. Viewers know one by that function's name.
std::string kallsyms(const Trace& trace, uint64_t marker) {
  std::string text;
  if (marker != 0 && trace.kernel().symbol_at(marker) == nullptr) {
    text = fmt::format("{:x} t tracing_mark_write\n", marker);
  }
  for (const recording::KernelSymbol& symbol : trace.kernel().symbols()) {
    if (symbol.name.empty()) continue;
    const char type = std::isalpha(static_cast<unsigned char>(symbol.type)) ? symbol.type : 't';
    text += fmt::format("{:x} {} {}", symbol.address, type, printable(symbol.name));
    text += symbol.module.empty() ? "\n" : "\t[" + printable(symbol.module) + "]\n";
  }
  return text;
}

}  // namespace

void write_trace_dat(const Source& source, Destination& destination) {
  const recording::Description& about = source.trace.description();
  Output out = destination.file();
  std::map<uint32_t, Pages> cpus;
  const auto pages_of = [&](uint32_t cpu) -> Pages& {
    const auto found = cpus.find(cpu);
    if (found != cpus.end()) return found->second;
    return cpus.emplace(cpu, Pages(about, destination.scratch())).first->second;
  };
  // The format has one name for each thread: its last.
  std::map<uint32_t, std::string> names;
  for (const Thread& thread : source.trace.reader().state().threads)
    names[thread.tid] = thread.name;
  const EventType* print = source.trace.type_named("ftrace:print");
  const Field* printer = print != nullptr ? print->field("ip") : nullptr;
  uint64_t marker = 0;
  for (Walk walk(source.trace); walk.next();) {
    if (const Thread* thread = walk.change()) names[thread->tid] = thread->name;
    if (!source.gaps.follow(walk)) continue;
    if (const Event* event = walk.event()) {
      pages_of(event->cpu).add(*event);
      if (event->type == print && printer != nullptr) {
        marker = static_cast<uint64_t>(printer->number(event->record));
      }
    } else if (drops_events(*walk.loss())) {
      pages_of(walk.loss()->cpu).lose(walk.loss()->count);
    }
  }

  std::string& head = out.bytes;
  append_name(head, "\x17\x08\x44tracing6");
  head += '\0';  // Little-endian.
  head += static_cast<char>(about.word_size);
  append_binary(head, page_size(about));
  append_name(head, "header_page");
  append_sized<uint64_t>(head, page_header(about));
  append_name(head, "header_event");
  append_sized<uint64_t>(head, about.header_event);
  append_formats(head, source.trace);
  append_sized<uint32_t>(head, kallsyms(source.trace, marker));
  append_sized<uint32_t>(head, about.printk_formats);
  std::string command_lines;
  for (const auto& [tid, name] : names) {
    // libtraceevent gives up on the whole list at a line with no name.
    const bool is_blank = name.find_first_not_of(' ') == std::string::npos;
    if (!is_blank) command_lines += fmt::format("{} {}\n", tid, printable(name));
  }
  append_sized<uint64_t>(head, command_lines);

  const uint32_t count = std::max(about.cpus, cpus.empty() ? 0 : cpus.rbegin()->first + 1);
  append_binary(head, count);
  append_name(head, "flyrecord");
  const uint64_t first =
      (head.size() + 16 * uint64_t{count}) / page_size(about) * page_size(about) + page_size(about);
  uint64_t offset = first;
  for (uint32_t cpu = 0; cpu < count; ++cpu) {
    const uint64_t size = cpus.contains(cpu) ? pages_of(cpu).close().size() : 0;
    append_binary(head, offset);
    append_binary(head, size);
    offset += size;
  }
  head.resize(first);
  for (auto& [cpu, pages] : cpus) out.append(pages.close());
  out.flush();
}

}  // namespace boardtap::report
