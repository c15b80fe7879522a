// Writes the variables of a probe on system calls, over the functions of library/system_calls.stp.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <map>
#include <tuple>

#include "probes/call_set.h"
#include "wire/runtime/call_text.h"

namespace boardtap::probes {
namespace {

using arch::CallParameter;
using arch::SystemCall;
using Kind = wire::CallArgument::Kind;

// The fields of the number that says what to read. It starts with a bit for each word in each slot.
constexpr int64_t kWordBits = (1 << wire::kCallWords) - 1;
constexpr int64_t kSocketPath = int64_t{1} << 30;
constexpr int64_t kAddressSize = int64_t{1} << 31;
constexpr int64_t kArgumentList = int64_t{1} << 32;
constexpr int64_t kLongData = int64_t{1} << 33;
constexpr int64_t kOnlyIfFailed = int64_t{1} << 34;
constexpr int kWordsAt = 35;
constexpr int kTextLimitAt = 41;

// The 8-byte fetch arguments that the numbers of a call leave for its strings.
constexpr int kTextFetches = 72;

// These stand for what only the whole group decides.
constexpr std::string_view kReads = "READS";
constexpr std::string_view kName = "NAME";
constexpr std::string_view kFormat = "FORMAT";

int64_t pointer_bit(wire::CallSlot slot, uint32_t word) {
  return int64_t{1} << (slot * wire::kCallWords + word);
}

int64_t argument_reads(const wire::CallDescription& call, size_t argument, bool at_return) {
  const wire::CallArgument& described = call.arguments[argument];
  const Kind kind = described.kind;
  if (wire::is_written_by_call(kind) && !at_return) return 0;
  const wire::ArgumentSlots slots = wire::slots_of(call, argument);
  int64_t reads = slots.bytes ? pointer_bit(*slots.bytes, described.word) : 0;
  const bool has_size = kind == Kind::SocketAddressOut;
  if (slots.text) reads |= pointer_bit(*slots.text, described.word + (has_size ? 1 : 0));
  if (has_size) reads |= kAddressSize;
  if (kind == Kind::SocketAddress) reads |= kSocketPath;
  if (kind == Kind::Arguments) reads |= kArgumentList;
  if (kind == Kind::StatOut || kind == Kind::StatxOut) reads |= kLongData;
  return reads;
}

int64_t words_of(const SystemCall& call) {
  if (call.parameters.empty()) return 0;
  const wire::CallArgument& last = call.parameters.back().argument;
  const int count = last.word + (last.kind == Kind::Wide && call.is_32_bit ? 2 : 1);
  return ((int64_t{1} << count) - 1) << kWordsAt;
}

// Leaves of `reads` what this kernel can do. ftrace makes every read for every call, and has room
// for few.
int64_t within_reach(int64_t reads, const wire::Features& features) {
  if (!features.map_arguments) reads &= ~kArgumentList;
  if (features.bpf) return reads;
  int64_t text_words = 0;
  for (const wire::CallSlot slot : {wire::kFirstText, wire::kSecondText, wire::kThirdText}) {
    text_words |= reads >> slot * wire::kCallWords & kWordBits;
  }
  for (const wire::CallSlot slot : {wire::kData, wire::kAddress}) {
    const int64_t field = kWordBits << slot * wire::kCallWords;
    if (std::popcount(static_cast<uint64_t>(reads & field)) > 1) {
      reads &= ~field | pointer_bit(slot, 1);
    }
  }
  // The fifth word holds a pointer only in a few calls, where it is not the first string.
  constexpr int kFewWords = 3;
  if (std::popcount(static_cast<uint64_t>(text_words)) > kFewWords) {
    text_words &= 0xf;
    for (const wire::CallSlot slot : {wire::kFirstText, wire::kSecondText, wire::kThirdText}) {
      reads &= ~(pointer_bit(slot, 4) | pointer_bit(slot, 5));
    }
  }
  const int64_t words = std::max(std::popcount(static_cast<uint64_t>(text_words)), 1);
  return (reads & ~(kSocketPath | kAddressSize | kLongData)) | (kTextFetches / words - 2) * 8
                                                                   << kTextLimitAt;
}

struct Variable {
  std::string code;
  bool yields = false;
  int64_t reads = 0;
  bool loops = false;  // Such calls get a handler of their own, so that the rest need not be split.
  bool operator<(const Variable& other) const {
    return std::tie(code, yields, loops) < std::tie(other.code, other.yields, other.loops);
  }
};

using Variables = std::map<std::string, Variable>;

std::string word(uint32_t number) {
  return fmt::format("__register({})", number == 0 ? uint32_t{kFirstArgument} : number);
}

std::string_view without_suffix(std::string_view name, std::string_view suffix) {
  return name.ends_with(suffix) ? name.substr(0, name.size() - suffix.size()) : name;
}

// The variables of one call. `call` is null for a number that the table lacks.
class Describer {
 public:
  Describer(const CallSet& set, const SystemCall* call, arch::Cpu cpu)
      : set_(set), call_(call), cpu_(cpu) {}

