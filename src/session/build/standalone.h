// `boardtap build`: puts a run into one file, in place of sending it to a board.
#pragma once

#include <optional>
#include <string>

#include "session/board/board.h"
#include "session/board/kernel_config.h"
#include "session/build/store.h"
#include "session/run/session.h"
#include "session/terminal/console.h"
#include "wire/protocol/standalone.h"

namespace boardtap::session {

// Every call throws Failure.
class Standalone {
 public:
  Standalone(const Options& options, Board& board, Console& console);

  // It notes which of the kernel's features the plan relies on.
  compile::Board for_compiler();
  // Returns the file's name.
  std::string write(const compile::Compiled& compiled);

 private:
  const KernelConfig* config() const { return config_ ? &*config_ : nullptr; }
  wire::Features absent_features();
  std::string program_name();
  void add_identity();
  void add_script(const compile::Compiled& compiled);
  void add_recording();
  void add_program_tables(const compile::Compiled& compiled);

  const Options& options_;
  const StandaloneOptions& build_;
  Board& board_;
  Console& console_;
  std::optional<KernelConfig> config_;
  wire::Standalone contents_;
  Store store_;
};

}  // namespace boardtap::session
