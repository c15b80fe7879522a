// All that the host knows of one kernel's symbols and types, found no sooner than it is needed.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/elf/address.h"
#include "symbols/elf/symbol_table.h"
#include "symbols/kernel/probe_rules.h"
#include "symbols/store/board_queries.h"
#include "symbols/values/scope.h"
#include "symbols/values/type.h"
#include "symbols/values/unreadable.h"
#include "symbols/values/value.h"
#include "wire/protocol/facts.h"

namespace boardtap::symbols {

class Module;
class Modules;
class Programs;
class UserFiles;

// Any callback may be empty.
struct KernelSources {
  std::optional<wire::Facts> board;  // None when compiling with no board.
  arch::Cpu cpu = arch::Cpu::Other;  // -a, if given.
  std::string vmlinux;               // -r: a vmlinux, a build tree or a release name.
  std::string sysroot;               // --sysroot
  std::vector<std::string> pushed;   // --push
  std::string command;               // -c
  uint32_t pid = 0;                  // -x
  // Where a board's kallsyms is kept between runs. Empty for nowhere. See default_symbol_cache().
  std::string cache_directory;

  // The path of an emulated board's vmlinux. Without `fetch`, only one that is already here.
  std::function<std::optional<std::string>(bool fetch)> board_vmlinux;
  // Likewise, a folder with its modules.
  std::function<std::optional<std::string>(bool fetch)> board_modules;
  // The whole of a file on the board, or none if it cannot be read. kallsyms runs to 10 MB.
  std::function<std::optional<std::string>(const std::string& path)> read_board_file;
  std::function<void(const std::string& message)> warn;
  BoardQueries* queries = &no_board;

  bool uses_files = true;  // A vmlinux that -r does not name, and modules found by their names.
  bool uses_btf = true;
  Module* module = nullptr;  // Set if the Kernel stands for that module alone.
};

// Under $XDG_CACHE_HOME or ~/.cache. Empty if the user has neither.
std::string default_symbol_cache();

struct KernelIdentity {
  arch::Cpu cpu = arch::Cpu::Other;
  std::string release;   // Empty if unknown.
  std::string build_id;  // Likewise.
};

// Everything throws Failure for a vmlinux or kallsyms that is unusable, naming the cause.
class Kernel {
 public:
  // Opens and checks the vmlinux that -r names. Calls no callback but `warn`, unless the board
  // shows no build id to check it by.
  explicit Kernel(KernelSources sources);
  ~Kernel();

  // The board's. With no board, that of the vmlinux, or only the CPU of -a.
  const KernelIdentity& identity() const { return identity_; }

  bool has_board() const { return sources_.board.has_value(); }
  std::optional<std::string> read_board_file(const std::string& path) const;
  BoardQueries& ask_board() const { return *sources_.queries; }
  std::string given_vmlinux() const;  // The file that -r led to, or empty.

  UserFiles& user_files();
  Programs& programs();

  Modules& modules();
  Kernel& image_at(TextOffset address);  // That of the module that holds it, or this.

  // Whether there is anywhere to take symbols from: a vmlinux or a board.
  bool has_symbols();
  // From the vmlinux if one is at hand, else from the board's kallsyms.
  const SymbolTable& symbols();

  struct Located {
    std::string name;
    uint64_t offset = 0;  // Into the symbol.
    uint64_t size = 0;
  };
  // For symname(). None outside every symbol of the kernel's image.
  std::optional<Located> locate(TextOffset address);

  // For compile::Target. It needs symbols(), so ask only for a script with a return probe.
  uint32_t return_frame_size();

  // Good until a vmlinux is fetched, which tells more.
  const ProbeRules& probe_rules();

  // Whether DWARF can be had without fetching anything.
  bool debug_info_at_hand();

  // The rest fetch the vmlinux if they must, and throw Unreadable.

  // `purpose` says what needs it, in an error.
  const DebugInfo& debug_info(const std::string& purpose);
  // The same, or failing that, the types and prototypes of the board's BTF.
  const DebugInfo& types(const std::string& purpose);
  // Of the function whose symbol `symbol` is at `entry`. NotDefined for one written in assembler.
  Scope scope(TextOffset entry, std::string_view symbol);
  // For @cast: "struct file", "file" or "loff_t", and a `module` of "", "kernel",
  // "kernel<linux/fs.h>" or "ext4:kernel".
  // A definition that `near` can see is preferred.
  Type type(std::string_view name, std::string_view module = "", const Scope* near = nullptr);
  // For @var("name") and @var("name@file"). In a function probe, try Scope::variable first
  // for a name with no file.
  Value global(std::string_view name);

  // CONFIG_HZ, from the kernel's configuration if that is to be found.
  std::optional<uint32_t> ticks_per_second();

 private:
  std::unique_ptr<DebugInfo> describe_file(const ElfImage& file) const;
  void check_cpu(const ElfImage& file) const;
  void check_build(const ElfImage& file) const;
  void adopt(const std::string& path);
  void adopt_one_of(const std::vector<std::string>& paths);
  bool adopt_emulated(bool fetch);
  const ElfImage* vmlinux_at_hand();
  SymbolTable read_kallsyms() const;

  KernelSources sources_;
  KernelIdentity identity_;
  std::unique_ptr<ElfImage> vmlinux_;
  bool searched_ = false;
  bool fetched_ = false;
  std::unique_ptr<DebugInfo> debug_info_;
  std::optional<SymbolTable> kallsyms_;
  std::optional<ProbeRules> rules_;
  bool tried_btf_ = false;
  std::unique_ptr<ElfImage> btf_image_;
  std::unique_ptr<DebugInfo> btf_;
  std::unique_ptr<Modules> modules_;
  std::unique_ptr<UserFiles> user_files_;
  std::unique_ptr<Programs> programs_;
};

}  // namespace boardtap::symbols
