// Writes one unit of DWARF.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "symbols/elf/made_image.h"

namespace boardtap::symbols {

// An entry is begin(), its attributes, and then end(), or children(), its children and close().
class DwarfWriter {
 public:
  explicit DwarfWriter(uint32_t address_size);

  // With a `label` other than 0, other entries can refer to it, before or after.
  void begin(int tag, uint32_t label = 0);
  // Leaves out an empty `value`, which otherwise must outlive the writer.
  void text(int attribute, std::string_view value);
  void number(int attribute, uint64_t value);
  void signed_number(int attribute, int64_t value);
  void flag(int attribute);
  void reference(int attribute, uint32_t label);
  void code(uint64_t address, uint64_t size);
  void end() { finish_entry(false); }
  void children() { finish_entry(true); }
  void close() { info_.push_back('\0'); }

  void add_sections_to(ImageParts& parts);

 private:
  void declare(int attribute, int form);
  void finish_entry(bool has_children);

  uint32_t address_size_;
  std::string info_;
  std::string strings_;
  std::string abbreviations_;
  std::unordered_map<std::string_view, uint32_t> string_offsets_;
  std::unordered_map<std::string, uint32_t> codes_;
  std::unordered_map<uint32_t, uint32_t> labelled_;
  std::vector<std::pair<size_t, uint32_t>> references_;  // Where, and to which label.
  size_t entry_start_ = 0;
  std::string shape_;  // The abbreviation of the entry being written.
  size_t children_flag_ = 0;
};

}  // namespace boardtap::symbols
