// The compiler's entry points: from a script and what is known of a board to a plan.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compile/back_end.h"
#include "compile/ir/places.h"
#include "lang/diagnostic.h"
#include "lang/source.h"
#include "symbols/kernel/kernel.h"
#include "wire/plan/plan.h"
#include "wire/protocol/facts.h"

namespace boardtap::compile {

// What the command line says.
struct Request {
  lang::Source script;  // From lang::read_script(), or named "<input>" for -e.
  std::vector<std::string> arguments;
  std::vector<lang::Source> library;                         // From read_libraries().
  std::vector<std::string> defines;                          // -D: "NAME" or "NAME=VALUE"
  std::vector<std::pair<std::string, std::string>> globals;  // -G
  bool suppress_handler_errors = false;
  std::optional<Engine> engine;
  bool is_standalone = false;  // The plan is for any board with this kernel, and will have no host.
};

struct Board {
  wire::Facts facts;  // With no board at hand, `cpu`, `machine` and `release` are enough for -p2.
  // The value of an option such as "CONFIG_SMP", or "". Called only if a conditional asks.
  std::function<std::string(const std::string&)> kernel_config;
  // If set, it replaces facts.features. compile() calls it once, and only for a script that names a
  // kernel probe point. It throws if the board cannot take kernel probes.
  std::function<wire::Features()> kernel_features;
};

struct Compiled {
  wire::Plan plan;
  std::vector<Placement> placements;  // One for each of the plan's handlers.
  Places places;                      // places.diagnostic(place, message).render("error")
  std::vector<uint32_t> settable;     // The globals that -G could set, the script's own first.
  std::vector<std::string> called;    // The functions that it uses, the library's included.
};

// The -I directories, then boardtap's own library.
std::vector<lang::Source> read_libraries(const std::vector<std::string>& included,
                                         const std::string& shipped);

// All of these throw lang::ScriptError for a fault with a place in the script, and otherwise
// Failure. They add to `warnings` as they go, so those are worth showing even after an error.

Compiled compile(const Request& request, const Board& board, symbols::Kernel& kernel,
                 lang::Warnings& warnings);

// -p1. It calls `board` only if a conditional asks about it.
std::string print_parsed(const Request& request, const std::function<Board()>& board);

// -p2. It resolves every $variable, so it fails wherever compile() would before placement.
std::string print_analyzed(const Request& request, const Board& board, symbols::Kernel& kernel,
                           lang::Warnings& warnings);

// -l, and -L with `variables`: sorted lines for the probe points that `request.script.text` names.
// Throws if there are none.
std::string list(const Request& request, bool variables, const Board& board,
                 symbols::Kernel& kernel, lang::Warnings& warnings);

}  // namespace boardtap::compile
