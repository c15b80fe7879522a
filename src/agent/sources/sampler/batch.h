// Gathers samples for the link. A file, a task or a frame is described once, and then numbered.
#pragma once

#include <cstdint>
#include <vector>

#include "agent/process/tracker.h"
#include "wire/stored/samples.h"

namespace boardtap::agent::sampler {

class Batch {
 public:
  static constexpr uint32_t kNoCaller = UINT32_MAX;

  explicit Batch(const process::Tracker& tracker) : tracker_(tracker) {}

  uint32_t task(process::Thread& thread, uint32_t tid);
  // Its wire::SampledFrame::Place.
  uint32_t place(process::Region& region, uint32_t pid) {
    if (region.shown_for != pid) show(region, pid);
    return wire::SampledFrame::kFirstFile + region.file->number;
  }
  // The number is good until take(). Addresses in the kernel are signed.
  [[gnu::always_inline]] uint32_t frame(uint32_t caller, uint32_t place, bool is_return,
                                        linux::Word address) {
    const uint32_t doubled = 2 * place + (is_return ? 1 : 0);
    // Most frames call what they called in the sample before.
    const uint32_t guess = caller == kNoCaller ? last_root_ : frames_[caller].last_callee;
    if (guess != kNoCaller && frames_[guess].address == address &&
        frames_[guess].place == doubled) {
      return guess;
    }
    const uint32_t number = find_or_add({caller, doubled, address});
    (caller == kNoCaller ? last_root_ : frames_[caller].last_callee) = number;
    return number;
  }
  void add(uint64_t time, uint32_t cpu, bool is_off_cpu, uint32_t task, uint32_t frame,
           uint64_t weight);
  void add(const wire::SampledLoss& loss);

  bool empty() const { return next_.samples.empty() && next_.losses.empty(); }
  bool has_no_frames() const { return frames_.empty(); }
  // Call take() before the frames of another sample.
  bool is_full() const {
    return frames_.size() >= kMaxFrames || next_.files.size() >= kMaxNamed ||
           next_.samples.size() + next_.frames.size() >= kMaxEntries;
  }
  wire::Sampled take();

 private:
  static constexpr size_t kMaxFrames = 40'000;
  static constexpr size_t kMaxEntries = 4096;  // In one batch.
  static constexpr size_t kMaxNamed = 64;      // Of those with a path, which can be 4 KB.

  struct Frame {
    uint32_t caller = 0;
    uint32_t place = 0;  // As in wire::SampledFrame.
    linux::Word address = 0;
    uint32_t last_callee = kNoCaller;
  };

  void show(process::Region& region, uint32_t pid);
  uint32_t find_or_add(const Frame& frame);

  const process::Tracker& tracker_;
  wire::Sampled next_;
  std::vector<Frame> frames_;
  std::vector<uint16_t> slots_;  // A hash table of frames, counted from 1.
  uint32_t last_root_ = kNoCaller;
  uint32_t tasks_ = 0;
  size_t files_ = 0;
  uint64_t time_ = 0;  // Of the latest sample, as the host will work it out.
};

}  // namespace boardtap::agent::sampler
