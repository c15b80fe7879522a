#include "session/board/resources.h"

#include "base/failure.h"

namespace boardtap::session {

namespace fs = std::filesystem;

Resources find_resources() {
  const fs::path build = fs::read_symlink("/proc/self/exe").parent_path();
  // Installed, they are found from bin/, so the whole can be moved.
  const fs::path shared = build.parent_path() / "share/boardtap";
  if (std::error_code unreadable; fs::is_directory(shared / "library", unreadable) &&
                                  !fs::exists(build / "agents", unreadable)) {
    return {shared / "library", shared / "boards", build.parent_path() / "lib/boardtap/agents",
            shared / "examples"};
  }
  // A build tree holds the agents, and lies somewhere below the sources or has links to them.
  for (fs::path root = build; root != root.root_path(); root = root.parent_path()) {
    std::error_code unreadable;
    if (fs::is_directory(root / "boards", unreadable) && fs::exists(root / "library", unreadable)) {
      return {root / "library", root / "boards", build / "agents", root / "examples"};
    }
  }
  throw Failure("cannot find boardtap's library/ and boards/ in or above " + build.string(),
                {"run boardtap where it was built or installed, or through a symbolic link to it"});
}

}  // namespace boardtap::session
