// Lays out records as a page of an ftrace ring buffer, the way that the kernel does.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace boardtap::linux {

class PageBuilder {
 public:
  PageBuilder(uint32_t word_size, uint32_t page_size)
      : word_size_(word_size), page_size_(page_size) {}

  bool empty() const { return entries_.empty(); }
  // Marks an empty page as following a loss. 0 is a loss of unknown size.
  void follow_loss(uint64_t count);
  // False if there is no room. `time` must not fall. The record is padded to a multiple of 4 bytes.
  bool add(uint64_t time, std::string_view record);

  // Each gives the page and starts a new one: all `page_size` bytes, with any mark of a loss, or
  // only up to its last entry, as recordings hold it.
  std::string whole();
  std::string trimmed();

 private:
  std::string take(uint32_t flags);

  uint32_t word_size_;
  uint32_t page_size_;
  uint64_t first_time_ = 0;
  uint64_t last_time_ = 0;
  bool follows_loss_ = false;
  uint64_t lost_ = 0;
  std::string entries_;
};

}  // namespace boardtap::linux
