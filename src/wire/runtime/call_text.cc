#include "wire/runtime/call_text.h"

#include <algorithm>
#include <charconv>

namespace boardtap::wire {
namespace {

using Kind = CallArgument::Kind;

constexpr uint32_t kCreates = 020000100;  // O_TMPFILE's own bit, and O_CREAT.
constexpr size_t kShownBytes = 32;
// A choice with no name, such as a descriptor, is shown in decimal if it is smaller than this.
constexpr uint32_t kSmall = 1 << 20;

bool is_one_of(Kind kind, std::string_view letters) {
  return letters.find(static_cast<char>(kind)) != std::string_view::npos;
}

std::string in_base(uint64_t value, int base, size_t least = 1) {
  char digits[24];
  std::string text(digits, std::to_chars(digits, std::end(digits), value, base).ptr);
  return text.insert(0, least - std::min(least, text.size()), '0');
}

std::string hex(uint64_t value) { return "0x" + in_base(value, 16); }
std::string octal(uint64_t value) { return "0" + in_base(value, 8, 2); }

std::string named(const std::vector<NamedConstant>& constants, uint32_t value) {
  std::string text;
  uint32_t left = value;
  uint32_t taken = 0;
  bool is_choice = true;
  for (const NamedConstant& constant : constants) {
    is_choice &= constant.mask == UINT32_MAX;
    if ((value & constant.mask) != constant.value || (taken & constant.mask) != 0) continue;
    text += (text.empty() ? "" : "|") + constant.name;
    taken |= constant.mask;
    left &= ~constant.mask;
  }
  if (text.empty() && (value == 0 || (is_choice && value + kSmall < 2 * kSmall))) {
    return std::to_string(static_cast<int32_t>(value));
  }
  return left == 0 ? text : text + (text.empty() ? "" : "|") + hex(left);
}

// The bytes that a probe has read at one pointer.
class Bytes {
 public:
  explicit Bytes(std::string_view words) {
    for (; words.size() >= 16; words.remove_prefix(16)) {
      uint64_t word = 0;
      std::from_chars(words.data(), words.data() + 16, word, 16);
      for (int shift = 0; shift < 64; shift += 8) all_ += static_cast<char>(word >> shift);
    }
  }

  std::string_view all() const { return all_; }
  bool has(size_t size) const { return all_.size() >= size; }

  uint64_t little(size_t at, size_t size) const {
    uint64_t value = 0;
    while (size-- > 0) value = value << 8 | static_cast<uint8_t>(all_[at + size]);
    return value;
  }
  int64_t integer(size_t at, size_t size) const {
    const uint64_t value = little(at, size);
    return size == 4 ? static_cast<int32_t>(value) : static_cast<int64_t>(value);
  }
  uint64_t network_short(size_t at) const { return little(at, 1) << 8 | little(at + 1, 1); }

