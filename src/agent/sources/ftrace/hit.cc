#include "agent/sources/ftrace/hit.h"

#include <algorithm>

#include "agent/vm/errors.h"
#include "wire/runtime/stack.h"

namespace boardtap::agent::ftrace {
namespace {

using wire::Fetch;
using SlotKind = wire::CaptureSlot::Kind;
using Verdict = Companions::Verdict;

}  // namespace

uint64_t Hit::unsigned_at(uint32_t at, uint32_t size) const {
  return linux::number_at(record_.bytes, start_ + at, size);
}

uint64_t Hit::as_address(uint64_t number) const {
  return number & arch::word_mask(layout_.cpu->word_size);
}

uint64_t Hit::frame_word(uint32_t which) const {
  return unsigned_at(layout_.frame_at + which * layout_.cpu->word_size, layout_.cpu->word_size);
}

Value Hit::context(wire::Intrinsic which) {
  switch (which) {
    case wire::Intrinsic::Pid:
      return {setting_.pid};
    case wire::Intrinsic::Tid:
      return {record_.thread()};
    case wire::Intrinsic::Cpu:
      return {setting_.cpu};
    case wire::Intrinsic::Now:
      return {static_cast<int64_t>(record_.time)};
    case wire::Intrinsic::Execname: {
      if (!layout_.has_name) return {0, std::string(setting_.name)};
      const linux::DataLoc name(record_.bytes, start_ + layout_.name_at);
      return {0, std::string(linux::text_at(record_.bytes, name.offset, name.size))};
    }
    case wire::Intrinsic::Stack:
      return {0, stack()};
    default:
      return {};
  }
}

std::string Hit::stack() const {
  const auto word = [&](uint32_t which) {
    return as_address(unsigned_at(layout_.stack_at + which * 8, 8));
  };
  const wire::StackCopy start{word(0), word(1), word(2), word(3), word(4), layout_.cpu->word_size};
  const size_t at = start_ + layout_.stack_at + offsetof(wire::StackCopy, word_size);
  const std::string_view bytes =
      record_.bytes.substr(std::min(at, record_.bytes.size()), layout_.stack_size);
  return std::string(reinterpret_cast<const char*>(&start), sizeof start).append(bytes);
}

// The kernel copies upwards, so the last byte is written only by a read that succeeds.
std::optional<int64_t> Hit::read_twice(uint32_t at, uint32_t size, bool is_signed) const {
  for (const uint64_t mark : {kFirstMark, kSecondMark}) {
    if (unsigned_at(at + size - 1, 1) != (mark & 0xff)) {
      return linux::number_at(record_.bytes, start_ + at, size, is_signed);
    }
    at += size;
  }
  return std::nullopt;
}

bool Hit::is_witnessed(const Layout::Place& place) const {
  return unsigned_at(place.witness_at, 2) != (kSecondMark & 0xffff);
}

bool Hit::lacks_companion() const {
  if (companions_ == nullptr) return false;
  bool lacks_proofs = false;
  bool needs_proofs = false;
  for (uint32_t i = 0; i < probe_.fetches.size(); i++) {
    const Fetch& what = probe_.fetches[i];
    const bool is_missing = companions_->verdict(i) == Verdict::TooLong;
    if (what.kind == Fetch::Kind::String && is_missing) return true;
    lacks_proofs |= is_missing;
    needs_proofs |= what.kind == Fetch::Kind::Number && !what.user && !what.is_certain &&
                    (!layout_.fails_as_zero() || unsigned_at(layout_.places[i].at, what.size) == 0);
  }
  return lacks_proofs && needs_proofs;
}

// Whether a read of a number from the pointer `base` shows that `page` is there.
bool Hit::shows_page(uint32_t fetch, uint64_t base, uint64_t page) const {
  const Fetch& what = probe_.fetches[fetch];
  const uint64_t address = as_address(base + what.offset);
  const bool starts_there = address / kSmallestPage == page;
  if (layout_.fails_as_zero() && unsigned_at(layout_.places[fetch].at, what.size) != 0) {
    return starts_there || (address + what.size - 1) / kSmallestPage == page;
  }
  const Verdict verdict = companions_ != nullptr ? companions_->verdict(fetch) : Verdict::None;
  return starts_there && (verdict == Verdict::Readable || verdict == Verdict::Text);
}

// For a uprobe's 0. If its faults are not known, the stack is there, and no process has the lowest
// or the highest addresses.
bool Hit::may_be_there(const Fetch& read, uint64_t address) const {
  constexpr int64_t kStackPointer = 31;
  constexpr uint64_t kBeyondUser = 0x00f0'0000'0000'0000;  // The top byte may be a tag.
  if (!layout_.is_uprobe || address < kSmallestPage || (address & kBeyondUser) != 0) return false;
  if (setting_.failed_reads) return !setting_.failed_reads->has(address);
  const Fetch& base = probe_.fetches[read.base];
  took_zero_on_trust_ |= base.kind != Fetch::Kind::Register || base.offset != kStackPointer;
  return true;
}

std::optional<int64_t> Hit::checked_number(uint32_t fetch) const {
  const Fetch& what = probe_.fetches[fetch];
  const int64_t value =
      linux::number_at(record_.bytes, start_ + layout_.places[fetch].at, what.size, what.is_signed);
  if (what.is_certain || (layout_.fails_as_zero() && value != 0)) return value;
  const std::optional<int64_t> base = number(what.base);
  if (!base || *base == 0) return std::nullopt;
  const uint64_t address = as_address(*base + what.offset);
  for (const uint64_t byte : {address, address + what.size - 1}) {
    bool is_there = false;
    for (uint32_t i = 0; i < probe_.fetches.size() && !is_there; i++) {
      const Fetch& other = probe_.fetches[i];
      is_there = other.kind == Fetch::Kind::Number && other.base == what.base &&
                 other.user == what.user && shows_page(i, *base, byte / kSmallestPage);
    }
    if (!is_there && !may_be_there(what, byte)) return std::nullopt;
  }
  return value;
}

Hit::Outcome Hit::read_checked_text(uint32_t fetch, uint64_t address, size_t most,
                                    std::string& text) const {
  if (most == 0) return Outcome::Read;
  const Verdict verdict = companions_ != nullptr ? companions_->verdict(fetch) : Verdict::None;
  if (verdict == Verdict::Text) {
    text = companions_->text(fetch).substr(0, most);
    return Outcome::Read;
  }
  // Bytes that run into missing memory with no NUL are no string, but their chunks may be good.
  const bool has_chunks = probe_.fetches[fetch].kind == Fetch::Kind::Bytes;
  if (verdict != Verdict::Readable && !(has_chunks && layout_.fails_as_zero())) {
    return Outcome::Failed;
  }
  const Layout::Place& place = layout_.places[fetch];
  for (uint32_t i = 0; text.size() < most; i++) {
    if (i == place.chunks) return Outcome::CutShort;
    const uint64_t bytes = unsigned_at(place.at + i * kChunkSize, kChunkSize);
    const Fetch& what = probe_.fetches[fetch];
    if (bytes == 0 &&
        !(i == 0 && may_be_there(what, address) && may_be_there(what, address + kChunkSize - 1))) {
      return Outcome::Failed;
    }
    for (uint32_t shift = i == 0 ? 0 : 8; shift < 64 && text.size() < most; shift += 8) {
      const auto byte = static_cast<char>(bytes >> shift);
      if (byte == '\0') return Outcome::Read;
      text += byte;
    }
  }
  return Outcome::Read;
}

std::optional<int64_t> Hit::number(uint32_t fetch) const {
  const Fetch& what = probe_.fetches[fetch];
  const Layout::Place& place = layout_.places[fetch];
  switch (what.kind) {
    case Fetch::Kind::Register:
      return unsigned_at(place.at, layout_.cpu->word_size);
    case Fetch::Kind::Address:
      return as_address(place.address);
    case Fetch::Kind::Field:
      return linux::number_at(record_.bytes, static_cast<size_t>(what.offset), what.size,
                              what.is_signed);
    default:
      break;
  }
  if (!layout_.has_marks()) return checked_number(fetch);
  if (!layout_.is_uprobe) return read_twice(place.at, what.size, what.is_signed);
  const uint64_t bits = unsigned_at(place.at, what.size);
  const bool is_doubtful = bits == 0 || bits == kFirstMark >> (64 - 8 * what.size);
  if (is_doubtful && !is_witnessed(place)) return std::nullopt;
  return linux::number_at(record_.bytes, start_ + place.at, what.size, what.is_signed);
}

Value Hit::plain_value(uint32_t fetch) const {
  const Fetch& what = probe_.fetches[fetch];
  if (what.kind != Fetch::Kind::FieldText) return {number(fetch).value_or(0)};
  const auto offset = static_cast<size_t>(what.offset);
  if (what.size != 0) return {0, std::string(linux::text_at(record_.bytes, offset, what.size))};
  const linux::DataLoc text(record_.bytes, offset);
  return {0, std::string(linux::text_at(record_.bytes, text.offset, text.size))};
}

Hit::Outcome Hit::read_bytes(const Layout::Place& place, uint64_t address, size_t most,
                             std::string& text) const {
  const auto chunk = [&](uint32_t i) {
    return i < place.chunks ? unsigned_at(place.at + i * kChunkSize, kChunkSize) : kChunkMark;
  };
  if (layout_.is_uprobe && most > 0 && chunk(0) == 0 && !is_witnessed(place))
    return Outcome::Failed;
  for (uint32_t i = 0; text.size() < most; i++, address += kChunkSize) {
    if (i + 1 >= place.chunks) return Outcome::CutShort;
    const uint64_t bytes = chunk(i);
    const bool spans_pages = address % kSmallestPage > kSmallestPage - kChunkSize;
    const bool is_whole = bytes != kChunkMark && (!spans_pages || chunk(i + 1) != kChunkMark);
    for (uint32_t shift = 0; shift < 64 && text.size() < most; shift += 8) {
      const auto byte = static_cast<char>(bytes >> shift);
      if (!is_whole && byte == static_cast<char>(kChunkMark >> shift)) return Outcome::Failed;
      if (byte == '\0') return Outcome::Read;
      text += byte;
    }
  }
  return Outcome::Read;
}

Hit::Outcome Hit::read(uint32_t fetch, uint64_t address, Value& value) const {
  const Fetch& what = probe_.fetches[fetch];
  const Layout::Place& place = layout_.places[fetch];
  if (what.kind == Fetch::Kind::String) {
    // Some kernels store a process's empty string as they do a fault.
    const bool is_empty = layout_.has_marks() && read_twice(place.at, 1, false) == 0;
    return is_empty ? Outcome::Read : read_checked_text(fetch, 0, SIZE_MAX, value.text);
  }
  if (what.kind == Fetch::Kind::Bytes) {
    const auto most = static_cast<size_t>(std::clamp<int64_t>(length_, 0, what.size));
    return layout_.has_marks() ? read_bytes(place, address, most, value.text)
                               : read_checked_text(fetch, address, most, value.text);
  }
  const std::optional<int64_t> found = number(fetch);
  value.number = found.value_or(0);
  return found ? Outcome::Read : Outcome::Failed;
}

bool Hit::captured(uint32_t slot, int64_t key, Value& value, HandlerError& error) {
  if (slot >= probe_.slots.size()) {
    error.message = "the plan has no such captured value";
    return false;
  }
  const wire::CaptureSlot& wanted = probe_.slots[slot];
  switch (wanted.kind) {
    case SlotKind::Value:
      value = plain_value(wanted.fetches.front());
      return true;
    case SlotKind::Length:
      length_ = key;
      return true;
    case SlotKind::Frame:
      value.number = static_cast<int64_t>(setting_.frame);
      return true;
    default:
      break;
  }

  const uint64_t address = as_address(key);
  Outcome outcome = Outcome::Failed;
  for (const uint32_t fetch : wanted.fetches) {
    const Fetch& what = probe_.fetches[fetch];
    const std::optional<int64_t> base = number(what.base);
    if (!base || as_address(static_cast<uint64_t>(*base) + what.offset) != address) continue;
    value = {};
    outcome = read(fetch, address, value);
    if (outcome == Outcome::Read) return true;
  }
  if (outcome == Outcome::CutShort) {
    error = {"only " + std::to_string(value.text.size()) + " bytes of this string were captured",
             "without BPF, one probe's *_string_n() reads share about 800 bytes"};
  } else {
    error = read_fault(wanted.kind == SlotKind::UserRead, address);
  }
  return false;
}

}  // namespace boardtap::agent::ftrace
