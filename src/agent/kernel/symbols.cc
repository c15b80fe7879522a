#include "agent/kernel/symbols.h"

#include <cstdlib>

#include "agent/kernel/hidden_addresses.h"
#include "agent/sources/bpf/probes.h"
#include "base/file.h"
#include "wire/protocol/remedies.h"

namespace boardtap::agent {
namespace {

constexpr size_t kPiece = 4096;

// How the anchor's line of /proc/kallsyms ends.
std::string line_end(const std::string& anchor) {
  if (anchor.empty()) return " _stext\n";
  const size_t colon = anchor.find(':');
  if (colon == std::string::npos) return " " + anchor + "\n";
  return " " + anchor.substr(colon + 1) + "\t[" + anchor.substr(0, colon) + "]\n";
}

Result<uint64_t> unless_hidden(const char* digits) {
  const uint64_t address = std::strtoull(digits, nullptr, 16);
  if (address != 0) return address;
  return Error{"the kernel hides its addresses, and the agent cannot lower kptr_restrict",
               wire::advice(wire::remedy::kAddresses)};
}

Result<uint64_t> section_address(const std::string& module, const std::string& section) {
  const std::string path = "/sys/module/" + module + "/sections/" + section;
  const Fd file = open_with_addresses(path);
  if (!file) return system_error("cannot open " + path);
  const auto text = read_all(file.get(), kPiece);
  BOARDTAP_TRY(text);
  return unless_hidden(text->c_str());
}

}  // namespace

// All of kallsyms takes seconds on a slow board and megabytes of memory, so this reads only as far
// as it must, a piece at a time. _stext is among the first lines.
Result<uint64_t> anchor_address(const std::string& anchor) {
  if (const size_t slash = anchor.find('/'); slash != std::string::npos) {
    return section_address(anchor.substr(0, slash), anchor.substr(slash + 1));
  }
  const Fd file = open_with_addresses("/proc/kallsyms");
  if (!file) return system_error("cannot open /proc/kallsyms");
  const std::string wanted = line_end(anchor);
  std::string lines;
  size_t found = std::string::npos;
  while (found == std::string::npos) {
    const Result<std::string> piece = read_all(file.get(), kPiece);
    if (!piece) return piece.error();
    if (piece->empty()) {
      return Error{"/proc/kallsyms has no " + (anchor.empty() ? "_stext" : anchor),
                   "if it belongs to a module, load that first"};
    }
    lines.erase(0, lines.rfind('\n') + 1).append(*piece);
    found = lines.find(wanted);
  }
  return unless_hidden(lines.c_str() + (lines.rfind('\n', found) + 1));
}

Result<uint64_t> kernel_text_address() { return anchor_address(""); }

}  // namespace boardtap::agent
