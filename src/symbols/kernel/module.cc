#include "symbols/kernel/module.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>

#include "base/parse.h"
#include "linux/elf_file.h"
#include "symbols/kernel/kallsyms.h"
#include "symbols/kernel/modules.h"
#include "symbols/store/find_vmlinux.h"
#include "wire/protocol/remedies.h"

namespace boardtap::symbols {
namespace {

Failure hidden_addresses(const std::string& name) {
  return Failure(fmt::format("the board does not show where the module {} is", name),
                 {wire::advice(wire::remedy::kAddresses)});
}

}  // namespace

Module::Module(Modules& all, std::string name, TextOffset origin, std::optional<Loaded> loaded,
               std::string given)
    : all_(all),
      name_(std::move(name)),
      origin_(origin),
      loaded_(loaded),
      given_(std::move(given)) {
  if (loaded_ && loaded_->address == 0) throw hidden_addresses(name_);
  KernelSources sources = all.sources();
  sources.cpu = base().identity().cpu;
  sources.vmlinux.clear();
  sources.module = this;
  kernel_ = std::make_unique<Kernel>(std::move(sources));
}

Kernel& Module::base() { return all_.base(); }

std::string Module::loaded_build_id() {
  const auto note = base().read_board_file("/sys/module/" + name_ + "/notes/.note.gnu.build-id");
  return note ? linux::build_id_in_notes(*note) : "";
}

std::string Module::build_id() {
  if (loaded_) return loaded_build_id();
  const std::vector<ModuleFile> files = matching_files(false);
  return files.empty() ? "" : files.front().build_id();
}

std::vector<ModuleFile> Module::matching_files(bool fetch) {
  const KernelSources& sources = all_.sources();
  const arch::Architecture& cpu = *arch::architecture(base().identity().cpu);
  std::string build_id = loaded_build_id();
  std::vector<ModuleFile> files;
  const auto consider = [&](const std::string& path) {
    try {
      ModuleFile file(path, cpu);
      if (!loaded_ && files.empty()) build_id = file.build_id();
      if (!build_id.empty() && file.build_id() != build_id) {
        throw Failure(fmt::format("{} is not the {} that {}: its build id is {}, not {}", path,
                                  name_, loaded_ ? "the board has loaded" : files[0].path() + " is",
                                  file.build_id().empty() ? "missing" : file.build_id(), build_id));
      }
      files.push_back(std::move(file));
    } catch (const Failure& failure) {
      if (path == given_) throw;
      if (std::ranges::count(rejections_, failure.what()) != 0) return;
      rejections_.emplace_back(failure.what());
      if (sources.warn) sources.warn(failure.what());
    }
  };

  if (!given_.empty()) consider(given_);
  if (const std::string beside = given_ + ".debug"; !given_.empty() && read_file(beside, 1)) {
    consider(beside);
  }
  const auto is_whole = [&] {
    return std::ranges::any_of(files, &ModuleFile::has_debug_info) &&
           std::ranges::any_of(files, &ModuleFile::has_code);
  };
  for (const std::string& path : all_.files_of(name_, fetch)) {
    if (!is_whole()) consider(path);
  }
  for (const std::string& path : installed_vmlinux_files("", build_id, sources.sysroot)) {
    if (!is_whole()) consider(path);
  }
  if (loaded_ && build_id.empty() && !files.empty() && sources.warn) {
    sources.warn(fmt::format("the board shows no build id for {}, so {} may not be what it loaded",
                             name_, files[0].path()));
  }
  return files;
}

// The code is linked as the board has it, so that the file and kallsyms agree on every offset.
std::optional<uint64_t> Module::code_place(const std::string& section) {
  if (!loaded_ || section.find('/') != std::string::npos) return std::nullopt;
  const auto text = base().read_board_file("/sys/module/" + name_ + "/sections/" + section);
  if (!text) return std::nullopt;
  const uint64_t distance = leading_number(*text, 16) - loaded_->address;
  return distance < loaded_->size ? std::optional(distance) : std::nullopt;
}

std::unique_ptr<ElfImage> Module::open_file(bool fetch) {
  const std::vector<ModuleFile> files = matching_files(fetch);
  // A stripped file may lack local symbols that kallsyms has, and tells nothing more.
  auto debug = std::ranges::find_if(files, &ModuleFile::has_debug_info);
  if (debug == files.end() && !loaded_) debug = files.begin();
  if (debug == files.end()) return nullptr;
  const auto code = std::ranges::find_if(files, &ModuleFile::has_code);

  const ImageParts parts =
      debug->link(code != files.end() ? *code : *debug, [&](const std::string& section) {
        const std::optional<uint64_t> place = code_place(section);
        // A kernel that cannot unload modules drops .exit.text.
        if (loaded_ && !place && section == ".text") throw hidden_addresses(name_);
        return place;
      });
  for (const ImageParts::Section& section : parts.sections) {
    if (section.address == 0) continue;
    const int64_t start = origin_.bytes + static_cast<int64_t>(section.address - kImageStart);
    sections_[start] = {.name = section.name, .size = section.size};
  }
  return make_image(debug->path(), *arch::architecture(base().identity().cpu), parts, origin_);
}

SymbolTable Module::read_kallsyms() {
  if (!loaded_) {
    throw Failure(fmt::format("no file of the module {} can be used", name_), rejections_);
  }
  // The kernel's own lines, but for the module's name, and with _stext where it gives our offsets.
  std::string text = fmt::format("{:x} T _stext\n{:x} T _etext\n", loaded_->address - origin_.bytes,
                                 loaded_->address + loaded_->size);
  const std::string ending = "\t[" + name_ + "]";
  for (const std::string_view line : split_lines(all_.kallsyms())) {
    if (line.ends_with(ending)) text.append(line, 0, line.size() - ending.size()).push_back('\n');
  }
  return parse_kallsyms(std::move(text));
}

Unreadable Module::no_debug_info(const std::string& purpose) const {
  std::vector<std::string> notes = rejections_;
  notes.emplace_back(
      R"(give the kernel's build tree with -r, the board's unstripped files with --sysroot, or the file itself: module("PATH/NAME.ko"))");
  return {Unreadable::Reason::NoDebugInfo,
          fmt::format("{} needs {}.ko with its debug information", purpose, name_), notes};
}

// The kernel takes a probe's place as a symbol and an offset, and finds only one symbol of a name.
Anchored Module::probe_anchor(TextOffset code) {
  const std::span<const Symbol> all = kernel_->symbols().all();
  if (loaded_ && static_cast<uint64_t>(code.bytes - origin_.bytes) >= loaded_->size) {
    throw Failure(fmt::format("a probe lies in a section of {} that the board did not load", name_),
                  {"leave out the module's __exit functions"});
  }
  for (auto at = std::ranges::upper_bound(all, code, {}, &Symbol::offset); at != all.begin();) {
    const Symbol& symbol = *--at;
    if (symbol.kind == Symbol::Kind::Function &&
        std::ranges::count(all, symbol.name, &Symbol::name) == 1) {
      return {{std::string(symbol.name), name_}, code.bytes - symbol.offset.bytes};
    }
  }
  throw Failure(
      fmt::format("the module {} starts with a function whose name is not unique in it", name_),
      {"the kernel cannot be told which to probe: leave that function out"});
}

// Variables are in kallsyms only with CONFIG_KALLSYMS_ALL, but sysfs shows every section.
Anchored Module::address_anchor(TextOffset address) const {
  const auto distance = [&](const auto& entry) {
    const int64_t past = address.bytes - entry.first;
    return past < 0 ? -past : std::max<int64_t>(0, past + 1 - entry.second.size);
  };
  const auto nearest = std::ranges::min_element(sections_, {}, distance);
  if (nearest == sections_.end()) throw no_debug_info("an address");
  return {{nearest->second.name, name_, true}, address.bytes - nearest->first};
}

}  // namespace boardtap::symbols
