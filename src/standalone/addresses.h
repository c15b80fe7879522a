// Answers the agent's questions on addresses, in the words that a host would use.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/run_handler.h"
#include "standalone/payload.h"

namespace boardtap::standalone {

class Addresses final : public client::Symbolizer {
 public:
  // `run` is given the warnings.
  Addresses(const Payload& payload, client::RunHandler& run)
      : payload_(payload), run_(run), earlier_starts_(read_module_list()) {}

  wire::Symbol answer(const wire::AskSymbol& question) override;
  wire::KernelFrameInfo answer(const wire::AskKernelFrame& question) override;
  wire::UnwindPage answer(const wire::AskUnwindTable& question) override;

 private:
  struct Found {
    std::string text;
    uint64_t number = 0;
    uint64_t size = 0;
    uint64_t beyond = 0;  // How far the address is past the step.
  };
  struct Located {
    std::string module;
    std::string name;
    uint64_t address = 0;
    uint64_t offset = 0;  // Into the symbol.
    uint64_t size = 0;
    bool is_returned_to = false;
  };
  struct ModuleSymbol {
    uint64_t address = 0;
    uint64_t end = 0;  // Of its module.
    std::string module;
    std::string name;
    bool operator==(const ModuleSymbol&) const = default;
  };

  std::optional<Found> look_up(const std::vector<wire::StoredBlock>& table, uint64_t address);
  const wire::ProgramTables& program(const std::string& build_id) const;
  std::string describe_in_program(const wire::AskSymbol& question);
  std::optional<Located> locate(uint64_t address);
  std::optional<Located> locate_call(uint64_t return_address);
  std::optional<Located> locate_in_modules(uint64_t address);
  static std::vector<ModuleSymbol> read_module_list();
  static std::vector<ModuleSymbol> read_module_symbols(const std::vector<ModuleSymbol>& starts);
  std::string describe(uint64_t address, wire::SymbolTopic topic);

  const Payload& payload_;
  client::RunHandler& run_;
  std::vector<ModuleSymbol> earlier_starts_;  // Each module that has been seen, in each place.
  uint64_t text_address_ = 0;
  std::vector<ModuleSymbol> module_starts_;
  std::vector<ModuleSymbol> modules_;  // By address.
  std::optional<Error> error_;
};

}  // namespace boardtap::standalone
