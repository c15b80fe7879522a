#include "report/format/conversion.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cctype>

#include "report/text.h"

namespace boardtap::report {
namespace {

bool has(std::string_view text, char c) { return text.find(c) != std::string_view::npos; }

bool take(std::string_view& text, char c) {
  if (!text.starts_with(c)) return false;
  text.remove_prefix(1);
  return true;
}

int take_count(std::string_view& text, int otherwise) {
  if (take(text, '*')) return Conversion::kFromArgument;
  int count = otherwise;
  for (; !text.empty() && text[0] >= '0' && text[0] <= '9'; text.remove_prefix(1)) {
    count = std::min(std::max(count, 0) * 10 + (text[0] - '0'), Conversion::kWidest);
  }
  return count;
}

uint32_t take_size(std::string_view& text, uint32_t word_size) {
  if (take(text, 'h')) return take(text, 'h') ? 1 : 2;
  if (take(text, 'l')) return take(text, 'l') ? 8 : word_size;
  if (take(text, 'L') || take(text, 'j')) return 8;
  return take(text, 'z') || take(text, 'Z') || take(text, 't') ? word_size : 4;
}

void pad(std::string& out, size_t start, const Conversion& how) {
  if (how.width <= 0) return;
  const auto width = static_cast<size_t>(how.width);
  if (how.left) return out.resize(std::max(out.size(), start + width), ' ');
  align_right(out, start, width);
}

void to_upper(std::string& out, size_t start) {
  for (char* c = out.data() + start; c != out.data() + out.size(); ++c) {
    *c = static_cast<char>(std::toupper(*c));
  }
}

void append_digits(std::string& out, int64_t value, const Conversion& how) {
  const size_t start = out.size();
  auto magnitude = static_cast<uint64_t>(value);
  if (how.type.is_signed && value < 0) {
    out += '-';
    magnitude = 0 - magnitude;
  } else if (how.type.is_signed && how.sign != 0) {
    out += how.sign;
  }
  const int base = how.letter == 'o' ? 8 : how.letter == 'x' || how.letter == 'X' ? 16 : 10;
  if (how.alternate && base != 10 && value != 0) out += base == 8 ? "0" : "0x";
  const size_t digits = out.size();
  if (base == 10) {
    append_number(out, magnitude);
  } else {
    append_number(out, magnitude, base);
  }
  if (how.letter == 'X') to_upper(out, start);
  if (how.precision > 0) align_right(out, digits, static_cast<size_t>(how.precision), '0');
  const int room = how.width - static_cast<int>(digits - start);
  if (how.zeros && !how.left && room > 0) align_right(out, digits, static_cast<size_t>(room), '0');
}

void append_ip4(std::string& out, std::string bytes, std::string_view how) {
  if (has(how, 'h') || has(how, 'l')) std::reverse(bytes.begin(), bytes.end());
  for (size_t at = 0; at < bytes.size(); ++at) {
    if (at != 0) out += '.';
    const size_t start = out.size();
    append_number(out, static_cast<unsigned char>(bytes[at]));
    if (how[0] == 'i') align_right(out, start, 3, '0');
  }
}

void append_ip6(std::string& out, const std::string& bytes, std::string_view how) {
  if (how[0] == 'i' || !has(how, 'c')) return append_hex(out, bytes, how[0] == 'i' ? "" : ":", 2);
  char text[INET6_ADDRSTRLEN] = "";
  ::inet_ntop(AF_INET6, bytes.data(), text, sizeof text);
  out += text;
}

// Exactly `size` bytes, with zeros for any that the record lacks.
std::string part(std::string_view bytes, size_t offset, size_t size) {
  std::string some(bytes.substr(std::min(offset, bytes.size()), size));
  some.resize(size);
  return some;
}

void append_socket_address(std::string& out, std::string_view bytes, std::string_view how) {
  constexpr Integer kShort{2, false};
  const int64_t family = kShort.read(bytes, 0);
  if (family == AF_INET) {
    append_ip4(out, part(bytes, 4, 4), how);
  } else if (family == AF_INET6) {
    if (has(how, 'p')) out += '[';
    append_ip6(out, part(bytes, 8, 16), how);
    if (has(how, 'p')) out += ']';
  } else {
    out += "(einval)";
    return;
  }
  if (has(how, 'p')) append_number(out += ':', ntohs(static_cast<uint16_t>(kShort.read(bytes, 2))));
}

void append_uuid(std::string& out, std::string bytes, std::string_view how) {
  const size_t start = out.size();
  auto next = bytes.begin();
  for (const int size : {4, 2, 2, 2, 6}) {
    if (next != bytes.begin()) out += '-';
    const bool swapped = (has(how, 'l') || has(how, 'L')) && next - bytes.begin() < 8;
    if (swapped) std::reverse(next, next + size);
    append_hex(out, {next, next + size}, "");
    next += size;
  }
  if (has(how, 'B') || has(how, 'L')) to_upper(out, start);
}

// "0-3,6"
void append_bit_list(std::string& out, std::string_view mask, size_t bits) {
  const auto is_set = [&](size_t bit) { return bit < bits && (mask[bit / 8] >> bit % 8 & 1) != 0; };
  const size_t start = out.size();
  for (size_t bit = 0; bit < bits; ++bit) {
    if (!is_set(bit)) continue;
    if (out.size() != start) out += ',';
    append_number(out, bit);
    if (!is_set(bit + 1)) continue;
    while (is_set(bit + 1)) ++bit;
    append_number(out += '-', bit);
  }
}

}  // namespace

bool Conversion::takes_bytes() const { return !extension.empty() && has("IiMmUhb", extension[0]); }

void Conversion::set_width(int64_t argument) {
  const int64_t given = std::clamp<int64_t>(Integer{}.wrap(argument), -kWidest, kWidest);
  left = left || given < 0;
  width = static_cast<int>(given < 0 ? -given : given);
}

void Conversion::set_precision(int64_t argument) {
  precision = static_cast<int>(std::clamp<int64_t>(Integer{}.wrap(argument), 0, INT32_MAX));
  if (letter != 's') precision = std::min(precision, kWidest);
}

void Conversion::append_value(std::string& out, int64_t value, const KernelNames& kernel) const {
  const size_t start = out.size();
  value = type.wrap(value);
  const auto address = static_cast<uint64_t>(value);
  if (letter == 'c') {
    if (static_cast<char>(value) != 0) out += static_cast<char>(value);
  } else if (letter != 'p') {
    append_digits(out, value, *this);
  } else if (!extension.empty() && has("sSfFB", extension[0])) {
    kernel.append_function(out, address, has("SFB", extension[0]));
  } else if (address == 0) {
    out += "(nil)";
  } else {
    append_address(out, address);
  }
  pad(out, start, *this);
}

void Conversion::append_bytes(std::string& out, std::string_view bytes) const {
  const size_t start = out.size();
  const std::string_view how = extension;
  const auto count = static_cast<size_t>(std::max(width, 0));  // Of bytes for %ph, bits for %pb.
  switch (how[0]) {
    case 'h':
      return append_hex(out, bytes.substr(0, width == kAbsent ? 1 : std::min<size_t>(count, 64)),
                        has(how, 'C')   ? ":"
                        : has(how, 'D') ? "-"
                        : has(how, 'N') ? ""
                                        : " ");
    case 'b':
      if (has(how, 'l')) return append_bit_list(out, bytes, std::min(count, bytes.size() * 8));
      return append_bitmask(out, bytes.substr(0, (count + 7) / 8));
    case 'U':
      append_uuid(out, part(bytes, 0, 16), how);
      break;
    case 'M':
    case 'm': {
      std::string address = part(bytes, 0, 6);
      if (has(how, 'R')) std::reverse(address.begin(), address.end());
      append_hex(out, address, how[0] == 'm' ? "" : has(how, 'F') ? "-" : ":");
      break;
    }
    default:
      if (has(how, '4')) {
        append_ip4(out, part(bytes, 0, 4), how);
      } else if (has(how, '6')) {
        append_ip6(out, part(bytes, 0, 16), how);
      } else {
        append_socket_address(out, bytes, how);
      }
  }
  pad(out, start, *this);
}

void Conversion::fit_text(std::string& out, size_t start) const {
  if (precision >= 0) out.resize(std::min(out.size(), start + static_cast<size_t>(precision)));
  pad(out, start, *this);
}

std::optional<Conversion> take_conversion(std::string_view& format, std::string& text,
                                          uint32_t word_size) {
  Conversion made;
  while (true) {
    const std::string_view before = format.substr(0, format.find('%'));
    text += before;
    format.remove_prefix(before.size());
    if (!take(format, '%')) return made;
    if (!take(format, '%')) break;
    text += '%';
  }
  const std::string_view flags = format.substr(0, format.find_first_not_of("-+ #0"));
  format.remove_prefix(flags.size());
  made.left = has(flags, '-');
  made.zeros = has(flags, '0');
  made.alternate = has(flags, '#');
  if (has(flags, '+') || has(flags, ' ')) made.sign = has(flags, '+') ? '+' : ' ';
  made.width = take_count(format, Conversion::kAbsent);
  if (take(format, '.')) made.precision = take_count(format, 0);
  made.type.size = take_size(format, word_size);
  if (format.empty() || !has("diuoxXcsp", format[0])) return std::nullopt;
  made.letter = format[0];
  format.remove_prefix(1);
  made.type.is_signed = made.letter == 'd' || made.letter == 'i';
  if (made.letter != 'p') return made;

  made.type.size = word_size;
  for (; !format.empty() && std::isalnum(static_cast<unsigned char>(format[0]));
       format.remove_prefix(1)) {
    made.extension += format[0];
  }
  if (made.extension.empty() || made.takes_bytes() || has("sSfFBxK", made.extension[0]))
    return made;
  return std::nullopt;
}

}  // namespace boardtap::report
