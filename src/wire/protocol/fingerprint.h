// Tells builds of a program apart, on the board and on the host alike.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "wire/protocol/frames.h"

namespace boardtap::wire {

// Of bytes that are added in pieces of kBlock, but for the last of a file or a segment.
class Checksum {
 public:
  static constexpr size_t kBlock = 65536;

  void add(std::string_view bytes) {
    for (size_t at = 0; at < bytes.size(); at += kBlock) {
      value_ = value_ * 0x100000001b3 + crc32(bytes.substr(at, kBlock));
    }
  }
  uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 0;
};

// A file's fingerprint is its build id. With none, it is this mark and the Checksum, in decimal, of
// its executable segments from the end of the program headers on. Stripping changes neither.
inline constexpr std::string_view kCodeSumMark = "code-";

inline std::string fingerprint_of(const Checksum& code) {
  return std::string(kCodeSumMark) + std::to_string(code.value());
}

}  // namespace boardtap::wire
