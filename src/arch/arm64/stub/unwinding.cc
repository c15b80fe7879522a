#include "arch/arm64/stub/unwinding.h"

#include <dwarf.h>
#include <elf.h>

#include <cstddef>
#include <initializer_list>

#include "arch/arm64/decode.h"
#include "arch/arm64/tracee.h"

namespace boardtap::arch::arm64 {
namespace {

using namespace stub;

constexpr uint8_t kRelative = DW_EH_PE_pcrel | DW_EH_PE_sdata4;
constexpr uint32_t kFrameHeaderSize = 20;
// An unwinder looks for the frame of the address before the one that is returned to.
constexpr uint32_t kStart = wire::kThunksOffset - 4;

void put(Buffer& code, std::initializer_list<uint8_t> bytes) {
  for (const uint8_t byte : bytes) code.append(byte);
}

void own_address(Buffer& code, int64_t offset) {
  code.relocate(code.here(), wire::StubRelocation::Kind::Own);
  code.append(offset);
}

// Pads the entry that starts there with DW_CFA_nop, and fills in its length.
void end_entry(Buffer& code, uint32_t start) {
  while ((code.here() - start) % 8 != 0) put(code, {DW_CFA_nop});
  code.add_at(start, code.here() - start - 4);
}

// A thunk's frame is empty, so libgcc would take it for its caller's, unless it is marked as a
// signal's. The caller's address is then not moved back into the call, so the rule does that.
void write_common_entry(Buffer& code, uint32_t personality) {
  const uint32_t start = code.here();
  code.word(0);
  code.word(0);
  put(code, {1, 'z', 'P', 'R', 'S', 0, 4, 0x78, kLr, 6, kRelative});
  code.word(personality - code.here());
  put(code, {kRelative, DW_CFA_def_cfa, kSp, 0});
  end_entry(code, start);
}

// The link register holds the thunk's address, and maybe its signature.
void write_entry(Buffer& code, uint32_t common, uint32_t thunks) {
  const uint32_t start = code.here();
  code.word(0);
  code.word(code.here() - common);
  code.word(kStart - code.here());
  code.word(thunks * 4 + 4);
  put(code, {0, DW_CFA_val_expression, kLr, 0});
  const uint32_t rule = code.here();
  put(code, {DW_OP_addr});
  own_address(code, kState - int64_t{sizeof(StubSlot)} + int64_t{offsetof(StubSlot, caller)});
  put(code, {DW_OP_breg0 + kLr, 0, DW_OP_addr});
  own_address(code, wire::kThunksOffset);
  put(code, {DW_OP_minus, DW_OP_const4u});
  code.word(thunks * 4 - 1);
  put(code, {DW_OP_and, DW_OP_lit0 + sizeof(StubSlot) / 4, DW_OP_mul, DW_OP_minus, DW_OP_deref,
             DW_OP_lit1, DW_OP_minus});
  code.add_at(rule - 1, static_cast<uint8_t>(code.here() - rule));
  end_entry(code, start);
}

}  // namespace

uint32_t describe_thunks(uint32_t thunks, uint32_t personality, Buffer& code) {
  constexpr uint32_t kRoom = 512;
  const uint32_t start = code.here();
  const uint32_t header = start + kFrameHeaderOffset;
  own_address(code, 0);
  own_address(code, offsetof(wire::StubHeader, word_size) + 1);  // An empty name.
  own_address(code, start + kObjectInfoSize);
  code.append(uint64_t{2});
  code.append(Elf64_Phdr{PT_LOAD, PF_R | PF_X, 0, 0, 0, start + kRoom, start + kRoom, 4096});
  code.append(Elf64_Phdr{PT_GNU_EH_FRAME, PF_R, header, header, header, kFrameHeaderSize,
                         kFrameHeaderSize, 4});

  const uint32_t common = header + kFrameHeaderSize + 4;
  put(code, {1, kRelative, DW_EH_PE_udata4, DW_EH_PE_datarel | DW_EH_PE_sdata4});
  code.word(common - code.here());
  code.word(1);
  code.word(kStart - header);
  const uint32_t entry = code.here();
  code.append(uint64_t{0});
  write_common_entry(code, personality);
  code.add_at(entry, code.here() - header);
  write_entry(code, common, thunks);
  code.word(0);
  return start;
}

}  // namespace boardtap::arch::arm64