  Variables describe() && {
    all_["name"] = {std::string(kName)};
    all_["syscall_nr"] = {"__call_own_number()", set_.family != "syscall_any"};
    const int64_t reads = call_ != nullptr ? reads_of(*call_, set_.is_return) | words_of(*call_)
                                           : kWordBits << kWordsAt;
    all_["__call_reads"] = {std::string(kReads), false, reads,
                            (within_reach(reads, set_.features) & kArgumentList) != 0};
    if (set_.is_return) add_result();
    if (set_.family == "syscall_any") return std::move(all_);
    add("argstr", {fmt::format("__call_shown(-1, {})", kReads), false, reads});
    for (size_t i = 0; call_ != nullptr && i < call_->parameters.size(); i++) add_parameter(i);
    return std::move(all_);
  }

 private:
  void add_result() {
    all_["retval"] = all_["$return"] = {"__register(0)"};
    all_["retstr"] = {fmt::format("__call_result({})", kFormat)};
  }

  void add(const std::string& name, Variable variable) {
    variable.yields |= set_.is_return;
    if (set_.is_return && call_ != nullptr && call_->replaces_registers) {
      variable.code = fmt::format("@entry({})", variable.code);
    }
    all_.emplace(name, std::move(variable));
  }

  // Where the native and compat ABIs allow, it is the same text for both, so that they share a
  // handler.
  std::string number(const CallParameter& parameter) const {
    const wire::CallArgument& argument = parameter.argument;
    std::string low = word(argument.word);
    switch (argument.kind) {
      case Kind::Wide:
        if (!call_->is_32_bit) return low;
        return fmt::format("({} | {} << 32)", low, word(argument.word + 1));
      case Kind::Long:
        return fmt::format("__call_long({})", low);
      case Kind::Named:
      case Kind::Int:
        if (!parameter.is_unsigned) return fmt::format("({} << 32 >> 32)", low);
        [[fallthrough]];
      case Kind::Unsigned:
      case Kind::Mode:
      case Kind::CreationMode:
        return arch::traits(cpu_).word_size == sizeof(int32_t)
                   ? low
                   : fmt::format("({} & 0xffffffff)", low);
      default:
        return low;
    }
  }

  void add_parameter(size_t index) {
    const CallParameter& parameter = call_->parameters[index];
    const Kind kind = parameter.argument.kind;
    const Variable value{number(parameter)};
    const int64_t reads = argument_reads(arch::describe(*call_), index, set_.is_return);
    const Variable text{fmt::format("__call_shown({}, {})", index, kReads),
                        reads == 0 && kind != Kind::Named, reads | words_of(*call_)};
    for (const std::string_view name : parameter.names) {
      const std::string stem(without_suffix(without_suffix(name, "_uaddr"), "_str"));
      if (name.starts_with('$')) {
        add(std::string(name), value);
        continue;
      }
      add("$" + stem, value);
      if (kind == Kind::String) {
        add_string(std::string(name), stem, value);
      } else {
        const bool is_text =
            (kind == Kind::Buffer || kind == Kind::Arguments) && !name.ends_with("_uaddr");
        add(std::string(name), is_text ? text : value);
        add(stem + "_str", text);
      }
    }
    if (parameter.names[0] == "pgoffset") add("offset", {fmt::format("({} << 12)", value.code)});
    if (parameter.names[0] == "sig") add("sig_name", text);
    if (kind != Kind::SocketAddress) return;
    int part = 0;
    for (const char* name : {"uaddr_af", "uaddr_ip", "uaddr_ip_port"}) {
      add(name, {fmt::format("__call_address_part({}, {})", text.code, part++), false, text.reads});
    }
  }