 private:
  std::string all_;
};

std::string shown(std::string_view bytes, bool goes_on) {
  return quoted_bytes(bytes) + (goes_on ? "..." : "");
}

std::string buffer(const Bytes& bytes, uint64_t size) {
  const auto most = static_cast<size_t>(std::min<uint64_t>(size, kShownBytes));
  const std::string_view start = bytes.all().substr(0, most);
  return start.empty() && size > 0 ? "" : shown(start, start.size() < size);
}

std::string ip_version_6(const Bytes& bytes) {
  constexpr size_t kGroups = 8;
  const auto group = [&](size_t i) { return bytes.network_short(8 + 2 * i); };
  size_t gap = kGroups;
  size_t gap_size = 1;
  for (size_t i = 0, run = 0; i < kGroups; i++) {
    run = group(i) == 0 ? run + 1 : 0;
    if (run <= gap_size) continue;
    gap = i + 1 - run;
    gap_size = run;
  }
  std::string text;
  for (size_t i = 0; i < kGroups; i++) {
    if (i == gap) {
      text += "::";
      i += gap_size - 1;
    } else {
      text += (text.empty() || text.back() == ':' ? "" : ":") + in_base(group(i), 16);
    }
  }
  return text;
}

std::string local_address(const Bytes& bytes, std::string_view path, uint64_t size) {
  const auto length = static_cast<size_t>(std::min<uint64_t>(size, 110) - 2);
  std::string_view name = bytes.all().substr(2, length);
  if (name.starts_with('\0')) return "@" + shown(name.substr(1), name.size() < length);
  if (!path.empty()) return shown(path.substr(1, length), path[0] == '+');
  const size_t end = name.find('\0');
  return shown(name.substr(0, end), end == std::string_view::npos && name.size() < length);
}

std::string socket_address(const Bytes& bytes, std::string_view path, uint64_t size) {
  const auto holds = [&](size_t least) { return size >= least && bytes.has(least); };
  if (!holds(2)) return "";
  const uint64_t family = bytes.little(0, 2);
  const std::string port = ", " + std::to_string(bytes.network_short(2)) + "}";
  if (family == 1)
    return size == 2 ? "{AF_UNIX}" : "{AF_UNIX, " + local_address(bytes, path, size) + "}";
  if (family == 2 && holds(8)) {
    std::string text = "{AF_INET, ";
    for (size_t i = 4; i < 8; i++) text += (i > 4 ? "." : "") + std::to_string(bytes.little(i, 1));
    return text + port;
  }
  if (family == 10 && holds(24)) return "{AF_INET6, " + ip_version_6(bytes) + port;
  if (family == 16 && holds(12)) {
    return "{AF_NETLINK, pid=" + std::to_string(bytes.little(4, 4)) +
           ", groups=" + hex(bytes.little(8, 4)) + "}";
  }
  return family == 0 ? "{AF_UNSPEC}" : "{family " + std::to_string(family) + ", ...}";
}

// `fraction_size` is less than `size` where the rest of the field is padding.
std::string time(const Bytes& bytes, size_t size, size_t fraction_size, size_t digits) {
  if (!bytes.has(2 * size)) return "";
  const int64_t fraction = bytes.integer(size, fraction_size);
  const std::string text = in_base(fraction, 10, digits);
  const std::string seconds = "[" + std::to_string(bytes.integer(0, size));
  return seconds + (text.size() == digits ? "." + text : ", " + std::to_string(fraction)) + "]";
}

std::string file_status(const Bytes& bytes, size_t mode_at, size_t size_at) {
  if (!bytes.has(size_at + 8)) return "";
  return "{mode=" + octal(bytes.little(mode_at, 2)) +
         ", size=" + std::to_string(bytes.little(size_at, 8)) + ", ...}";
}

std::string signal_set(const Bytes& bytes) {
  std::string text;
  const uint64_t set = bytes.little(0, 8);
  const bool is_inverse = __builtin_popcountll(set) > 32;
  for (int number = 1; number <= 64; number++) {
    if ((set >> (number - 1) & 1) == (is_inverse ? 1 : 0)) continue;
    text += (text.empty() ? "" : " ") + std::to_string(number);
  }
  return (is_inverse ? "~[" : "[") + text + "]";
}

std::string wait_status(uint64_t status) {
  const std::string high = std::to_string(status >> 8 & 0xff) + "]";
  if (status == 0xffff) return "[continued]";
  if ((status & 0x7f) == 0x7f) return "[stopped by signal " + high;
  if ((status & 0x7f) == 0) return "[exited with " + high;
  return "[killed by signal " + std::to_string(status & 0x7f) + "]";
}

// Empty if it was not read.
std::string pointed_at(const CallDescription& call, size_t argument, const CallValues& values) {
  const Kind kind = call.arguments[argument].kind;
  if (is_written_by_call(kind) && values.result < 0) return "";
  const ArgumentSlots slots = slots_of(call, argument);
  const std::string_view text = slots.text ? values.slots[*slots.text] : "";
  const Bytes bytes(slots.bytes ? values.slots[*slots.bytes] : "");
  if (text.empty() && !bytes.has(8)) return "";
  const auto result = static_cast<uint64_t>(values.result);
  const uint64_t next =
      argument + 1 < call.arguments.size() ? argument_value(call, argument + 1, values) : 0;
  const size_t word = call.is_32_bit ? 4 : 8;
  switch (kind) {
    case Kind::String:
      return shown(text.substr(1), text[0] == '+');
    case Kind::StringOut:
      return shown(text.substr(1, static_cast<size_t>(result)),
                   text[0] == '+' && result >= text.size());
    case Kind::Arguments:
      return std::string(text.substr(1));
    case Kind::Buffer:
      return buffer(bytes, next);
    case Kind::BufferOut:
      return buffer(bytes, std::min(result, next));
    case Kind::SocketAddress:
      return socket_address(bytes, text, next);
    case Kind::SocketAddressOut:
      // The probe puts the size that the kernel gave in place of a path.
      return socket_address(bytes, "", Bytes(text).has(8) ? Bytes(text).little(0, 4) : 0);
    case Kind::Timespec:
    case Kind::TimespecOut:
      return time(bytes, word, word, 9);
    case Kind::Timespec64:
    case Kind::Timespec64Out:
      return time(bytes, 8, word, 9);
    case Kind::Timeval:
      return time(bytes, word, word, 6);
    case Kind::SignalSet:
      return signal_set(bytes);
    case Kind::StatOut:
      return file_status(bytes, 16, 48);
    case Kind::StatxOut:
      return file_status(bytes, 28, 40);
    case Kind::PairOut:
      return "[" + std::to_string(bytes.integer(0, 4)) + ", " +
             std::to_string(bytes.integer(4, 4)) + "]";
    case Kind::WaitStatusOut:
      return result > 0 ? wait_status(bytes.little(0, 4)) : "";
    default:
      return "";
  }
}

}  // namespace

bool is_written_by_call(Kind kind) { return is_one_of(kind, "SBATDFXPW"); }

ArgumentSlots slots_of(const CallDescription& call, size_t argument) {
  ArgumentSlots slots;
  uint8_t texts = 0;
  bool has_data = false;
  for (size_t i = 0; i <= argument; i++) {
    const Kind kind = call.arguments[i].kind;
    slots = {};
    if (is_one_of(kind, "sSeaA") && texts <= kThirdText) slots.text = CallSlot{texts++};
    if (is_one_of(kind, "aA")) slots.bytes = kAddress;
    if (!is_one_of(kind, "btdvgBTDFXPW") || has_data) continue;
    slots.bytes = kData;
    has_data = true;
  }
  return slots;
}

const CallDescription* find_call(const CallTable& table, int64_t key) {
  const auto found = std::ranges::lower_bound(table.calls, key, {}, &CallDescription::key);
  return found != table.calls.end() && found->key == key ? &*found : nullptr;
}

std::string unknown_call_name(int64_t key) {
  const bool is_compat = key >= kCompatCall && key < 2 * kCompatCall;
  return "syscall_" + std::to_string(is_compat ? key - kCompatCall : key);
}

std::string call_name(const CallTable& table, int64_t key) {
  const CallDescription* found = find_call(table, key);
  return found != nullptr ? found->name : unknown_call_name(key);
}

int64_t argument_value(const CallDescription& call, size_t argument, const CallValues& values) {
  const CallArgument& described = call.arguments[argument];
  const auto word = [&](size_t i) { return i < kCallWords ? values.words[i] : 0; };
  const int64_t value = word(described.word);
  const int64_t low = value & UINT32_MAX;
  if (described.kind == Kind::Wide && call.is_32_bit) {
    return static_cast<int64_t>(low | static_cast<uint64_t>(word(described.word + 1)) << 32);
  }
  const bool is_int = is_one_of(described.kind, call.is_32_bit ? "i=l" : "i=");
  if (is_int) return static_cast<int32_t>(value);
  return call.is_32_bit || is_one_of(described.kind, "umc") ? low : value;
}

std::string argument_text(const CallTable& table, const CallDescription& call, size_t argument,
                          const CallValues& values) {
  const CallArgument& described = call.arguments[argument];
  const int64_t value = argument_value(call, argument, values);
  if (is_one_of(described.kind, "iulq")) return std::to_string(value);
  switch (described.kind) {
    case Kind::Size:
      return in_base(value, 10);
    case Kind::Hex:
      return value == 0 ? "0" : hex(value);
    case Kind::CreationMode:
      if (argument > 0 && (argument_value(call, argument - 1, values) & kCreates) == 0) return "";
      return octal(value);
    case Kind::Mode:
      return octal(value);
    case Kind::Named:
      if (described.constants >= table.constants.size()) return std::to_string(value);
      return named(table.constants[described.constants], static_cast<uint32_t>(value));
    default:
      const std::string text = pointed_at(call, argument, values);
      return !text.empty() ? text : value == 0 ? "NULL" : hex(value);
  }
}

std::string arguments_text(const CallTable& table, const CallDescription& call,
                           const CallValues& values) {
  std::string all;
  for (size_t i = 0; i < call.arguments.size(); i++) {
    const std::string text = argument_text(table, call, i, values);
    if (!text.empty()) all += (all.empty() ? "" : ", ") + text;
  }
  return all;
}

std::string c_escape(char character, bool in_quotes) {
  const auto code = static_cast<unsigned char>(character);
  if (in_quotes && (code == '"' || code == '\\')) return {'\\', character};
  if (code >= ' ' && code <= '~') return {character};
  if (code >= '\a' && code <= '\r') return {'\\', "abtnvfr"[code - '\a']};
  return "\\" + in_base(code, 8, 3);
}

std::string quoted_bytes(std::string_view bytes) {
  std::string text = "\"";
  for (const char byte : bytes) text += c_escape(byte, true);
  return text + "\"";
}

}  // namespace boardtap::wire
