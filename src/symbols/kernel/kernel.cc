#include "symbols/kernel/kernel.h"

#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <utility>

#include "arch/cpu.h"
#include "base/file.h"
#include "base/parse.h"
#include "base/unicode.h"
#include "symbols/btf/board_types.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/dwarf/globals.h"
#include "symbols/elf/image_kind.h"
#include "symbols/elf/vmlinux.h"
#include "symbols/kernel/kallsyms.h"
#include "symbols/kernel/modules.h"
#include "symbols/store/find_vmlinux.h"
#include "symbols/store/user_files.h"
#include "symbols/user/programs.h"
#include "symbols/values/type_lookup.h"
#include "wire/protocol/remedies.h"

namespace boardtap::symbols {
namespace {

using Reason = Unreadable::Reason;

constexpr size_t kMaxConfigSize = size_t{4} << 20;
std::string describe(const std::string& release, const std::string& build_id) {
  return fmt::format("{}, {}", release.empty() ? "an unknown release" : printable(release),
                     build_id.empty() ? "with no build id" : "build id " + printable(build_id));
}

// A banner is read only as far as its first byte that is not printable ASCII.
bool begins_with_line(const std::string& text, const std::string& line) {
  return text.starts_with(line) && !is_printable_ascii(text[line.size()]);
}

std::optional<uint32_t> config_hz(const std::string& config) {
  constexpr std::string_view kKey = "\nCONFIG_HZ=";
  const size_t at = config.find(kKey);
  if (at == std::string::npos) return std::nullopt;
  const auto hz = static_cast<uint32_t>(leading_number(&config[at + kKey.size()]));
  return hz != 0 ? std::optional(hz) : std::nullopt;
}

}  // namespace

struct Kernel::State {
  KernelSources sources;
  KernelIdentity identity;
  std::unique_ptr<Vmlinux> vmlinux;
  bool searched = false;
  bool fetched = false;
  std::unique_ptr<DebugInfo> debug_info;
  std::optional<SymbolTable> kallsyms;
  std::optional<ProbeRules> rules;
  bool tried_btf = false;
  std::unique_ptr<Vmlinux> btf_image;
  std::unique_ptr<DebugInfo> btf;
  std::optional<Modules> modules;
  std::optional<UserFiles> user_files;
  std::optional<Programs> programs;

  std::unique_ptr<DebugInfo> describe_file(const Vmlinux& file) const {
    if (sources.module == nullptr) return std::make_unique<DebugInfo>(file);
    return std::make_unique<DebugInfo>(file, [module = sources.module]() -> const DebugInfo* {
      try {
        return &module->base().types("");
      } catch (const Unreadable&) {
        return nullptr;
      }
    });
  }

  std::optional<std::string> read_board_file(const std::string& path) const {
    return sources.read_board_file ? sources.read_board_file(path) : std::nullopt;
  }

  void check_cpu(const Vmlinux& file) const {
    if (identity.cpu == file.cpu().cpu || (!sources.board && identity.cpu == arch::Cpu::Other)) {
      return;
    }
    const std::string mismatch =
        fmt::format("{} is an {} kernel, but", file.path(), file.cpu().name);
    if (sources.board) {
      throw Failure(fmt::format("{} the board is {}", mismatch, printable(sources.board->machine)),
                    {"give -r the vmlinux of the kernel that the board runs, or name the board "
                     "with -t"});
    }
    throw Failure(
        fmt::format("{} -a asks for {}", mismatch, arch::architecture(identity.cpu)->name),
        {"leave out -a, or give -r another vmlinux"});
  }