  void add_string(const std::string& name, const std::string& stem, const Variable& pointer) {
    const Variable quoted{fmt::format("__call_quoted({})", pointer.code)};
    add(name, quoted);
    add(name + "_unquoted", {fmt::format("__call_unquoted({})", pointer.code)});
    add(stem + "_uaddr", pointer);
    if (name != stem) add(stem, {pointer.code, true});
  }

  const CallSet& set_;
  const SystemCall* call_;
  arch::Cpu cpu_;
  Variables all_;
};

void replace(std::string& text, std::string_view from, const std::string& to) {
  if (const size_t at = text.find(from); at != std::string::npos) text.replace(at, from.size(), to);
}

// As return_str() takes it.
std::string result_format(const CallSet& set) {
  std::string choices;
  for (const SystemCall* call : set.calls) {
    if (call->result != Kind::Hex && call->result != Kind::Mode) continue;
    choices += fmt::format("__register({}) == {} ? {} : ", uint32_t{kCallKey}, call->key,
                           call->result == Kind::Hex ? 2 : 3);
  }
  return choices + "1";
}

std::vector<lang::Binding> bindings_of(const CallSet& set, const Variables& variables) {
  const std::string function = site_for(set).wire.value_or(wire::Site()).function;
  const std::string name = function.empty()
                               ? fmt::format("__call_name(__register({}))", uint32_t{kCallKey})
                               : lang::string_literal(function.substr(sizeof "sys_" - 1));
  std::vector<lang::Binding> bindings;
  for (const auto& [spelling, variable] : variables) {
    std::string code = variable.code;
    replace(code, kName, name);
    replace(code, kFormat, result_format(set));
    replace(code, kReads, std::to_string(within_reach(variable.reads, set.features)));
    bindings.push_back({spelling, std::move(code), variable.yields});
  }
  return bindings;
}

}  // namespace

int64_t reads_of(const SystemCall& call, bool at_return) {
  const wire::CallDescription described = arch::describe(call);
  int64_t reads = 0;
  for (size_t i = 0; i < call.parameters.size(); i++)
    reads |= argument_reads(described, i, at_return);
  return reads != 0 && at_return && call.replaces_registers ? reads | kOnlyIfFailed : reads;
}

std::vector<CallGroup> group_calls(const CallSet& set, const std::vector<std::string>* names,
                                   arch::Cpu cpu) {
  std::vector<const SystemCall*> calls = set.calls;
  if (set.with_unknown) calls.push_back(nullptr);
  std::map<Variables, size_t> group_of;
  std::vector<std::pair<CallSet, Variables>> found;
  for (const SystemCall* call : calls) {
    Variables variables = Describer(set, call, cpu).describe();
    std::erase_if(variables, [&](const auto& variable) {
      return names != nullptr && std::ranges::find(*names, variable.first) == names->end();
    });
    const auto [at, is_new] = group_of.emplace(variables, found.size());
    if (is_new)
      found.emplace_back(CallSet{set.family, set.is_return, {}, false, set.features}, variables);
    auto& [members, shared] = found[at->second];
    for (const auto& [name, variable] : variables) shared[name].reads |= variable.reads;
    members.with_unknown |= call == nullptr;
    if (call != nullptr) members.calls.push_back(call);
  }
  std::vector<CallGroup> groups;
  groups.reserve(found.size());
  for (const auto& [members, shared] : found) {
    groups.push_back({members, bindings_of(members, shared)});
  }
  return groups;
}

}  // namespace boardtap::probes
