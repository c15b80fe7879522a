// Batches of samples, as the agent sends them and a transcript stores them.
//
// FROZEN: these types are part of the .btr format. See wire/stored/transcript.h.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace boardtap::wire {

// Follows RecordingBegan.
struct SamplingBegan {
  enum class Pmu : uint8_t { Used, NotWanted, Absent, Silent };

  Pmu pmu = Pmu::NotWanted;
  bool is_followed = false;
  uint64_t period = 0;        // The weight of a sample that has none of its own.
  uint64_t text_address = 0;  // Of _stext, or 0 if it is hidden.
  static auto fields(auto& s) { return std::tie(s.pmu, s.is_followed, s.period, s.text_address); }
};

struct SampledFile {
  std::string path;
  std::string build_id;
  uint32_t word_size = 0;  // 0 unless it was read as ELF.
  uint64_t size = 0;
  static auto fields(auto& s) { return std::tie(s.path, s.build_id, s.word_size, s.size); }
};

struct SampledTask {
  uint32_t pid = 0;
  uint32_t tid = 0;
  std::string name;
  std::string process_name;
  static auto fields(auto& s) { return std::tie(s.pid, s.tid, s.name, s.process_name); }
};

struct SampledMapping {
  uint32_t pid = 0;
  uint32_t file = 0;
  uint64_t start = 0;
  uint64_t size = 0;
  uint64_t offset = 0;
  static auto fields(auto& s) { return std::tie(s.pid, s.file, s.start, s.size, s.offset); }
};

enum class Cut : uint8_t { NoRule, TooDeep, TableLate, Kernel };  // As recording::Gap.

// Stacks are a tree, and each frame is sent once.
struct SampledFrame {
  enum Place : uint32_t {
    kCut,       // The address is a Cut.
    kKernel,    // The address is from _stext, for this and the next.
    kLink,      // arm64's link register, which may or may not be the innermost frame's caller.
    kUnmapped,  // In a process, but in no known mapping.
    kFirstFile,
  };

  uint32_t caller = 0;  // How many frames earlier it was sent. 0 for none.
  uint32_t place = 0;   // Doubled, plus 1 for a return address.
  int64_t address = 0;
  static auto fields(auto& s) { return std::tie(s.caller, s.place, s.address); }
};

struct SampledStack {
  int64_t step = 0;  // Microseconds since the sample before it in the batch, or since 0.
  uint32_t cpu = 0;  // Doubled, plus 1 for time off the CPU.
  uint32_t task = 0;
  uint32_t frame = 0;
  uint64_t weight = 0;
  static auto fields(auto& s) { return std::tie(s.step, s.cpu, s.task, s.frame, s.weight); }
};

struct SampledLoss {
  uint64_t from = 0;
  uint64_t to = 0;
  uint32_t cpu = 0;
  uint64_t count = 0;  // 0 if there is no telling.
  bool link_was_behind = false;
  static auto fields(auto& s) { return std::tie(s.from, s.to, s.cpu, s.count, s.link_was_behind); }
};

// Files, tasks and frames are numbered in the order in which they are sent.
struct Sampled {
  bool forgets_frames = false;  // Those of this batch are numbered from 0 again.
  std::vector<SampledFile> files;
  std::vector<SampledTask> tasks;
  std::vector<SampledMapping> mappings;
  std::vector<SampledFrame> frames;
  std::vector<SampledStack> samples;
  std::vector<SampledLoss> losses;
  static auto fields(auto& s) {
    return std::tie(s.forgets_frames, s.files, s.tasks, s.mappings, s.frames, s.samples, s.losses);
  }
};

}  // namespace boardtap::wire
