// Answers the agent's questions on addresses, in the words that a host would use.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "standalone/payload.h"
#include "wire/protocol/messages.h"

namespace boardtap::standalone {

class Addresses {
 public:
  explicit Addresses(const Payload& payload)
      : payload_(payload), earlier_starts_(read_module_list()) {}

  wire::Symbol answer(const wire::AskSymbol& question);
  wire::KernelFrameInfo answer(const wire::AskKernelFrame& question);
  wire::UnwindPage answer(const wire::AskUnwindTable& question) const;
  // What the user should know of the answers since the last call. Empty if nothing.
  std::string take_warning() { return std::exchange(warning_, ""); }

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
  std::vector<ModuleSymbol> earlier_starts_;  // Each module that has been seen, in each place.
  std::string warning_;
  uint64_t text_address_ = 0;
  std::vector<ModuleSymbol> module_starts_;
  std::vector<ModuleSymbol> modules_;  // By address.
  std::optional<Error> error_;
};

}  // namespace boardtap::standalone
