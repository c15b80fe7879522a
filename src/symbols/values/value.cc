#include "symbols/values/value.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "base/near_names.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/values/unreadable.h"

namespace boardtap::symbols {
namespace {

using Kind = Type::Kind;
using Op = Expression::Op;
using Reason = Unreadable::Reason;

constexpr size_t kMaxMembersListed = 12;

Expression join(Expression low, uint64_t low_bits, Expression high) {
  return Expression::binary(
      Op::BitOr, std::move(low),
      Expression::binary(Op::ShiftLeft, std::move(high), static_cast<int64_t>(low_bits)));
}

// `count` bits, from bit `first` of the object at `address`.
Expression read_bits(const Expression& address, uint64_t first, uint32_t count, bool is_signed) {
  const auto low = static_cast<uint32_t>(first % 8);
  if (low + count > 64) {
    return join(read_bits(address, first, 32, false), 32,
                read_bits(address, first + 32, count - 32, is_signed));
  }
  const uint32_t needed = (low + count + 7) / 8;
  const uint32_t size = std::bit_ceil(needed);
  // Spare bytes are taken from before the field, since the object may end with it.
  const auto before = static_cast<uint32_t>(std::min<uint64_t>(size - needed, first / 8));
  Expression start = plus(address, first / 8 - before);
  if (count == size * 8) return Expression::read(std::move(start), size, is_signed);
  return extract_bits(Expression::read(std::move(start), size, false), low + before * 8, count,
                      is_signed);
}

Unreadable no_such_member(const Type& record, std::string_view name,
                          const std::vector<Member>& members) {
  NearNames near(name);
  std::string all;
  for (const Member& member : members) {
    near.consider(member.name);
    all += (all.empty() ? "" : ", ") + std::string(member.name);
  }
  std::vector<std::string> notes = did_you_mean(near.best());
  if (notes.empty() && !members.empty() && members.size() <= kMaxMembersListed) {
    notes.push_back("its members are " + all);
  }
  return not_defined(fmt::format("no member '{}' in {}", name, record.name()), notes);
}

Unreadable optimised_out(const std::string& spelling) {
  return {Reason::OptimisedOut,
          fmt::format("'{}' has no location here: the compiler optimised it out", spelling)};
}

}  // namespace

Value::Value(Type type, Place place, std::string spelling)
    : type_(type), place_(std::move(place)), spelling_(std::move(spelling)) {}

Value Value::computed(Type type, Expression number, std::string spelling) {
  const auto kind = type.kind() == Kind::Array ? Piece::Kind::Memory : Piece::Kind::Computed;
  return {type, {{kind, std::move(number)}}, std::move(spelling)};
}

Value Value::cast(Type type, Expression address) {
  const bool is_address = type.kind() == Kind::Pointer || type.kind() == Kind::Array;
  Value value = computed(is_address ? type : type.pointer(), std::move(address),
                         fmt::format("@cast(..., \"{}\")", type.name()));
  value.is_cast_ = true;
  return value;
}

Value Value::pointee() const {
  return {type_.target(), {{Piece::Kind::Memory, number()}}, spelling_};
}

Value Value::part(Type type, uint64_t bit_offset, uint32_t bit_size, std::string spelling) const {
  Value result(type, place_, std::move(spelling));
  result.bit_offset_ = bit_offset_ + bit_offset;
  result.bit_size_ = bit_size;
  return result;
}

Value Value::member(std::string_view name) const {
  // As in C, an array stands for a pointer to its first element.
  if (type_.kind() == Kind::Array && type_.target().kind() == Kind::Record) {
    return part(type_.target(), 0, 0, spelling_).member(name);
  }
  const bool is_pointer = type_.kind() == Kind::Pointer;
  const Type record = is_pointer ? type_.target() : type_;
  if (record.kind() != Kind::Record) {
    const bool leads_to_pointer =
        (is_pointer || type_.kind() == Kind::Array) && type_.target().kind() == Kind::Pointer;
    throw not_defined(
        fmt::format("no member '{}' in '{}', whose type is {}", name, spelling_, type_.name()),
        {leads_to_pointer
             ? fmt::format("index it first: {}[0]->{}", spelling_, name)
             : fmt::format("if it is an address, give its type: @cast({}, \"struct NAME\")->{}",
                           spelling_, name)});
  }
  const std::vector<Member> members = record.members();
  const auto found = std::ranges::find(members, name, &Member::name);
  if (found == members.end()) throw no_such_member(record, name, members);
  return (is_pointer ? pointee() : *this).member(*found);
}

Value Value::member(const Member& member) const {
  return part(member.type, member.bit_offset, member.bit_size,
              fmt::format("{}->{}", spelling_, member.name));
}

Value Value::element(Expression index) const {
  const Kind kind = type_.kind();
  if (kind != Kind::Pointer && kind != Kind::Array) {
    throw not_defined(
        fmt::format("'{}' cannot be indexed: its type is {}", spelling_, type_.name()));
  }
  const std::optional<uint64_t> stride = type_.target().size();
  if (!stride) {
    throw not_defined(fmt::format("'{}' cannot be indexed: the size of {} is unknown", spelling_,
                                  type_.target().name()),
                      {fmt::format("give its type: @cast({}, \"TYPE\")[...]", spelling_)});
  }
  const std::optional<int64_t> fixed = index.as_constant();
  std::string spelling = spelling_ + (fixed ? fmt::format("[{}]", *fixed) : "[...]");
  if (kind == Kind::Pointer) {
    return pointee().element_in_memory(std::move(index), *stride, std::move(spelling));
  }

  // An array of none or one is the old way to end a struct with an array of any length.
  const uint64_t length = type_.length().value_or(0);
  if (fixed && length > 1 && static_cast<uint64_t>(*fixed) >= length) {
    throw not_defined(
        fmt::format("index {} is outside '{}', whose type is {}", *fixed, spelling_, type_.name()));
  }
  if (fixed && static_cast<uint64_t>(*fixed) < length) {
    return part(type_.target(), *fixed * *stride * 8, 0, std::move(spelling));
  }
  return part(type_.target(), 0, 0, spelling_)
      .element_in_memory(std::move(index), *stride, std::move(spelling));
}

// The neighbour, `index` places on, of this element.
Value Value::element_in_memory(Expression index, uint64_t stride, std::string spelling) const {
  Expression distance =
      Expression::binary(Op::Multiply, std::move(index), static_cast<int64_t>(stride));
  Piece piece{Piece::Kind::Memory,
              Expression::binary(Op::Add, memory_address(), std::move(distance))};
  piece.obstacle = place_[0].obstacle;
  return {type_, {std::move(piece)}, std::move(spelling)};
}

Expression Value::memory_address() const {
  if (place_.empty() || (place_.size() == 1 && place_[0].kind == Piece::Kind::Missing)) {
    throw optimised_out(spelling_);
  }
  if (place_.size() != 1 || place_[0].kind != Piece::Kind::Memory) {
    throw Unreadable(Reason::OptimisedOut,
                     fmt::format("'{}' has no address: it is not in memory here", spelling_));
  }
  return plus(place_[0].expression, bit_offset_ / 8);
}

Value Value::address() const {
  if (is_cast_) return *this;
  if (bit_size_ != 0) {
    throw not_defined(fmt::format("'{}' has no address: it is a bit field", spelling_));
  }
  return computed(type_.pointer(), memory_address(), "&" + spelling_);
}

// `count` bits that all lie in one piece.
Expression Value::bits(uint64_t first, uint32_t count, bool is_signed) const {
  for (const Piece& piece : place_) {
    const uint64_t piece_bits = piece.size == Piece::kWhole ? UINT64_MAX : piece.size * 8;
    if (first >= piece_bits) {
      first -= piece_bits;
      continue;
    }
    if (piece.obstacle != nullptr) {
      throw Unreadable(Reason::OptimisedOut, fmt::format("'{}' {}", spelling_, piece.obstacle));
    }
    if (piece.kind == Piece::Kind::Memory)
      return read_bits(piece.expression, first, count, is_signed);
    if (piece.kind == Piece::Kind::Missing || first + count > 64) break;
    const bool is_whole_register = piece.expression.op == Op::Register && first == 0 &&
                                   count == type_.debug_info().cpu().word_size * 8;
    if (is_whole_register && !is_signed) return piece.expression;
    return extract_bits(piece.expression, static_cast<uint32_t>(first), count, is_signed);
  }
  throw optimised_out(spelling_);
}

Expression Value::number() const {
  const Kind kind = type_.kind();
  if (kind == Kind::Array) return address().number();
  if (kind == Kind::Record) {
    throw Unreadable(
        Reason::NotANumber,
        fmt::format("'{}' is a whole {}, not a number", spelling_, type_.name()),
        {fmt::format("read a member with {0}->NAME, or take its address with &{0}", spelling_)});
  }
  const uint64_t width = bit_size_ != 0 ? bit_size_ : type_.size().value_or(0) * 8;
  if ((kind != Kind::Integer && kind != Kind::Pointer) || width == 0 || width > 64) {
    throw Unreadable(
        Reason::NotANumber,
        fmt::format("'{}' has type {}, and scripts hold only integers of up to 64 bits", spelling_,
                    type_.name()));
  }

  // A number can lie across pieces, as a 64-bit one does in a pair of 32-bit registers.
  Expression result = Expression::constant(0);
  uint64_t done = 0;
  uint64_t boundary = 0;
  for (const Piece& piece : place_) {
    if (piece.size == Piece::kWhole) break;
    boundary += piece.size * 8;
    if (boundary <= bit_offset_ + done) continue;
    if (boundary >= bit_offset_ + width) break;
    const auto count = static_cast<uint32_t>(boundary - bit_offset_ - done);
    result = join(std::move(result), done, bits(bit_offset_ + done, count, false));
    done += count;
  }
  return join(std::move(result), done,
              bits(bit_offset_ + done, static_cast<uint32_t>(width - done), type_.is_signed()));
}

}  // namespace boardtap::symbols
