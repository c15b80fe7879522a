#include "support/board.h"

namespace boardtap::test {

Words all_boards() { return {"armv7", "arm64"}; }

Outcome on_board(const std::string& board, const std::string& command, const Setting& setting) {
  return run_boardtap({"board", "shell", board, command}, setting);
}

constexpr std::string_view kRandomize = " /proc/sys/kernel/randomize_va_space";

RandomAddresses::RandomAddresses(std::string board) : board_(std::move(board)) {
  const std::string file(kRandomize);
  was_fixed_ =
      on_board(board_, "read -r was <" + file + "; echo $was; echo 2 >" + file).out == "0\n";
}

RandomAddresses::~RandomAddresses() {
  if (was_fixed_) on_board(board_, "echo 0 >" + std::string(kRandomize));
}

}  // namespace boardtap::test
