#include "symbols/dwarf/file_names.h"

#include <dwarf.h>

#include <utility>

#include "linux/event_format.h"

namespace boardtap::symbols {
namespace {

constexpr uint64_t kIs64BitDwarf = 0xffffffff;

// Past the end it gives zeros and empty strings.
class Cursor {
 public:
  Cursor(std::string_view bytes, uint64_t at) : rest_(bytes) { take(at); }

  bool failed() const { return failed_; }
  void fail() { failed_ = true; }

  std::string_view take(uint64_t size) {
    failed_ |= size > rest_.size();
    if (failed_) return {};
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  uint64_t fixed(size_t size) { return linux::number_at(take(size), 0, size); }

  uint64_t variable() {
    uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint64_t byte = fixed(1);
      number |= (byte & 0x7f) << shift;
      if (byte < 0x80) break;
    }
    return number;
  }

  std::string_view text() {
    const std::string_view text = take(rest_.find('\0'));
    take(1);
    return text;
  }

 private:
  std::string_view rest_;
  bool failed_ = false;
};

struct Entry {
  std::string_view path;
  uint64_t directory = 0;
};

// The directories or the files of DWARF 5, which first says what fields they have.
std::vector<Entry> described_entries(Cursor& cursor, std::string_view strings) {
  std::vector<std::pair<uint64_t, uint64_t>> fields(cursor.fixed(1));
  for (auto& [content, form] : fields) {
    content = cursor.variable();
    form = cursor.variable();
  }
  if (fields.empty()) cursor.fail();
  std::vector<Entry> entries;
  for (uint64_t left = cursor.variable(); left > 0 && !cursor.failed(); left--) {
    Entry& entry = entries.emplace_back();
    for (const auto& [content, form] : fields) {
      if (content == DW_LNCT_path && form == DW_FORM_string) {
        entry.path = cursor.text();
      } else if (content == DW_LNCT_path && form == DW_FORM_line_strp) {
        entry.path = Cursor(strings, cursor.fixed(4)).text();
      } else if (content == DW_LNCT_directory_index && form == DW_FORM_udata) {
        entry.directory = cursor.variable();
      } else if (content == DW_LNCT_MD5 && form == DW_FORM_data16) {
        cursor.take(16);
      } else {
        cursor.fail();
      }
    }
  }
  return entries;
}

// Those of earlier versions, which count from 1.
std::vector<Entry> plain_entries(Cursor& cursor, bool are_files) {
  std::vector<Entry> entries(1);
  for (std::string_view path; !(path = cursor.text()).empty();) {
    entries.push_back({path, are_files ? cursor.variable() : 0});
    for (int time_and_size = 0; are_files && time_and_size < 2; time_and_size++) cursor.variable();
  }
  return entries;
}

}  // namespace

std::vector<FileName> read_file_names(std::string_view tables, std::string_view strings,
                                      uint64_t table) {
  Cursor cursor(tables, table);
  if (cursor.fixed(4) == kIs64BitDwarf) return {};
  const uint64_t version = cursor.fixed(2);
  if (version < 2 || version > 5) return {};
  // Up to the count of opcodes: sizes of addresses, the header's length and the rows' parameters.
  cursor.take((version >= 5 ? 2 : 0) + 4 + (version >= 4 ? 5 : 4));
  cursor.take(cursor.fixed(1) - 1);
  const auto entries = [&](bool are_files) {
    return version >= 5 ? described_entries(cursor, strings) : plain_entries(cursor, are_files);
  };
  const std::vector<Entry> directories = entries(false);
  std::vector<FileName> names;
  for (const Entry& file : entries(true)) {
    if (file.directory >= directories.size()) return {};
    names.push_back({directories[file.directory].path, file.path});
  }
  return cursor.failed() ? std::vector<FileName>() : names;
}

}  // namespace boardtap::symbols
