#include "standalone/addresses.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "agent/kernel/hidden_addresses.h"
#include "linux/kallsyms.h"
#include "wire/protocol/codec.h"

namespace boardtap::standalone {
namespace {

using wire::SymbolTopic;

constexpr size_t kMaxModuleListLength = 1 << 20;
constexpr std::string_view kKernel = "kernel";

}  // namespace

wire::Symbol Addresses::answer(const wire::AskSymbol& question) {
  text_address_ = question.file ? 0 : question.text_address;
  std::string text =
      question.file ? describe_in_program(question) : describe(question.address, question.topic);
  return error_ ? wire::Symbol{.error = error_->message} : wire::Symbol{std::move(text)};
}

const wire::ProgramTables& Addresses::program(const std::string& build_id) const {
  static const wire::ProgramTables kNone;
  const std::vector<wire::ProgramTables>& all = payload_.contents.programs;
  const auto found = std::ranges::find(all, build_id, &wire::ProgramTables::build_id);
  return found != all.end() ? *found : kNone;
}

wire::UnwindPage Addresses::answer(const wire::AskUnwindTable& question) {
  for (const wire::StoredBlock& page : program(question.build_id).unwinding) {
    if (static_cast<uint64_t>(page.first) != question.page) continue;
    const Result<std::string> bytes = payload_.read(page.piece);
    if (auto table = wire::decode<wire::UnwindTable>(bytes ? *bytes : ""))
      return {std::move(*table)};
  }
  return {};
}

std::string Addresses::describe_in_program(const wire::AskSymbol& question) {
  const wire::ProgramTables& tables = program(question.file->build_id);
  const uint64_t back = wire::is_of_call(question.topic) ? 1 : 0;
  const auto& table = wire::is_of_line(question.topic) ? tables.lines : tables.names;
  // The topic reads the step either as a symbol or as a line.
  const Found step = look_up(table, question.address - back).value_or(Found{});
  return wire::symbol_text(question.topic, question.address,
                           {question.file->path, step.text, step.number + step.beyond + back,
                            step.size, step.text, step.number, true});
}

std::optional<Addresses::Found> Addresses::look_up(const std::vector<wire::StoredBlock>& table,
                                                   uint64_t address) {
  const auto offset = static_cast<int64_t>(address - text_address_);
  const auto next = std::ranges::upper_bound(table, offset, {}, &wire::StoredBlock::first);
  if (next == table.begin()) return std::nullopt;
  const wire::StoredBlock& stored = *std::prev(next);
  const Result<std::string> bytes = payload_.read(stored.piece);
  const auto block = bytes ? wire::decode<wire::StepBlock>(*bytes) : bytes.error();
  if (!block) {
    error_ = block.error();
    return std::nullopt;
  }
  uint64_t beyond = static_cast<uint64_t>(offset) - static_cast<uint64_t>(stored.first);
  const wire::Step* found = nullptr;
  for (const wire::Step& step : block->steps) {
    if (step.gap > beyond) break;
    beyond -= step.gap;
    found = &step;
  }
  if (found == nullptr || found->text >= block->texts.size() || block->texts[found->text].empty()) {
    return std::nullopt;
  }
  return Found{block->texts[found->text], found->number, found->size, beyond};
}

std::optional<Addresses::Located> Addresses::locate(uint64_t address) {
  std::optional<Found> found = look_up(payload_.contents.tables.names, address);
  if (!found) return text_address_ == 0 ? std::nullopt : locate_in_modules(address);
  return Located{
      std::string(kKernel), std::move(found->text), address, found->number / 2 + found->beyond,
      found->size,          found->number % 2 != 0};
}

std::optional<Addresses::Located> Addresses::locate_call(uint64_t return_address) {
  std::optional<Located> found = locate(return_address);
  if (found && found->is_returned_to) return found;
  found = locate(return_address - 1);
  if (found) found->offset++;
  return found;
}

// Which modules a board will have loaded, and where, cannot be known when the file is built.
std::vector<Addresses::ModuleSymbol> Addresses::read_module_list() {
  std::vector<ModuleSymbol> starts;
  const Result<std::string> list =
      read_all(agent::open_with_addresses("/proc/modules").get(), kMaxModuleListLength);
  if (!list) return starts;
  for (const auto& [name, size, start, is_live] : linux::parse_modules(*list)) {
    if (start != 0) starts.push_back({start, start + size, std::string(name)});
  }
  return starts;
}

std::vector<Addresses::ModuleSymbol> Addresses::read_module_symbols(
    const std::vector<ModuleSymbol>& starts) {
  std::vector<ModuleSymbol> symbols = starts;
  LineReader lines(starts.empty() ? Fd() : agent::open_with_addresses("/proc/kallsyms"));
  for (std::string_view line; lines.next(line);) {
    const auto symbol = line.ends_with(']') ? linux::parse_kallsyms_line(line) : std::nullopt;
    if (!symbol || symbol->name.starts_with('$') || symbol->name.starts_with('.')) continue;
    const auto home = std::ranges::find(starts, symbol->module, &ModuleSymbol::module);
    if (home == starts.end() || symbol->address < home->address || symbol->address >= home->end)
      continue;
    symbols.push_back({symbol->address, home->end, home->module, std::string(symbol->name)});
  }
  std::ranges::sort(symbols, [](const ModuleSymbol& a, const ModuleSymbol& b) {
    return a.address != b.address ? a.address < b.address : a.name.empty() && !b.name.empty();
  });
  return symbols;
}

std::optional<Addresses::Located> Addresses::locate_in_modules(uint64_t address) {
  // Modules come and go in a long run.
  std::vector<ModuleSymbol> starts = read_module_list();
  if (starts != module_starts_) {
    modules_ = read_module_symbols(starts);
    for (const ModuleSymbol& start : starts) {
      if (std::ranges::count(earlier_starts_, start) == 0) earlier_starts_.push_back(start);
    }
    module_starts_ = std::move(starts);
  }
  const auto next = std::ranges::upper_bound(modules_, address, {}, &ModuleSymbol::address);
  if (next == modules_.begin() || address >= std::prev(next)->end) return std::nullopt;
  const ModuleSymbol& symbol = *std::prev(next);
  std::string warning;
  std::erase_if(earlier_starts_, [&](const ModuleSymbol& early) {
    if (address < early.address || address >= early.end ||
        std::ranges::count(module_starts_, early) != 0) {
      return false;
    }
    warning = "the module '" + symbol.module + "' is where '" + early.module +
              "' was, so addresses from before the change get wrong names";
    return true;
  });
  if (!warning.empty()) run_.on(wire::Notice{wire::Severity::Warning, warning});
  const uint64_t end = next == modules_.end() ? symbol.end : std::min(symbol.end, next->address);
  return Located{symbol.module, symbol.name, address, address - symbol.address,
                 end - symbol.address};
}

wire::KernelFrameInfo Addresses::answer(const wire::AskKernelFrame& question) {
  using Role = wire::KernelFrameInfo::Role;
  text_address_ = question.text_address;
  const std::optional<Located> found =
      question.is_return ? locate_call(question.address) : locate(question.address);
  wire::KernelFrameInfo frame;
  if (found && found->module != kKernel) {
    frame.role = Role::Ordinary;
  } else if (const auto step =
                 found ? look_up(payload_.contents.tables.frames, found->address) : std::nullopt) {
    if (auto stored = wire::decode<wire::KernelFrameInfo>(step->text)) frame = std::move(*stored);
  }
  if (found && frame.role != Role::Unknown) {
    frame.offset = static_cast<uint32_t>(found->offset - (question.is_return ? 1 : 0));
  }
  if (error_) frame.error = error_->message;
  return frame;
}

std::string Addresses::describe(uint64_t address, SymbolTopic topic) {
  const Located found =
      (wire::is_of_call(topic) ? locate_call(address) : locate(address)).value_or(Located{});
  const bool has_line = wire::is_of_line(topic) && !found.module.empty();
  const Found line =
      (has_line ? look_up(payload_.contents.tables.lines, found.address) : std::nullopt)
          .value_or(Found{});
  return wire::symbol_text(
      topic, address, {found.module, found.name, found.offset, found.size, line.text, line.number});
}

}  // namespace boardtap::standalone
