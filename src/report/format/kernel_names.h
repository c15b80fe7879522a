// What the kernel's addresses in a record stand for: functions, and constant strings.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "recording/contents.h"
#include "report/format/field.h"

namespace boardtap::report {

// Replaces \n, \t, \" and \\ by the characters that they stand for.
std::string unescape(std::string_view text);

class KernelNames {
 public:
  using Symbol = recording::KernelSymbol;

  // `read_symbols` gives them by address. Most reports never need it to.
  KernelNames(std::function<std::vector<Symbol>()> read_symbols, std::string_view printk_formats);

  const std::vector<Symbol>& symbols() const;
  // The one that holds `address`, or null.
  const Symbol* symbol_at(uint64_t address) const;
  std::optional<std::string_view> string_at(uint64_t address) const;

  // Each of these two appends the address in hexadecimal if it has no name.
  void append_function(std::string& out, uint64_t address, bool with_offset) const;
  // The text of a field that is Text or a TextAddress.
  void append_field(std::string& out, const Field& field, std::string_view record) const;

 private:
  mutable std::function<std::vector<Symbol>()> read_symbols_;
  mutable std::vector<Symbol> symbols_;
  std::unordered_map<uint64_t, std::string> strings_;
};

}  // namespace boardtap::report
