// One program or library of a board: its code, symbols and debug information.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/elf/elf_image.h"
#include "symbols/store/user_files.h"
#include "symbols/values/scope.h"

struct Dwarf;

namespace boardtap::symbols {

class Program {
 public:
  // `path` is the board's, or "./NAME" for a pushed file. `files` must outlive it.
  // Throws Failure unless the copy is of an ARM program or library.
  Program(std::string path, const HostCopy& copy, UserFiles& files);
  ~Program();

  const std::string& path() const { return path_; }
  const std::string& build_id() const { return build_id_; }
  const std::string& fingerprint() const { return copy_.fingerprint; }
  // On the host. The second is empty if nothing has a symbol table.
  const std::string& code_path() const { return copy_.code; }
  const std::string& debug_path() const { return copy_.debug; }

  // In it, a TextOffset is a link address.
  const ElfImage& file() const { return *file_; }
  uint32_t word_size() const { return file_->cpu().word_size; }
  bool is_position_independent() const;
  std::optional<uint64_t> file_offset_of(LinkAddress address) const;

  // The strings of its dynamic section that have a tag such as DT_NEEDED.
  std::vector<std::string> dynamic_strings(int64_t tag) const;
  std::string interpreter() const;  // Empty if it has none.

  // The rest throw Unreadable. `purpose` says what needs it, in an error.
  const DebugInfo& debug_info(const std::string& purpose);
  // Of the function whose symbol `symbol` is at `entry`.
  Scope scope(LinkAddress entry, std::string_view symbol);
  Type type(std::string_view name, const Scope* near);
  Value global(std::string_view name);

 private:
  void find_shared_dwarf(const DebugInfo& info, const std::string& purpose);

  std::string path_;
  HostCopy copy_;
  UserFiles& files_;
  std::unique_ptr<ElfImage> file_;
  std::string build_id_;
  Fd shared_file_;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> shared_dwarf_;
  std::unique_ptr<DebugInfo> debug_info_;
};

}  // namespace boardtap::symbols
