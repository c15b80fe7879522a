#include "arch/stub/code_file.h"

#include <algorithm>

namespace boardtap::arch::stub {

std::string_view without_underscores(std::string_view name) {
  return name.substr(std::min(name.find_first_not_of('_'), name.size()));
}

Reason Patches::why_not_beside_hooks(const Patch& patch) const {
  const auto overlaps = [&](const Patch& other) {
    return patch.address < other.end && other.address < patch.end;
  };
  return std::ranges::any_of(hooks, overlaps) ? Reason(kHookIsThere) : std::nullopt;
}

CodeFile::CodeFile(const Architecture& cpu, FileContents contents)
    : cpu_(cpu), contents_(std::move(contents)) {
  std::ranges::stable_sort(contents_.functions, {}, &Function::address);
}

std::optional<size_t> CodeFile::code_segment(uint32_t address) const {
  for (size_t i = 0; i < contents_.segments.size(); i++) {
    const Segment& segment = contents_.segments[i];
    if (segment.is_code && address - segment.address < segment.bytes.size()) return i;
  }
  return std::nullopt;
}

std::optional<uint32_t> CodeFile::word(uint32_t address) const {
  const auto i = code_segment(address);
  if (!i) return std::nullopt;
  return word_at(contents_.segments[*i].bytes, address - contents_.segments[*i].address);
}

uint32_t CodeFile::offset_of(uint32_t address) const {
  const Segment& segment = contents_.segments.at(code_segment(address).value_or(0));
  return address - segment.address + segment.offset;
}

std::vector<const Function*> CodeFile::functions_at(uint32_t address) const {
  std::vector<const Function*> found;
  auto each = std::ranges::lower_bound(contents_.functions, address, {}, &Function::address);
  for (; each != contents_.functions.end() && each->address == address; ++each)
    found.push_back(&*each);
  return found;
}

const Function* CodeFile::function(std::string_view name) const {
  const auto found = std::ranges::find(contents_.functions, name, &Function::name);
  return found != contents_.functions.end() ? &*found : nullptr;
}

uint32_t CodeFile::size_at(uint32_t address) const {
  uint32_t size = 0;
  for (const Function* each : functions_at(address)) size = std::max(size, each->size);
  return size;
}

Reason CodeFile::why_not_entry(uint32_t address) const {
  if (!loops_to_entry(address)) return std::nullopt;
  return "a loop in it goes back to its first instruction, so each iteration would count as a call";
}

Reason CodeFile::why_not_return(uint32_t address) const {
  constexpr std::string_view kNotCalled[] = {"dl_runtime_resolve", "dl_runtime_profile",
                                             "gnu_thumb1_case_",   "restore_core_regs",
                                             "dl_tlsdesc",         "OUTLINED_FUNCTION"};
  for (const Function* each : functions_at(address)) {
    const std::string_view name = without_underscores(each->name);
    const auto starts = [&](std::string_view start) { return name.starts_with(start); };
    if (std::ranges::any_of(kNotCalled, starts) || name.find(".cold") != std::string_view::npos) {
      return "it is not entered by an ordinary call";
    }
  }
  return why_return_address_matters(address);
}

std::vector<Probe> CodeFile::hooks() const {
  std::vector<Probe> found;
  for (const auto& [name, hook] : hooked_functions()) {
    if (const Function* hooked = function(name)) {
      found.push_back({.address = hooked->address, .is_entry = true, .hook = hook});
    }
  }
  std::ranges::sort(found, {}, &Probe::address);
  return found;
}

}  // namespace boardtap::arch::stub
