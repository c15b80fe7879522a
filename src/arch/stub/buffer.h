// The bytes of a stub while it is written, and the words that the agent must relocate.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "wire/plan/user_plan.h"

namespace boardtap::arch::stub {

// Offsets count from the stub's header.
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
