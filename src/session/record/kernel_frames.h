// Places a sample's kernel addresses in the kernel or a module, and weighs the kernel's word on
// their callers.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "recording/samples.h"
#include "session/board/board.h"
#include "session/record/state.h"

namespace boardtap::session {

struct KernelFrame {
  uint64_t address = 0;
  bool is_return = false;
  bool may_lack_caller = false;
};

struct KernelStack {
  std::vector<KernelFrame> frames;  // Innermost first.
  bool is_whole = true;
  bool has_no_program = false;  // The thread is between two, or has ended its last.
  bool is_of_kernel_thread = false;
};

class KernelFrames {
 public:
  // `files` has /proc/modules as it was at the start, and with no `board`, /proc/kallsyms.
  KernelFrames(Board* board, const BoardFiles& files, const recording::Description& description,
               uint64_t text_address);

  recording::Image image_at(uint64_t address);
  // Naming a module's code can take reading all of kallsyms, so do that when sampling is over.
  std::optional<recording::ImageSymbol> symbol_at(uint64_t address, bool is_in_module);
  std::string host_path();
  // The sampled modules whose place may have held other code during the run, given /proc/modules
  // as it is at the end.
  std::vector<std::string> changed_modules(const std::string& table) const;
  bool has_seen_modules() const { return !seen_modules_.empty(); }

  // Keeps what can be trusted. `link` is arm64's link register, if the sample has it.
  KernelStack check(std::vector<KernelFrame> frames, std::optional<uint64_t> link);

 private:
  std::optional<recording::ImageSymbol> own_symbol(const KernelFrame& frame);
  std::string name_of(const KernelFrame& frame);
  const recording::Module* module_at(uint64_t address) const;
  void read_modules();
  std::string build_id_of(const std::string& module) const;
  uint64_t stubs_of(const std::string& module);  // 0 if it has none.
  bool misleads_unwinder(const KernelFrame& innermost);
  void add_link(std::vector<KernelFrame>& frames, uint64_t link);

  Board* board_;
  bool has_frame_records_;
  recording::Image kernel_;
  std::vector<recording::KernelSymbol> listed_;
  std::vector<recording::Module> modules_;          // As they were last read.
  std::vector<recording::Module> earlier_modules_;  // At each reading before that.
  std::set<uint64_t> strange_pages_;                // Those for which they have been read.
  std::vector<recording::Image> seen_modules_;
  std::map<std::string, uint64_t> stubs_;
  bool has_symbols_ = true;
};

}  // namespace boardtap::session
