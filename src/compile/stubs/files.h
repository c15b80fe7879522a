// The files that a script's stubs are in, and the C libraries that guard them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "arch/stub/code_file.h"
#include "base/failure.h"
#include "symbols/kernel/kernel.h"
#include "symbols/user/code_files.h"
#include "wire/plan/site.h"
#include "wire/protocol/facts.h"

namespace boardtap::compile {

struct StubFile {
  symbols::PatchableFile read;
  std::string build_id;
  std::vector<arch::stub::Patch> hooks;  // Only in a guard: a C library, or a static program.
  std::string guard;                     // The path of that, if there is one.
  std::optional<std::string> why_no_returns;
  std::optional<std::string> why_unguarded;  // Against seccomp.
  std::vector<arch::stub::Patch> patches;    // Their selectors are numbers of handlers.
  uint32_t lost_handler = 0;
  arch::stub::UprobeTrigger trigger;
};

class StubFiles {
 public:
  StubFiles(symbols::Kernel& kernel, const wire::Facts& facts) : kernel_(kernel), facts_(facts) {}

  // Before any file is opened: each link address that the script probes in any way.
  void note_probed(const std::string& path, uint32_t address) { probed_[path].insert(address); }
  const std::set<uint32_t>& probed_in(const std::string& path) { return probed_[path]; }

  // By its path on the board. Its guard is opened too.
  StubFile& open_guarded(const std::string& path);
  std::map<std::string, StubFile>& all() { return files_; }
  const std::map<std::string, StubFile>& all() const { return files_; }

 private:
  StubFile& open(const std::string& path);

  symbols::Kernel& kernel_;
  const wire::Facts& facts_;
  std::map<std::string, std::set<uint32_t>> probed_;
  std::map<std::string, StubFile> files_;
};

}  // namespace boardtap::compile
