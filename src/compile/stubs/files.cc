// Opens the files that a script's stubs are in, and the C libraries that guard them.
#include <algorithm>

#include "arch/host/cpu.h"
#include "base/failure.h"
#include "compile/stubs/stubs.h"
#include "symbols/user/programs.h"

namespace boardtap::compile {
namespace {

using arch::stub::Hook;

// For a library that names none, or names musl's, which only a program's loader shows the way to.
// The agent checks that a process has this one.
const symbols::Program* usual_c_library(symbols::Kernel& kernel, const arch::Architecture& cpu) {
  try {
    symbols::Programs& programs = kernel.programs();
    const symbols::Program* library =
        programs.has_target() ? programs.c_library(programs.of_target()) : nullptr;
    if (library != nullptr && library->word_size() == cpu.word_size) return library;
  } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): the target may be a script.
  }
  for (const char* path : arch::host_traits(cpu).c_libraries) {
    try {
      const symbols::Program& library = kernel.programs().named(path);
      if (library.word_size() == cpu.word_size) return &library;
    } catch (const Failure&) {
      continue;
    }
  }
  return nullptr;
}

// It finds its tables without asking the C library, so it cannot be told of the thunks.
bool has_llvm_unwinder(symbols::Programs& programs, symbols::Program& user,
                       const arch::stub::CodeFile& code) {
  constexpr const char* kLibrary = "libunwind.so.1";
  if (code.function("__unw_init_local") != nullptr || code.function("unw_init_local") != nullptr) {
    return true;
  }
  const std::vector<std::string> needed = user.dynamic_strings(DT_NEEDED);
  if (std::ranges::count(needed, kLibrary) > 0) return true;
  const auto may_need_it = [](const std::string& name) { return name.starts_with("libc++"); };
  try {
    return std::ranges::any_of(needed, may_need_it) && !programs.libraries(user, kLibrary).empty();
  } catch (const Failure&) {
    return false;
  }
}

}  // namespace

StubFile& Stubs::open(const std::string& path) {
  if (const auto known = files_.find(path); known != files_.end()) return known->second;
  const symbols::Program& program = kernel_.programs().at(path);
  StubFile file{symbols::read_patchable(program.code_path(), program.debug_path(), facts_.machine),
                program.build_id()};
  return files_.emplace(path, std::move(file)).first->second;
}

void Stubs::open_guarded(const std::string& path) {
  StubFile& file = open(path);
  symbols::Program& program = kernel_.programs().at(path);
  const char* risk = "an exception could not pass a return probe, since ";
  const bool is_static = !file.read.is_library && !file.read.needs_libraries;
  const symbols::Program* library = &program;
  std::string missing = "its C library was not found";
  // musl's may have no name of its own.
  const bool is_own_guard = is_static || file.read.code->function("__libc_start_main") != nullptr;
  try {
    if (!is_own_guard) library = kernel_.programs().c_library(program);
  } catch (const Failure& failure) {
    library = nullptr;
    missing = failure.what();
  }
  if (library == nullptr) library = usual_c_library(kernel_, file.read.code->cpu());
  if (library == nullptr) {
    file.why_unguarded = missing;
    file.why_no_returns = risk + missing;
    return;
  }
  StubFile& guard = open(library->path());
  const arch::stub::CodeFile& code = *guard.read.code;
  arch::stub::Patches hooks;
  bool unwinds = is_static && code.function("_Unwind_RaiseException") == nullptr;
  bool lacks_table_hook = false;
  for (const arch::stub::Probe& hook : code.hooks()) {
    // The patcher finds dropped pages without this one, only later.
    const std::set<uint32_t>& probed = probed_[library->path()];
    const auto next = probed.lower_bound(arch::code_address(hook.address));
    if (hook.hook == Hook::Advise && next != probed.end() && *next < hook.address + 8) continue;
    const bool is_made = !code.add(hook, hooks);
    if (hook.hook == Hook::FindTable || hook.hook == Hook::SearchTable) {
      (is_made ? unwinds : lacks_table_hook) = true;
    } else if (!is_made && hook.hook != Hook::Advise) {
      file.why_unguarded = "prctl or syscall cannot be patched in " + library->path();
    }
  }
  // A static program with symbols has neither if it calls neither.
  if (code.function(is_static ? "__libc_start_main" : "prctl") == nullptr) {
    file.why_unguarded = library->path() + " has no symbol for prctl";
  }
  guard.hooks = hooks.all;
  if (!guard.hooks.empty()) file.guard = library->path();
  if (!unwinds || lacks_table_hook) {
    file.why_no_returns = risk + library->path() + " has no unwinder to hook";
  }
  if (has_llvm_unwinder(kernel_.programs(), program, *file.read.code)) {
    file.why_no_returns = risk + path + " is linked to LLVM's libunwind";
  }
}

}  // namespace boardtap::compile
