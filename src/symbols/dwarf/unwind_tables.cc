#include "symbols/dwarf/unwind_tables.h"

#include <dwarf.h>
#include <fcntl.h>

#include <algorithm>
#include <cstdlib>

#include "symbols/elf/zstd_sections.h"

namespace boardtap::symbols {
namespace {

using arch::UnwindRule;
using Kind = UnwindRule::Kind;

constexpr uint64_t kShortestInstruction = 2;

enum class Saved : uint8_t { Followed, Undefined, Elsewhere };

Saved read_saved(Dwarf_Frame* frame, int number, int32_t& offset) {
  Dwarf_Op space[3];
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_frame_register(frame, number, space, &ops, &count) != 0) return Saved::Elsewhere;
  if (count == 0) return ops == nullptr ? Saved::Followed : Saved::Undefined;
  if (count != 2 || ops[0].atom != DW_OP_call_frame_cfa || ops[1].atom != DW_OP_plus_uconst) {
    return Saved::Elsewhere;
  }
  offset = static_cast<int32_t>(ops[1].number);
  return Saved::Followed;
}

}  // namespace

std::optional<CfiRow> cfi_row_at(Dwarf_CFI* table, uint64_t address,
                                 const arch::Architecture& cpu) {
  Dwarf_Frame* frame = nullptr;
  if (table == nullptr || dwarf_cfi_addrframe(table, address, &frame) != 0) return std::nullopt;
  const std::unique_ptr<Dwarf_Frame, void (*)(void*)> owned(frame, std::free);
  Dwarf_Addr end = 0;
  const int return_register = dwarf_frame_info(frame, nullptr, &end, nullptr);
  if (return_register < 0 || end <= address) return std::nullopt;

  UnwindRule rule;
  const Saved lr = read_saved(frame, return_register, rule.lr);
  if (lr == Saved::Undefined) return CfiRow{{Kind::Outermost}, end};
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (lr == Saved::Elsewhere || dwarf_frame_cfa(frame, &ops, &count) != 0 || count != 1 ||
      ops[0].atom != DW_OP_bregx) {
    return CfiRow{{}, end};
  }
  const auto loses = [&](uint32_t number, int32_t& offset) {
    return number != arch::kNoRegister &&
           read_saved(frame, static_cast<int>(number), offset) == Saved::Elsewhere;
  };
  const bool loses_fp = loses(cpu.registers.fp, rule.fp);
  const bool loses_thumb_fp = loses(cpu.registers.thumb_fp, rule.thumb_fp);
  if (ops[0].number == cpu.registers.sp) rule.kind = Kind::Sp;
  if (ops[0].number == cpu.registers.fp) rule.kind = Kind::Fp;
  if (ops[0].number == cpu.registers.thumb_fp) rule.kind = Kind::ThumbFp;
  rule.end = static_cast<int32_t>(ops[0].number2);
  return CfiRow{rule.has_frame() ? rule : UnwindRule{}, end, loses_fp || loses_thumb_fp};
}

UnwindTables::UnwindTables(const std::string& code_path, const std::string& debug_path) {
  add(code_path, false);
  add(code_path, true);
  if (debug_path != code_path) add(debug_path, true);
}

void UnwindTables::add(const std::string& path, bool is_debug_frame) {
  Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (is_debug_frame) file = with_sections_unpacked(std::move(file), path);
  CallFrames source{MappedElf(std::move(file))};
  source.cpu = arch::architecture_of_elf(source.elf.header.e_machine);
  if (source.cpu == nullptr) return;
  if (is_debug_frame) {
    source.dwarf.reset(dwarf_begin_elf(source.elf.get(), DWARF_C_READ, nullptr));
    source.table = dwarf_getcfi(source.dwarf.get());
  } else {
    source.own_table.reset(dwarf_getcfi_elf(source.elf.get()));
    // On 32-bit ARM the section is nearly always there, and empty. A file may also have lost its
    // sections, and kept its segments.
    const ElfSection* section = source.elf.named(".eh_frame");
    if (section == nullptr || section->sh_size > 4) source.table = source.own_table.get();
  }
  while (const auto row = cfi_row_at(source.table, source.dropped_end, *source.cpu)) {
    source.dropped_end = row->end;
  }
  if (source.table != nullptr) sources_.push_back(std::move(source));
}

wire::UnwindTable UnwindTables::page(uint64_t number) const {
  constexpr uint64_t kSize = uint64_t{1} << wire::kUnwindPageBits;
  const uint64_t start = number << wire::kUnwindPageBits;
  wire::UnwindTable table{{UnwindRule{}}};
  uint64_t last = 0;
  uint16_t current = 0;
  for (uint64_t offset = 0; offset < kSize;) {
    std::optional<CfiRow> row;
    for (const CallFrames& source : sources_) {
      if (row || start + offset < source.dropped_end) continue;
      row = cfi_row_at(source.table, start + offset, *source.cpu);
    }
    // A frame pointer that is lost matters only to a caller that counts from it. The agent then
    // finds that its return address follows no call.
    const UnwindRule rule = row ? row->rule : UnwindRule{};
    const auto index =
        static_cast<uint16_t>(std::ranges::find(table.rules, rule) - table.rules.begin());
    if (index == table.rules.size()) table.rules.push_back(rule);
    if (std::exchange(current, index) != index) {
      table.rows.push_back({static_cast<uint16_t>(offset - last), index});
      last = offset;
    }
    offset = row ? row->end - start : offset + kShortestInstruction;
  }
  return table;
}

}  // namespace boardtap::symbols
