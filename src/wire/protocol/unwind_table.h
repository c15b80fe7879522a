// How to find the caller of a program's code, as the host compiles it from DWARF's call frames.
#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

namespace boardtap::wire {

struct UnwindRule {
  enum class Kind : uint8_t {
    None,
    // The register that the frame's end is counted from.
    Sp,
    Fp,       // x29 or r11
    ThumbFp,  // r7
    Outermost,
    // The agent finds these two for itself.
    Signal,     // A handler returns here, and the stack holds the registers that it interrupted.
    NotAReturn  // No call comes before it, so the frame within was misread.
  };

  Kind kind = Kind::None;
  int32_t end = 0;
  // Where registers are saved, from the frame's end. 0 for one that still has its value.
  int32_t lr = 0;
  int32_t fp = 0;
  int32_t thumb_fp = 0;

  bool has_frame() const { return kind >= Kind::Sp && kind <= Kind::ThumbFp; }
  bool operator==(const UnwindRule&) const = default;
  static auto fields(auto& s) { return std::tie(s.kind, s.end, s.lr, s.fp, s.thumb_fp); }
};

// A table covers this much code, so that a slow link carries only what the stacks pass through.
inline constexpr int kUnwindPageBits = 15;

struct UnwindTable {
  // A rule holds from its row up to the next.
  struct Row {
    uint16_t step = 0;  // In bytes, from the row before or the start of the page.
    uint16_t rule = 0;
    static auto fields(auto& s) { return std::tie(s.step, s.rule); }
  };

  std::vector<UnwindRule> rules;  // No two are alike.
  std::vector<Row> rows;
  static auto fields(auto& s) { return std::tie(s.rules, s.rows); }
};

}  // namespace boardtap::wire
