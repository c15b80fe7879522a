#include "support/readers.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "base/parse.h"
#include "link/text.h"
#include "support/paths.h"

namespace boardtap::test {
namespace {

// JSON, babeltrace2 and protoc all print words, strings and nested lists.
struct Token {
  std::string text;
  bool is_string = false;

  bool is(std::string_view mark) const { return !is_string && text == mark; }
};

std::string take_string(std::string_view& text) {
  std::string value;
  const auto take_code = [&](size_t skip, size_t digits, int base) {
    const int code = std::stoi(std::string(text.substr(skip, digits)), nullptr, base);
    text.remove_prefix(skip + digits);
    return static_cast<char>(code);
  };
  for (text.remove_prefix(1); text.at(0) != '"';) {
    if (text[0] != '\\') {
      value += text[0];
      text.remove_prefix(1);
    } else if (text.at(1) == 'u' || text[1] == 'x') {
      value += take_code(2, text[1] == 'u' ? 4 : 2, 16);
    } else if (text[1] >= '0' && text[1] <= '3') {
      value += take_code(1, 3, 8);
    } else {
      const size_t named = std::string_view("abefnrtv").find(text[1]);
      value += named != std::string_view::npos ? "\a\b\033\f\n\r\t\v"[named] : text[1];
      text.remove_prefix(2);
    }
  }
  text.remove_prefix(1);
  return value;
}

std::vector<Token> tokens_of(std::string_view text) {
  std::vector<Token> tokens;
  while (!text.empty()) {
    if (text[0] == '"') {
      tokens.push_back({take_string(text), true});
      continue;
    }
    const std::string_view word =
        text.substr(0, std::max<size_t>(text.find_first_of("{}[]:=, \n"), 1));
    if (std::strchr(":=, \n", word[0]) == nullptr) tokens.push_back({std::string(word)});
    text.remove_prefix(word.size());
  }
  return tokens;
}

using Cursor = std::vector<Token>::const_iterator;

// From just after a "{" to just after its "}".
void take_object(Cursor& at, const std::string& prefix, Row& row) {
  while (!at->is("}")) {
    const std::string key = prefix + at++->text;
    if (at->is("{")) {
      take_object(++at, key + ".", row);
    } else if (at->is("[")) {
      std::string& list = row[key];
      for (++at; !at->is("]"); ++at) {
        if (at->is("[")) at += 3;  // babeltrace2 gives each index.
        list += (list.empty() ? "" : ",") + at->text;
      }
      ++at;
    } else {
      row[key] = at++->text;
    }
  }
  ++at;
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines = split(text, '\n');
  std::erase(lines, "");
  return lines;
}

// A list of numbers in one spelling, whatever their base or sign. Other text is unchanged.
std::string canonical(const std::string& value) {
  std::string numbers;
  for (const std::string& each : split(value, ',')) {
    char* end = nullptr;
    const uint64_t number = std::strtoull(each.c_str(), &end, each.starts_with("0x") ? 16 : 10);
    if (each.empty() || *end != '\0') return value;
    numbers += (numbers.empty() ? "" : ",") + std::to_string(number);
  }
  return numbers;
}

// Readers break ties between CPUs in their own ways.
void sort_by_cpu(std::vector<Row>& events) {
  std::stable_sort(events.begin(), events.end(),
                   [](const Row& a, const Row& b) { return a.at("cpu") < b.at("cpu"); });
}

std::string place_of(const Row& event) {
  return canonical(event.at("time")) + " cpu " + canonical(event.at("cpu")) + " tid " +
         event.at("tid");
}

template <class Compare>
void expect_alike(const char* reader, const std::vector<Row>& ours, std::vector<Row> theirs,
                  Compare compare) {
  SCOPED_TRACE(reader);
  ASSERT_EQ(theirs.size(), ours.size());
  sort_by_cpu(theirs);
  for (size_t at = 0; at < ours.size() && !testing::Test::HasFailure(); ++at) {
    SCOPED_TRACE(ours[at].at("event") + " at " + ours[at].at("time"));
    EXPECT_EQ(place_of(theirs[at]), place_of(ours[at]));
    compare(ours[at], theirs[at]);
  }
}

template <class Visit>
void each_field(const Row& event, Visit visit) {
  for (const auto& [key, value] : event) {
    if (key.starts_with("fields.")) visit(key.substr(key.find('.') + 1), canonical(value));
  }
}

std::vector<Row> ctf_events(const std::string& printed) {
  std::vector<Row> events;
  for (const std::string& line : lines_of(printed)) {
    const std::vector<Token> tokens = tokens_of(line);
    auto at = std::ranges::find_if(tokens, [](const Token& token) { return token.is("{"); });
    Row event{{"time", tokens.at(1).text}, {"event", (at - 1)->text}};
    if (event["event"].find("_statedump_") != std::string::npos) continue;
    for (const char* prefix : {"", "", "fields."}) take_object(++at, prefix, event);
    event["cpu"] = event["cpu_id"];
    events.push_back(std::move(event));
  }
  return events;
}

void compare_ctf(const Row& ours, Row& theirs) {
  const std::string& name = ours.at("event");
  if (ours.contains("syscall") && ours.at("system") == "raw_syscalls") {
    const std::string way = name.starts_with("sys_enter") ? "entry_" : "exit_";
    EXPECT_THAT(theirs["event"], testing::EndsWith("syscall_" + way + ours.at("syscall")));
  } else if (ours.at("system") == "sched" || name.starts_with("irq_")) {
    EXPECT_EQ(theirs["event"], name);
  } else if (name.starts_with("softirq_")) {
    EXPECT_EQ(theirs["event"], "irq_" + name);
  }
  EXPECT_EQ(theirs["procname"], ours.at("comm"));
  each_field(ours, [&](std::string field, const std::string& value) {
    if (ours.at("system") == "sched" && field.ends_with("pid")) field[field.size() - 3] = 't';
    if (name == "print" && field == "buf") field = "msg";
    if (ours.at("system") == "block" && field == "rwbs") field = "rwbs_text";
    std::string& shown = theirs["fields." + field];
    if (ours.at("system") == "sched" && field.ends_with("prio")) {
      shown = std::to_string(std::stoi(shown) + 100);
    }
    EXPECT_EQ(canonical(shown), value) << field;
  });
}

// "  NAME-TID  [CPU]  SECONDS: EVENT:   TEXT"
std::vector<Row> dat_events(const std::string& printed) {
  std::vector<Row> events;
  for (const std::string& line : lines_of(printed)) {
    const size_t cpu = line.find(" [00");
    if (cpu == std::string::npos) continue;
    const size_t time_end = line.find(": ", cpu);
    const size_t name_end = line.find(':', time_end + 1);
    std::string time = line.substr(cpu + 6, time_end - cpu - 6);
    std::erase(time, '.');
    events.push_back({{"tid", std::to_string(std::stoi(line.substr(line.rfind('-', cpu) + 1)))},
                      {"cpu", line.substr(cpu + 2, 3)},
                      {"time", time},
                      {"event", line.substr(time_end + 2, name_end - time_end - 2)},
                      {"text", line.substr(name_end + 1)}});
  }
  return events;
}

std::string trimmed(std::string text) {
  text.erase(0, text.find_first_not_of(' '));
  return text.erase(text.find_last_not_of(' ') + 1);
}

void compare_dat(const Row& ours, Row& theirs) {
  EXPECT_EQ(theirs["event"], ours.at("event"));
  const std::string& text = ours.at("text");
  // trace-cmd prints these in a way of its own, or makes up the address of a page.
  if (ours.at("event").starts_with("func") || text.find("page=?") != std::string::npos) return;
  if (theirs["text"].find("[FAILED TO PARSE]") != std::string::npos) {
    // Both then list the fields, and trace-cmd gives some in hexadecimal.
    const std::vector<Token> listed =
        tokens_of(theirs["text"].substr(theirs["text"].find(']') + 1));
    for (size_t at = 0; at + 1 < listed.size(); at += 2) {
      EXPECT_EQ(canonical(listed[at + 1].text), canonical(ours.at("fields." + listed[at].text)));
    }
    return;
  }
  // It passes on control characters, and bytes that are not UTF-8.
  if (printable(theirs["text"]) != theirs["text"] || text.find('\n') != std::string::npos) return;
  EXPECT_EQ(trimmed(theirs["text"]), trimmed(text));
}

// Field numbers from Perfetto's ftrace_event.proto and the messages that it names.
const std::map<std::string, std::pair<std::string, Words>>& perfetto_schema() {
  static const std::map<std::string, std::pair<std::string, Words>> schema = {
      {"print", {"3", {"ip", "buf"}}},
      {"sched_switch",
       {"4",
        {"prev_comm", "prev_pid", "prev_prio", "prev_state", "next_comm", "next_pid",
         "next_prio"}}},
      {"sched_wakeup", {"17", {"comm", "pid", "prio", "success", "target_cpu"}}},
      {"sched_waking", {"20", {"comm", "pid", "prio", "success", "target_cpu"}}},
      {"softirq_entry", {"24", {"vec"}}},
      {"irq_handler_entry", {"36", {"irq", "name"}}},
      {"irq_handler_exit", {"37", {"irq", "ret"}}},
      {"sched_process_exec", {"237", {"filename", "pid", "old_pid"}}},
      {"sys_enter", {"329", {"id", "args"}}},
      {"sys_exit", {"330", {"id", "ret"}}},
      {"funcgraph_entry", {"437", {"depth", "func"}}}};
  return schema;
}

// protoc shows a string as a message if its bytes can be read as one.
constexpr std::string_view kUnreadable = "(shown as a message)";

struct Proto {
  std::string number;
  std::string value;
  std::vector<Proto> members;
};

std::vector<Proto> take_protos(Cursor& at, Cursor end) {
  std::vector<Proto> all;
  for (; at != end && !at->is("}"); ++at) {
    Proto& proto = all.emplace_back(Proto{at->text, (at + 1)->text, {}});
    if (!(++at)->is("{")) continue;
    proto.value = kUnreadable;
    proto.members = take_protos(++at, end);
  }
  return all;
}

Row perfetto_event(const Proto& message, const std::string& cpu) {
  const Proto& body = message.members.at(2);
  Row event{{"cpu", cpu},
            {"time", message.members[0].value},
            {"tid", message.members[1].value},
            {"number", body.number}};
  const auto add = [&](const std::string& key, const std::string& value) {
    event[key] += (event[key].empty() ? "" : ",") + value;
  };
  for (const Proto& member : body.members) {
    if (body.number != "327") {
      add(member.number, member.value);
    } else if (member.number == "1") {
      event["event"] = member.value;
    } else {
      const std::string& name = member.members.at(0).value;
      add("fields." + name.substr(0, name.find('[')), member.members.at(1).value);
    }
  }
  return event;
}

std::vector<Row> perfetto_events(const std::string& printed) {
  const std::vector<Token> tokens = tokens_of(printed);
  auto at = tokens.begin();
  std::vector<Row> events;
  for (const Proto& packet : take_protos(at, tokens.end())) {
    const Proto& bundle = packet.members.back();
    if (bundle.number != "1") continue;
    for (const Proto& member : bundle.members) {
      if (member.number == "2") events.push_back(perfetto_event(member, bundle.members[0].value));
    }
  }
  return events;
}

void compare_perfetto(const Row& ours, Row& theirs) {
  const auto expect_value = [&](const std::string& key, const std::string& value) {
    EXPECT_THAT(canonical(theirs[key]), testing::AnyOf(value, kUnreadable)) << key;
  };
  const auto known = perfetto_schema().find(ours.at("event"));
  if (theirs["number"] == "327") {
    EXPECT_THAT(theirs["event"], testing::AnyOf(testing::EndsWith(ours.at("event")), kUnreadable));
    EXPECT_TRUE(known == perfetto_schema().end() || theirs["event"].starts_with("compat_"));
    const std::string unnamed = "fields." + std::string(kUnreadable);
    each_field(ours, [&](const std::string& field, const std::string& value) {
      if (theirs.contains("fields." + field) || !theirs.contains(unnamed)) {
        expect_value("fields." + field, value);
      }
    });
  } else if (known != perfetto_schema().end()) {
    const auto& [number, fields] = known->second;
    EXPECT_EQ(theirs["number"], number);
    for (size_t at = 0; at < fields.size(); ++at) {
      const auto value = ours.find("fields." + fields[at]);
      if (value != ours.end()) expect_value(std::to_string(at + 1), canonical(value->second));
    }
  }
}

}  // namespace

std::vector<Row> report_rows(const std::string& path, const std::string& type,
                             const Words& options) {
  Words words = {"report", "--json", path};
  words.insert(words.end(), options.begin(), options.end());
  const Outcome outcome = run_boardtap(words);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  std::vector<Row> rows;
  for (const std::string& line : lines_of(outcome.out)) {
    const std::vector<Token> tokens = tokens_of(line);
    auto at = tokens.begin() + 1;
    Row row;
    take_object(at, "", row);
    if (row["type"] == type) rows.push_back(std::move(row));
  }
  return rows;
}

Words columns(const std::vector<Row>& rows, const Words& keys) {
  Words lines;
  for (const Row& row : rows) {
    std::string& line = lines.emplace_back();
    for (const std::string& key : keys) line += (line.empty() ? "" : " ") + row.at(key);
  }
  return lines;
}

Outcome read_export(const std::string& path, const std::string& format, const Words& options) {
  const std::string made = path + "." + format;
  Words words = {"export", "--format", format, "--force", path, "-o", made};
  words.insert(words.end(), options.begin(), options.end());
  const Outcome exported = run_boardtap(words);
  EXPECT_EQ(exported.status, 0) << exported.err;
  Words reader = {"protoc", "--decode_raw"};
  if (format == "ctf") reader = {"babeltrace2", "--clock-cycles", "--no-delta", made};
  if (format == "trace-dat") reader = {"trace-cmd", "report", "-N", "-t", "-i", made};
  Outcome read = Job(reader, {.input = format == "perfetto" ? file_text(made) : ""}).finish();
  EXPECT_EQ(read.status, 0) << reader.front() << ": " << read.err;
  return read;
}

void expect_exports_agree(const std::string& path) {
  std::vector<Row> ours = report_rows(path, "event");
  ASSERT_FALSE(ours.empty());
  sort_by_cpu(ours);
  expect_alike("babeltrace2", ours, ctf_events(read_export(path, "ctf").out), compare_ctf);
  expect_alike("trace-cmd", ours, dat_events(read_export(path, "trace-dat").out), compare_dat);
  expect_alike("protoc", ours, perfetto_events(read_export(path, "perfetto").out),
               compare_perfetto);
}

}  // namespace boardtap::test
