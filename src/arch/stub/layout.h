// What the stubs of all CPUs have in common. Offsets count from a stub's header.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

#include "wire/plan/user_plan.h"

namespace boardtap::arch::stub {

inline constexpr int64_t kState = -int64_t{sizeof(wire::StubState)};
constexpr int64_t in_state(size_t offset) { return kState + static_cast<int64_t>(offset); }
inline constexpr int64_t kToken = in_state(offsetof(wire::StubState, token));

inline constexpr uint32_t kEndOfList = UINT32_MAX;  // Of selectors.

// Of the search for a thunk.
inline constexpr int32_t kMaxTries = 64;
inline constexpr uint32_t kHashFactor = 0x9e3779b1;

// Arguments of madvise and mmap.
inline constexpr uint32_t kDontNeed = 4;
inline constexpr uint32_t kDontNeedLocked = 24;
inline constexpr int32_t kExecutable = 4;
inline constexpr int32_t kPrivateAnonymous = 0x22;

// The bytes of a stub while it is written, and the words that the agent must relocate.
class Buffer {
 public:
  uint32_t here() const { return static_cast<uint32_t>(bytes_.size()); }
  std::string& bytes() { return bytes_; }
  const std::vector<wire::StubRelocation>& relocations() const { return relocations_; }

  void word(uint32_t bits) { append(bits); }
  template <class T>
  void append(const T& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  // A link address, which the agent turns into the process's.
  void address(uint32_t link) {
    relocate(here());
    word(link);
  }
  void relocate(uint32_t at, wire::StubRelocation::Kind kind = wire::StubRelocation::Kind::Bias) {
    relocations_.push_back({at, kind});
  }
  void pad_to_thunks() {
    if (here() > wire::kThunksOffset) throw std::logic_error("a stub's routines are too long");
    bytes_.resize(wire::kThunksOffset);
  }
  template <class T>
  void add_at(uint32_t at, T more) {
    T value;
    std::memcpy(&value, &bytes_[at], sizeof value);
    value += more;
    std::memcpy(&bytes_[at], &value, sizeof value);
  }

 private:
  std::string bytes_;
  std::vector<wire::StubRelocation> relocations_;
};

}  // namespace boardtap::arch::stub
