#include "agent/kernel/symbols.h"

#include "agent/core/assign.h"
#include "agent/kernel/hidden_addresses.h"
#include "base/file.h"
#include "base/parse.h"
#include "linux/kallsyms.h"
#include "wire/protocol/remedies.h"

namespace boardtap::agent {
namespace {

constexpr size_t kMaxSectionFileSize = 4096;

Result<uint64_t> unless_hidden(uint64_t address) {
  if (address != 0) return address;
  return Error{"the kernel hides its addresses, and the agent cannot lower kptr_restrict",
               wire::advice(wire::remedy::kAddresses)};
}

Result<uint64_t> section_address(const std::string& module, const std::string& section) {
  const std::string path = "/sys/module/" + module + "/sections/" + section;
  const Fd file = open_with_addresses(path);
  if (!file) return system_error("cannot open " + path);
  const auto text = read_all(file.get(), kMaxSectionFileSize);
  BOARDTAP_TRY(text);
  return unless_hidden(leading_number(*text, 16));
}

// All of kallsyms takes seconds on a slow board and megabytes of memory, so this reads only as far
// as it must. _stext is among the first lines.
Result<uint64_t> anchor_address(const wire::Anchor& anchor) {
  if (anchor.is_section) return section_address(anchor.module, anchor.name);
  Fd file = open_with_addresses("/proc/kallsyms");
  if (!file) return system_error("cannot open /proc/kallsyms");
  LineReader lines(std::move(file));
  for (std::string_view line; lines.next(line);) {
    if (line.find(anchor.name) == std::string::npos) continue;  // This is quicker than to parse it.
    const auto symbol = linux::parse_kallsyms_line(line);
    if (symbol && symbol->name == anchor.name && symbol->module == anchor.module)
      return unless_hidden(symbol->address);
  }
  BOARDTAP_TRY(lines.status());
  return Error{"/proc/kallsyms has no " + anchor.text(),
               "if it belongs to a module, load that first"};
}

}  // namespace

Result<uint64_t> kernel_text_address() { return anchor_address({}); }

Result<uint64_t> AnchorAddresses::at(uint64_t index) {
  if (index >= all_.size()) return Error{"the plan asks for an unknown kernel address"};
  const auto i = static_cast<size_t>(index);
  if (known_[i] == 0) BOARDTAP_TRY(assign(known_[i], anchor_address(all_[i])));
  return known_[i];
}

}  // namespace boardtap::agent
