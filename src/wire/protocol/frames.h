// The byte stream between host and agent: a greeting that names the version, then checked frames.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace boardtap::wire {

// Raise it when the encoding of a message or of the plan changes.
inline constexpr uint32_t kProtocolVersion = 3;

// The longest payloads. Only a plan is large.
inline constexpr uint32_t kMaxToAgent = 64 << 20;
inline constexpr uint32_t kMaxToHost = 1 << 20;

// What each side sends first. Its form is the same in every version.
std::string greeting(uint32_t version = kProtocolVersion);

std::string frame(std::string_view payload);
// For a slow link.
std::string compressed_frame(std::string_view payload);

// The checksum of zlib and Ethernet. The agent links no library that has it.
uint32_t crc32(std::string_view bytes);

class FrameReader {
 public:
  explicit FrameReader(uint32_t max_payload) : max_payload_(max_payload) {}

  void feed(std::string_view bytes);
  // The next payload, or none until more is fed. After an error the stream is of no more use.
  Result<std::optional<std::string>> next();
  bool has_met_compression() const { return has_met_compression_; }

 private:
  Status read_greeting();
  std::string_view unread() const { return std::string_view(bytes_).substr(start_); }

  uint32_t max_payload_;
  std::string bytes_;
  size_t start_ = 0;
  bool greeted_ = false;
  bool has_met_compression_ = false;
};

// The labels in a dying agent's line on standard error. link/deploy.sh writes the first too.
inline constexpr std::string_view kCrashSignal = "boardtap agent: died of signal ";
inline constexpr std::string_view kCrashAgent = " in agent-";
inline constexpr std::string_view kCrashPc = " at pc 0x";
inline constexpr std::string_view kCrashLr = ", lr 0x";
inline constexpr std::string_view kCrashAddress = ", address 0x";

}  // namespace boardtap::wire
