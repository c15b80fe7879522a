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
#include "symbols/elf/elf_image.h"
#include "symbols/elf/image_kind.h"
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

std::unique_ptr<DebugInfo> Kernel::describe_file(const ElfImage& file) const {
  if (sources_.module == nullptr) return std::make_unique<DebugInfo>(file);
  return std::make_unique<DebugInfo>(file, [module = sources_.module]() -> const DebugInfo* {
    try {
      return &module->base().types("");
    } catch (const Unreadable&) {
      return nullptr;
    }
  });
}

std::optional<std::string> Kernel::read_board_file(const std::string& path) const {
  return sources_.read_board_file ? sources_.read_board_file(path) : std::nullopt;
}

void Kernel::check_cpu(const ElfImage& file) const {
  if (identity_.cpu == file.cpu().cpu || (!sources_.board && identity_.cpu == arch::Cpu::Other)) {
    return;
  }
  const std::string mismatch = fmt::format("{} is an {} kernel, but", file.path(), file.cpu().name);
  if (sources_.board) {
    throw Failure(fmt::format("{} the board is {}", mismatch, printable(sources_.board->machine)),
                  {"give -r the vmlinux of the kernel that the board runs, or name the board "
                   "with -t"});
  }
  throw Failure(fmt::format("{} -a asks for {}", mismatch, arch::architecture(identity_.cpu)->name),
                {"leave out -a, or give -r another vmlinux"});
}

void Kernel::check_build(const ElfImage& file) const {
  const std::string build_id = file.build_id();
  bool same = build_id == identity_.build_id;
  if (build_id.empty() || identity_.build_id.empty()) {
    // The banner has the build's number and time as well as the release.
    const std::string banner = file.banner();
    const std::optional<std::string> version = read_board_file("/proc/version");
    same = banner.empty() ||
           (version ? begins_with_line(*version, banner) : file.release() == identity_.release);
    if (same && sources_.warn) {
      sources_.warn(fmt::format("{} has no build id, so {} may not be the running kernel{}",
                                build_id.empty() ? "the vmlinux" : "the board's kernel",
                                file.path(),
                                banner.empty() ? ""
                                : version      ? ", though their versions match"
                                               : ", though their releases match"));
    }
  }
  if (same) return;
  throw Failure(fmt::format("{} is not the kernel that the board is running", file.path()),
                {"the board runs " + describe(identity_.release, identity_.build_id),
                 "the vmlinux is " + describe(file.release(), build_id),
                 wire::advice(wire::remedy::kVmlinux) + ", or leave -r out to probe by name"});
}

void Kernel::adopt(const std::string& path) {
  auto file = std::make_unique<ElfImage>(path);
  check_cpu(*file);
  if (sources_.board) {
    check_build(*file);
  } else {
    identity_ = {file->cpu().cpu, file->release(), file->build_id()};
  }
  vmlinux_ = std::move(file);
  rules_.reset();
}

// Takes the first that fits, or throws what was wrong with the last.
void Kernel::adopt_one_of(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    try {
      adopt(path);
      return;
    } catch (const Failure&) {
      if (&path == &paths.back()) throw;
    }
  }
}

bool Kernel::adopt_emulated(bool fetch) {
  const auto path = sources_.board_vmlinux ? sources_.board_vmlinux(fetch) : std::nullopt;
  if (path) adopt(*path);
  return path.has_value();
}

const ElfImage* Kernel::vmlinux_at_hand() {
  if (sources_.module != nullptr && !std::exchange(searched_, true)) {
    vmlinux_ = sources_.module->open_file(false);
  }
  if (vmlinux_ || searched_ || !sources_.board || !sources_.uses_files) return vmlinux_.get();
  searched_ = true;
  if (adopt_emulated(false)) return vmlinux_.get();
  try {
    adopt_one_of(installed_vmlinux_files(identity_.release, identity_.build_id, sources_.sysroot));
  } catch (const Failure& failure) {
    // The user did not ask for this file, and the script may do without.
    if (sources_.warn) sources_.warn(failure.what());
  }
  return vmlinux_.get();
}

const DebugInfo& Kernel::debug_info(const std::string& purpose) {
  if (debug_info_) return *debug_info_;
  if (vmlinux_at_hand() == nullptr && sources_.uses_files && !std::exchange(fetched_, true)) {
    if (sources_.module == nullptr) {
      adopt_emulated(true);
    } else if (sources_.board_modules) {
      vmlinux_ = sources_.module->open_file(true);
    }
  }
  if (sources_.module != nullptr && (!vmlinux_ || !vmlinux_->has_debug_info())) {
    throw sources_.module->no_debug_info(purpose);
  }
  if (!vmlinux_) {
    throw Unreadable(Reason::NoDebugInfo, purpose + " needs the kernel's vmlinux: give it with -r",
                     {kWhereVmlinuxIs});
  }
  if (!vmlinux_->has_debug_info()) {
    throw Unreadable(Reason::NoDebugInfo,
                     fmt::format("{} needs debug information, and {} is stripped or was built "
                                 "without it",
                                 purpose, vmlinux_->path()),
                     {kWhereVmlinuxIs});
  }
  debug_info_ = describe_file(*vmlinux_);
  if (sources_.module == nullptr) debug_info_->keep_index_in(sources_.cache_directory);
  return *debug_info_;
}

