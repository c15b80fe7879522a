// The selected samples of a recording, added up by thread and stack, with their addresses named.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "recording/samples.h"
#include "report/catalog.h"
#include "report/profile/image_files.h"

namespace boardtap::report {

using recording::kNone;

inline constexpr std::string_view kUnknownName = "[unknown]";

inline std::string_view base_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

struct Cost {
  uint64_t samples = 0;
  uint64_t weight = 0;  // Nanoseconds, or a count of the PMU's event. Shares are of this.

  void operator+=(const Cost& more) {
    samples += more.samples;
    weight += more.weight;
  }
};

struct NamedImage {
  recording::Image recorded;
  std::string name;  // Short, and no other image's.
  ImageFile file;

  bool is_kernel() const;
};

struct Function {
  std::string name;        // kUnknownName for all that lies outside an image's symbols.
  uint32_t image = kNone;  // kNone for "[cut]", which stands where frames are missing.
  bool is_inlined = false;
  uint32_t file = 0;  // Of its definition.
  uint32_t line = 0;
};

// One frame as the source has it. A place has more than one if calls were inlined there.
struct Line {
  uint32_t place = 0;
  uint32_t function = 0;
  uint32_t file = 0;  // File 0 is "", and line 0 is unknown too.
  uint32_t line = 0;
};

// An address in an image. For a caller, it lies within the call.
struct Place {
  uint32_t image = kNone;
  uint64_t address = 0;
  std::optional<uint64_t> in_file;  // What the image's CodeNames calls it.
  uint32_t first_line = 0;          // Innermost.
  uint32_t lines = 0;
};

struct Tally {
  uint32_t task = 0;
  uint32_t stack = 0;
  Cost cost;
};

// The time on a CPU, or off it.
struct Measure {
  bool is_off_cpu = false;
  bool is_time = true;
  std::string name;  // "cpu-clock", "cycles" or "off-cpu"
  Cost total;
  Cost cut;  // In stacks that lack frames.
  std::vector<Tally> tallies;
};

class Profile {
 public:
  // Gives `source.gaps` its warnings, which with `needs_lines` name the files that lack DWARF too.
  // Throws Failure if the recording has no samples of the kind that is asked for.
  Profile(const Source& source, bool needs_lines, bool warns_of_missing = true);

  const recording::Sampling& sampling() const { return recorded_.sampling; }
  const std::vector<recording::Task>& tasks() const { return recorded_.tasks; }

  std::vector<Measure> measures;  // Never empty.
  std::vector<NamedImage> images;
  std::vector<std::string> files{""};
  std::vector<Function> functions;
  std::vector<Line> lines;
  std::vector<Place> places;

  struct Missing {
    uint32_t image = 0;
    std::string_view what;  // "symbols" or "lines"
    bool can_be_given = true;
  };
  std::vector<Missing> missing;
  uint64_t lost = 0;  // Samples.

  void warn_of_missing() const;

  // Visits the selected samples, and gives the selected losses.
  std::vector<Loss> each_sample(const recording::SampleVisitor& visit) const;
  // Sets `found` to indexes of `lines`, innermost first. There is at least one.
  void lines_of(uint32_t stack, std::vector<uint32_t>& found) const;

  const Place& place_of(size_t line) const { return places[lines[line].place]; }
  uint32_t outermost_function(const Place& place) const {
    return lines[place.first_line + place.lines - 1].function;
  }
  std::string_view image_name(const Function& function) const;
  // For formats that know a function by its name alone: "[libc.so.6]" for what is unknown there.
  std::string label(const Function& function) const;
  // "3996 samples of cpu-clock, by the timer at 999 Hz: 4.000 s"
  std::string describe(const Measure& measure) const;
  // Throws Failure unless the samples have stacks, which `purpose` needs.
  void need_stacks(std::string_view purpose) const;
  // For each function, whether the user means it by `name`. Throws Failure if that is none.
  std::vector<bool> functions_named(const std::string& name) const;

 private:
  struct Frame {
    uint32_t caller = kNone;
    uint32_t place = kNone;
    bool is_cut = false;  // Here or further out.
  };
  class Namer;

  void add_up();
  void name_frames(bool needs_lines);

  const Source& source_;
  recording::Profile recorded_;
  std::vector<bool> has_task_;
  std::vector<Frame> frames_;
};

}  // namespace boardtap::report
