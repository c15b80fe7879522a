// One kernel module, which is a small Kernel of its own, with a range of text offsets to itself.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "symbols/kernel/kernel.h"
#include "symbols/kernel/module_file.h"
#include "wire/plan/site.h"

namespace boardtap::symbols {

class Modules;

// Where the board has a module's code.
struct Loaded {
  uint64_t address = 0;
  uint64_t size = 0;
};

// An address in a form that the agent can find again, wherever the module is loaded.
struct Anchored {
  wire::Anchor anchor;
  int64_t offset = 0;
};

class Module {
 public:
  // `loaded` is none if there is no board. `given` is a file that the script names, or empty.
  Module(Modules& all, std::string name, TextOffset origin, std::optional<Loaded> loaded,
         std::string given);

  const std::string& name() const { return name_; }
  TextOffset origin() const { return origin_; }
  Kernel& kernel() { return *kernel_; }
  Kernel& base();
  // Of the one that the board has loaded, or with no board, of its file. It may be empty.
  std::string build_id();

  // Both throw Failure.
  Anchored probe_anchor(TextOffset code);
  Anchored address_anchor(TextOffset address) const;

  // These three serve kernel().
  // The linked image, or null. Without `fetch`, only from files that are already here.
  std::unique_ptr<ElfImage> open_file(bool fetch);
  SymbolTable read_kallsyms();
  Unreadable no_debug_info(const std::string& purpose) const;

 private:
  std::string loaded_build_id();
  std::vector<ModuleFile> matching_files(bool fetch);
  std::optional<uint64_t> code_place(const std::string& section);

  Modules& all_;
  std::string name_;
  TextOffset origin_;
  std::optional<Loaded> loaded_;
  std::string given_;
  std::unique_ptr<Kernel> kernel_;
  std::map<int64_t, ImageParts::Section> sections_;  // By text offset, without their bytes.
  std::vector<std::string> rejections_;
};

}  // namespace boardtap::symbols
