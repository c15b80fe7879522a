#include "arch/stub/code_file.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace boardtap::arch::stub {
namespace {

using Kind = Instruction::Kind;

constexpr int32_t kFurthestCase = 1 << 20;
constexpr uint32_t kBxLr = 0x4770;

uint32_t word_in(std::string_view bytes, size_t at) {
  uint32_t word = 0;
  std::memcpy(&word, bytes.data() + at, std::min(sizeof word, bytes.size() - at));
  return word;
}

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
CodeFile::CodeFile(std::vector<Segment> segments, std::vector<Function> functions,
                   std::vector<Range> not_thumb, Range exidx,
                   std::map<uint32_t, std::string> imports)
    : segments_(std::move(segments)),
      functions_(std::move(functions)),
      imports_(std::move(imports)) {
  std::ranges::stable_sort(functions_, {}, &Function::address);
  std::vector<uint32_t> seeds;
  for (const Segment& segment : segments_) {
    marks_.emplace_back(segment.is_code ? (segment.bytes.size() + 1) / 2 : 0);
    if (segment.is_code) seeds.push_back(segment.address);
  }
  for (const Function& function : functions_) {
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

CodeFile CodeFile::wide(std::vector<Segment> segments, std::vector<Function> functions) {
  CodeFile file;
  file.is_wide_ = true;
  file.segments_ = std::move(segments);
  file.functions_ = std::move(functions);
  std::ranges::stable_sort(file.functions_, {}, &Function::address);
  return file;
}

// The address of a label has no Thumb bit. It need not be in a word either: a table may hold
// distances between labels, or the code may build one.
void CodeFile::mark_pointers() {
  for (const Segment& segment : segments_) {
    for (size_t at = -segment.address % 4; at + 4 <= segment.bytes.size(); at += 4) {
      const uint32_t word = word_in(segment.bytes, at);
      if (word % 2 == 1 || starts_instruction(word)) set(word, kPointed);
    }
  }
  uint32_t done = 0;
  for (const Function& function : functions_) {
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
    const uint32_t bits = word_in(code, at);
    const bool is_orr = (bits & 0xf0ffffe0) == 0x0001f040;
    const bool is_bx = (bits & 0xff87) == 0x4700;
    const bool is_move = (bits & 0xff87) == 0x4687;
    if ((!is_orr && !is_bx && !is_move) || !starts_instruction(function.address + at)) continue;
    if (is_move && (bits >> 3 & 15) != Lr) return true;
    if (is_orr) made_odd |= 1U << (bits >> 24 & 15);
    if (is_bx) jumped_by |= 1U << (bits >> 3 & 15);
  }
  return (made_odd & jumped_by & ~set_of({Lr})) != 0;
}

void CodeFile::follow(uint32_t address, std::vector<uint32_t>& seeds) {
  uint32_t before = 0;
  while (!has(address, kNotThumb) && set(address, kStart)) {
    const Instruction it = decode_thumb(address, word(address).value_or(0));
    if ((it.jumps() || it.kind == Kind::Address) && it.target % 2 == 1) {
      set(it.target, kTarget);
      seeds.push_back(it.target - 1);
    } else if (it.kind == Kind::Load && it.target % 2 == 0) {
      seeds.push_back(it.target + 4);
    } else if (it.kind == Kind::LoadPair || it.kind == Kind::LoadFloat) {
      seeds.insert(seeds.end(), {it.target + 4, it.target + 8});
    } else if (it.kind == Kind::Table) {
      read_short_table(it, seeds);
    } else if (it.kind == Kind::Leave && it.size == 2 && it.bits != kBxLr && before >> 8 == 0x44) {
      read_word_table(it, seeds);  // add rX, rY and then bx rX
    }
    before = it.bits;
    address = it.end();
  }
}

std::string_view CodeFile::bytes_at(uint32_t address) const {
  for (const Segment& segment : segments_) {
    const uint32_t into = address - segment.address;
    if (into < segment.bytes.size()) return std::string_view(segment.bytes).substr(into);
  }
  return {};
}

// The unwinder jumps to these. An entry of .ARM.exidx may lead to a personality routine, its
// unwinding instructions, and then a table of the function's calls with the pad of each.
void CodeFile::read_landing_pads(uint32_t entry, std::vector<uint32_t>& seeds) {
  const auto follow_offset = [&](uint32_t at) {
    return at + static_cast<uint32_t>(static_cast<int32_t>(word_in(bytes_at(at), 0) << 1) >> 1);
  };
  const auto content = static_cast<int32_t>(word_in(bytes_at(entry + 4), 0));
  std::string_view table = bytes_at(follow_offset(entry + 4));
  if (content <= 1 || table.size() < 8 || word_in(table, 0) > INT32_MAX) return;
  table.remove_prefix(std::min<size_t>(8 + 4 * (word_in(table, 4) >> 24), table.size()));
  if (table.size() < 2 || table[0] != '\xff') return;
  const bool has_types = table[1] != '\xff';
  table.remove_prefix(2);
  if (has_types) take_number(table);
  const bool is_short = take_number(table) == 1;  // GCC's encoding. Clang's may be whole words.
  const uint32_t size = take_number(table);
  table = table.substr(0, size);
  const auto take = [&] {
    if (is_short) return take_number(table);
    const uint32_t word = word_in(table, 0);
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
void CodeFile::read_short_table(const Instruction& jump, std::vector<uint32_t>& seeds) {
  const uint32_t width = (jump.bits & 0x10) != 0 ? 2 : 1;
  uint32_t first_case = UINT32_MAX;
  for (uint32_t at = jump.end(); at < first_case && word(at); at += width) {
    const uint32_t target = jump.end() + 2 * (word(at).value_or(0) & (width == 2 ? 0xffff : 0xff));
    if (target <= at) break;
    first_case = std::min(first_case, target);
    set(target, kTarget);
    seeds.push_back(target);
  }
}

void CodeFile::read_word_table(const Instruction& jump, std::vector<uint32_t>& seeds) {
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

std::optional<size_t> CodeFile::code_segment(uint32_t address) const {
  for (size_t i = 0; i < segments_.size(); i++) {
    const Segment& segment = segments_[i];
    if (segment.is_code && address - segment.address < segment.bytes.size()) return i;
  }
  return std::nullopt;
}

bool CodeFile::has(uint32_t address, Mark mark) const {
  const auto i = code_segment(address);
  return i && (marks_[*i][(address - segments_[*i].address) / 2] & mark) != 0;
}

bool CodeFile::set(uint32_t address, Mark mark) {
  const auto i = code_segment(address);
  if (!i) return false;
  uint8_t& marks = marks_[*i][(address - segments_[*i].address) / 2];
  return (std::exchange(marks, marks | mark) & mark) == 0;
}

std::optional<uint32_t> CodeFile::word(uint32_t address) const {
  const auto i = code_segment(address);
  if (!i) return std::nullopt;
  return word_in(segments_[*i].bytes, address - segments_[*i].address);
}

std::optional<Instruction> CodeFile::instruction(uint32_t address) const {
  const std::optional<uint32_t> bits = word(address & ~1U);
  if (!bits) return std::nullopt;
  const Instruction it =
      address % 2 == 1 ? decode_thumb(address - 1, *bits) : decode_arm(address, *bits);
  return word(it.end() - 1) ? std::optional(it) : std::nullopt;
}

uint32_t CodeFile::offset_of(uint32_t address) const {
  const Segment& segment = segments_.at(code_segment(address).value_or(0));
  return address - segment.address + segment.offset;
}

uint32_t CodeFile::header_address() const { return segments_.at(0).address - segments_[0].offset; }

std::vector<const Function*> CodeFile::functions_at(uint32_t address) const {
  std::vector<const Function*> found;
  auto each = std::ranges::lower_bound(functions_, address, {}, &Function::address);
  for (; each != functions_.end() && each->address == address; ++each) found.push_back(&*each);
  return found;
}

const Function* CodeFile::function(std::string_view name) const {
  const auto found = std::ranges::find(functions_, name, &Function::name);
  return found != functions_.end() ? &*found : nullptr;
}

// An entry is ARM code that adds up the address of its slot in ip. A jump from Thumb code comes
// through GNU ld's `bx pc`, or through a thunk of lld's.
std::string_view CodeFile::import_at(uint32_t address) const {
  const auto bits = [&](uint32_t at) { return word(at & ~1U).value_or(0); };
  const auto half = [](uint32_t move) {
    return (move << 12 & 0xf000) | (move << 1 & 0x800) | (move >> 20 & 0x700) | (move >> 16 & 255);
  };
  if (address % 2 == 1 && (bits(address) & 0xffff) == 0x4778) {
    address += 3;
  } else if (address % 2 == 1 && (bits(address) & 0x8f00fbf0) == 0x0c00f240) {  // movw ip; movt ip
    const bool is_relative = (bits(address + 8) & 0xffff) == 0x44fc;
    address =
        (half(bits(address)) | half(bits(address + 4)) << 16) + (is_relative ? address + 11 : 0);
  }
  if (address % 4 != 0 || (bits(address) & 0xfffff000) != 0xe28fc000) return {};
  uint32_t slot = address + 8;
  do {
    slot += std::rotr(bits(address) & 255, static_cast<int>(bits(address) >> 7 & 30));
    address += 4;
  } while ((bits(address) & 0xfffff000) == 0xe28cc000);
  if ((bits(address) & 0xfffff000) != 0xe5bcf000) return {};
  const auto found = imports_.find(slot + (bits(address) & 0xfff));
  return found != imports_.end() ? std::string_view(found->second) : std::string_view();
}

}  // namespace boardtap::arch::stub
