// The payloads that hold samples and their tables.
#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

#include "recording/samples.h"

namespace boardtap::recording {

// More entries for each table, which has so many before them.
struct TablesPayload {
  uint32_t images = 0;
  uint32_t tasks = 0;
  uint32_t frames = 0;
  SampleTables added;
  static auto fields(auto& s) { return std::tie(s.images, s.tasks, s.frames, s.added); }
};

struct StoredSample {
  int64_t step = 0;  // From the time of the sample before, or from 0.
  uint32_t cpu = 0;
  uint32_t task = 0;
  uint32_t stack = 0;
  uint64_t weight = 0;
  bool is_off_cpu = false;
  static auto fields(auto& s) {
    return std::tie(s.step, s.cpu, s.task, s.stack, s.weight, s.is_off_cpu);
  }
};

struct SamplesPayload {
  std::vector<Loss> losses;
  std::vector<StoredSample> samples;
  static auto fields(auto& s) { return std::tie(s.losses, s.samples); }
};

}  // namespace boardtap::recording
