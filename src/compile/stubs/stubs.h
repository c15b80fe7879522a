// Probes by stubs: which of their sites can be patched, and the stubs that go with a plan.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compile/ir/ir.h"
#include "compile/ir/places.h"
#include "lang/diagnostic.h"
#include "symbols/kernel/kernel.h"
#include "symbols/user/code_files.h"
#include "wire/protocol/facts.h"

namespace boardtap::compile {

struct StubFile {
  symbols::PatchableFile read;
  std::string build_id;
  std::vector<arch::stub::Patch> hooks;  // Only in a guard: a C library, or a static program.
  std::string guard;                     // The path of that, if there is one.
  std::optional<std::string> why_no_returns;
  std::optional<std::string> why_unguarded;  // Against seccomp.
  std::vector<arch::stub::Patch> patches;    // Their selectors are numbers of handlers.
  uint32_t lost_handler = 0;
  arch::stub::UprobeTrigger trigger;
};

class Stubs {
 public:
  Stubs(symbols::Kernel& kernel, const wire::Facts& facts) : kernel_(kernel), facts_(facts) {}

  // Drops the handlers of optional sites that cannot be patched, with a warning, and throws
  // PlacedFailure for another. Adds those that stubs need.
  void choose(ir::Program& program, const Places& places, lang::Warnings& warnings);
  // `plan` was generated from that program.
  void add_to(wire::Plan& plan) const;

 private:
  StubFile& open(const std::string& path);
  void open_guarded(const std::string& path);  // Opens its guard too.
  std::map<uint32_t, std::string> refusals(const ir::Program& program);
  void refuse_uprobes_on_hooks(const ir::Program& program,
                               std::map<uint32_t, std::string>& refused) const;
  void give_neighbours_stubs(ir::Program& program) const;
  void add_own_handlers(ir::Program& program, wire::Place place);

  symbols::Kernel& kernel_;
  const wire::Facts& facts_;
  std::map<std::string, StubFile> files_;  // By their paths on the board.
  // Each link address that the script probes in any way. It is known before a file is opened.
  std::map<std::string, std::set<uint32_t>> probed_;
  size_t script_handlers_ = 0;  // Those that stubs need come after them.
  uint32_t confined_handler_ = 0;
  bool has_seccomp_ = false;
  std::vector<std::string> seccomp_sites_;
};

}  // namespace boardtap::compile
