// Strings. Each ends at a NUL. One that is short, or asked to be `padded`, has only zeros after it.
#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "compile/bpf/emitter.h"

namespace boardtap::compile::bpf {
namespace {

// Four bytes of a string and its padding, as a little-endian word.
int32_t word_of(const std::string& text, size_t at) {
  uint32_t word = 0;
  for (size_t i = 0; i < 4 && at + i < text.size(); i++) {
    word |= uint32_t{static_cast<uint8_t>(text[at + i])} << (8 * i);
  }
  return static_cast<int32_t>(word);
}

}  // namespace

bool Emitter::is_short(const Buffer& buffer) const {
  return buffer.capacity <= kShortString || is_stack_only();
}

// Makes the buffer empty from `from`, a multiple of 8.
void Emitter::clear(Buffer buffer, bool padded, uint32_t from) {
  const uint32_t end = padded || is_short(buffer) ? buffer.capacity : 1;
  for (uint32_t at = from; at < end; at += 8) code_.store(buffer.at + at, 0);
}

void Emitter::copy_words(Address to, Address from, uint32_t bytes) {
  for (uint32_t at = 0; at < bytes; at += 8) {
    code_.load(R1, from + at);
    code_.store(to + at, R1);
  }
}

// Leaves the size of the copy, with its NUL, in R0.
void Emitter::copy_to_nul(Address to, uint32_t capacity, Address from) {
  code_.pointer(R3, from);
  probe_read(to, capacity, false, true);
}

void Emitter::copy_string(Buffer to, Buffer from, bool padded) {
  if (is_short(from) && from.capacity <= to.capacity) {
    copy_words(to.at, from.at, from.capacity);
    return clear(to, padded, align8(from.capacity));
  }
  if (is_stack_only()) {
    copy_words(to.at, from.at, to.capacity);
    for (uint32_t at = to.capacity - 1; at < align8(to.capacity); at++)
      code_.store(to.at + at, 0, 1);
    return;
  }
  if (padded || is_short(to)) clear(to, true);
  copy_to_nul(to.at, std::min(to.capacity, from.capacity), from.at);
}

Buffer Emitter::string_temporary(const Node& node, bool padded) {
  if (node.is(Intrinsic::Execname)) return kept_name();
  const Buffer buffer = frame_.buffer(capacities_.of(node));
  string(node, buffer, padded);
  return buffer;
}

void Emitter::string(const Node& node, Buffer into, bool padded) {
  const auto temporaries = frame_.temporaries();
  switch (node.op) {
    case Op::String:
      return literal(node, into, padded);
    case Op::Local:
      return copy_string(into, locals_[node.index], padded);
    case Op::Sequence:
      for (size_t i = 0; i + 1 < node.args.size(); i++) statement(node.args[i]);
      return string(node.args.back(), into, padded);
    case Op::If:
      return if_else(node.args[0], [&](size_t arm) { string(node.args[arm], into, padded); });
    case Op::Concat:
      return concatenate(node, into, padded);
    case Op::Load:
      return read_cell(
          node,
          [&](Address value) {
            copy_string(into, {value, program_.limits.string_size}, padded);
          },
          [&] { clear(into, padded); });
    case Op::ReadString:
      return read_string(node, into, padded);
    case Op::FieldText:
      return field_text(node, into, padded);
    case Op::Capture:
      return copy_string(into, capture(node).buffer, padded);
    default:
      if (!node.is(Intrinsic::Execname)) {
        throw std::logic_error("placement left a string that BPF cannot compute");
      }
      name(into, padded);
  }
}

void Emitter::literal(const Node& node, Buffer into, bool padded) {
  const std::string text = node.text.substr(0, into.capacity - 1);
  const uint32_t size = align8(static_cast<uint32_t>(text.size()) + 1);
  for (uint32_t at = 0; at < size; at += 4) code_.store(into.at + at, word_of(text, at), 4);
  clear(into, padded, size);
}

void Emitter::read_string(const Node& node, Buffer into, bool padded) {
  const auto most = static_cast<int32_t>(std::min(into.capacity, capacities_.of(node)) - 1);
  const Address address = save(node.args[0]).buffer.at;
  // In scratch memory the verifier does not follow the length, and so keeps fewer states.
  const Address length = frame_.bytes(8);
  number(node.args[1]);
  code_.unless(BPF_JSGE, R0, 0, [&] { code_.constant(R0, 0); });
  code_.store(length, R0);
  const auto load_length = [&] {
    code_.load(R2, length);
    code_.unless(BPF_JLE, R2, most, [&] { code_.constant(R2, most); });
  };
  if (is_stack_only()) {
    const auto capacity = static_cast<uint32_t>(most) + 1;
    clear(into, true, align8(capacity));
    load_length();
    code_.move(R0, R2);
    return read_text({into.at, capacity}, address, node.user, [&] { read_fault(node, address); });
  }
  const auto read = [&](bool text) {
    code_.pointer(R1, into.at);
    code_.load(R3, address);
    code_.call(read_helper(node.user, text));
  };

  const Label done = code_.label();
  if (padded || is_short(into)) clear(into, true);
  load_length();
  code_.alu(BPF_ADD, R2, 1);
  read(true);
  code_.jump_if(BPF_JSGE, R0, 0, done);  // For an empty string in a process, some kernels give 0.

  // That also looked at the byte after the last one wanted, which may be on a missing page.
  load_length();
  code_.pointer(R1, into.at);
  code_.alu(BPF_ADD, R1, R2);
  code_.store({R1}, 0, 1);
  code_.jump_if(BPF_JEQ, R2, 0, done);
  read(false);
  code_.jump_if(BPF_JEQ, R0, 0, done);
  read_fault(node, address);
  code_.bind(done);
}

void Emitter::field_text(const Node& node, Buffer into, bool padded) {
  Address text{kContext, static_cast<int32_t>(node.index)};
  if (padded || is_short(into)) clear(into, true);
  const uint32_t capacity = std::min(into.capacity, capacities_.of(node));
  if (node.number == 0) {
    code_.load(R0, text, 2);  // The low half of a __data_loc is the offset.
    code_.alu(BPF_ADD, R0, kContext);
    text = {R0};
  }
  if (!is_stack_only()) return copy_to_nul(into.at, capacity, text);
  const Address address = frame_.bytes(8);
  code_.pointer(R0, text);
  code_.store(address, R0);
  code_.constant(R0, capacity - 1);
  read_text({into.at, capacity}, address, false, [] {});
}

void Emitter::concatenate(const Node& node, Buffer into, bool padded) {
  const Buffer left = string_temporary(node.args[0]);
  const Buffer right = string_temporary(node.args[1]);
  // The verifier wants room for the longest of each.
  const Buffer joined = frame_.buffer(left.capacity + right.capacity);
  copy_to_nul(joined.at, left.capacity, left.at);
  code_.alu(BPF_SUB, R0, 1);
  code_.unless(BPF_JLT, R0, static_cast<int32_t>(left.capacity), [&] { code_.constant(R0, 0); });
  code_.pointer(R1, joined.at);
  code_.alu(BPF_ADD, R1, R0);
  copy_to_nul({R1}, right.capacity, right.at);
  if (padded || is_short(into)) clear(into, true);
  copy_to_nul(into.at, std::min(into.capacity, capacities_.of(node)), joined.at);
}

void Emitter::branch_on_strings(const Node& node, bool when_equal, Label to) {
  const Label other = code_.label();
  const Label differ = when_equal ? other : to;
  const bool left_literal = node.args[0].op == Op::String;
  if (left_literal || node.args[1].op == Op::String) {
    branch_unless_literal(string_temporary(node.args[left_literal ? 1 : 0]),
                          node.args[left_literal ? 0 : 1].text, differ);
  } else {
    const Buffer left = string_temporary(node.args[0], true);
    const Buffer right = string_temporary(node.args[1], true);
    // The shorter buffer holds a NUL, so strings that agree that far are equal.
    for (uint32_t at = 0; at < std::min(left.capacity, right.capacity); at += 8) {
      code_.load(R0, left.at + at);
      code_.load(R1, right.at + at);
      code_.jump_if(BPF_JNE, R0, R1, differ);
    }
  }
  if (when_equal) code_.jump(to);
  code_.bind(other);
}

void Emitter::branch_unless_literal(Buffer value, const std::string& text, Label to) {
  const auto size = static_cast<uint32_t>(text.size()) + 1;
  if (size > value.capacity) return code_.jump(to);
  for (uint32_t at = 0, part = 8; at < size; at += part) {
    while (part > size - at) part /= 2;
    uint64_t wanted = 0;
    std::memcpy(&wanted, text.c_str() + at, part);
    code_.load(R0, value.at + at, part);
    code_.constant(R1, static_cast<int64_t>(wanted));
    code_.jump_if(BPF_JNE, R0, R1, to);
  }
}

void Emitter::string_length(const Node& node) {
  const Buffer text = string_temporary(node);
  if (is_stack_only()) return count_characters(text);
  copy_to_nul(frame_.bytes(text.capacity), text.capacity, text.at);
  code_.alu(BPF_SUB, R0, 1);
}

}  // namespace boardtap::compile::bpf
