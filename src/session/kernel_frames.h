// Places a sample's kernel addresses in the kernel or a module, and weighs the kernel's word on
// their callers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "recording/samples.h"
#include "session/board.h"
#include "session/record_state.h"

namespace boardtap::session {

struct KernelFrame {
  uint64_t address = 0;
  bool is_return = false;
};

struct KernelStack {
  std::vector<KernelFrame> frames;  // Innermost first.
  bool is_whole = true;
  bool has_no_program = false;  // The thread is between two, or has ended its last.
};

class KernelFrames {
 public:
  // With no `board`, `files` has its /proc/kallsyms and /proc/modules.
  KernelFrames(Board* board, const BoardFiles& files, const recording::Description& description,
               uint64_t text_address);

  recording::Image image_at(uint64_t address);
  // Naming a module's code can take reading all of kallsyms, so do that when sampling is over.
  std::optional<recording::ImageSymbol> symbol_at(uint64_t address, bool is_in_module);
  std::string host_path();

  // Keeps what can be trusted. `link` is arm64's link register, if the sample has it.
  KernelStack check(std::vector<KernelFrame> frames, std::optional<uint64_t> link);

 private:
  std::optional<recording::ImageSymbol> own_symbol(const KernelFrame& frame);
  std::string name_of(const KernelFrame& frame);
  void add_link(std::vector<KernelFrame>& frames, uint64_t link);

  Board* board_;
  recording::Image kernel_;
  std::vector<recording::KernelSymbol> listed_;
  std::optional<std::vector<recording::Module>> modules_;
  std::vector<recording::Image> seen_modules_;
  bool has_symbols_ = true;
};

}  // namespace boardtap::session
