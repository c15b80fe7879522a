// The header of a line table names every directory and file of its unit, in place or by a 4-byte
// offset into .debug_line_str. Searching its bytes for either is far quicker than libdw, which
// decodes the whole table first.
#include "symbols/dwarf/file_filter.h"

#include <algorithm>
#include <cstdint>

#include "base/parse.h"

namespace boardtap::symbols {
namespace {

constexpr uint32_t kIs64BitDwarf = 0xffffffff;
constexpr size_t kFixedHeader = 12;
constexpr size_t kMaxWords = 8;

using arch::word_at;

std::vector<bool> strings_holding(std::string_view strings, std::string_view text) {
  std::vector<bool> holds(strings.size());
  for (size_t at = 0; (at = strings.find(text, at)) != std::string_view::npos; ++at) {
    for (size_t start = at + 1; start-- > 0 && strings[start] != '\0' && !holds[start];) {
      holds[start] = true;
    }
  }
  return holds;
}

}  // namespace

FileFilter::FileFilter(const ElfImage& file, std::string_view pattern)
    : tables_(file.section(".debug_line")) {
  // dwz moves shared strings to another file.
  if (!file.section(".gnu_debugaltlink").empty()) return;
  if (pattern.starts_with('/')) pattern.remove_prefix(pattern.rfind('/'));
  pattern = pattern.substr(0, pattern.find_first_of("[\\"));
  for (const std::string_view text : split_words(pattern, "*?/")) {
    if (words_.size() == kMaxWords) break;
    words_.push_back({std::string(text), strings_holding(file.section(".debug_line_str"), text)});
  }
  // The file's own name rules out the most.
  std::ranges::reverse(words_);
}

// Empty if it cannot be found.
std::string_view FileFilter::header_of(Dwarf_Die unit) const {
  const std::optional<uint64_t> offset = number_of(unit, DW_AT_stmt_list);
  if (!offset || *offset >= tables_.size()) return {};
  const std::string_view table = tables_.substr(*offset);
  if (table.size() < kFixedHeader || word_at(table, 0) == kIs64BitDwarf) return {};
  const size_t length_at = (word_at(table, 4) & 0xffff) >= 5 ? 8 : 6;
  return table.substr(length_at + 4, word_at(table, length_at));
}

bool FileFilter::admits(Dwarf_Die unit) const {
  const std::string_view header = words_.empty() ? "" : header_of(unit);
  return header.empty() || std::ranges::all_of(words_, [&](const Word& word) {
           if (header.find(word.text) != std::string_view::npos) return true;
           for (size_t at = 0; at + 4 <= header.size(); ++at) {
             const uint32_t offset = word_at(header, at);
             if (offset < word.is_in_string.size() && word.is_in_string[offset]) return true;
           }
           return false;
         });
}

}  // namespace boardtap::symbols
