// Gathers samples for the link. A file, a task or a frame is described once, and then numbered.
#pragma once

#include <cstdint>
#include <vector>

#include "agent/process/tracker.h"
#include "wire/sampling.h"

namespace boardtap::agent::profile {

class Batch {
 public:
  static constexpr uint32_t kNoCaller = UINT32_MAX;

  explicit Batch(const process::Tracker& tracker) : tracker_(tracker) {}

  uint32_t task(process::Thread& thread, uint32_t tid);
  // Its wire::SampledFrame::Place.
  uint32_t place(process::Region& region, uint32_t pid);
  // The number is good until take(). Addresses in the kernel are signed.
  uint32_t frame(uint32_t caller, uint32_t place, bool is_return, process::Word address);
  void add(uint64_t time, uint32_t cpu, bool is_off_cpu, uint32_t task, uint32_t frame,
           uint64_t weight);
  void add(const wire::SampledLoss& loss);

  bool empty() const { return next_.samples.empty() && next_.losses.empty(); }
  // Call take() before the frames of another sample.
  bool is_full() const;
  wire::Sampled take();

 private:
  struct Frame {
    uint32_t caller = 0;
    uint32_t place = 0;
    process::Word address = 0;
  };

  const process::Tracker& tracker_;
  wire::Sampled next_;
  std::vector<Frame> frames_;
  std::vector<uint16_t> slots_;  // A hash table of frames, counted from 1.
  uint32_t tasks_ = 0;
  size_t files_ = 0;
  uint64_t time_ = 0;  // Of the latest sample, as the host will work it out.
};

}  // namespace boardtap::agent::profile
