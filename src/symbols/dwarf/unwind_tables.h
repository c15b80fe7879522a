// Compiles a program's .eh_frame and .debug_frame into the tables that the agent unwinds by.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "wire/protocol/unwind_table.h"

namespace boardtap::symbols {

class UnwindTables {
 public:
  // The file as it runs, and its separate debug file. One that cannot be read has no call frames.
  UnwindTables(const std::string& code_path, const std::string& debug_path);
  UnwindTables(UnwindTables&&) noexcept;
  ~UnwindTables();

  bool empty() const;
  // `number` is a link address, shifted by wire::kUnwindPageBits.
  wire::UnwindTable page(uint64_t number) const;

 private:
  class CallFrames;
  std::vector<std::unique_ptr<CallFrames>> sources_;
};

}  // namespace boardtap::symbols
