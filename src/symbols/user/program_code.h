// What a program's instructions tell of where its probes must go.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "symbols/elf/elf_image.h"

namespace boardtap::symbols {

// The kernel's return probe replaces the return address, which no exception can then get past, and
// nests only 64 deep. So an AArch64 function is probed at each `ret`. The kernel's probe is put
// only on a jump to a function that calls no other. Any other way out takes a stub.
class ExitFinder {
 public:
  explicit ExitFinder(const ElfImage& file);

  struct Way {
    LinkAddress address;
    bool is_tail = false;
  };
  struct Exits {
    std::vector<Way> ways;  // None if it needs a stub.
    bool needs_stub = false;
    std::string hazard;  // Why the program could not survive them, or empty.
  };
  Exits exits_of(const Symbol& function) const;

 private:
  struct BodySummary;

  BodySummary summarize(const Symbol& function) const;
  std::string_view name_at(uint64_t target) const;
  bool may_throw(uint64_t target, int depth) const;

  const ElfImage& file_;
  std::set<uint64_t> shared_;  // The functions that others jump into, and leave by the same ways.
};

// Why the kernel will not put a uprobe on an instruction. It would not always say so.
std::optional<std::string> why_no_uprobe(const ElfImage& file, LinkAddress address);

// The functions that an IFUNC may choose, each under its name.
std::vector<Symbol> implementations_of(const ElfImage& file, const Symbol& chooser);

// Whether a function jumps back to its own first instruction.
bool loops_to_entry(const ElfImage& file, const Symbol& function);

}  // namespace boardtap::symbols
