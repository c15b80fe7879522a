// Writes a recording. Each call appends whole chunks at once, so a kill loses nothing it was given.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "recording/contents.h"
#include "recording/samples.h"

namespace boardtap::recording {

// Every call throws Failure if the file cannot be written. What came before stays readable.
class Writer {
 public:
  // `file` is empty and open for writing. `name` is for messages.
  Writer(Fd file, std::string name, const Description& description);
  ~Writer();

  void write(const State& state);
  void write(const std::vector<KernelSymbol>& symbols);
  void write(const ClockStep& step);
  // Each of these two in time order, over all calls.
  void write(const std::vector<Thread>& changes);
  void write(const std::vector<Text>& output);

  // Before the other three.
  void write(const Sampling& sampling);
  // Adds to the tables, whose indices count from the first call. Write them before their samples.
  void write(SampleTables added);
  void write(const std::vector<Sample>& samples, const std::vector<Loss>& losses = {});
  // Adds to what is known of that image.
  void write(const ImageNames& names);

  static constexpr uint64_t kUncounted = UINT64_MAX;  // For `lost`.
  struct Added {
    uint64_t events = 0;
    std::vector<Loss> losses;  // The one given, placed in time, and any of the clock's.
  };
  // Takes up to 512 KB of ftrace pages, each cut off after its last entry, as
  // PageBuilder::trimmed() gives them. `lost` events were lost just before them.
  Added write_pages(Buffer buffer, uint32_t cpu, std::string_view pages, uint64_t lost = 0,
                    Cause cause = Cause::SmallBuffer);
  // A loss that no page marks.
  void write_loss(Buffer buffer, const Loss& loss);
  // Something else that is missing from the recording. Every reader repeats it.
  void write_warning(const std::string& text);

  // Also waits for the disk. Until then, a thread flushes the file four times a second.
  void finish(const Ending& ending);

  uint64_t size() const;

 private:
  struct Output;
  std::unique_ptr<Output> output_;
};

}  // namespace boardtap::recording
