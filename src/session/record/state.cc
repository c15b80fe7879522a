#include "session/record/state.h"

#include <arpa/inet.h>
#include <sched.h>

#include <algorithm>
#include <charconv>
#include <string_view>

namespace boardtap::session {
namespace {

using recording::State;
using recording::Thread;

constexpr uint64_t kKernelThreadFlag = 0x00200000;
constexpr int32_t kRealTimeLevels = 100;  // /proc shows a priority less this.
constexpr uint64_t kMaxSymbolLength = 1 << 20;

template <class Number = uint64_t>
Number number(std::string_view text, int base = 10) {
  if (base == 16 && text.starts_with("0x")) text.remove_prefix(2);
  Number value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value, base);
  return value;
}

// Removes the text up to `end` and gives it.
std::string_view take(std::string_view& text, char end) {
  const std::string_view taken = text.substr(0, text.find(end));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

std::string_view unindented(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

std::string_view take_word(std::string_view& text) {
  text = unindented(text);
  const std::string_view word = text.substr(0, text.find_first_of(" \t"));
  text.remove_prefix(word.size());
  return word;
}

std::string_view file(const BoardFiles& files, const std::string& name) {
  const auto found = files.find(name);
  return found != files.end() ? std::string_view(found->second) : "";
}

std::string first_line(std::string_view text) { return std::string(take(text, '\n')); }

// "TID (NAME) STATE PARENT ...", where the name can hold anything.
std::optional<Thread> parse_thread(std::string_view stat) {
  const size_t open = stat.find('(');
  const size_t close = stat.rfind(')');
  if (close == std::string_view::npos || open > close) return std::nullopt;
  Thread thread{.tid = number<uint32_t>(stat),
                .name = std::string(stat.substr(open + 1, close - open - 1))};
  stat.remove_prefix(close + 1);
  for (int field = 3; !stat.empty(); field++) {
    const std::string_view word = take_word(stat);
    if (field == 3 && !word.empty()) thread.state = word.front();
    if (field == 4) thread.parent = number<uint32_t>(word);
    if (field == 9) thread.is_kernel = (number(word) & kKernelThreadFlag) != 0;
    if (field == 18) thread.priority = number<int16_t>(word) + kRealTimeLevels;
    if (field == 39) thread.last_cpu = number<uint32_t>(word);
  }
  return thread;
}

uint32_t word_size_of(std::string_view program_head) {
  if (program_head == "\177ELF\1") return 4;
  return program_head == "\177ELF\2" ? 8 : 0;
}

void add_mappings(uint32_t pid, std::string_view maps, State& state) {
  while (!maps.empty()) {
    std::string_view line = take(maps, '\n');
    recording::Mapping& mapping = state.mappings.emplace_back(recording::Mapping{pid});
    mapping.start = number(take(line, '-'), 16);
    mapping.end = number(take_word(line), 16);
    mapping.permissions = take_word(line);
    mapping.offset = number(take_word(line), 16);
    take_word(line);
    mapping.inode = number(take_word(line));
    mapping.path = unindented(line);
  }
}

uint32_t flags_in(std::string_view info) {
  while (!info.empty()) {
    std::string_view line = take(info, '\n');
    if (take_word(line) == "flags:") return number<uint32_t>(take_word(line), 8);
  }
  return 0;
}

void add_processes(const BoardFiles& files, State& state) {
  for (const auto& [name, bytes] : files) {
    if (!name.starts_with("/proc/")) continue;
    std::string_view rest = std::string_view(name).substr(6);
    const auto pid = number<uint32_t>(take(rest, '/'));
    if (pid == 0) continue;
    const std::string folder = "/proc/" + std::to_string(pid);
    const std::string_view kind = take(rest, '/');
    if (kind == "maps") add_mappings(pid, bytes, state);
    if (kind == "fd" && !bytes.empty()) {
      const std::string_view info = file(files, folder + "/fdinfo/" + std::string(rest));
      state.files.push_back({pid, number<uint32_t>(rest), flags_in(info), bytes});
    }
    if (kind == "exe") {
      recording::Process& process = state.processes.emplace_back(recording::Process{pid, bytes});
      for (std::string_view words = file(files, folder + "/cmdline"); !words.empty();) {
        process.arguments.emplace_back(take(words, '\0'));
      }
    }
    if (std::optional<Thread> thread = kind == "task" ? parse_thread(bytes) : std::nullopt) {
      thread->time = state.time;
      thread->pid = pid;
      thread->word_size = word_size_of(file(files, folder + wire::kProgramHead));
      state.threads.push_back(std::move(*thread));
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
  for (std::string_view heading = take(table, '\n'); !take_word(heading).empty();) cpus++;
  while (!table.empty()) {
    std::string_view line = take(table, '\n');
    const std::string_view label = take_word(line);
    if (label.empty() || label.front() < '0' || label.front() > '9') continue;
    for (size_t cpu = 0; cpu < cpus; cpu++) take_word(line);
    recording::Interrupt& interrupt = state.interrupts.emplace_back();
    interrupt.number = number<uint32_t>(label);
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
    bytes[i] = number<uint8_t>(digits.substr(2 * i, 2), 16);
  }
  char text[INET6_ADDRSTRLEN] = {};
  ::inet_ntop(AF_INET6, bytes, text, sizeof text);
  return text;
}

void add_interfaces(const BoardFiles& files, State& state) {
  for (std::string_view table = file(files, "/proc/net/dev"); !table.empty();) {
    std::string_view line = unindented(take(table, '\n'));
    if (line.find(':') == std::string_view::npos) continue;
    const std::string name(take(line, ':'));
    state.interfaces.push_back(
        {name, first_line(file(files, "/sys/class/net/" + name + "/address"))});
  }
  const auto add = [&](std::string_view name, std::string address) {
    const auto found = std::ranges::find(state.interfaces, name, &recording::Interface::name);
    if (found != state.interfaces.end()) found->addresses.push_back(std::move(address));
  };
  for (std::string_view list = file(files, wire::kAddressList); !list.empty();) {
    std::string_view line = take(list, '\n');
    std::string_view label = take_word(line);  // A second address may have one like "eth0:1".
    add(take(label, ':'), std::string(take_word(line)));
  }
  for (std::string_view list = file(files, "/proc/net/if_inet6"); !list.empty();) {
    std::string_view line = take(list, '\n');
    std::string address = ipv6_text(take_word(line));
    add(line.substr(line.rfind(' ') + 1), std::move(address));
  }
}

// "loop 32768 0 - Live 0xbf000000"
void add_modules(std::string_view table, State& state) {
  while (!table.empty()) {
    std::string_view line = take(table, '\n');
    recording::Module& module = state.modules.emplace_back();
    module.name = take_word(line);
    module.size = number(take_word(line));
    for (int skipped = 0; skipped < 3; skipped++) take_word(line);
    module.address = number(take_word(line), 16);
  }
}

// " 179       2 mmcblk0p2 5310 ...". Unlike /proc/partitions, it has devices with no medium too.
void add_block_devices(std::string_view table, State& state) {
  while (!table.empty()) {
    std::string_view line = take(table, '\n');
    recording::BlockDevice& device = state.block_devices.emplace_back();
    device.major = number<uint32_t>(take_word(line));
    device.minor = number<uint32_t>(take_word(line));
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
    if (take(rest, '/') != "events" || !rest.ends_with("/format")) continue;
    description.events.push_back({std::string(take(rest, '/')), bytes});
  }
}

State state_from(const BoardFiles& files, uint64_t time) {
  State state{time};
  add_processes(files, state);
  add_interrupts(file(files, "/proc/interrupts"), state);
  add_interfaces(files, state);
  add_modules(file(files, "/proc/modules"), state);
  add_block_devices(file(files, "/proc/diskstats"), state);
  return state;
}

std::vector<recording::KernelSymbol> symbols_from(const BoardFiles& files) {
  std::vector<recording::KernelSymbol> symbols;
  for (std::string_view table = file(files, "/proc/kallsyms"); !table.empty();) {
    std::string_view line = take(table, '\n');
    const uint64_t address = number(take_word(line), 16);
    const std::string_view type = take_word(line);
    const std::string_view name = take_word(line);
    std::string_view module = take_word(line);
    take(module, '[');
    // A name that starts with '$' only marks a change between code and data.
    if (address == 0 || name.empty() || name.front() == '$' || type == "a" || type == "A") continue;
    symbols.push_back(
        {address, 0, type.front(), std::string(name), std::string(take(module, ']'))});
  }
  std::ranges::stable_sort(symbols, {}, &recording::KernelSymbol::address);
  State loaded;
  add_modules(file(files, "/proc/modules"), loaded);
  for (auto symbol = symbols.begin(); symbol != symbols.end(); ++symbol) {
    const auto next = std::ranges::upper_bound(symbol, symbols.end(), symbol->address, {},
                                               &recording::KernelSymbol::address);
    const uint64_t room = next != symbols.end() ? next->address - symbol->address : UINT64_MAX;
    symbol->size = std::min(room, kMaxSymbolLength);
    if (symbol->module.empty()) continue;
    // What follows a module may be another, loaded later.
    const auto module = std::ranges::find(loaded.modules, symbol->module, &recording::Module::name);
    if (module != loaded.modules.end() && symbol->address - module->address < module->size) {
      symbol->size = std::min(symbol->size, module->size - (symbol->address - module->address));
    }
  }
  return symbols;
}

// A symbol has no time, so an address keeps the name that it had first.
LaterModules later_modules(const BoardFiles& files, const std::vector<recording::Module>& first) {
  State now;
  add_modules(file(files, "/proc/modules"), now);
  LaterModules later{symbols_from(files)};
  std::vector<std::string> added;
  for (const recording::Module& module : now.modules) {
    const auto before = std::ranges::find_if(first, [&](const recording::Module& old) {
      const auto is_there = [&](const recording::Module& each) {
        return each.name == old.name && each.address == old.address;
      };
      // One that has stayed shares no place, though its size may count memory elsewhere.
      if (std::ranges::any_of(now.modules, is_there)) return is_there(module);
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

ThreadTable::ThreadTable(const State& state, uint32_t usual_word_size)
    : usual_word_size_(usual_word_size) {
  for (const Thread& thread : state.threads) threads_[thread.tid] = thread;
}

Thread ThreadTable::known(uint32_t tid) const {
  const auto found = threads_.find(tid);
  if (found == threads_.end()) return {.tid = tid, .pid = tid};
  const Thread& was = found->second;
  return {0, was.change, tid, was.pid, was.parent, was.name, was.is_kernel, was.word_size};
}

std::optional<Thread> ThreadTable::apply(const wire::ThreadChange& change, uint64_t time) {
  using Kind = wire::ThreadChange::Kind;
  Thread thread = known(change.kind == Kind::Born ? change.maker : change.tid);
  switch (change.kind) {
    case Kind::Born:
      thread.change = Thread::Change::Born;
      thread.tid = change.tid;
      thread.name = change.name;
      if ((change.clone_flags & (CLONE_THREAD | CLONE_PARENT)) == 0) thread.parent = thread.pid;
      if ((change.clone_flags & CLONE_THREAD) == 0) thread.pid = change.tid;
      starting_.erase(change.tid);
      break;
    case Kind::Renamed:
      thread.change = Thread::Change::Renamed;
      thread.name = change.name;
      break;
    case Kind::Executed:
      thread.change = Thread::Change::Executed;
      thread.is_kernel = false;
      thread.word_size = starting_.contains(change.tid) ? starting_[change.tid] : usual_word_size_;
      starting_.erase(change.tid);
      break;
    case Kind::Compat:
    case Kind::Wide:
      starting_[change.tid] = change.kind == Kind::Compat ? 4 : 8;
      return std::nullopt;
    default:
      return std::nullopt;
  }
  thread.time = time;
  return threads_[thread.tid] = thread;
}

}  // namespace boardtap::session
