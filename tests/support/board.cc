#include "support/board.h"

namespace boardtap::test {

Words all_boards() { return {"armv7", "arm64"}; }

Outcome on_board(const std::string& board, const std::string& command, const Setting& setting) {
  return run_boardtap({"board", "shell", board, command}, setting);
}

}  // namespace boardtap::test