SymbolTable Kernel::read_kallsyms() const {
  if (sources_.module != nullptr) return sources_.module->read_kallsyms();
  if (!sources_.board) {
    throw Failure(vmlinux_ ? vmlinux_->path() + " is stripped: it has no symbols"
                           : "kernel symbols need a board (-t) or a vmlinux (-r)",
                  {kWhereVmlinuxIs});
  }
  if (identity_.cpu == arch::Cpu::Other) {
    throw Failure("kernel symbols need an arm or arm64 board", {"name one with -t"});
  }
  if (auto cached = load_cached_symbols(sources_.cache_directory, identity_.build_id)) {
    return std::move(*cached);
  }
  std::optional<std::string> text = read_board_file("/proc/kallsyms");
  if (!text) {
    throw Failure(
        "cannot read the board's /proc/kallsyms",
        {wire::advice(wire::remedy::kKallsyms), "or, " + wire::advice(wire::remedy::kProc)});
  }
  SymbolTable table = parse_kallsyms(std::move(*text));
  cache_symbols(sources_.cache_directory, identity_.build_id, table);
  return table;
}

std::string default_symbol_cache() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && cache[0] == '/') return std::string(cache) + "/boardtap/symbols";
  const char* home = std::getenv("HOME");
  return home != nullptr && home[0] == '/' ? std::string(home) + "/.cache/boardtap/symbols" : "";
}

Kernel::Kernel(KernelSources sources) : sources_(std::move(sources)), identity_{sources_.cpu} {
  if (const auto& board = sources_.board) identity_ = {board->cpu, board->release, board->build_id};
  if (!sources_.vmlinux.empty())
    adopt_one_of(vmlinux_files_for(sources_.vmlinux, sources_.sysroot));
}

Kernel::~Kernel() = default;

std::string Kernel::given_vmlinux() const {
  return sources_.vmlinux.empty() ? "" : vmlinux_->path();
}

UserFiles& Kernel::user_files() {
  if (!user_files_) {
    user_files_ = std::make_unique<UserFiles>(
        UserFileSources{sources_.pushed, sources_.sysroot, sources_.cache_directory,
                        sources_.read_board_file, sources_.warn, sources_.queries});
  }
  return *user_files_;
}

Programs& Kernel::programs() {
  if (!programs_) programs_ = std::make_unique<Programs>(user_files(), sources_);
  return *programs_;
}

Modules& Kernel::modules() {
  if (!modules_) modules_ = std::make_unique<Modules>(*this, sources_);
  return *modules_;
}

Kernel& Kernel::image_at(TextOffset address) {
  Module* module = modules().at(address);
  return module != nullptr ? module->kernel() : *this;
}

bool Kernel::has_symbols() {
  return vmlinux_ || sources_.module != nullptr ||
         (sources_.board && identity_.cpu != arch::Cpu::Other);
}

const SymbolTable& Kernel::symbols() {
  // Callers hold on to the first table, so a vmlinux fetched later does not replace it.
  if (kallsyms_) return *kallsyms_;
  const ElfImage* file = vmlinux_at_hand();
  if (file != nullptr && file->has_symbols()) return file->symbols();
  return kallsyms_.emplace(read_kallsyms());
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
  if (!rules_) {
    const ElfImage* file = vmlinux_at_hand();
    if (file != nullptr && !file->has_symbols()) file = nullptr;
    rules_.emplace(file != nullptr ? file->symbols() : symbols(), file);
  }
  return *rules_;
}

bool Kernel::debug_info_at_hand() {
  const ElfImage* file = vmlinux_at_hand();
  return file != nullptr && file->has_debug_info();
}

const DebugInfo& Kernel::types(const std::string& purpose) {
  if (btf_) return *btf_;
  try {
    return debug_info(purpose);
  } catch (const Unreadable&) {
    if (std::exchange(tried_btf_, true)) throw;
    btf_image_ = image_of_board_types(*this, sources_);
    if (!btf_image_) throw;
  }
  btf_ = describe_file(*btf_image_);
  return *btf_;
}

Scope Kernel::scope(TextOffset entry, std::string_view symbol) {
  const std::string_view function = SymbolName(symbol).function;
  const DebugInfo& info = types(fmt::format("reading the variables of {}", function));
  const LinkAddress address = info.file().address_of(entry);
  const std::optional<Dwarf_Die> die = info.function_at(address, function);
  if (btf_ && (!die || function != symbol)) {
    throw Unreadable(Reason::OptimisedOut,
                     fmt::format("the board's BTF does not say where {} has its arguments", symbol),
                     {"BTF cannot describe a compiler's clone, a function that shares its name, or "
                      "assembly code",
                      "DWARF can: give the kernel's build tree or vmlinux with -r"});
  }
  if (!die) {
    throw not_defined(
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
      (is_offsets || name == "nr_cpu_ids") && btf_ ? symbols().find(name) : nullptr;
  if (symbol != nullptr) {
    const Value pointer = Value::cast(type(is_offsets ? "unsigned long" : "unsigned int"),
                                      Expression::text_address(symbol->offset));
    return is_offsets ? pointer : pointer.pointee();
  }
  return find_global(debug_info(fmt::format("the variable '{}'", name)), name);
}

std::optional<uint32_t> Kernel::ticks_per_second() {
  if (vmlinux_) {
    const auto path = std::filesystem::path(vmlinux_->path()).replace_filename(".config");
    if (const Result<std::string> config = read_file(path.string(), kMaxConfigSize)) {
      if (const auto hz = config_hz(*config)) return hz;
    }
  }
  const std::string& release = identity().release;
  if (!sources_.board || release.find('/') != std::string::npos) return std::nullopt;
  const std::optional<std::string> config = read_board_file("/boot/config-" + release);
  return config ? config_hz(*config) : std::nullopt;
}

}  // namespace boardtap::symbols
