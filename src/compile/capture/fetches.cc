#include "compile/capture/fetches.h"

#include <algorithm>
#include <utility>

#include "compile/ir/placed_failure.h"
#include "wire/protocol/remedies.h"

namespace boardtap::compile::capture {
namespace {

using wire::Fetch;
using Kind = Fetch::Kind;

constexpr uint64_t kNullPage = 4096;
// The length that the library gives for a string that has only its NUL to end it.
constexpr int64_t kWholeString = 0x7fffffff;
// What the agent adds: its checks, the thread's name, and the registers that pair a return.
constexpr uint32_t kAgentArguments = 14;
constexpr size_t kMaxTypeLength = sizeof ":string" - 1;
constexpr size_t kMaxWitnessLength = sizeof "+2147483640():u8";
// With any that are left over, the agent reads further.
constexpr uint32_t kMinChunks = 9;

}  // namespace

void refuse(wire::Place place, const std::string& what, std::vector<std::string> notes) {
  notes.emplace_back("to lift the capture engine's limits, " + wire::advice(wire::remedy::kBpf));
  throw PlacedFailure(place, what + " without BPF", std::move(notes));
}

void refuse_read(wire::Place place, const std::string& why) {
  refuse(place, "this read cannot be made",
         {"the address " + why,
          "ftrace follows pointers from a register or a kernel variable, at fixed offsets: read "
          "the value at a probe that has such a pointer, and keep that instead of its address"});
}

uint32_t Fetches::of_value(const Node& node) {
  const auto size = static_cast<uint32_t>(node.number);
  switch (node.op) {
    case Op::Register:
      return add({Kind::Register, node.index, word_size_}, node.place);
    case Op::KernelAddress:
      return add(
          {.kind = Kind::Address, .offset = node.number, .size = word_size_, .anchor = node.index},
          node.place);
    case Op::Field:
      return add({Kind::Field, node.index, size, node.is_signed}, node.place);
    default:
      return add({Kind::FieldText, node.index, size}, node.place);
  }
}

std::optional<uint32_t> Fetches::of_read(const Node& node, const Term& address,
                                         std::optional<int64_t> length) {
  Fetch read{.kind = Kind::Number, .user = node.user};
  if (is_uprobe_ && !node.user) {
    refuse(node.place, "a probe in a 64-bit program cannot read the kernel's memory", {});
  }
  if (address.source == Term::Source::Zero) {
    if (static_cast<uint64_t>(address.offset) < kNullPage) return std::nullopt;
    read.base = add({Kind::Address, address.offset, word_size_}, node.place);
  } else if (address.source != Term::Source::Fetch) {
    refuse_read(node.place, "is not a pointer");
  } else if (address.bits < word_bits()) {
    refuse_read(node.place, "is narrower than the kernel's pointers");
  } else if (Fetch base = fetches_[address.fetch]; base.kind == Kind::Field) {
    refuse_read(node.place, "is a field that the tracepoint has recorded");
  } else if (base.kind == Kind::Address) {
    base.offset = static_cast<int64_t>(static_cast<uint64_t>(base.offset) + address.offset);
    read.base = add(base, node.place);
  } else {
    read.base = address.fetch;
    read.offset = static_cast<int32_t>(address.offset);
    if (word_size_ > sizeof(int32_t) && read.offset != address.offset) {
      refuse_read(node.place, "is over 2 GB from its pointer");
    }
  }

  if (node.op == Op::ReadNumber) {
    read.size = static_cast<uint32_t>(node.number);
    read.is_signed = node.is_signed;
    read.is_certain = node.is_certain;
  } else if (length == kWholeString && !is_uprobe_) {
    read.kind = Kind::String;
  } else {
    read.kind = Kind::Bytes;
    read.size = std::clamp<int64_t>(length.value_or(kWholeString), 0, string_size_ - 1);
  }
  if (spelled_length(read) + (is_uprobe_ ? kMaxWitnessLength : kMaxTypeLength) >
      wire::kMaxFetchArgumentLength) {
    refuse_read(node.place, "lies at the end of too long a chain of pointers");
  }
  return add(read, node.place);
}

Term Fetches::term(uint32_t fetch) const {
  return {Term::Source::Fetch, fetch, 0, fetches_[fetch].size * 8, fetches_[fetch].is_signed};
}

uint32_t Fetches::add(const Fetch& fetch, wire::Place place) {
  const auto found = std::ranges::find(fetches_, fetch);
  if (found != fetches_.end()) return static_cast<uint32_t>(found - fetches_.begin());
  // The handler says how many of the bytes it wants, so the longer fetch serves both.
  for (Fetch& other : fetches_) {
    Fetch as_long = fetch;
    as_long.size = other.size;
    if (fetch.kind != Kind::Bytes || as_long != other) continue;
    arguments_ += std::max(arguments(fetch), arguments(other)) - arguments(other);
    other.size = std::max(other.size, fetch.size);
    return static_cast<uint32_t>(&other - fetches_.data());
  }
  arguments_ += arguments(fetch);
  if (arguments_ + kAgentArguments > wire::kMaxFetchArguments) {
    refuse(place, "so many values cannot be read at one probe point",
           {"ftrace has room for about 50 numbers; read fewer here"});
  }
  fetches_.push_back(fetch);
  return static_cast<uint32_t>(fetches_.size() - 1);
}

// Memory is read twice, to tell a value from a failure.
uint32_t Fetches::arguments(const Fetch& fetch) const {
  switch (fetch.kind) {
    case Kind::Register:
      return 1;
    case Kind::Number:
      return is_uprobe_ ? 3 : fetch.size > word_size_ ? 4 : 2;
    case Kind::String:
      return 3;
    case Kind::Bytes:
      return std::min(fetch.size / 8 + 2, kMinChunks) + (is_uprobe_ ? 3 : 0);
    default:
      return 0;
  }
}

// As in "+u8(+16(%r10))".
size_t Fetches::spelled_length(const Fetch& fetch) const {
  if (fetch.kind == Kind::Register) return 4;
  if (fetch.kind == Kind::Address) return 3 + 2 * word_size_;
  const int64_t furthest =
      std::abs(fetch.offset) + (fetch.kind == Kind::Bytes ? fetch.size + 8 : 0);
  return (fetch.user ? 4 : 3) + std::to_string(furthest).size() +
         spelled_length(fetches_[fetch.base]);
}

}  // namespace boardtap::compile::capture
