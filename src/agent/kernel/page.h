// Decodes one page of an ftrace ring buffer.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "agent/kernel/event_format.h"
#include "base/result.h"
#include "linux/trace_page.h"

namespace boardtap::agent::capture {

struct PageFormat {
  Field data;

  // From events/header_page.
  static Result<PageFormat> parse(const std::string& text);
  uint32_t size() const { return data.offset + data.size; }
  // The kernel drops a longer record, and does not count it.
  uint32_t longest_record() const { return data.size - 8; }
};

struct Record {
  uint64_t time = 0;
  std::string_view bytes;

  // Every record starts with these.
  uint32_t event() const { return static_cast<uint32_t>(number_at(bytes, 0, 2)); }
  uint32_t thread() const { return static_cast<uint32_t>(number_at(bytes, 4, 4)); }
};

class Page : public wire::TracePage {
 public:
  Page() = default;
  Page(const PageFormat& format, std::string_view bytes) : TracePage(bytes, format.data.offset) {}

  std::optional<Record> next();
};

}  // namespace boardtap::agent::capture
