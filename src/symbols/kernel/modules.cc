#include "symbols/kernel/modules.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/near_names.h"
#include "base/parse.h"
#include "linux/kallsyms.h"
#include "symbols/kernel/event_fields.h"

namespace boardtap::symbols {
namespace {

// Module N has the text offsets around N << kRangeBits, far from any of the kernel's.
constexpr int kRangeBits = 40;
constexpr uint64_t kMaxLoadedSize = uint64_t{1} << 30;

}  // namespace

const std::map<std::string, Loaded>& Modules::loaded() {
  if (loaded_) return *loaded_;
  const std::string text = base_.read_board_file("/proc/modules").value_or("");
  std::map<std::string, Loaded> found;
  for (const linux::LoadedModule& module : linux::parse_modules(text)) {
    if (module.is_live && is_plain_name(module.name) && module.size < kMaxLoadedSize) {
      found[std::string(module.name)] = {module.address, module.size};
    }
  }
  return loaded_.emplace(std::move(found));
}

const ModulePaths& Modules::paths() {
  if (paths_) return *paths_;
  return paths_.emplace(
      find_modules(base_.given_vmlinux(), base_.identity().release, sources_.sysroot));
}

std::vector<std::string> Modules::files_of(const std::string& name, bool fetch) {
  ModulePaths found;
  if (!sources_.uses_files) return {};
  if (const auto known = paths().find(name); known != paths().end()) found.insert(*known);
  if (const auto folder = sources_.board_modules ? sources_.board_modules(fetch) : std::nullopt) {
    add_modules_under(*folder, found);
  }
  return found[name];
}

const std::string& Modules::kallsyms() {
  if (kallsyms_) return *kallsyms_;
  const std::optional<std::string> text = base_.read_board_file("/proc/kallsyms");
  if (!text) throw Failure("cannot read the board's /proc/kallsyms");
  // Modules come last.
  const size_t first = text->find("\t[");
  return kallsyms_.emplace(first == std::string::npos ? ""
                                                      : text->substr(text->rfind('\n', first) + 1));
}

std::vector<std::string> Modules::names() {
  std::vector<std::string> all;
  if (base_.has_board()) {
    for (const auto& [name, where] : loaded()) all.push_back(name);
  } else {
    for (const auto& [name, files] : paths()) all.push_back(name);
  }
  return all;
}

Unreadable Modules::missing(const std::string& name) {
  std::vector<std::string> notes = did_you_mean(near_names(name, names()));
  if (!base_.has_board()) {
    notes.emplace_back(
        "with no board, modules are searched for in the tree of -r and under --sysroot");
    return not_defined(fmt::format("no file of the module '{}'", name), notes);
  }
  notes.push_back(
      fmt::format("run 'modprobe {}' there first; if it is built into the kernel, write kernel "
                  "instead of module(...)",
                  name));
  return not_defined(fmt::format("the module '{}' is not loaded on the board", name), notes);
}

Module& Modules::get(const std::string& text) {
  const std::optional<std::string> of_file = module_name_of(text);
  std::string name = of_file.value_or(text);
  std::ranges::replace(name, '-', '_');
  if (text.starts_with('<')) {
    throw not_defined("@cast cannot take a type from a user-space header",
                      {R"(for the kernel's own type, write "kernel<HEADER>" or leave it out)"});
  }
  if (!is_plain_name(name)) {
    throw not_defined("this is neither a module's name nor the path of a .ko file",
                      {"the types and variables of programs cannot be read"});
  }
  if (base_.identity().cpu == arch::Cpu::Other) {
    throw Unreadable(Unreadable::Reason::NoDebugInfo,
                     "a module needs an ARM board (-t) or its vmlinux (-r)");
  }
  for (const auto& module : opened_) {
    if (module->name() == name) return *module;
  }
  std::optional<Loaded> where;
  if (const auto found = loaded().find(name); found != loaded().end()) where = found->second;
  if (!where && (base_.has_board() || (!of_file && !paths().contains(name)))) throw missing(name);
  const TextOffset origin{static_cast<int64_t>(opened_.size() + 1) << kRangeBits};
  return *opened_.emplace_back(
      std::make_unique<Module>(*this, name, origin, where, of_file ? text : ""));
}

Module* Modules::at(TextOffset offset) const {
  const int64_t number = ((offset.bytes >> (kRangeBits - 1)) + 1) >> 1;
  return number >= 1 && number <= std::ssize(opened_) ? opened_[number - 1].get() : nullptr;
}

std::optional<TextOffset> Modules::offset_of(uint64_t address) {
  // Since Linux 6.4 the size counts data that lies elsewhere, so ranges can overlap.
  const auto distance = [&](const auto& entry) { return address - entry.second.address; };
  const auto nearest = std::ranges::min_element(loaded(), {}, distance);
  if (nearest == loaded().end() || nearest->second.address == 0 ||
      distance(*nearest) >= nearest->second.size) {
    return std::nullopt;
  }
  return TextOffset{get(nearest->first).origin().bytes + static_cast<int64_t>(distance(*nearest))};
}

Module* Modules::defining(std::string_view function) {
  if (loaded().empty()) return nullptr;
  const std::string middle = fmt::format(" {}\t[", function);
  const size_t found = kallsyms().find(middle);
  if (found == std::string::npos) return nullptr;
  const size_t start = found + middle.size();
  const std::string name = kallsyms().substr(start, kallsyms().find(']', start) - start);
  return loaded().contains(name) ? &get(name) : nullptr;
}

std::optional<Type> Modules::type(std::string_view name, std::string_view places,
                                  const Scope* near) {
  std::optional<Unreadable> first_failure;
  bool has_kernel = places.empty();
  while (!places.empty()) {
    const std::string place(take_until(places, ':'));
    const bool is_kernel = place == "kernel" || place.starts_with("kernel<");
    has_kernel |= is_kernel;
    if (is_kernel && places.empty()) break;
    try {
      return is_kernel ? base_.type(name, place, near) : get(place).kernel().type(name, "", near);
    } catch (const Unreadable& failure) {
      if (!first_failure) first_failure = failure;
    }
  }
  if (!has_kernel && first_failure) throw Unreadable(*first_failure);
  return std::nullopt;
}

}  // namespace boardtap::symbols
