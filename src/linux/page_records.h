// The records of ftrace pages that follow each other with nothing between them.
#pragma once

#include <cstdint>
#include <string_view>

#include "linux/trace_page.h"

namespace boardtap::linux {

class PageRecords {
 public:
  PageRecords() = default;
  PageRecords(std::string_view pages, uint32_t word_size)
      : rest_(pages), header_size_(kPageLengthAt + word_size) {}

  bool next(std::string_view& record) {
    while (!page_.next(record)) {
      is_malformed_ |= page_.is_malformed();
      if (rest_.empty()) return false;
      page_ = TracePage(rest_, header_size_);
      rest_.remove_prefix(page_.size());
    }
    return true;
  }
  uint64_t time() const { return page_.time(); }
  // Whether the rest of some page had to be left out.
  bool is_malformed() const { return is_malformed_; }

 private:
  std::string_view rest_;
  uint32_t header_size_ = 0;
  TracePage page_;
  bool is_malformed_ = false;
};

}  // namespace boardtap::linux
