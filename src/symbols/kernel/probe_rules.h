// The parts of a kernel that kprobes cannot take.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/elf/address.h"
#include "symbols/elf/symbol_table.h"

namespace boardtap::symbols {

class ElfImage;

class ProbeRules {
 public:
  // `file` is where `symbols` came from, or null for kallsyms, from which less can be told.
  ProbeRules(const SymbolTable& symbols, const ElfImage* file);

  // As words to follow the name of the function that holds `address`.
  std::optional<std::string> why_unprobeable(TextOffset address) const;
  // Whether the code at `address` is gone once the kernel has booted.
  bool is_discarded(TextOffset address) const;
  // For wire::Plan::unchecked_push. why_unprobeable() cannot see into modules, or with no vmlinux.
  std::optional<TextOffset> unchecked_push(bool probes_modules) const;
  // For wire::Kprobe::may_be_on_lone_push. `address` is none for a place in a module.
  bool may_be_lone_push(std::optional<TextOffset> address) const;

 private:
  struct Range {
    TextOffset start;
    TextOffset end;
    std::string_view reason;
  };

  void add_range(std::string_view start, std::string_view end, std::string_view reason);
  void add_blacklist_by_name();
  void skip_patchable_prefixes();
  bool is_faulty(std::string_view emulation) const;
  bool would_panic(TextOffset address) const;
  bool calls_ftrace(const Symbol& function) const;
  bool is_notrace(TextOffset entry) const;

  const SymbolTable& symbols_;
  const ElfImage* file_;
  bool faulty_push_ = false;  // See arch/push_emulation.h.
  bool faulty_pop_ = false;
  TextOffset text_end_{INT64_MAX};
  std::vector<Range> ranges_;
  std::vector<TextOffset> blacklist_;     // In order.
  std::vector<TextOffset> may_fault_;     // In order.
  std::vector<TextOffset> ftrace_calls_;  // In order. Empty unless the kernel insists on one.
};

}  // namespace boardtap::symbols
