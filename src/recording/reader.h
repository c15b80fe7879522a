// Reads a recording, whole or not, in memory that does not grow with the number of events.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/file.h"
#include "recording/contents.h"
#include "recording/samples.h"

namespace boardtap::recording {

struct ChunkIndex;
class Cursor;

// One pass over a recording. It must not outlive its Reader.
class Items {
 public:
  explicit Items(const ChunkIndex& index);
  Items(Items&&) noexcept;
  ~Items();

  // The next item of all CPUs, or null at the end. It is valid until the next call. Times never
  // fall, and a Loss comes at its `to`, just before the event that follows it.
  const Item* next();
  // The thread as it was at the last item, from the state dump and the changes since. Null if it
  // is unknown, as the idle thread 0 is. It is valid until the next call of next().
  const Thread* thread(uint32_t tid) const;

 private:
  std::vector<std::unique_ptr<Cursor>> heap_;  // One for each stream. The earliest is first.
  bool has_given_top_ = false;
  std::unordered_map<uint32_t, Thread> threads_;
};

// Bytes of the file that hold no readable chunk.
struct Damage {
  uint64_t offset = 0;
  uint64_t size = 0;
};

class Reader {
 public:
  // Checks every chunk. Throws Failure only if the file cannot be read, is not a recording, or is
  // of a later format. One that was cut off before its description has a blank one, and no events.
  // With `file`, `path` only names it.
  explicit Reader(const std::string& path, Fd file = {});
  ~Reader();

  const Description& description() const;
  const State& state() const;
  const std::vector<ClockStep>& clock_steps() const;
  // By address. Empty unless an event has a kernel address to name. Each call reads them anew.
  std::vector<KernelSymbol> symbols() const;
  Items items() const;

  // None unless samples were taken. They are not among the items.
  const std::optional<Sampling>& sampling() const;
  // Each call reads it anew. Its last task and last frame stand for any that cannot be read.
  Profile profile() const;
  // Visits every sample, in no strict order of time, and gives the losses of samples.
  std::vector<Loss> samples(const Profile& profile, const SampleVisitor& visit) const;

  // None if the writer was killed, the disk filled or the copy is cut short.
  const std::optional<Ending>& ending() const;
  const std::vector<Damage>& damage() const;
  // Sentences for the user on where the recording stops and what is unreadable. None if it is
  // whole. Losses on the board are not among them: those are items.
  std::vector<std::string> problems() const;

 private:
  std::unique_ptr<ChunkIndex> index_;
};

}  // namespace boardtap::recording
