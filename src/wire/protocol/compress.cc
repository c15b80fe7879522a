// Bytes are compressed as runs of new bytes and copies of earlier ones, in turn. Each starts with
// its length, and a copy goes on with its distance. The agent links no library that could do this,
// and it takes a board fewer instructions than to check and encrypt the bytes that it saves.
#include "wire/protocol/compress.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

namespace boardtap::wire {
namespace {

constexpr int kHashBits = 12;
constexpr size_t kShortestCopy = 6;
constexpr size_t kMaxNumberLength = 5;

template <class Word>
[[gnu::always_inline]] inline Word load(const char* bytes) {
  Word word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

[[gnu::always_inline]] inline char* put_number(char* out, size_t number) {
  for (; number >= 0x80; number >>= 7) *out++ = static_cast<char>(number | 0x80);
  *out++ = static_cast<char>(number);
  return out;
}

char* put_run(char* out, const char* from, const char* to) {
  out = put_number(out, static_cast<size_t>(to - from));
  std::memcpy(out, from, static_cast<size_t>(to - from));
  return out + (to - from);
}

// Where the bytes from `at` stop repeating those `distance` before them.
const char* end_of_copy(const char* at, size_t distance, const char* end) {
  const char* const last_pair = end - 2 * sizeof(size_t);
  const char* earlier = at - distance;
  while (at <= last_pair && load<size_t>(at) == load<size_t>(earlier) &&
         load<size_t>(at + sizeof(size_t)) == load<size_t>(earlier + sizeof(size_t))) {
    at += 2 * sizeof(size_t);
    earlier += 2 * sizeof(size_t);
  }
  for (; end - at >= 4; at += 4, earlier += 4) {
    const uint32_t difference = load<uint32_t>(at) ^ load<uint32_t>(earlier);
    if (difference != 0) return at + __builtin_ctz(difference) / 8;
  }
  return at;
}

bool take_number(std::string_view& packed, size_t most, size_t& number) {
  uint64_t value = 0;
  for (size_t i = 0; i < kMaxNumberLength && i < packed.size(); i++) {
    value |= uint64_t{static_cast<uint8_t>(packed[i]) & 0x7fU} << (7 * i);
    if ((packed[i] & 0x80) != 0) continue;
    packed.remove_prefix(i + 1);
    number = static_cast<size_t>(value);
    return value <= most;
  }
  return false;
}

bool expand(std::string_view packed, size_t size, std::string& bytes) {
  bytes.reserve(size);
  while (true) {
    size_t length = 0;
    if (!take_number(packed, size - bytes.size(), length) || length > packed.size()) return false;
    bytes += packed.substr(0, length);
    packed.remove_prefix(length);
    if (packed.empty()) return bytes.size() == size;
    size_t distance = 0;
    if (!take_number(packed, size - bytes.size(), length) ||
        !take_number(packed, bytes.size(), distance) || distance == 0) {
      return false;
    }
    // A copy can run into itself, and then repeats.
    for (const size_t from = bytes.size() - distance; length > 0;) {
      const size_t step = std::min(length, bytes.size() - from);
      bytes.append(bytes, from, step);
      length -= step;
    }
  }
}

}  // namespace

std::string compress(std::string bytes) {
  if (bytes.size() < 64) return bytes;
  std::string packed(bytes.size() + 4 * kMaxNumberLength, '\0');
  uint32_t seen[1 << kHashBits] = {};
  const char* const start = bytes.data();
  const char* const end = start + bytes.size();
  const char* run = start;
  char* out = packed.data();
  const auto grows = [&](const char* at) {
    return static_cast<size_t>((out - packed.data()) + (at - run)) >= bytes.size();
  };
  for (const char* at = start + 1; end - at >= static_cast<ptrdiff_t>(kShortestCopy);) {
    const auto head = load<uint32_t>(at);
    const auto tail = load<uint16_t>(at + sizeof head);
    uint32_t& slot = seen[((head + tail * 40503U) * 2654435761U) >> (32 - kHashBits)];
    const char* earlier = start + std::exchange(slot, static_cast<uint32_t>(at - start));
    if (load<uint32_t>(earlier) != head || load<uint16_t>(earlier + sizeof head) != tail) {
      at += std::min(1 + ((at - run) >> 6), end - at);  // It hurries over bytes that never repeat.
      continue;
    }
    const auto distance = static_cast<size_t>(at - earlier);
    const char* const stop = end_of_copy(at + kShortestCopy, distance, end);
    for (; at > run && earlier > start && at[-1] == earlier[-1]; earlier--) at--;
    if (grows(at)) return bytes;
    out = put_number(put_number(put_run(out, run, at), static_cast<size_t>(stop - at)), distance);
    run = at = stop;
  }
  if (grows(end)) return bytes;
  packed.resize(static_cast<size_t>(put_run(out, run, end) - packed.data()));
  return packed.size() < bytes.size() ? packed : bytes;
}

std::optional<std::string> uncompress(std::string_view packed, size_t size) {
  if (packed.size() == size) return std::string(packed);
  std::string bytes;
  return expand(packed, size, bytes) ? std::optional(std::move(bytes)) : std::nullopt;
}

}  // namespace boardtap::wire
