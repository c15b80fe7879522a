// The merged events, a line for each, as text or as JSON.
#include <string>

#include "report/calls.h"
#include "report/catalog.h"
#include "report/text.h"

namespace boardtap::report {
namespace {

class TextLines {
 public:
  explicit TextLines(const Trace& trace) : kernel_(trace.kernel()) {}

  void event(std::string& out, const Event& event, const Call* call) {
    const size_t start = out.size();
    if (event.tid != tid_ || event.cpu != cpu_ || event.thread_name() != name_) make_lead(event);
    out += lead_;
    const size_t time = out.size();
    append_seconds(out, event.time);
    align_right(out, time, 15);
    out.append(": ").append(event.type->name).append(": ");
    event.type->append_text(out, event.record, kernel_);
    if (call != nullptr && call->is_raw && !call->name.empty()) {
      out.append(" [").append(call->name) += ']';
    }
    make_printable(out, start);
    out += '\n';
  }

  static void loss(std::string& out, const Loss& loss) { out += "# " + describe(loss) + "\n"; }
  static void problem(std::string& out, const std::string& text) {
    out += "# " + printable(text) + "\n";
  }

 private:
  // It always starts with a space, so no thread's name can pass for a line of ours.
  void make_lead(const Event& event) {
    tid_ = event.tid;
    cpu_ = event.cpu;
    name_ = event.thread_name();
    lead_ = " " + name_;
    align_right(lead_, 0, 16);
    const size_t tid = lead_.size();
    append_number(lead_ += '-', tid_);
    lead_.resize(std::max(lead_.size(), tid + 8), ' ');
    const size_t cpu = lead_.append(" [").size();
    append_number(lead_, cpu_);
    align_right(lead_, cpu, 3, '0');
    lead_ += "] ";
  }

  const KernelNames& kernel_;
  uint32_t tid_ = 0;
  uint32_t cpu_ = 0;
  std::string name_;
  std::string lead_;
};

class JsonLines {
 public:
  explicit JsonLines(const Trace& trace) : kernel_(trace.kernel()) {}

  void event(std::string& out, const Event& event, const Call* call) {
    append_number(out.append(R"({"type":"event","time":)"), event.time);
    append_number(out.append(R"(,"cpu":)"), event.cpu);
    out += R"(,"pid":)";
    if (event.thread != nullptr || event.tid == 0) {
      append_number(out, event.thread != nullptr ? event.thread->pid : 0);
    } else {
      out += "null";
    }
    append_number(out.append(R"(,"tid":)"), event.tid);
    append_json(out.append(R"(,"comm":)"), event.thread_name());
    append_json(out.append(R"(,"system":)"), event.type->system);
    append_json(out.append(R"(,"event":)"), event.type->name);
    if (call != nullptr && !call->name.empty())
      append_json(out.append(R"(,"syscall":)"), call->name);
    out += R"(,"fields":{)";
    for (const Field& field : event.type->fields) {
      if (&field != event.type->fields.data()) out += ',';
      append_json(out, field.name);
      append_value(out += ':', field, event.record);
    }
    text_.clear();
    event.type->append_text(text_, event.record, kernel_);
    append_json(out.append(R"(},"text":)"), text_);
    out += "}\n";
  }

  static void loss(std::string& out, const Loss& loss) {
    append_number(out.append(R"({"type":"loss","from":)"), loss.from);
    append_number(out.append(R"(,"to":)"), loss.to);
    append_number(out.append(R"(,"cpu":)"), loss.cpu);
    out += R"(,"count":)";
    out += loss.count == 0 && drops_events(loss) ? "null" : std::to_string(loss.count);
    append_json(out.append(R"(,"cause":)"), keyword(loss.cause));
    append_json(out.append(R"(,"remedy":)"), remedy(loss.cause));
    out += "}\n";
  }

  static void problem(std::string& out, const std::string& text) {
    append_json(out.append(R"({"type":"problem","text":)"), text);
    out += "}\n";
  }

 private:
  // Many readers of JSON round a 64-bit number, so a pointer is a string.
  static void append_one(std::string& out, const Field& field, int64_t value) {
    if (!field.is_pointer) return append_integer(out, value, field.integer.is_signed);
    append_address(out += '"', static_cast<uint64_t>(value));
    out += '"';
  }

  void append_value(std::string& out, const Field& field, std::string_view record) {
    if (field.is_text()) return append_json(out, kernel_.text_in(field, record));
    if (!field.is_array()) return append_one(out, field, field.number(record));
    out += '[';
    field.each_number(record, [&](int64_t value) {
      if (out.back() != '[') out += ',';
      append_one(out, field, value);
    });
    out += ']';
  }

  const KernelNames& kernel_;
  std::string text_;
};

template <class Lines>
void write_lines(const Source& source, Output& out) {
  Lines lines(source.trace);
  Calls calls(source.trace);
  for (Walk walk(source.trace); walk.next();) {
    const Event* event = walk.event();
    const Call* call = event != nullptr ? calls.follow(*event) : nullptr;
    if (!source.gaps.follow(walk)) continue;
    if (event != nullptr) {
      lines.event(out.bytes, *event, call);
    } else {
      Lines::loss(out.bytes, *walk.loss());
    }
    out.drain();
  }
  for (const std::string& problem : source.trace.reader().problems()) {
    Lines::problem(out.bytes, problem);
  }
}

}  // namespace

void write_events(const Source& source, const Style& style, Output& out) {
  if (style.json) return write_lines<JsonLines>(source, out);
  write_lines<TextLines>(source, out);
}

}  // namespace boardtap::report
