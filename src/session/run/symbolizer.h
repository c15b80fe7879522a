// Answers the agent's questions about addresses, from the host's symbols and debug files.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "client/run_handler.h"
#include "session/board/board.h"
#include "symbols/dwarf/unwind_tables.h"
#include "symbols/elf/code_names.h"
#include "symbols/store/user_files.h"

namespace boardtap::session {

// As UserFiles::find, but it does not fetch a file whose `size` would hold up the link for long.
symbols::HostCopy find_program(Board& board, const std::string& path, const std::string& build_id,
                               uint64_t size);

class Symbolizer final : public client::Symbolizer {
 public:
  explicit Symbolizer(Board& board) : board_(board) {}

  wire::Symbol answer(const wire::AskSymbol& question) override;
  wire::KernelFrameInfo answer(const wire::AskKernelFrame& question) override;
  wire::UnwindPage answer(const wire::AskUnwindTable& question) override;

 private:
  const symbols::CodeNames* names_of(const wire::ProgramFile& file);
  std::string name_in_program(const wire::AskSymbol& question);

  Board& board_;
  std::map<std::string, std::optional<symbols::CodeNames>> names_;
  std::map<std::pair<std::string, std::string>, symbols::UnwindTables> tables_;
};

}  // namespace boardtap::session
