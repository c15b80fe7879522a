// The code of a 32-bit program or library, and where in it a jump can land.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "arch/arm/stub/relocate.h"
#include "arch/stub/code_file.h"

namespace boardtap::arch::arm {

class CodeFile final : public stub::CodeFile {
 public:
  explicit CodeFile(stub::FileContents file);

  uint32_t probe_address(uint32_t site, bool is_thumb, bool /*is_inside*/) const override {
    return site | (is_thumb ? 1 : 0);
  }
  stub::Reason add(const stub::Probe& probe, stub::Patches& patches) const override;

  // `address` has the Thumb bit, if it is Thumb code.
  Placed decode_at(uint32_t address) const;
  std::optional<Placed> instruction(uint32_t address) const;  // None outside the code.
  std::vector<Placed> replaced_by(const stub::Patch& patch) const;
  // The function that an entry of the PLT leads to. Empty if there is no entry at that address.
  std::string_view import_at(uint32_t address) const;

  // These speak of Thumb code. Data cannot always be told from it, so each may be true of more.
  bool starts_instruction(uint32_t address) const { return has(address, kStart); }
  bool is_jumped_to(uint32_t address) const { return has(address, kTarget); }
  // Whether a word of the file has that address, or a computed goto may work it out.
  bool is_pointed_at(uint32_t address) const { return has(address, kPointed); }

  // After a SETEND. A stub's own data is little-endian.
  bool may_be_big_endian(uint32_t address) const { return big_endian_.contains(address & ~1U); }
  bool may_return_big_endian(uint32_t function) const;

 private:
  enum Mark : uint8_t { kStart = 1, kTarget = 2, kPointed = 4, kNotThumb = 8 };

  bool loops_to_entry(uint32_t address) const override;
  stub::Reason why_return_address_matters(uint32_t address) const override;
  std::vector<std::pair<std::string_view, stub::Hook>> hooked_functions() const override;
  std::vector<wire::StubPatch> write_stub(const std::vector<stub::Patch>& patches,
                                          const stub::UprobeTrigger& trigger,
                                          wire::StubHeader& header,
                                          stub::Buffer& bytes) const override;

  bool is_before_armv(char version) const;
  bool has(uint32_t address, Mark mark) const;
  bool set(uint32_t address, Mark mark);  // False if it was set, or is outside the code.
  void follow(uint32_t address, std::vector<uint32_t>& seeds);
  void mark_pointers();
  void find_big_endian_code();
  void read_byte_order(uint32_t start);
  bool is_undone(uint32_t address) const;
  bool has_computed_goto(const stub::Function& function) const;
  std::string_view bytes_at(uint32_t address) const;  // To the end of any segment.
  void read_landing_pads(uint32_t entry, std::vector<uint32_t>& seeds);
  void read_short_table(const Placed& jump, std::vector<uint32_t>& seeds);
  void read_word_table(const Placed& jump, std::vector<uint32_t>& seeds);

  std::set<uint32_t> big_endian_;         // Instructions.
  std::set<uint32_t> leaves_big_endian_;  // Those of them that return, or jump to places unknown.
  std::vector<std::vector<uint8_t>> marks_;  // For each halfword of each segment of code.
};

}  // namespace boardtap::arch::arm
