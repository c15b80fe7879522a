// Finds the host's copy of a board's program or library, and its debug information.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "base/file.h"
#include "symbols/store/board_queries.h"

namespace boardtap::symbols {

// Any callback may be empty.
struct UserFileSources {
  std::vector<std::string> pushed;  // --push: paths on the host.
  std::string sysroot;              // --sysroot
  std::string cache_directory;      // Empty for nowhere. See default_symbol_cache().
  // The whole of a file on the board, or none if it cannot be read. Empty with no board.
  std::function<std::optional<std::string>(const std::string& path)> read_board_file;
  std::function<void(const std::string& message)> warn;
  BoardQueries* queries = &no_board;
};

// Files on the host that are of the same build as one on the board.
struct HostCopy {
  std::string code;   // Has the instructions. Empty if there is none.
  std::string debug;  // Has DWARF, or else a symbol table. It may be `code`. Empty likewise.
  // A sentence for each file that had the right name and was of another build.
  std::vector<std::string> mismatches;
  std::string fingerprint;  // See wire/protocol/fingerprint.h.
};

using BoardFile = wire::FileIdentity;

// Which of the board's files a search may fetch.
struct Fetching {
  uint64_t largest = UINT64_MAX;
  // Of the file that is sought, if known. With no build id, nothing else tells it from one that
  // has taken its name, or has that name outside its chroot.
  uint64_t size = 0;
};

class UserFiles {
 public:
  explicit UserFiles(UserFileSources sources) : sources_(std::move(sources)) {}

  // Looks at `hint`, the pushed files, the sysroot, .build-id folders, the cache, debug links and
  // debuginfod. If none has the code, it fetches the board's own file, and caches that.
  // With no `build_id`, only the board's own file will do, or with no board, one of that name.
  // A fingerprint may stand for it. The file may have been replaced at `board_path` since.
  // The reference is good for as long as this object.
  const HostCopy& find(const std::string& board_path, const std::string& build_id,
                       const std::string& hint = "", Fetching fetching = {});

  // Asks the board. A name with no slash is sought in its PATH. None if there is no such file.
  std::optional<BoardFile> identify(const std::string& name) const;
  // The files that were at that path, and that the board's processes still run. With a `pid`, only
  // that process and its descendants count.
  std::vector<BoardFile> replaced_at(const std::string& path, uint32_t pid) const {
    return other_copies({path, pid});
  }
  BoardFile identify_on_host(const std::string& path) const;
  // The names in one of the board's folders, or with no board, in the sysroot's.
  std::vector<std::string> list(const std::string& folder) const;
  // The host's path of the pushed file that "./NAME" or "NAME" stands for. Empty if there is none.
  std::string pushed(const std::string& name) const;

  const UserFileSources& sources() const { return sources_; }

 private:
  class Search;

  std::vector<BoardFile> other_copies(const wire::AskOtherCopies& question) const;

  UserFileSources sources_;
  std::vector<Fd> uncached_;  // Fetched files that are only in memory.
  std::map<std::tuple<std::string, std::string, uint64_t, uint64_t>, HostCopy> found_;
};

// Of a file on the host. Empty if it has none, or is not an ELF file.
std::string build_id_of(const std::string& path);

}  // namespace boardtap::symbols
