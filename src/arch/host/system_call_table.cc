#include "arch/host/system_call_table.h"

#include <algorithm>
#include <cstdlib>
#include <span>
#include <stdexcept>
#include <string>

namespace boardtap::arch {
namespace {

using Kind = wire::CallArgument::Kind;
using Words = std::vector<std::string_view>;

constexpr std::string_view kCalls =
#include "host/system_calls.txt.inc"
    ;
constexpr std::string_view kConstants =
#include "host/named_constants.txt.inc"
    ;

// These repeat older calls with times of 64 bits.
constexpr int64_t kFirstTime64 = 403;
constexpr int64_t kLastTime64 = 423;

Words split(std::string_view text, char separator) {
  Words parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

// Each line's words, with those of the indented lines after it.
std::vector<Words> entries_of(std::string_view text) {
  std::vector<Words> entries;
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with('#')) continue;
    if (!line.starts_with(' ')) entries.emplace_back();
    for (const std::string_view word : split(line, ' ')) entries.back().push_back(word);
  }
  return entries;
}

int64_t number_of(std::string_view text) {
  return std::strtoll(std::string(text).c_str(), nullptr, 0);
}

// What follows `mark` in `word`, up to the next mark.
std::string_view part_after(std::string_view word, char mark) {
  const size_t at = word.find(mark);
  if (at == std::string_view::npos) return {};
  word.remove_prefix(at + 1);
  return word.substr(0, word.find_first_of("=<!^:"));
}

std::string_view first_part(std::string_view word) {
  return word.substr(0, word.find_first_of("=<!^:"));
}

std::vector<wire::NamedConstant> constants_of(const Words& entry) {
  std::vector<wire::NamedConstant> constants;
  uint32_t mask = 0;  // 0 among bits.
  uint32_t next = 0;
  for (const std::string_view word : std::span(entry).subspan(1)) {
    const std::string_view name = first_part(word);
    const std::string_view given = part_after(word, '=');
    const uint32_t value = given.empty() ? next : static_cast<uint32_t>(number_of(given));
    if (name == "choice" || name == "field" || name == "bits") {
      mask = name == "choice" ? UINT32_MAX : name == "field" ? value : 0;
      continue;
    }
    constants.push_back({mask != 0 ? mask : value, value, std::string(name)});
    next = mask != 0 ? value + 1 : value * 2;
  }
  return constants;
}

uint8_t set_number(std::string_view name) {
  static const std::vector<Words> sets = entries_of(kConstants);
  const auto found = std::ranges::find(sets, name, [](const Words& set) { return set[0]; });
  if (found == sets.end()) throw std::logic_error("no constants named " + std::string(name));
  return static_cast<uint8_t>(found - sets.begin());
}

std::vector<CallParameter> parameters_of(const Words& words, bool is_32_bit, bool is_time64) {
  std::vector<CallParameter> parameters;
  uint8_t word = 0;
  for (const std::string_view text : words) {
    const std::string_view set = part_after(text, '=');
    const std::string_view letter = part_after(text, ':');
    Kind kind = !set.empty() ? Kind::Named : letter.empty() ? Kind::Int : Kind(letter[0]);
    if (is_time64 && kind == Kind::Timespec) kind = Kind::Timespec64;
    if (is_time64 && kind == Kind::TimespecOut) kind = Kind::Timespec64Out;
    const bool is_pair = letter == "h" || (kind == Kind::Wide && is_32_bit);
    if (is_pair && kind == Kind::Wide) word += word % 2;  // The EABI starts a pair at r0, r2 or r4.
    parameters.push_back(
        {split(first_part(text), '|'),
         {is_pair ? Kind::Wide : kind, word, set.empty() ? uint8_t{0} : set_number(set)},
         letter == "u"});
    word += is_pair ? 2 : 1;
  }
  return parameters;
}

void add_calls(std::vector<SystemCall>& calls, Abi abi, int64_t first_key) {
  Words arguments;
  for (const Words& entry : entries_of(kCalls)) {
    if (entry.back() != "\"") arguments.assign(entry.begin() + 3, entry.end());
    const bool is_32_bit = abi == Abi::Arm;
    const std::string_view digits = entry[is_32_bit ? 0 : 1];
    if (digits == "-") continue;
    const int64_t number = number_of(digits);
    const std::string_view call = entry[2];
    const std::string_view renamed = part_after(call, '=');
    const std::string_view result = part_after(call, ':');
    calls.push_back({.key = static_cast<int32_t>(first_key + number),
                     .name = first_part(call),
                     .script_name = renamed.empty() ? first_part(call) : renamed,
                     .older_name = part_after(call, '<'),
                     .is_32_bit = is_32_bit,
                     .never_returns = call.ends_with('!'),
                     .replaces_registers = call.ends_with('^'),
                     .result = result.empty() ? Kind::Long : Kind(result[0]),
                     .parameters = parameters_of(arguments, is_32_bit,
                                                 number >= kFirstTime64 && number <= kLastTime64)});
  }
}

std::vector<SystemCall> calls_of(Cpu cpu) {
  std::vector<SystemCall> calls;
  if (cpu == Cpu::Arm64) add_calls(calls, Abi::Arm64, 0);
  add_calls(calls, Abi::Arm, cpu == Cpu::Arm64 ? wire::kCompatCall : 0);
  std::ranges::sort(calls, {}, &SystemCall::key);
  return calls;
}

}  // namespace

const std::vector<SystemCall>& system_calls(Cpu cpu) {
  if (cpu == Cpu::Arm) {
    static const std::vector<SystemCall> calls = calls_of(cpu);
    return calls;
  }
  if (cpu == Cpu::Arm64) {
    static const std::vector<SystemCall> calls = calls_of(cpu);
    return calls;
  }
  static const std::vector<SystemCall> none;
  return none;
}

const SystemCall* find_system_call(Cpu cpu, int64_t key) {
  const std::vector<SystemCall>& calls = system_calls(cpu);
  const auto found = std::ranges::lower_bound(calls, key, {}, &SystemCall::key);
  return found != calls.end() && found->key == key ? &*found : nullptr;
}

std::string_view system_call_name(Abi abi, int64_t number) {
  if (number >= wire::kCompatCall) return {};
  const SystemCall* call = find_system_call(abi == Abi::Arm ? Cpu::Arm : Cpu::Arm64, number);
  return call != nullptr ? call->name : std::string_view();
}

wire::CallDescription describe(const SystemCall& call) {
  wire::CallDescription described{call.key, std::string(call.script_name), call.is_32_bit,
                                  call.result};
  for (const CallParameter& each : call.parameters) described.arguments.push_back(each.argument);
  return described;
}

wire::CallTable call_table(Cpu cpu) {
  wire::CallTable table;
  for (const SystemCall& call : system_calls(cpu)) table.calls.push_back(describe(call));
  for (const Words& entry : entries_of(kConstants)) table.constants.push_back(constants_of(entry));
  return table;
}

}  // namespace boardtap::arch
