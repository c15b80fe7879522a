// A recording of samples that a test makes up, and programs for its addresses to lie in.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "recording/samples.h"
#include "support/command.h"
#include "support/paths.h"

namespace boardtap::test {

inline constexpr uint64_t kSampleWeight = 1'000'000;

class MadeProfile {
 public:
  MadeProfile();

  recording::Profile contents;
  std::vector<recording::Sample> samples;
  std::vector<recording::Loss> losses;

  // Each returns an index.
  uint32_t task(uint32_t pid, uint32_t tid, const std::string& process, const std::string& thread);
  // The build id is that of `host_path`, if there is one.
  uint32_t image(recording::Image::Kind kind, const std::string& path,
                 const std::string& host_path = "", uint64_t base = 0);
  uint32_t frame(uint32_t caller, uint32_t image, uint64_t address, bool is_return = false);
  // Outermost first. Each is "IMAGE!SYMBOL", which is made up if it is new, or "cut".
  uint32_t stack(const Words& frames);

  // They are a millisecond apart, from second 1 on.
  void add(uint32_t task, uint32_t stack, int count = 1);
  std::string save(const std::string& path) const;
};

// What a program prints. It is expected to succeed.
std::string output_of(const Words& words, const Setting& setting = {});
Words lines_in(const std::string& text);

}  // namespace boardtap::test
