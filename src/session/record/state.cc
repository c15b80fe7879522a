#include "session/record/state.h"

#include <arpa/inet.h>

#include <algorithm>
#include <string_view>

#include "base/parse.h"
#include "linux/elf_file.h"
#include "linux/kallsyms.h"
#include "linux/maps.h"
#include "linux/proc.h"

namespace boardtap::session {
namespace {

using recording::State;
using recording::Thread;

constexpr uint64_t kMaxSymbolLength = 1 << 20;

uint32_t number(std::string_view text, int base = 10) {
  return static_cast<uint32_t>(leading_number(text, base));
}

std::string_view file(const BoardFiles& files, const std::string& name) {
  const auto found = files.find(name);
  return found != files.end() ? std::string_view(found->second) : "";
}

std::string first_line(std::string_view text) { return std::string(take_until(text, '\n')); }

void add_mappings(uint32_t pid, std::string_view maps, State& state) {
  for (linux::Mapping& each : linux::parse_maps(maps)) {
    if (each.is_deleted) each.path += linux::kDeletedSuffix;
    state.mappings.push_back({pid,
                              each.start,
                              each.end,
                              each.offset,
                              {each.permissions.begin(), each.permissions.end()},
                              each.inode,
                              std::move(each.path)});
  }
}

void add_processes(const BoardFiles& files, State& state) {
  for (const auto& [name, bytes] : files) {
    if (!name.starts_with("/proc/")) continue;
    std::string_view rest = std::string_view(name).substr(6);
    const auto pid = number(take_until(rest, '/'));
    if (pid == 0) continue;
    const std::string folder = "/proc/" + std::to_string(pid);
    const std::string_view kind = take_until(rest, '/');
    if (kind == "maps") add_mappings(pid, bytes, state);
    if (kind == "fd" && !bytes.empty()) {
      const std::string_view info = file(files, folder + "/fdinfo/" + std::string(rest));
      state.files.push_back(
          {pid, number(rest), number(linux::labelled_value(info, "flags"), 8), bytes});
    }
    if (kind == "exe") {
      recording::Process& process = state.processes.emplace_back(recording::Process{pid, bytes});
      for (std::string_view words = file(files, folder + "/cmdline"); !words.empty();) {
        process.arguments.emplace_back(take_until(words, '\0'));
      }
    }
    if (const auto stat = kind == "task" ? linux::parse_stat(bytes) : std::nullopt) {
      state.threads.push_back({state.time, Thread::Change::Found, stat->tid, pid, stat->parent,
                               stat->name, stat->is_kernel,
                               linux::elf_word_size(file(files, folder + wire::kProgramHead)),
                               stat->state, stat->priority, stat->last_cpu});
    }
  }
  // The names were in the order of text.
  std::ranges::sort(state.threads, {}, [](const Thread& t) { return std::pair(t.pid, t.tid); });
  std::ranges::sort(state.processes, {}, &recording::Process::pid);
  std::ranges::stable_sort(state.mappings, {}, &recording::Mapping::pid);
  std::ranges::sort(state.files, {}, [](const auto& f) { return std::pair(f.pid, f.descriptor); });
}

// " 27:  10  0  GIC-0  33 Level     uart-pl011, other". A count for each CPU comes first.
void add_interrupts(std::string_view table, State& state) {
  size_t cpus = 0;
  for (std::string_view heading = take_until(table, '\n'); !take_word(heading).empty();) cpus++;
  while (!table.empty()) {
    std::string_view line = take_until(table, '\n');
    const std::string_view label = take_word(line);
    if (label.empty() || label.front() < '0' || label.front() > '9') continue;
    for (size_t cpu = 0; cpu < cpus; cpu++) take_word(line);
    recording::Interrupt& interrupt = state.interrupts.emplace_back();
    interrupt.number = number(label);
    interrupt.chip = take_word(line);
    // Names can hold single spaces. The handlers' come after the last run of them.
    const size_t gap = line.rfind("  ");
    const std::string_view action = gap == std::string_view::npos ? "" : line.substr(gap + 2);
    if (!action.ends_with(" Level") && !action.ends_with(" Edge")) interrupt.action = action;
  }
}

std::string ipv6_text(std::string_view digits) {
  uint8_t bytes[16] = {};
  for (size_t i = 0; i < sizeof bytes && 2 * i < digits.size(); i++) {
    bytes[i] = static_cast<uint8_t>(number(digits.substr(2 * i, 2), 16));
  }
  char text[INET6_ADDRSTRLEN] = {};
  ::inet_ntop(AF_INET6, bytes, text, sizeof text);
  return text;
}

void add_interfaces(const BoardFiles& files, State& state) {
  for (std::string_view table = file(files, "/proc/net/dev"); !table.empty();) {
    std::string_view line = skip_blanks(take_until(table, '\n'));
    if (line.find(':') == std::string_view::npos) continue;
    const std::string name(take_until(line, ':'));
    state.interfaces.push_back(
        {name, first_line(file(files, "/sys/class/net/" + name + "/address"))});
  }
  const auto add = [&](std::string_view name, std::string address) {
    const auto found = std::ranges::find(state.interfaces, name, &recording::Interface::name);
    if (found != state.interfaces.end()) found->addresses.push_back(std::move(address));
  };
  for (std::string_view list = file(files, wire::kAddressList); !list.empty();) {
    std::string_view line = take_until(list, '\n');
    std::string_view label = take_word(line);  // A second address may have one like "eth0:1".
    add(take_until(label, ':'), std::string(take_word(line)));
  }
  for (std::string_view list = file(files, "/proc/net/if_inet6"); !list.empty();) {
    std::string_view line = take_until(list, '\n');
    std::string address = ipv6_text(take_word(line));
    add(line.substr(line.rfind(' ') + 1), std::move(address));
  }
}

// " 179       2 mmcblk0p2 5310 ...". Unlike /proc/partitions, it has devices with no medium too.
void add_block_devices(std::string_view table, State& state) {
  while (!table.empty()) {
    std::string_view line = take_until(table, '\n');
    recording::BlockDevice& device = state.block_devices.emplace_back();
    device.major = number(take_word(line));
    device.minor = number(take_word(line));
    device.name = take_word(line);
  }
}

}  // namespace

void describe_from(const BoardFiles& files, recording::Description& description) {
  description.hostname = first_line(file(files, "/proc/sys/kernel/hostname"));
  description.header_page = file(files, "events/header_page");
  description.header_event = file(files, "events/header_event");
  description.printk_formats = file(files, "printk_formats");
  for (const auto& [name, bytes] : files) {
    std::string_view rest = name;
    if (take_until(rest, '/') != "events" || !rest.ends_with("/format")) continue;
    description.events.push_back({std::string(take_until(rest, '/')), bytes});
  }
}

std::vector<recording::Module> modules_in(std::string_view table) {
  std::vector<recording::Module> modules;
  for (const linux::LoadedModule& each : linux::parse_modules(table)) {
    modules.push_back({.name = std::string(each.name), .address = each.address, .size = each.size});
  }
  return modules;
}

std::vector<recording::Module> modules_from(const BoardFiles& files) {
  return modules_in(file(files, "/proc/modules"));
}

State state_from(const BoardFiles& files, uint64_t time) {
  State state{time};
  add_processes(files, state);
  add_interrupts(file(files, "/proc/interrupts"), state);
  add_interfaces(files, state);
  state.modules = modules_from(files);
  add_block_devices(file(files, "/proc/diskstats"), state);
  return state;
}

std::vector<recording::KernelSymbol> symbols_from(const BoardFiles& files) {
  std::vector<recording::KernelSymbol> symbols;
  for (const std::string_view line : split_lines(file(files, "/proc/kallsyms"))) {
    const auto symbol = linux::parse_kallsyms_line(line);
    // A name that starts with '$' only marks a change between code and data.
    if (!symbol || symbol->address == 0 || symbol->name.starts_with('$') || symbol->is_absolute())
      continue;
    symbols.push_back(
        {symbol->address, 0, symbol->type, std::string(symbol->name), std::string(symbol->module)});
  }
  std::ranges::stable_sort(symbols, {}, &recording::KernelSymbol::address);
  const std::vector<recording::Module> loaded = modules_from(files);
  for (auto symbol = symbols.begin(); symbol != symbols.end(); ++symbol) {
    const auto next = std::ranges::upper_bound(symbol, symbols.end(), symbol->address, {},
                                               &recording::KernelSymbol::address);
    const uint64_t room = next != symbols.end() ? next->address - symbol->address : UINT64_MAX;
    symbol->size = std::min(room, kMaxSymbolLength);
    if (symbol->module.empty()) continue;
    // What follows a module may be another, loaded later.
    const auto module = std::ranges::find(loaded, symbol->module, &recording::Module::name);
    if (module != loaded.end() && symbol->address - module->address < module->size) {
      symbol->size = std::min(symbol->size, module->size - (symbol->address - module->address));
    }
  }
  return symbols;
}

// A symbol has no time, so an address keeps the name that it had first.
LaterModules later_modules(const BoardFiles& files, const std::vector<recording::Module>& first) {
  const std::vector<recording::Module> now = modules_from(files);
  LaterModules later{symbols_from(files)};
  std::vector<std::string> added;
  for (const recording::Module& module : now) {
    const auto before = std::ranges::find_if(first, [&](const recording::Module& old) {
      const auto is_there = [&](const recording::Module& each) {
        return each.name == old.name && each.address == old.address;
      };
      // One that has stayed shares no place, though its size may count memory elsewhere.
      if (std::ranges::any_of(now, is_there)) return is_there(module);
      return module.address - old.address < old.size || old.address - module.address < module.size;
    });
    if (before == first.end()) {
      added.push_back(module.name);
    } else if (before->name != module.name || before->address != module.address) {
      later.warnings.push_back("the module " + module.name + " was loaded where " + before->name +
                               " had been, so its functions are shown with the old names");
    }
  }
  std::erase_if(later.symbols, [&](const recording::KernelSymbol& symbol) {
    return std::ranges::count(added, symbol.module) == 0;
  });
  return later;
}

ThreadHistory::ThreadHistory(const State& state, uint32_t usual_word_size)
    : usual_word_size_(usual_word_size) {
  for (const Thread& each : state.threads) {
    threads_.set(each.tid,
                 {each.pid, each.name, each.pid, each.parent, each.is_kernel, each.word_size});
  }
}

std::optional<Thread> ThreadHistory::apply(const wire::ThreadChange& change, uint64_t time) {
  using Kind = wire::ThreadChange::Kind;
  const auto known = [&](uint32_t tid) -> linux::Thread& {
    linux::Thread* found = threads_.find(tid);
    return found != nullptr ? *found : threads_.set(tid, {tid});
  };
  const auto entry = [&](Thread::Change what, const linux::Thread& now) {
    return Thread{time,       what,     change.tid,    now.pid,
                  now.parent, now.name, now.is_kernel, now.word_size};
  };
  switch (change.kind) {
    case Kind::Born:
      starting_.erase(change.tid);
      return entry(Thread::Change::Born, threads_.add_clone(known(change.creator), change.tid,
                                                            change.clone_flags, change.name));
    case Kind::Renamed:
      known(change.tid).name = change.name;
      return entry(Thread::Change::Renamed, known(change.tid));
    case Kind::Executed: {
      linux::Thread& thread = known(change.tid);
      thread.is_kernel = false;
      thread.word_size = starting_.contains(change.tid) ? starting_[change.tid] : usual_word_size_;
      starting_.erase(change.tid);
      return entry(Thread::Change::Executed, thread);
    }
    case Kind::Compat:
    case Kind::Wide:
      starting_[change.tid] = change.kind == Kind::Compat ? 4 : 8;
      break;
  }
  return std::nullopt;
}

}  // namespace boardtap::session
