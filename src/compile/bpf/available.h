// Available expressions: what holds on every path to an instruction, so that a program does nothing
// twice.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>

namespace boardtap::compile::bpf {

inline constexpr uint32_t kMaxCachedCells = 8;

// Each says that a value is in its place, unless it says otherwise.
enum Fact : uint32_t {
  kHasIds,
  kHasUsers,
  kHasCpu,
  kHasName,
  kHasTime,
  kHasNoTime,  // The time has certainly not been taken yet.
  kHasDeltas,
  kHasBounce,  // All of Frame::kBounce has been written, as the verifier of Linux 4.4 wants.
  kIsNotOwn,   // The hit is not one of those that Site::skips_own leaves out.
  kHasCell,    // One for each lookup whose result is kept.
  kIsAssigned = kHasCell + kMaxCachedCells,  // One for each local, while they last.
  kFacts = 128,
};

constexpr std::optional<Fact> assignment_of(uint32_t local) {
  if (local >= kFacts - kIsAssigned) return std::nullopt;
  return static_cast<Fact>(kIsAssigned + local);
}

using Facts = std::bitset<kFacts>;

struct Available {
  Facts facts;
  std::optional<uint32_t> record_size;

  // Keeps what also holds on another path.
  void meet(const Available& other) {
    facts &= other.facts;
    if (record_size != other.record_size) record_size.reset();
  }

  // Keeps what no iteration of a loop can undo.
  void enter_loop() {
    record_size.reset();
    facts.reset(kHasNoTime);
    for (uint32_t cell = 0; cell < kMaxCachedCells; cell++) facts.reset(kHasCell + cell);
  }
};

}  // namespace boardtap::compile::bpf
