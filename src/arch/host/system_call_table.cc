#include "arch/host/system_call_table.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <span>
#include <stdexcept>
#include <string>

#include "arch/host/cpu.h"
#include "base/parse.h"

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

// Each line's words, with those of the indented lines after it.
std::vector<Words> entries_of(std::string_view text) {
  std::vector<Words> entries;
  for (const std::string_view line : split_words(text, "\n")) {
    if (line.starts_with('#')) continue;
    if (!line.starts_with(' ')) entries.emplace_back();
    for (const std::string_view word : split_words(line, " ")) entries.back().push_back(word);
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
  return word.substr(0, word.find_first_of("=<!^:@"));
}

std::string_view first_part(std::string_view word) {
  return word.substr(0, word.find_first_of("=<!^:@"));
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

std::vector<CallParameter> parameters_of(const Words& words, const Architecture& abi,
                                         bool is_time64) {
  std::vector<CallParameter> parameters;
  uint8_t word = 0;
  for (const std::string_view text : words) {
    const std::string_view set = part_after(text, '=');
    const std::string_view letter = part_after(text, ':');
    Kind kind = !set.empty() ? Kind::Named : letter.empty() ? Kind::Int : Kind(letter[0]);
    if (is_time64 && kind == Kind::Timespec) kind = Kind::Timespec64;
    if (is_time64 && kind == Kind::TimespecOut) kind = Kind::Timespec64Out;
    const bool is_pair = letter == "h" || (kind == Kind::Wide && abi.word_size < sizeof(int64_t));
    if (is_pair && kind == Kind::Wide && abi.system_call.aligns_pairs) word += word % 2;
    parameters.push_back(
        {split_words(first_part(text), "|"),
         {is_pair ? Kind::Wide : kind, word, set.empty() ? uint8_t{0} : set_number(set)},
         letter == "u"});
    word += is_pair ? 2 : 1;
  }
  return parameters;
}

std::map<std::string_view, int64_t> numbers_of(const Architecture& abi) {
  std::map<std::string_view, int64_t> numbers;
  int64_t next = 0;
  for (const Words& line : entries_of(host_traits(abi).system_call_numbers)) {
    for (const std::string_view word : line) {
      if (const std::string_view given = part_after(word, '='); !given.empty())
        next = number_of(given);
      numbers[word.substr(0, word.find('='))] = next++;
    }
  }
  return numbers;
}

void add_calls(std::vector<SystemCall>& calls, const Architecture& abi, int64_t first_key) {
  std::map<std::string_view, int64_t> numbers = numbers_of(abi);
  Words arguments;
  for (const Words& entry : entries_of(kCalls)) {
    if (entry.back() != "\"") arguments.assign(entry.begin() + 1, entry.end());
    const std::string_view call = entry[0];
    const auto numbered = numbers.extract(call.substr(0, call.find_first_of("=<!^:")));
    if (!numbered) continue;
    const int64_t number = numbered.mapped();
    const std::string_view renamed = part_after(call, '=');
    const std::string_view result = part_after(call, ':');
    calls.push_back({.key = static_cast<int32_t>(first_key + number),
                     .name = first_part(call),
                     .script_name = renamed.empty() ? first_part(call) : renamed,
                     .older_name = part_after(call, '<'),
                     .is_32_bit = abi.word_size == sizeof(int32_t),
                     .never_returns = call.ends_with('!'),
                     .replaces_registers = call.ends_with('^'),
                     .result = result.empty() ? Kind::Long : Kind(result[0]),
                     .parameters = parameters_of(arguments, abi,
                                                 number >= kFirstTime64 && number <= kLastTime64)});
  }
  if (!numbers.empty())
    throw std::logic_error("no system call named " + std::string(numbers.begin()->first));
}

}  // namespace

const std::vector<SystemCall>& system_calls(Cpu cpu) {
  static const auto tables = [] {
    std::map<Cpu, std::vector<SystemCall>> all{{Cpu::Other, {}}};
    for (const Architecture* each : architectures()) {
      std::vector<SystemCall>& calls = all[each->cpu];
      add_calls(calls, *each, 0);
      if (const Architecture* compat = architecture(each->compat))
        add_calls(calls, *compat, wire::kCompatCall);
      std::ranges::sort(calls, {}, &SystemCall::key);
    }
    return all;
  }();
  const auto found = tables.find(cpu);
  return found != tables.end() ? found->second : tables.at(Cpu::Other);
}

std::vector<SystemCall> all_system_calls() {
  std::vector<SystemCall> all;
  for (const Architecture* cpu : architectures()) {
    std::ranges::copy(system_calls(cpu->cpu), std::back_inserter(all));
  }
  return all;
}

std::optional<std::string_view> replacement_system_call(Cpu cpu, std::string_view call) {
  if (cpu == Cpu::Other) return std::nullopt;
  for (const std::string_view word : split_words(host_traits(cpu).replaced_calls, " \n")) {
    if (first_part(word) == call) return part_after(word, '=');
  }
  return std::nullopt;
}

const SystemCall* find_system_call(Cpu cpu, int64_t key) {
  const std::vector<SystemCall>& calls = system_calls(cpu);
  const auto found = std::ranges::lower_bound(calls, key, {}, &SystemCall::key);
  return found != calls.end() && found->key == key ? &*found : nullptr;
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
