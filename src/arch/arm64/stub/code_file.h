// The code of an AArch64 program or library.
//
// Only a function's entry is patched there, and only where its returns need a thunk.
#pragma once

#include "arch/arm64/cpu.h"
#include "arch/arm64/decode.h"
#include "arch/stub/code_file.h"

namespace boardtap::arch::arm64 {

inline bool signs_link(const Instruction& it) {
  return is_hint(it, kSignWithA) || is_hint(it, kSignWithB);
}

class CodeFile final : public stub::CodeFile {
 public:
  explicit CodeFile(stub::FileContents file) : stub::CodeFile(kCpu, std::move(file)) {}

  uint32_t probe_address(uint32_t site, bool is_thumb, bool is_inside) const override;
  stub::Reason add(const stub::Probe& probe, stub::Patches& patches) const override;
  std::optional<stub::UprobeTrigger> find_trigger(const std::set<uint32_t>& taken) const override;

  Instruction instruction(uint32_t address) const { return decode(word(address).value_or(0)); }

 private:
  bool loops_to_entry(uint32_t entry) const override;
  stub::Reason why_return_address_matters(uint32_t entry) const override;
  std::vector<std::pair<std::string_view, stub::Hook>> hooked_functions() const override;
  std::vector<wire::StubPatch> write_stub(const std::vector<stub::Patch>& patches,
                                          const stub::UprobeTrigger& trigger,
                                          wire::StubHeader& header,
                                          stub::Buffer& bytes) const override;

  uint32_t patch_address(uint32_t entry) const;
};

}  // namespace boardtap::arch::arm64
