// The host's side of sampling: puts the agent's batches into the recording's own tables.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "recording/writer.h"
#include "session/board/board.h"
#include "session/record/kernel_frames.h"
#include "session/record/options.h"
#include "session/terminal/console.h"
#include "wire/stored/samples.h"

namespace boardtap::session {

// What the agent numbers does not add up.
struct MalformedSamples {};

// Calls throw Failure as the Writer's do, LinkFailure, and MalformedSamples.
class SampleWriter {
 public:
  struct Setting {
    Board* board = nullptr;  // Null if the run is long over.
    BoardFiles files;        // Its /proc/modules at the start, and then /proc/kallsyms too.
    recording::Description description;
    int64_t to_page_clock = 0;
    wire::SamplingPlan plan;
    std::string event;
  };
  SampleWriter(const Setting& setting, const wire::SamplingBegan& began, recording::Writer& writer);

  // Gives the losses among them.
  std::vector<recording::Loss> take(const wire::Sampled& batch);
  // Stores the names of the sampled code of programs and modules, which may read the board.
  void write_names();

  // "sampling cycles with the PMU, 997 times a second"
  std::string method() const;
  uint64_t samples() const { return samples_; }
  // Warns of modules that changed, and if many stacks are cut, says what would mend them.
  void advise(Console& console) const;

 private:
  struct Known {
    recording::Image image;
    uint64_t file_size = 0;
    std::string fingerprint;
    std::set<uint64_t> addresses;  // To be named.
  };
  struct File {
    wire::SampledFile described;
    std::optional<uint32_t> image;
  };
  // Where a stack stops short: why, and for want of a rule, in which image.
  using Stop = std::pair<recording::Gap, uint32_t>;
  struct Stack {
    uint32_t frame = 0;
    std::optional<Stop> stop;
  };

  uint32_t image_number(const recording::Image& image, uint64_t file_size = 0,
                        const std::string& fingerprint = "");
  uint32_t image_of_file(uint32_t file);
  recording::Frame program_frame(const wire::SampledFrame& frame);
  const Stack& stack_of(uint32_t sent);
  uint32_t intern(const recording::Frame& frame);
  void write_names(uint32_t number);
  std::string where_rules_lack() const;

  Board* board_;
  recording::Writer& writer_;
  const wire::SamplingBegan began_;
  const uint64_t to_page_clock_;
  const uint32_t cpus_;
  const uint64_t address_mask_;
  recording::Sampling sampling_;
  KernelFrames kernel_;

  std::vector<File> files_;
  std::vector<wire::SampledFrame> sent_;
  std::vector<std::optional<Stack>> stacks_;  // For each of those that a sample has ended in.
  uint32_t tasks_ = 0;

  std::vector<Known> images_;
  std::map<std::tuple<uint32_t, uint32_t, uint64_t, bool>, uint32_t> frames_;
  recording::SampleTables added_;
  std::set<uint64_t> named_in_kernel_;
  std::vector<std::string> changed_modules_;
  uint64_t samples_ = 0;
  std::map<Stop, uint64_t> cut_;
};

}  // namespace boardtap::session