  void check_build(const Vmlinux& file) const {
    const std::string build_id = file.build_id();
    bool same = build_id == identity.build_id;
    if (build_id.empty() || identity.build_id.empty()) {
      // The banner has the build's number and time as well as the release.
      const std::string banner = file.banner();
      const std::optional<std::string> version = read_board_file("/proc/version");
      same = banner.empty() ||
             (version ? begins_with_line(*version, banner) : file.release() == identity.release);
      if (same && sources.warn) {
        sources.warn(fmt::format("{} has no build id, so {} may not be the running kernel{}",
                                 build_id.empty() ? "the vmlinux" : "the board's kernel",
                                 file.path(),
                                 banner.empty() ? ""
                                 : version      ? ", though their versions match"
                                                : ", though their releases match"));
      }
    }
    if (same) return;
    throw Failure(fmt::format("{} is not the kernel that the board is running", file.path()),
                  {"the board runs " + describe(identity.release, identity.build_id),
                   "the vmlinux is " + describe(file.release(), build_id),
                   wire::advice(wire::remedy::kVmlinux) + ", or leave -r out to probe by name"});
  }

  void adopt(const std::string& path) {
    auto file = std::make_unique<Vmlinux>(path);
    check_cpu(*file);
    if (sources.board) {
      check_build(*file);
    } else {
      identity = {file->cpu().cpu, file->release(), file->build_id()};
    }
    vmlinux = std::move(file);
    rules.reset();
  }

  // Takes the first that fits, or throws what was wrong with the last.
  void adopt_one_of(const std::vector<std::string>& paths) {
    for (const std::string& path : paths) {
      try {
        adopt(path);
        return;
      } catch (const Failure&) {
        if (&path == &paths.back()) throw;
      }
    }
  }

  const Vmlinux* vmlinux_at_hand() {
    if (sources.module != nullptr && !std::exchange(searched, true)) {
      vmlinux = sources.module->open_file(false);
    }
    if (vmlinux || searched || !sources.board || !sources.uses_files) return vmlinux.get();
    searched = true;
    if (const auto path = sources.board_vmlinux ? sources.board_vmlinux(false) : std::nullopt) {
      adopt(*path);
      return vmlinux.get();
    }
    try {
      adopt_one_of(installed_vmlinux_files(identity.release, identity.build_id, sources.sysroot));
    } catch (const Failure& failure) {
      // The user did not ask for this file, and the script may do without.
      if (sources.warn) sources.warn(failure.what());
    }
    return vmlinux.get();
  }

  void fetch() {
    if (sources.module != nullptr) {
      if (sources.board_modules) vmlinux = sources.module->open_file(true);
    } else if (const auto path =
                   sources.board_vmlinux ? sources.board_vmlinux(true) : std::nullopt) {
      adopt(*path);
    }
  }

  const DebugInfo& need_debug_info(const std::string& what) {
    if (debug_info) return *debug_info;
    if (vmlinux_at_hand() == nullptr && sources.uses_files && !std::exchange(fetched, true))
      fetch();
    if (sources.module != nullptr && (!vmlinux || !vmlinux->has_debug_info())) {
      throw sources.module->no_debug_info(what);
    }
    if (!vmlinux) {
      throw Unreadable(Reason::NoDebugInfo, what + " needs the kernel's vmlinux: give it with -r",
                       {kWhereVmlinuxIs});
    }
    if (!vmlinux->has_debug_info()) {
      throw Unreadable(Reason::NoDebugInfo,
                       fmt::format("{} needs debug information, and {} is stripped or was built "
                                   "without it",
                                   what, vmlinux->path()),
                       {kWhereVmlinuxIs});
    }
    debug_info = describe_file(*vmlinux);
    if (sources.module == nullptr) debug_info->keep_index_in(sources.cache_directory);
    return *debug_info;
  }

