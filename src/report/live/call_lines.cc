#include "report/live/call_lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "arch/host/system_call_table.h"
#include "report/text.h"
#include "wire/runtime/errno_names.h"

namespace boardtap::report {
namespace {

using Kind = wire::CallArgument::Kind;

constexpr int64_t kLastError = 4095;

bool has_failed(const SeenCall& call) {
  return call.duration && call.record.result < 0 && call.record.result >= -kLastError;
}

// ARM numbers its errors as every workstation does. A program never sees those that restart a call.
std::pair<std::string, std::string> error_of(const SeenCall& call) {
  const int number = static_cast<int>(-call.record.result);
  const std::string name(wire::errno_name(static_cast<uint64_t>(number)));
  if (const char* meaning = ::strerrordesc_np(number)) return {name, meaning};
  if (name.starts_with("ERESTART")) return {name, "Interrupted by a signal"};
  return {name.empty() ? fmt::format("E{}", number) : name, "Unknown error"};
}

std::string result_text(const SeenCall& call, Kind kind) {
  if (!call.duration) return "?";
  if (has_failed(call)) {
    const auto [name, meaning] = error_of(call);
    return fmt::format("{} {} ({})",
                       name.starts_with("ERESTART") && name != "ERESTART" ? "?" : "-1", name,
                       meaning);
  }
  const auto bits = static_cast<uint64_t>(call.record.result);
  return kind == Kind::Hex    ? fmt::format("{:#x}", bits)
         : kind == Kind::Mode ? fmt::format("0{:02o}", bits)
                              : std::to_string(call.record.result);
}

// A string that was read whole, or else the argument's number.
std::string json_argument(const wire::CallDescription& call, size_t index, const SeenCall& seen,
                          bool is_unsigned) {
  const wire::CallValues values = seen.record.values();
  const Kind kind = call.arguments[index].kind;
  const auto slot = wire::slots_of(call, index).text;
  const std::string_view text = slot ? values.slots[*slot] : "";
  if (text.starts_with('=') && kind == Kind::String) return json_string(text.substr(1));
  if (text.starts_with('=') && kind == Kind::StringOut && values.result >= 0) {
    return json_string(text.substr(1, values.result));
  }
  const int64_t value = wire::argument_value(call, index, values);
  if (is_unsigned) return std::to_string(static_cast<uint32_t>(value));
  const bool is_signed =
      kind == Kind::Long || kind == Kind::Int || kind == Kind::Named || kind == Kind::Wide;
  return is_signed ? std::to_string(value) : std::to_string(static_cast<uint64_t>(value));
}

}  // namespace

CallLines::CallLines(arch::Cpu cpu, bool json)
    : cpu_(cpu), json_(json), table_(arch::call_table(cpu)) {}

std::string CallLines::name_of(int64_t key) const {
  const arch::SystemCall* call = arch::find_system_call(cpu_, key);
  return call != nullptr ? std::string(call->name) : wire::unknown_call_name(key);
}

wire::CallDescription CallLines::described(int64_t key) const {
  if (const wire::CallDescription* call = wire::find_call(table_, key)) return *call;
  wire::CallDescription unknown{.is_32_bit = arch::traits(cpu_).word_size == sizeof(int32_t) ||
                                             key >= wire::kCompatCall};
  for (uint8_t word = 0; word < wire::kCallWords; word++)
    unknown.arguments.push_back({Kind::Hex, word});
  return unknown;
}

std::string CallLines::line(const SeenCall& call, uint64_t start) const {
  if (json_) return json_line(call);
  const CallRecord& record = call.record;
  const wire::CallDescription description = described(record.key);
  const auto in_seconds = [](uint64_t span) {
    return fmt::format("{}.{:06}", span / 1'000'000'000, span / 1000 % 1'000'000);
  };
  const arch::SystemCall* known = arch::find_system_call(cpu_, record.key);
  const bool goes_on = !call.duration && (known == nullptr || !known->never_returns);
  return fmt::format(
      "{:>10} {}/{} {}{}({}) {}{}\n", in_seconds(record.time - std::min(start, record.time)),
      printable(record.command), record.tid, call.was_announced ? "<resumed> " : "",
      name_of(record.key), wire::arguments_text(table_, description, record.values()),
      goes_on ? "<unfinished>" : "= " + result_text(call, description.result),
      call.duration ? " <" + in_seconds(*call.duration) + ">" : "");
}

std::string CallLines::json_line(const SeenCall& call) const {
  const CallRecord& record = call.record;
  const wire::CallDescription description = described(record.key);
  const arch::SystemCall* known = arch::find_system_call(cpu_, record.key);
  std::string arguments;
  for (size_t i = 0; i < description.arguments.size(); i++) {
    std::string_view name = known != nullptr ? known->parameters[i].names[0] : "";
    for (const std::string_view suffix : {"_uaddr", "_str"}) {
      if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
    }
    arguments += fmt::format(
        R"({}"{}":{})", i > 0 ? "," : "",
        name.empty() ? fmt::format("arg{}", i + 1) : std::string(name),
        json_argument(description, i, call, known != nullptr && known->parameters[i].is_unsigned));
  }
  return fmt::format(
      R"({{"time_ns":{},"pid":{},"tid":{},"command":{},"call":"{}","arguments":{{{}}},"text":{},)"
      R"("result":{},"error":{},"duration_ns":{}}})"
      "\n",
      record.time, record.pid, record.tid, json_string(record.command), name_of(record.key),
      arguments, json_string(wire::arguments_text(table_, description, record.values())),
      call.duration ? std::to_string(record.result) : "null",
      has_failed(call) ? json_string(error_of(call).first) : "null",
      call.duration ? std::to_string(*call.duration) : "null");
}

std::string CallLines::summary() const {
  std::vector<std::pair<std::string, CallTally>> rows(tallies_.begin(), tallies_.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second.total; });
  constexpr const char* kRow = "{:<24} {:>9} {:>8} {:>12} {:>12} {:>12}\n";
  std::string out =
      json_ ? "" : fmt::format(kRow, "CALL", "CALLS", "ERRORS", "TOTAL ms", "MEAN us", "MAX us");
  CallTally all;
  const auto add_row = [&](const std::string& name, const CallTally& tally) {
    const auto shown = [&](uint64_t span, double unit) {
      return tally.timed > 0 ? fmt::format("{:.3f}", static_cast<double>(span) / unit) : "-";
    };
    out += fmt::format(kRow, name, tally.calls, tally.errors, shown(tally.total, 1e6),
                       shown(tally.total / std::max<uint64_t>(tally.timed, 1), 1e3),
                       shown(tally.longest, 1e3));
  };
  for (const auto& [name, tally] : rows) {
    all.add(tally);
    if (json_) {
      out += fmt::format(R"({{"call":"{}","calls":{},"errors":{},"total_ns":{},"max_ns":{}}})"
                         "\n",
                         name, tally.calls, tally.errors, tally.total, tally.longest);
    } else {
      add_row(name, tally);
    }
  }
  if (!json_) add_row("total", all);
  return out;
}

}  // namespace boardtap::report
