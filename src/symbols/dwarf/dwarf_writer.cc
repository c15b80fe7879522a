#include "symbols/dwarf/dwarf_writer.h"

#include <dwarf.h>

#include <cstring>

namespace boardtap::symbols {
namespace {

constexpr int kVersion = 4;

void put(std::string& bytes, uint64_t value, size_t size) {
  bytes.append(reinterpret_cast<const char*>(&value), size);
}

void put_unsigned(std::string& bytes, uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<char>(value | 0x80));
  bytes.push_back(static_cast<char>(value));
}

void put_signed(std::string& bytes, int64_t value) {
  for (; value >= 0x40 || value < -0x40; value >>= 7) {
    bytes.push_back(static_cast<char>(value | 0x80));
  }
  bytes.push_back(static_cast<char>(value & 0x7f));
}

void patch(std::string& bytes, size_t at, uint32_t value) {
  std::memcpy(&bytes[at], &value, sizeof value);
}

}  // namespace

DwarfWriter::DwarfWriter(uint32_t address_size) : address_size_(address_size) {
  put(info_, 0, 4);  // The length, once it is known.
  put(info_, kVersion, 2);
  put(info_, 0, 4);  // Where the abbreviations start.
  put(info_, address_size, 1);
}

void DwarfWriter::begin(int tag, uint32_t label) {
  entry_start_ = info_.size();
  if (label != 0) labelled_[label] = static_cast<uint32_t>(entry_start_);
  info_.push_back('\0');  // One byte numbers the few dozen shapes that entries have.
  shape_.clear();
  put_unsigned(shape_, tag);
  children_flag_ = shape_.size();
  shape_.push_back(DW_CHILDREN_no);
}

void DwarfWriter::declare(int attribute, int form) {
  put_unsigned(shape_, attribute);
  put_unsigned(shape_, form);
}

void DwarfWriter::text(int attribute, std::string_view value) {
  if (value.empty()) return;
  const auto [known, is_new] = string_offsets_.emplace(value, strings_.size());
  if (is_new) strings_.append(value).push_back('\0');
  declare(attribute, DW_FORM_strp);
  put(info_, known->second, 4);
}

void DwarfWriter::number(int attribute, uint64_t value) {
  declare(attribute, DW_FORM_udata);
  put_unsigned(info_, value);
}

void DwarfWriter::signed_number(int attribute, int64_t value) {
  declare(attribute, DW_FORM_sdata);
  put_signed(info_, value);
}

void DwarfWriter::flag(int attribute) { declare(attribute, DW_FORM_flag_present); }

void DwarfWriter::reference(int attribute, uint32_t label) {
  declare(attribute, DW_FORM_ref4);
  references_.emplace_back(info_.size(), label);
  put(info_, 0, 4);
}

void DwarfWriter::code(uint64_t address, uint64_t size) {
  declare(DW_AT_low_pc, DW_FORM_addr);
  put(info_, address, address_size_);
  number(DW_AT_high_pc, size);
}

void DwarfWriter::finish_entry(bool has_children) {
  if (has_children) shape_[children_flag_] = DW_CHILDREN_yes;
  const auto [known, is_new] = codes_.try_emplace(shape_, codes_.size() + 1);
  if (is_new) {
    put_unsigned(abbreviations_, known->second);
    abbreviations_.append(shape_).append(2, '\0');
  }
  info_[entry_start_] = static_cast<char>(known->second);
}

void DwarfWriter::add_sections_to(ImageParts& parts) {
  for (const auto& [at, label] : references_) patch(info_, at, labelled_.at(label));
  patch(info_, 0, static_cast<uint32_t>(info_.size() - 4));
  parts.sections.push_back({".debug_info", std::move(info_)});
  parts.sections.push_back({".debug_abbrev", abbreviations_ + '\0'});
  parts.sections.push_back({".debug_str", std::move(strings_)});
}

}  // namespace boardtap::symbols
