// What a hit's companion events have said of its reads. agent/sources/ftrace/layout.h describes
// them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "agent/sources/ftrace/layout.h"
#include "linux/event_format.h"

namespace boardtap::agent::ftrace {

class Companions {
 public:
  enum class Verdict : uint8_t {
    None,      // No companion checks this read.
    TooLong,   // Its companion is missing, and that shows nothing.
    Readable,  // At least the first byte is. The string there is not known.
    Text,      // So is the whole string there.
    Failed,
  };

  explicit Companions(const Layout& layout);

  // `text_at` is where the record has its field "text0".
  void add(const Layout::Companion& companion, const linux::TraceRecord& record, uint32_t text_at);
  // Forgets what came before, unless that was of the same thread.
  void expect_thread(uint32_t thread);
  void clear();

  Verdict verdict(uint32_t fetch) const { return verdicts_[fetch]; }
  const std::string& text(uint32_t fetch) const { return texts_[fetch]; }

 private:
  bool empty_looks_failed_;
  std::vector<Verdict> if_missing_;
  std::vector<Verdict> verdicts_;
  std::vector<std::string> texts_;
  uint32_t thread_ = 0;
};

}  // namespace boardtap::agent::ftrace
