// What the back ends are told of the board, and what they give.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compile/ir/ir.h"
#include "wire/plan/plan.h"
#include "wire/protocol/facts.h"

namespace boardtap::compile {

enum class Engine : uint8_t { Agent, Kernel, Split, Capture };

struct Placement {
  Engine engine = Engine::Agent;
  std::string reason;                  // Why a kernel probe's handler is not wholly BPF.
  wire::Place place = wire::kNoPlace;  // Where in the script that reason stands.
  wire::Place probe = wire::kNoPlace;  // Where its probe point does.
};

struct Target {
  wire::Facts facts;
  // On 32-bit ARM a return probe's registers hold no stack pointer. They lie this far below it.
  uint32_t return_frame_size = 0;
  std::optional<Engine> engine;  // Forces one placement on every kernel probe.
  std::string why_capture;       // If the user has not asked for that engine.
  // The code, as it is running, of the function at an offset from _stext. Empty if unknown.
  std::function<std::string(int64_t)> function_code;
  bool is_standalone = false;
};

struct Generated {
  wire::Plan plan;
  std::vector<Placement> placements;  // One for each of the plan's handlers.
};

}  // namespace boardtap::compile
