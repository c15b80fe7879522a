#include "session/run/unwinding.h"

namespace boardtap::session {

symbols::HostCopy find_program(Board& board, const std::string& path, const std::string& build_id,
                               uint64_t size) {
  const uint64_t largest = board.has_slow_link() ? 64 << 10 : 64 << 20;
  symbols::UserFiles& files = board.kernel().user_files();
  if (size <= largest) return files.find(path, build_id, "", {largest, size});
  // With no build id, only the board can tell which file is the same, unless it was pushed.
  const std::string pushed = files.pushed(path.substr(path.rfind('/') + 1));
  symbols::UserFileSources at_hand = files.sources();
  at_hand.read_board_file = nullptr;
  return symbols::UserFiles(std::move(at_hand)).find(path, build_id, pushed);
}

wire::UnwindPage Unwinding::answer(const wire::AskUnwindTable& wanted) {
  const std::pair name(wanted.path,
                       wanted.build_id.empty() ? std::to_string(wanted.size) : wanted.build_id);
  auto file = files_.find(name);
  if (file == files_.end()) {
    const symbols::HostCopy copy = find_program(board_, wanted.path, wanted.build_id, wanted.size);
    file = files_.emplace(name, symbols::UnwindTables(copy.code, copy.debug)).first;
  }
  if (file->second.empty()) return {};
  return {file->second.page(wanted.page)};
}

}  // namespace boardtap::session
