// The files that a standalone run writes: a script's output, or a recording.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/file.h"
#include "base/result.h"
#include "client/output_file.h"
#include "standalone/settings.h"
#include "wire/stored/transcript.h"

namespace boardtap::standalone {

// The file of -o, and those that follow it.
class OutputFiles {
 public:
  explicit OutputFiles(const Settings& settings) : settings_(settings) {}

  // Starts the first file, or the next. Leaves errno set on failure, as write() does.
  Status next();
  Status write(std::string_view bytes);

 private:
  std::string name(uint64_t number) const;

  const Settings& settings_;
  Fd file_;
  uint64_t count_ = 0;
  uint64_t size_ = 0;
  bool is_regular_ = true;
};

// A .btr file that never grows beyond its limit, and always has room for its ending.
class Transcript {
 public:
  explicit Transcript(const Settings& settings) : settings_(settings), claimed_(settings.output) {}

  // Leaves what the file holds until the first part is added.
  Status claim(wire::TranscriptOpening opening);
  // Once an entry has not fitted, it takes only warnings, and after a failed write, nothing.
  Status add(const wire::TranscriptEntry& entry);
  Status finish(const std::string& failure);

  bool has_begun() const { return size_ > 0; }
  bool is_full() const { return is_full_; }
  uint64_t size() const { return size_; }

 private:
  std::string chunk(const wire::TranscriptEntry& entry) const;
  Status append(const std::string& bytes);

  const Settings& settings_;
  client::RecordFile claimed_;
  Fd file_;
  wire::TranscriptOpening opening_;
  uint32_t number_ = 0;  // Of the recording.
  uint64_t chunks_ = 0;
  uint64_t size_ = 0;
  int64_t next_sync_ = 0;
  bool is_full_ = false;
  bool is_broken_ = false;
};

}  // namespace boardtap::standalone