  SymbolTable read_kallsyms() const {
    if (sources.module != nullptr) return sources.module->read_kallsyms();
    if (!sources.board) {
      throw Failure(vmlinux ? vmlinux->path() + " is stripped: it has no symbols"
                            : "kernel symbols need a board (-t) or a vmlinux (-r)",
                    {kWhereVmlinuxIs});
    }
    if (identity.cpu == arch::Cpu::Other) {
      throw Failure("kernel symbols need an arm or arm64 board", {"name one with -t"});
    }
    if (auto cached = load_cached_symbols(sources.cache_directory, identity.build_id)) {
      return std::move(*cached);
    }
    std::optional<std::string> text = read_board_file("/proc/kallsyms");
    if (!text) {
      throw Failure(
          "cannot read the board's /proc/kallsyms",
          {wire::advice(wire::remedy::kKallsyms), "or, " + wire::advice(wire::remedy::kProc)});
    }
    SymbolTable table = parse_kallsyms(std::move(*text));
    cache_symbols(sources.cache_directory, identity.build_id, table);
    return table;
  }
};

std::string default_symbol_cache() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && cache[0] == '/') return std::string(cache) + "/boardtap/symbols";
  const char* home = std::getenv("HOME");
  return home != nullptr && home[0] == '/' ? std::string(home) + "/.cache/boardtap/symbols" : "";
}

Kernel::Kernel(KernelSources sources) : state_(std::make_unique<State>()) {
  state_->sources = std::move(sources);
  const KernelSources& given = state_->sources;
  state_->identity.cpu = given.cpu;
  if (given.board) {
    state_->identity = {given.board->cpu, given.board->release, given.board->build_id};
  }
  if (!given.vmlinux.empty()) state_->adopt_one_of(vmlinux_files_for(given.vmlinux, given.sysroot));
}

Kernel::~Kernel() = default;

const KernelIdentity& Kernel::identity() const { return state_->identity; }

bool Kernel::has_board() const { return state_->sources.board.has_value(); }

std::optional<std::string> Kernel::read_board_file(const std::string& path) const {
  return state_->read_board_file(path);
}

BoardQueries& Kernel::ask_board() const { return *state_->sources.queries; }

std::string Kernel::given_vmlinux() const {
  return state_->sources.vmlinux.empty() ? "" : state_->vmlinux->path();
}

UserFiles& Kernel::user_files() {
  if (state_->user_files) return *state_->user_files;
  const KernelSources& given = state_->sources;
  return state_->user_files.emplace(UserFileSources{given.pushed, given.sysroot,
                                                    given.cache_directory, given.read_board_file,
                                                    given.warn, given.queries});
}

Programs& Kernel::programs() {
  return state_->programs ? *state_->programs
                          : state_->programs.emplace(user_files(), state_->sources);
}

Modules& Kernel::modules() {
  return state_->modules ? *state_->modules : state_->modules.emplace(*this, state_->sources);
}

Kernel& Kernel::image_at(TextOffset address) {
  Module* module = modules().at(address);
  return module != nullptr ? module->kernel() : *this;
}

bool Kernel::has_symbols() {
  return state_->vmlinux || state_->sources.module != nullptr ||
         (state_->sources.board && state_->identity.cpu != arch::Cpu::Other);
}

const SymbolTable& Kernel::symbols() {
  // Callers hold on to the first table, so a vmlinux fetched later does not replace it.
  if (state_->kallsyms) return *state_->kallsyms;
  const Vmlinux* file = state_->vmlinux_at_hand();
  if (file != nullptr && file->has_symbols()) return file->symbols();
  return state_->kallsyms.emplace(state_->read_kallsyms());
}

std::optional<Kernel::Located> Kernel::locate(TextOffset address) {
  const Symbol* symbol = symbols().containing(address);
  if (symbol == nullptr) return std::nullopt;
  return Located{std::string(symbol->name),
                 static_cast<uint64_t>(address.bytes) - symbol->offset.bytes, symbol->size};
}

uint32_t Kernel::return_frame_size() {
  const arch::KernelTraits& traits = arch::traits(identity().cpu).kernel;
  if (traits.kretprobe_has_sp()) return 0;
  const bool is_older = symbols().find("__kretprobe_trampoline") == nullptr &&
                        symbols().find("kretprobe_trampoline") != nullptr;
  return is_older ? traits.older_kretprobe_frame : traits.kretprobe_frame;
}

