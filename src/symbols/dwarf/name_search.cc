// An entry holds its name as a 4-byte offset into .debug_str, or in place if the name is short.
// Scanning .debug_info for those bytes is many times quicker than decoding it. Only a unit in which
// they occur, just after what decodes as the start of a wanted entry, is then walked properly.
#include "symbols/dwarf/name_search.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <vector>

namespace boardtap::symbols {
namespace {

// The abbreviation code and the few attributes that compilers put before the name.
constexpr size_t kMaxBytesBeforeName = 16;
// With more candidates than this, a table is quicker than comparing a block with each.
constexpr size_t kMaxComparedAtOnce = 16;

uint32_t load_word(const char* bytes) {
  uint32_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// The four bytes with which a DW_AT_name of one name may begin.
class NameBytes {
 public:
  NameBytes(std::string_view strings, std::string_view name) {
    // The linker lets a string share the tail of a longer one.
    const std::string whole = std::string(name) + '\0';
    for (size_t at = 0; (at = strings.find(whole, at)) != std::string_view::npos; ++at) {
      add(static_cast<uint32_t>(at));
    }
    if (whole.size() == 4) add(load_word(whole.data()));
    if (whole.size() < 4) {
      short_name_ = whole;
      add_start(load_word((whole + "..").data()));
    }
    std::ranges::sort(words_);
  }

  // The first place in `bytes`, from `start` on, where the name may be.
  size_t find(std::string_view bytes, size_t start) const {
    if (words_.empty() && short_name_.empty()) return std::string_view::npos;
    for (size_t at = start; at + 4 <= bytes.size();) {
      at = skip_blocks(bytes, at);
      for (const size_t end = std::min(at + sizeof(Block), bytes.size() - 3); at < end; ++at) {
        const uint32_t word = load_word(&bytes[at]);
        if (filter_[word & 0xffff] == 0) continue;
        if (std::ranges::binary_search(words_, word)) return at;
        if (!short_name_.empty() && bytes.substr(at).starts_with(short_name_)) return at;
      }
    }
    return std::string_view::npos;
  }

 private:
  using Block = uint8_t __attribute__((vector_size(16)));
  struct Start {
    Block first;  // One byte, in every lane.
    Block second;
  };

  // Passes over whole blocks in which no candidate's first two bytes start.
  size_t skip_blocks(std::string_view bytes, size_t at) const {
    if (starts_.size() > kMaxComparedAtOnce) return at;
    for (; at + sizeof(Block) < bytes.size(); at += sizeof(Block)) {
      Block first;
      Block second;
      std::memcpy(&first, &bytes[at], sizeof first);
      std::memcpy(&second, &bytes[at + 1], sizeof second);
      Block hits{};
      for (const Start& wanted : starts_)
        hits |= (first == wanted.first) & (second == wanted.second);
      std::array<uint64_t, 2> halves{};
      std::memcpy(halves.data(), &hits, sizeof hits);
      if ((halves[0] | halves[1]) != 0) break;
    }
    return at;
  }

  void add_start(uint32_t word) {
    filter_[word & 0xffff] = 1;
    starts_.push_back(
        {Block{} + static_cast<uint8_t>(word), Block{} + static_cast<uint8_t>(word >> 8)});
  }

  void add(uint32_t word) {
    words_.push_back(word);
    add_start(word);
  }

  std::vector<uint32_t> words_;
  std::vector<Start> starts_;
  std::string short_name_;  // With its NUL, if that makes less than four bytes.
  std::vector<uint8_t> filter_ = std::vector<uint8_t>(1 << 16);  // By the first two bytes.
};

// Whether the name occurs in a unit's `bytes` as that of a wanted entry.
bool may_hold(Dwarf_Die unit, std::string_view bytes, const NameBytes& name,
              const std::function<bool(Dwarf_Die)>& wanted) {
  for (size_t at = 0; (at = name.find(bytes, at)) != std::string_view::npos; ++at) {
    for (size_t back = 1; back <= std::min(at, kMaxBytesBeforeName); ++back) {
      Dwarf_Die guess{.addr = const_cast<char*>(&bytes[at - back]), .cu = unit.cu};
      Dwarf_Attribute attribute;
      if (dwarf_attr(&guess, DW_AT_name, &attribute) != nullptr &&
          reinterpret_cast<const char*>(attribute.valp) == &bytes[at] && wanted(guess)) {
        return true;
      }
    }
  }
  return false;
}

// The bytes of a unit's entries. None if they are in another file or name strings by index.
std::optional<std::string_view> searchable_bytes(Dwarf_Die unit, std::string_view section) {
  const char* start = static_cast<const char*>(unit.addr);
  if (std::less<>()(start, section.data()) ||
      !std::less<>()(start, section.data() + section.size()) ||
      has_own(unit, DW_AT_str_offsets_base)) {
    return std::nullopt;
  }
  const Dwarf_Off offset = dwarf_dieoffset(&unit);
  Dwarf_Off next = 0;
  if (dwarf_nextcu(dwarf_cu_getdwarf(unit.cu), offset - dwarf_cuoffset(&unit), &next, nullptr,
                   nullptr, nullptr, nullptr) != 0) {
    return std::nullopt;
  }
  return section.substr(start - section.data(), next - offset);
}

}  // namespace

std::optional<Dwarf_Die> search_by_name(const ElfImage& file, std::span<const Dwarf_Die> units,
                                        std::string_view name,
                                        const std::function<bool(Dwarf_Die)>& wanted,
                                        const std::function<bool(Dwarf_Die)>& visit) {
  if (name.empty()) return std::nullopt;
  const NameBytes name_bytes(file.section(".debug_str"), name);
  // dwz moves shared strings to another file.
  const bool has_all_strings = file.section(".gnu_debugaltlink").empty();
  const std::string_view section = has_all_strings ? file.section(".debug_info") : "";
  for (const Dwarf_Die& unit : units) {
    const std::optional<std::string_view> bytes = searchable_bytes(unit, section);
    if (bytes && !may_hold(unit, *bytes, name_bytes, wanted)) continue;
    for (const Dwarf_Die& die : Children(unit)) {
      if (wanted(die) && name_of(die) == name && visit(die)) return die;
    }
  }
  return std::nullopt;
}

}  // namespace boardtap::symbols
