// Probes by stubs: which of their sites can be patched, and the stubs that go with a plan.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "compile/ir/ir.h"
#include "compile/ir/places.h"
#include "lang/diagnostic.h"
#include "symbols/kernel/kernel.h"
#include "wire/protocol/facts.h"

namespace boardtap::compile {

class StubFiles;

class Stubs {
 public:
  Stubs(symbols::Kernel& kernel, const wire::Facts& facts);
  ~Stubs();

  // Drops the handlers of optional sites that cannot be patched, with a warning, and throws
  // PlacedFailure for another. Adds those that stubs need.
  void choose(ir::Program& program, const Places& places, lang::Warnings& warnings);
  // `plan` was generated from that program.
  void add_to(wire::Plan& plan) const;

 private:
  std::map<uint32_t, std::string> refusals(const ir::Program& program);
  void refuse_uprobes_on_hooks(const ir::Program& program,
                               std::map<uint32_t, std::string>& refused) const;
  void give_neighbours_stubs(ir::Program& program) const;
  void add_own_handlers(ir::Program& program, wire::Place place);

  symbols::Kernel& kernel_;
  const wire::Facts& facts_;
  std::unique_ptr<StubFiles> files_;
  size_t script_handlers_ = 0;  // Those that stubs need come after them.
  uint32_t confined_handler_ = 0;
  bool has_seccomp_ = false;
  std::vector<std::string> seccomp_sites_;
};

}  // namespace boardtap::compile