const ProbeRules& Kernel::probe_rules() {
  if (!state_->rules) {
    const Vmlinux* file = state_->vmlinux_at_hand();
    if (file != nullptr && !file->has_symbols()) file = nullptr;
    state_->rules.emplace(file != nullptr ? file->symbols() : symbols(), file);
  }
  return *state_->rules;
}

bool Kernel::debug_info_at_hand() {
  const Vmlinux* file = state_->vmlinux_at_hand();
  return file != nullptr && file->has_debug_info();
}

const DebugInfo& Kernel::debug_info(const std::string& purpose) {
  return state_->need_debug_info(purpose);
}

const DebugInfo& Kernel::types(const std::string& purpose) {
  if (state_->btf) return *state_->btf;
  try {
    return state_->need_debug_info(purpose);
  } catch (const Unreadable&) {
    if (std::exchange(state_->tried_btf, true)) throw;
    state_->btf_image = image_of_board_types(*this, state_->sources);
    if (!state_->btf_image) throw;
  }
  state_->btf = state_->describe_file(*state_->btf_image);
  return *state_->btf;
}

Scope Kernel::scope(TextOffset entry, std::string_view symbol) {
  const std::string_view function = SymbolName(symbol).function;
  const DebugInfo& info = types(fmt::format("reading the variables of {}", function));
  const LinkAddress address = info.file().address_of(entry);
  const std::optional<Dwarf_Die> die = info.function_at(address, function);
  if (state_->btf && (!die || function != symbol)) {
    throw Unreadable(Reason::OptimisedOut,
                     fmt::format("the board's BTF does not say where {} has its arguments", symbol),
                     {"BTF cannot describe a compiler's clone, a function that shares its name, or "
                      "assembly code",
                      "DWARF can: give the kernel's build tree or vmlinux with -r"});
  }
  if (!die) {
    throw Unreadable(Reason::NotDefined,
                     fmt::format("{} has no variables: the vmlinux does not describe it", function),
                     {"it may be written in assembler, or compiled without debug information"});
  }
  return {info, die->addr, address, std::string(symbol)};
}

Type Kernel::type(std::string_view name, std::string_view module, const Scope* near) {
  if (const std::optional<Type> found = modules().type(name, module, near)) return *found;
  const DebugInfo& info = types(fmt::format("the type '{}'", name));
  std::optional<Dwarf_Die> unit;
  if (near != nullptr && near->info_ == &info) unit = unit_of(origin_of(info.entry(near->die_)));
  return look_up_type(info, name, module, unit);
}

Value Kernel::global(std::string_view name) {
  // BTF has no variables. These two lead to per-CPU data, and have one type in every kernel.
  const bool is_offsets = name == "__per_cpu_offset";
  const Symbol* symbol =
      (is_offsets || name == "nr_cpu_ids") && state_->btf ? symbols().find(name) : nullptr;
  if (symbol != nullptr) {
    const Value pointer = Value::cast(type(is_offsets ? "unsigned long" : "unsigned int"),
                                      Expression::text_address(symbol->offset));
    return is_offsets ? pointer : pointer.pointee();
  }
  return find_global(state_->need_debug_info(fmt::format("the variable '{}'", name)), name);
}

std::optional<uint32_t> Kernel::ticks_per_second() {
  if (state_->vmlinux) {
    const auto path = std::filesystem::path(state_->vmlinux->path()).replace_filename(".config");
    if (const Result<std::string> config = read_file(path.string(), kMaxConfigSize)) {
      if (const auto hz = config_hz(*config)) return hz;
    }
  }
  const std::string& release = identity().release;
  if (!state_->sources.board || release.find('/') != std::string::npos) return std::nullopt;
  const std::optional<std::string> config = state_->read_board_file("/boot/config-" + release);
  return config ? config_hz(*config) : std::nullopt;
}

}  // namespace boardtap::symbols
