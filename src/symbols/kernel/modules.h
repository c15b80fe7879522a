// The modules of one kernel: those that the board has loaded, or with no board, those on file.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/kernel/kernel.h"
#include "symbols/kernel/module.h"
#include "symbols/store/find_modules.h"

namespace boardtap::symbols {

class Modules {
 public:
  Modules(Kernel& base, const KernelSources& sources) : base_(base), sources_(sources) {}

  std::vector<std::string> names();
  // By its name or the path of its file. Throws Unreadable if there is no such module.
  Module& get(const std::string& text);
  Module* at(TextOffset offset) const;  // Null for the kernel's own.
  // The loaded module whose code has a run-time address, and its offset there.
  std::optional<TextOffset> offset_of(uint64_t address);
  const std::vector<std::unique_ptr<Module>>& opened() const { return opened_; }
  Module* defining(std::string_view function);
  // Has the board asked again which are loaded. Those that are open stay as they were.
  void forget_loaded() {
    loaded_.reset();
    kallsyms_.reset();
  }

  // For @cast, from the modules in a list such as "ext4:kernel<linux/fs.h>". None if it is for the
  // kernel to say. Throws Unreadable.
  std::optional<Type> type(std::string_view name, std::string_view places, const Scope* near);

  // The rest serve a Module.
  Kernel& base() const { return base_; }
  const KernelSources& sources() const { return sources_; }
  std::vector<std::string> files_of(const std::string& name, bool fetch);
  const std::string& kallsyms();

 private:
  const std::map<std::string, Loaded>& loaded();
  const ModulePaths& paths();
  Unreadable missing(const std::string& name);

  Kernel& base_;
  const KernelSources& sources_;
  std::vector<std::unique_ptr<Module>> opened_;
  std::optional<std::map<std::string, Loaded>> loaded_;
  std::optional<ModulePaths> paths_;
  std::optional<std::string> kallsyms_;
};

}  // namespace boardtap::symbols
