#include "arch/push_emulation.h"

#include <bit>

#include "arch/arm/decode.h"

namespace boardtap::arch {

using namespace arm;

bool is_sound_emulation(std::string_view code) {
  for (size_t at = 0; at < code.size() && at < kEmulationSize; at += 2) {
    const Instruction load = decode_thumb(word_at(code, at));
    if (load.op == Op::LoadMultiple && load.size == 4 && load.registers == 0xff &&
        load.immediate == 0 && !load.writes_back) {
      const Instruction call = decode_thumb(word_at(code, at + 4));
      return call.flow == Flow::IndirectCall && call.rm > R7;
    }
  }
  return false;
}

bool starts_with_short(Op op, std::string_view code) {
  const Instruction it = decode_thumb(word_at(code, 0));
  return it.size == 2 && it.op == op && it.rn == Sp;
}

bool starts_with_lone_push(std::string_view code) {
  return (starts_with_short(Op::StoreMultiple, code) ||
          starts_with_short(Op::LoadMultiple, code)) &&
         std::has_single_bit(decode_thumb(word_at(code, 0)).registers);
}

}  // namespace boardtap::arch
