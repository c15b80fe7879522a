// The code of a program or library, and where in 32-bit code a jump can land.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "arch/stub/instruction.h"

namespace boardtap::arch::stub {

struct Segment {
  uint32_t address = 0;  // The link address.
  uint32_t offset = 0;   // In the file.
  bool is_code = false;
  std::string bytes;
};

struct Function {
  std::string name;
  uint32_t address = 0;  // With the Thumb bit.
  uint32_t size = 0;
  bool is_exported = false;
};

struct Range {
  uint32_t start = 0;
  uint32_t end = 0;
};

class CodeFile {
 public:
  // `not_thumb` is what the file marks as data or as ARM code. `imports` names the GOT's slots.
  CodeFile(std::vector<Segment> segments, std::vector<Function> functions,
           std::vector<Range> not_thumb = {}, Range exidx = {},
           std::map<uint32_t, std::string> imports = {});
  // Of AArch64 code.
  static CodeFile wide(std::vector<Segment> segments, std::vector<Function> functions);

  bool is_wide() const { return is_wide_; }
  const std::vector<Segment>& segments() const { return segments_; }
  // The four bytes at an address of the code. Those past its end are 0.
  std::optional<uint32_t> word(uint32_t address) const;
  // `address` has the Thumb bit, if it is Thumb code.
  std::optional<Instruction> instruction(uint32_t address) const;
  uint32_t offset_of(uint32_t address) const;
  uint32_t header_address() const;

  const std::vector<Function>& functions() const { return functions_; }  // By address.
  // Those that start there, which is one for each of a function's names.
  std::vector<const Function*> functions_at(uint32_t address) const;
  const Function* function(std::string_view name) const;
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
  CodeFile() = default;

  enum Mark : uint8_t { kStart = 1, kTarget = 2, kPointed = 4, kNotThumb = 8 };

  std::optional<size_t> code_segment(uint32_t address) const;
  bool has(uint32_t address, Mark mark) const;
  bool set(uint32_t address, Mark mark);  // False if it was set, or is outside the code.
  void follow(uint32_t address, std::vector<uint32_t>& seeds);
  void mark_pointers();
  void find_big_endian_code();
  void read_byte_order(uint32_t start);
  bool is_undone(uint32_t address) const;
  bool has_computed_goto(const Function& function) const;
  std::string_view bytes_at(uint32_t address) const;  // To the end of any segment.
  void read_landing_pads(uint32_t entry, std::vector<uint32_t>& seeds);
  void read_short_table(const Instruction& jump, std::vector<uint32_t>& seeds);
  void read_word_table(const Instruction& jump, std::vector<uint32_t>& seeds);

  std::vector<Segment> segments_;
  std::vector<Function> functions_;
  std::map<uint32_t, std::string> imports_;
  bool is_wide_ = false;
  std::set<uint32_t> big_endian_;         // Instructions.
  std::set<uint32_t> leaves_big_endian_;  // Those of them that return, or jump to places unknown.
  std::vector<std::vector<uint8_t>> marks_;  // For each halfword of each segment of code.
};

}  // namespace boardtap::arch::stub
