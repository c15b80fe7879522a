#include "agent/kernel/symbols.h"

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

}  // namespace

// All of kallsyms takes seconds on a slow board and megabytes of memory, so this reads only as far
// as it must. _stext is among the first lines.
Result<uint64_t> anchor_address(const std::string& anchor) {
  if (const size_t slash = anchor.find('/'); slash != std::string::npos) {
    return section_address(anchor.substr(0, slash), anchor.substr(slash + 1));
  }
  Fd file = open_with_addresses("/proc/kallsyms");
  if (!file) return system_error("cannot open /proc/kallsyms");
  const std::string wanted = anchor.empty() ? "_stext" : anchor;
  std::string_view name = wanted;
  const std::string_view module = name.find(':') != std::string::npos ? take_until(name, ':') : "";
  LineReader lines(std::move(file));
  for (std::string_view line; lines.next(line);) {
    if (line.find(name) == std::string::npos) continue;  // This is quicker than to parse it.
    const auto symbol = linux::parse_kallsyms_line(line);
    if (symbol && symbol->name == name && symbol->module == module)
      return unless_hidden(symbol->address);
  }
  BOARDTAP_TRY(lines.status());
  return Error{"/proc/kallsyms has no " + wanted, "if it belongs to a module, load that first"};
}

Result<uint64_t> kernel_text_address() { return anchor_address(""); }

}  // namespace boardtap::agent
