#include "arch/arm/stub/code_file.h"

#include <algorithm>
#include <utility>

#include "arch/arm/cpu.h"

namespace boardtap::arch::arm {
namespace {

using stub::Function;
using stub::Range;
using stub::Segment;
using Kind = Placed::Kind;

constexpr int32_t kFurthestCase = 1 << 20;

// Takes an unsigned LEB128 number off the bytes.
uint32_t take_number(std::string_view& bytes) {
  uint32_t number = 0;
  for (uint32_t shift = 0; !bytes.empty() && shift < 32; shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    number |= (byte & 0x7fU) << shift;
    if (byte < 0x80) break;
  }
  return number;
}

}  // namespace

// Data lies among the instructions, and a stripped file does not say where. Decoding on through it
// can fall out of step, so decoding also starts again wherever an instruction is known to be: at
// each function, at each jump's target, and after each literal and table.
CodeFile::CodeFile(stub::FileContents file) : stub::CodeFile(kCpu, std::move(file)) {
  std::vector<Range> not_thumb = contents().not_thumb;
  const Range exidx = contents().exidx;
  std::vector<uint32_t> seeds;
  for (const Segment& segment : contents().segments) {
    marks_.emplace_back(segment.is_code ? (segment.bytes.size() + 1) / 2 : 0);
    if (segment.is_code) seeds.push_back(segment.address);
  }
  for (const Function& function : functions()) {
    set(function.address, kTarget);
    seeds.push_back(function.address & ~1U);
    if (function.address % 2 == 0)
      not_thumb.push_back({function.address, function.address + function.size});
  }
  // Read as Thumb, nearly every ARM instruction has a jump in it.
  for (const Range& range : not_thumb) {
    for (uint32_t at = range.start; at < range.end && code_segment(at); at += 2) set(at, kNotThumb);
    seeds.push_back((range.end + 1) & ~1U);
  }
  for (uint32_t at = exidx.start; at < exidx.end && bytes_at(at).size() >= 8; at += 8) {
    read_landing_pads(at, seeds);
  }
  while (!seeds.empty()) {
    const uint32_t address = seeds.back();
    seeds.pop_back();
    follow(address, seeds);
  }
  mark_pointers();
  find_big_endian_code();
}

// The address of a label has no Thumb bit. It need not be in a word either: a table may hold
// distances between labels, or the code may build one.
void CodeFile::mark_pointers() {
  for (const Segment& segment : contents().segments) {
    for (size_t at = -segment.address % 4; at + 4 <= segment.bytes.size(); at += 4) {
      const uint32_t word = word_at(segment.bytes, at);
      if (word % 2 == 1 || starts_instruction(word)) set(word, kPointed);
    }
  }
  uint32_t done = 0;
  for (const Function& function : functions()) {
    if (function.address % 2 == 0 || function.size == 0) continue;
    if (std::exchange(done, function.address) == function.address) continue;
    if (!has_computed_goto(function)) continue;
    for (uint32_t at = 0; at < function.size && code_segment(function.address + at); at += 2) {
      if (!set(function.address + at, kPointed)) set(function.address + at, kTarget);
    }
  }
}

// GCC sets the Thumb bit with orr and jumps with bx, maybe far apart. Clang moves to the pc.
bool CodeFile::has_computed_goto(const Function& function) const {
  const std::string_view code = bytes_at(function.address - 1).substr(0, function.size);
  uint32_t made_odd = 0;
  uint32_t jumped_by = 0;
  for (uint32_t at = 0; at < code.size(); at += 2) {
    if (!starts_instruction(function.address + at)) continue;
    const Instruction it = decode_thumb(word_at(code, at));
    if (it.is_malformed) continue;
    const bool sets_bit = it.op == Op::OrImmediate || (it.op == Op::Constant && it.size == 4);
    if (it.op == Op::Move && it.flow == Flow::IndirectJump) return true;
    if (sets_bit && it.immediate == 1) made_odd |= 1U << it.rd;
    if (it.op == Op::Branch && it.flow == Flow::IndirectJump) jumped_by |= 1U << it.rm;
  }
  return (made_odd & jumped_by & ~set_of({Lr})) != 0;
}

void CodeFile::follow(uint32_t address, std::vector<uint32_t>& seeds) {
  bool follows_add = false;
  while (!has(address, kNotThumb) && set(address, kStart)) {
    const Placed it = decode_at(address | 1);
    if ((it.jumps() || it.kind == Kind::Address) && it.destination % 2 == 1) {
      set(it.destination, kTarget);
      seeds.push_back(it.destination - 1);
    } else if (it.kind == Kind::Load && it.destination % 2 == 0) {
      seeds.push_back(it.destination + 4);
    } else if (it.kind == Kind::LoadPair || it.kind == Kind::LoadFloat) {
      seeds.insert(seeds.end(), {it.destination + 4, it.destination + 8});
    } else if (it.op == Op::BranchTable) {
      read_short_table(it, seeds);
    } else if (follows_add && it.kind == Kind::Leave && it.size == 2 &&
               (it.op != Op::Branch || it.rm != Lr)) {
      read_word_table(it, seeds);  // add rX, rY and then bx rX
    }
    follows_add = it.op == Op::Add && it.size == 2 && !it.sets_flags;
    address = it.end();
  }
}

std::string_view CodeFile::bytes_at(uint32_t address) const {
  for (const Segment& segment : contents().segments) {
    const uint32_t into = address - segment.address;
    if (into < segment.bytes.size()) return std::string_view(segment.bytes).substr(into);
  }
  return {};
}

// The unwinder jumps to these. An entry of .ARM.exidx may lead to a personality routine, its
// unwinding instructions, and then a table of the function's calls with the pad of each.
void CodeFile::read_landing_pads(uint32_t entry, std::vector<uint32_t>& seeds) {
  const auto follow_offset = [&](uint32_t at) {
    return at + static_cast<uint32_t>(static_cast<int32_t>(word_at(bytes_at(at), 0) << 1) >> 1);
  };
  const auto content = static_cast<int32_t>(word_at(bytes_at(entry + 4), 0));
  std::string_view table = bytes_at(follow_offset(entry + 4));
  if (content <= 1 || table.size() < 8 || word_at(table, 0) > INT32_MAX) return;
  table.remove_prefix(std::min<size_t>(8 + 4 * (word_at(table, 4) >> 24), table.size()));
  if (table.size() < 2 || table[0] != '\xff') return;
  const bool has_types = table[1] != '\xff';
  table.remove_prefix(2);
  if (has_types) take_number(table);
  const bool is_short = take_number(table) == 1;  // GCC's encoding. Clang's may be whole words.
  const uint32_t size = take_number(table);
  table = table.substr(0, size);
  const auto take = [&] {
    if (is_short) return take_number(table);
    const uint32_t word = word_at(table, 0);
    table.remove_prefix(std::min<size_t>(4, table.size()));
    return word;
  };
  while (!table.empty()) {
    take();
    take();
    if (const uint32_t pad = take(); pad != 0) {
      seeds.push_back((follow_offset(entry) + pad) & ~1U);
      set(seeds.back(), kTarget);
    }
    take_number(table);
  }
}

// A table ends where the first of its cases starts.
void CodeFile::read_short_table(const Placed& jump, std::vector<uint32_t>& seeds) {
  const uint32_t width = jump.width;
  uint32_t first_case = UINT32_MAX;
  for (uint32_t at = jump.end(); at < first_case && word(at); at += width) {
    const uint32_t target = jump.end() + 2 * (word(at).value_or(0) & (width == 2 ? 0xffff : 0xff));
    if (target <= at) break;
    first_case = std::min(first_case, target);
    set(target, kTarget);
    seeds.push_back(target);
  }
}

void CodeFile::read_word_table(const Placed& jump, std::vector<uint32_t>& seeds) {
  const uint32_t table = (jump.end() + 3) & ~3U;
  for (uint32_t at = table;; at += 4) {
    const auto distance = static_cast<int32_t>(word(at).value_or(0));
    if (distance % 2 == 0 || distance < -kFurthestCase || distance > kFurthestCase) {
      return seeds.push_back(at);
    }
    set(table + static_cast<uint32_t>(distance), kTarget);
    seeds.push_back(table + static_cast<uint32_t>(distance) - 1);
  }
}

bool CodeFile::has(uint32_t address, Mark mark) const {
  const auto i = code_segment(address);
  return i && (marks_[*i][(address - contents().segments[*i].address) / 2] & mark) != 0;
}

bool CodeFile::set(uint32_t address, Mark mark) {
  const auto i = code_segment(address);
  if (!i) return false;
  uint8_t& marks = marks_[*i][(address - contents().segments[*i].address) / 2];
  return (std::exchange(marks, marks | mark) & mark) == 0;
}

Placed CodeFile::decode_at(uint32_t address) const {
  return place(address, word(code_address(address)).value_or(0));
}

std::optional<Placed> CodeFile::instruction(uint32_t address) const {
  const Placed it = decode_at(address);
  return code_segment(it.address) && code_segment(it.end() - 1) ? std::optional(it) : std::nullopt;
}

std::vector<Placed> CodeFile::replaced_by(const stub::Patch& patch) const {
  std::vector<Placed> found;
  for (uint32_t at = patch.address; at < patch.end; at = found.back().end()) {
    found.push_back(decode_at(at | (patch.is_thumb ? 1 : 0)));
  }
  return found;
}

bool CodeFile::is_before_armv(char version) const {
  const std::string& machine = contents().machine;
  return machine.starts_with("armv") && machine.size() > 4 && machine[4] < version;
}

// An entry is ARM code that adds up the address of its slot in ip. A jump from Thumb code comes
// through GNU ld's `bx pc`, or through a thunk of lld's.
std::string_view CodeFile::import_at(uint32_t address) const {
  if (const Placed first = decode_at(address); first.size == 2 && first.switches_set) {
    address = first.destination;
  } else if (address % 2 == 1 && first.op == Op::MoveLow && first.rd == Ip) {  // And then movt.
    const Placed third = decode_at(address + 8);
    const bool is_relative = third.kind == Kind::AddAddress && third.rd == Ip;
    address = (first.immediate | static_cast<uint32_t>(decode_at(address + 4).immediate) << 16) +
              (is_relative ? third.destination : 0);
  }
  const auto adds_to = [&](Reg base) {
    const Placed it = decode_at(address);
    return it.op == Op::AddImmediate && it.rd == Ip && it.rn == base && !it.is_conditional;
  };
  if (address % 4 != 0 || !adds_to(Pc)) return {};
  uint32_t slot = address;
  do {
    slot += decode_at(address).immediate;
    address += 4;
  } while (adds_to(Ip));
  if (!decode_at(address).is_plt_jump) return {};
  const auto found = contents().imports.find(slot + decode_at(address).immediate);
  return found != contents().imports.end() ? std::string_view(found->second) : std::string_view();
}

}  // namespace boardtap::arch::arm
