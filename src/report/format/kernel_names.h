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

  // Each of these three gives the address in hexadecimal if it has no name.
  void append_function(std::string& out, uint64_t address, bool with_offset) const;
  // These two are valid until the next call of either.
  std::string_view function_in(const Field& field, std::string_view record) const;
  std::string_view text_in(const Field& field, std::string_view record) const;  // If is_text().

 private:
  mutable std::function<std::vector<Symbol>()> read_symbols_;
  mutable std::vector<Symbol> symbols_;
  mutable std::string made_;
  std::unordered_map<uint64_t, std::string> strings_;
};

}  // namespace boardtap::report
