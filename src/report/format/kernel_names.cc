#include "report/format/kernel_names.h"

#include <algorithm>
#include <utility>

#include "base/parse.h"
#include "report/text.h"

namespace boardtap::report {

std::string unescape(std::string_view text) {
  std::string out;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t known = text[at] == '\\' && at + 1 < text.size()
                             ? std::string_view("nt\"\\").find(text[at + 1])
                             : std::string_view::npos;
    out += known == std::string_view::npos ? text[at] : "\n\t\"\\"[known];
    if (known != std::string_view::npos) ++at;
  }
  return out;
}

KernelNames::KernelNames(std::function<std::vector<Symbol>()> read_symbols,
                         std::string_view printk_formats)
    : read_symbols_(std::move(read_symbols)) {
  constexpr std::string_view kBetween = " : \"";
  while (!printk_formats.empty()) {
    std::string_view line = take_until(printk_formats, '\n');
    const uint64_t address = take_number(line, 16);
    if (!line.starts_with(kBetween)) continue;
    line.remove_prefix(kBetween.size());
    if (line.ends_with('"')) strings_[address] = unescape(line.substr(0, line.size() - 1));
  }
}

const std::vector<KernelNames::Symbol>& KernelNames::symbols() const {
  if (read_symbols_) symbols_ = std::exchange(read_symbols_, nullptr)();
  return symbols_;
}

const KernelNames::Symbol* KernelNames::symbol_at(uint64_t address) const {
  const std::vector<Symbol>& all = symbols();
  auto found = std::ranges::upper_bound(all, address, {}, &Symbol::address);
  if (found == all.begin()) return nullptr;
  --found;
  const bool is_inside = address - found->address < std::max<uint64_t>(found->size, 1);
  // Of several names for one address the kernel prints the first.
  found = std::ranges::lower_bound(all.begin(), found, found->address, {}, &Symbol::address);
  return is_inside ? &*found : nullptr;
}

std::optional<std::string_view> KernelNames::string_at(uint64_t address) const {
  const auto found = strings_.find(address);
  if (found == strings_.end()) return std::nullopt;
  return found->second;
}

void KernelNames::append_function(std::string& out, uint64_t address, bool with_offset) const {
  const Symbol* symbol = symbol_at(address);
  if (symbol == nullptr) return append_address(out, address);
  out += symbol->name;
  if (with_offset) append_address(out += '+', address - symbol->address);
}

std::string_view KernelNames::function_in(const Field& field, std::string_view record) const {
  made_.clear();
  append_function(made_, static_cast<uint64_t>(field.number(record)), false);
  return made_;
}

std::string_view KernelNames::text_in(const Field& field, std::string_view record) const {
  if (field.is_array()) return field.text(record);
  const auto address = static_cast<uint64_t>(field.number(record));
  const std::optional<std::string_view> text = string_at(address);
  if (!text) made_ = hexadecimal(address);
  return text.value_or(made_);
}

}  // namespace boardtap::report
