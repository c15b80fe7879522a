// Reads the pages of one CPU's buffer in batches, and accounts for every record that it lost.
#pragma once

#include <cstdint>
#include <string>

#include "agent/kernel/instance.h"
#include "wire/stored/parts.h"

namespace boardtap::agent::recorder {

class CpuReader {
 public:
  CpuReader(const Instance& instance, Stream& stream, bool is_top_level)
      : instance_(&instance), stream_(&stream), is_top_level_(is_top_level) {}

  int descriptor() const { return stream_->descriptor(); }
  // A loss before this reader has next caught up is the link's fault.
  void blame_link() { link_was_behind_ = true; }

  // Pages that follow each other with no gap. Sets `has_more` unless it has reached the time
  // `until` on the pages' clock, or the end of the buffer.
  Result<wire::RecordedPages> take(uint64_t until, bool& has_more);
  // After the last page: the records that were lost and that no page told of.
  Result<wire::RecordedPages> take_unmarked_loss() const;

 private:
  Result<uint64_t> count_gap(const linux::TracePage& page, const char* bytes);
  wire::RecordedPages blank() const;

  const Instance* instance_;
  Stream* stream_;
  bool is_top_level_;
  bool link_was_behind_ = false;
  std::string held_;  // A page after a gap, which starts the next batch.
  uint64_t held_lost_ = 0;
  uint64_t counted_ = 0;
  bool may_be_ahead_ = false;  // `counted_` may include records that the next page will claim.
};

}  // namespace boardtap::agent::recorder
