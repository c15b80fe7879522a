// Answers the agent's questions on how to unwind a program's stack.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "session/board/board.h"
#include "symbols/dwarf/unwind_tables.h"
#include "symbols/store/user_files.h"
#include "wire/protocol/unwind_table.h"

namespace boardtap::session {

// As UserFiles::find, but it does not fetch a file whose `size` would hold up the link for long.
symbols::HostCopy find_program(Board& board, const std::string& path, const std::string& build_id,
                               uint64_t size);

class Unwinding {
 public:
  explicit Unwinding(Board& board) : board_(board) {}

  wire::UnwindPage answer(const wire::AskUnwindTable& wanted);

 private:
  Board& board_;
  std::map<std::pair<std::string, std::string>, symbols::UnwindTables> files_;
};

}  // namespace boardtap::session
