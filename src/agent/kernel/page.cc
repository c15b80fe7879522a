#include "agent/kernel/page.h"

namespace boardtap::agent::capture {

Result<PageFormat> PageFormat::parse(const std::string& text) {
  const EventFormat format = EventFormat::parse(text);
  const Result<Field> commit = format.field("commit");
  const Result<Field> data = format.field("data");
  if (!commit || commit->offset != wire::kPageLengthAt || !data) {
    return Error{"tracefs has a header_page of an unknown form"};
  }
  return PageFormat{*data};
}

std::optional<Record> Page::next() {
  std::string_view bytes;
  if (!TracePage::next(bytes)) return std::nullopt;
  return Record{time(), bytes};
}

}  // namespace boardtap::agent::capture
