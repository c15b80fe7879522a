// Probes in 32-bit code: which of their sites can be patched, and the stubs that go with a plan.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "compile/ir.h"
#include "compile/places.h"
#include "lang/diagnostic.h"
#include "symbols/kernel.h"
#include "wire/facts.h"

namespace boardtap::compile {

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
  struct File;

  File& open(const std::string& path, const std::string& build_id);
  void find_guard(File& file, const std::string& path);
  std::map<uint32_t, std::string> refusals(const ir::Program& program);
  void add_own_handlers(ir::Program& program, wire::Place place);

  symbols::Kernel& kernel_;
  const wire::Facts& facts_;
  std::map<std::string, std::unique_ptr<File>> files_;  // By their paths on the board.
  uint32_t lost_handler_ = 0;
  uint32_t confined_handler_ = 0;
};

}  // namespace boardtap::compile
