#include "symbols/kernel/addresses.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

#include "arch/host/code.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/dwarf/unwind_tables.h"
#include "symbols/kernel/modules.h"
#include "wire/protocol/codec.h"

namespace boardtap::symbols {
namespace {

using arch::UnwindRule;
using wire::KernelFrameInfo;
using wire::SymbolTopic;
using Role = KernelFrameInfo::Role;

constexpr uint64_t kMaxEntryCodeLength = 64;

// How the names of functions begin. Each CPU adds to the first list.
constexpr std::string_view kOutermost[] = {
    "ret_from_",        "start_kernel", "secondary_start_kernel", "ret_to_user",
    "ret_fast_syscall", "__sys_trace",  "work_pending",           "no_work_pending"};
constexpr std::string_view kTracing[] = {"bpf_trace_run", "__bpf_trace_", "__traceiter_",
                                         "perf_trace_"};
constexpr std::string_view kHiding[] = {"__kretprobe_trampoline", "kretprobe_trampoline",
                                        "return_to_handler"};

bool is_among(std::string_view name, std::span<const std::string_view> beginnings) {
  return std::ranges::any_of(beginnings, [&](auto start) { return name.starts_with(start); });
}

struct Found {
  Kernel* image;
  std::string module;
  TextOffset offset;
  Kernel::Located symbol;
};

// Some of the assembler that leads back to a program has only a label, with no size.
std::optional<Kernel::Located> in_entry_code(const SymbolTable& symbols, TextOffset offset) {
  const auto next = std::ranges::upper_bound(symbols.all(), offset, {}, &Symbol::offset);
  if (next == symbols.all().begin() || next == symbols.all().end()) return std::nullopt;
  for (const Symbol& label : symbols.at(std::prev(next)->offset)) {
    const auto into = static_cast<uint64_t>(offset.bytes - label.offset.bytes);
    const auto size = static_cast<uint64_t>(next->offset.bytes - label.offset.bytes);
    if (into < kMaxEntryCodeLength && is_outermost(label.name)) {
      return Kernel::Located{std::string(label.name), into, size};
    }
  }
  return std::nullopt;
}

bool is_returned_to(std::string_view name) { return is_outermost(name) || is_among(name, kHiding); }

std::optional<Found> find(Kernel& kernel, uint64_t address, uint64_t text_address) {
  const TextOffset own{static_cast<int64_t>(address - text_address)};
  std::optional<Kernel::Located> symbol = locate_code(kernel, own);
  if (symbol) return Found{&kernel, "kernel", own, std::move(*symbol)};
  const std::optional<TextOffset> offset = kernel.modules().offset_of(address);
  Module* module = offset ? kernel.modules().at(*offset) : nullptr;
  if (module == nullptr) return std::nullopt;
  return Found{&module->kernel(), module->name(), *offset,
               module->kernel().locate(*offset).value_or(Kernel::Located{})};
}

// A call can be the last instruction of its function. Only assembler "returns" to a symbol's start.
std::optional<Found> find_call(Kernel& kernel, uint64_t return_address, uint64_t text_address) {
  std::optional<Found> found = find(kernel, return_address, text_address);
  if (found && is_returned_to(found->symbol.name)) return found;
  found = find(kernel, return_address - 1, text_address);
  if (found) found->symbol.offset++;
  return found;
}

// A run does not wait for a module's file to be fetched.
const DebugInfo* debug_info_of(Kernel& image, bool is_module) {
  if (is_module && !image.debug_info_at_hand()) return nullptr;
  try {
    return &image.debug_info("");
  } catch (const Unreadable&) {
    return nullptr;
  }
}

class FunctionLines {
 public:
  FunctionLines(const DebugInfo& info, const Symbol& function)
      : info_(info), first_(info.file().address_of(function.offset)) {
    unit_ = info.unit_of_function(first_);
    if (const auto described = info.function_at(first_, SymbolName(function.name).function)) {
      first_ = info.described_entry(*described, first_);
    }
  }

  AddressStep at(TextOffset offset) {
    if (!unit_) return {offset.bytes};
    const LinkAddress address = std::max(info_.file().address_of(offset), first_);
    Dwarf_Line* line = dwarf_getsrc_die(&*unit_, address.value);
    int number = 0;
    const char* path = line != nullptr ? dwarf_linesrc(line, nullptr, nullptr) : nullptr;
    if (path == nullptr || dwarf_lineno(line, &number) != 0) return {offset.bytes};
    if (std::exchange(path_, path) != path) file_ = info_.source_path(path, *unit_);
    return {offset.bytes, file_, static_cast<uint64_t>(number)};
  }

 private:
  const DebugInfo& info_;
  LinkAddress first_;
  std::optional<Dwarf_Die> unit_;
  const char* path_ = nullptr;
  std::string_view file_;
};

AddressStep line_at(Kernel& kernel, const Found& found) {
  const DebugInfo* info = debug_info_of(*found.image, found.image != &kernel);
  const Symbol* function = found.image->symbols().containing(found.offset);
  if (info == nullptr || function == nullptr) return {};
  return FunctionLines(*info, *function).at(found.offset);
}

// Null for a kernel that keeps frame records, which needs no rules.
const DebugInfo* cfi_of(Kernel& kernel, Kernel& image) {
  if (arch::traits(kernel.identity().cpu).kernel.has_frame_records) return nullptr;
  return debug_info_of(image, &image != &kernel);
}

std::optional<CfiRow> row_at(const DebugInfo& info, TextOffset offset) {
  return cfi_row_at(info.call_frames(), info.file().address_of(offset).value, info.file().cpu());
}

// Nothing checks the kernel's return addresses, so a rule must account for every register.
UnwindRule rule_at(const DebugInfo& info, TextOffset offset) {
  const std::optional<CfiRow> row = row_at(info, offset);
  return row && row->rule.has_frame() && !row->loses_fp ? row->rule : UnwindRule{};
}

std::optional<int32_t> depth_below_fp(const ElfImage& file, const Symbol& function) {
  const auto find = arch::code_traits(file.cpu().cpu).depth_below_fp;
  if (find == nullptr || function.is_thumb) return std::nullopt;
  return find(file.bytes_at(file.address_of(function.offset)).substr(0, function.size));
}

// Wherever one name may give way to another, in order.
std::vector<int64_t> name_edges(const SymbolTable& symbols) {
  std::vector<int64_t> edges;
  for (const Symbol& symbol : symbols.all()) {
    const int64_t start = symbol.offset.bytes;
    edges.insert(edges.end(), {start, start + static_cast<int64_t>(symbol.size)});
    if (is_outermost(symbol.name)) edges.push_back(start + int64_t{kMaxEntryCodeLength});
  }
  std::ranges::sort(edges);
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  return edges;
}

// The first instruction after `start` that has other call frame information, or none.
int64_t next_frame_row(const DebugInfo* info, int64_t start) {
  if (info == nullptr || info->call_frames() == nullptr) return INT64_MAX;
  const std::optional<CfiRow> row = row_at(*info, {start});
  if (!row) return start + 2;
  return std::max(start + 2, (info->file().offset_of({row->end}).bytes + 1) & ~int64_t{1});
}

}  // namespace

void walk_names(Kernel& kernel, const StepVisitor& visit) {
  for (const int64_t edge : name_edges(kernel.symbols())) {
    const Kernel::Located symbol = locate_code(kernel, {edge}).value_or(Kernel::Located{});
    visit({edge, symbol.name, 2 * symbol.offset + (is_returned_to(symbol.name) ? 1 : 0),
           symbol.size});
  }
}

void walk_lines(Kernel& kernel, const StepVisitor& visit) {
  const DebugInfo* info = debug_info_of(kernel, false);
  if (info == nullptr) return;
  std::vector<int64_t> edges = name_edges(kernel.symbols());
  for (Dwarf_Die unit : info->units()) {
    Dwarf_Lines* lines = nullptr;
    size_t count = 0;
    if (dwarf_getsrclines(&unit, &lines, &count) != 0) continue;
    for (size_t i = 0; i < count; i++) {
      Dwarf_Addr address = 0;
      dwarf_lineaddr(dwarf_onesrcline(lines, i), &address);
      const int64_t edge = info->file().offset_of({address}).bytes;
      if (edge != edges.back()) edges.push_back(edge);
    }
  }
  std::ranges::sort(edges);
  const Symbol* current = nullptr;
  std::optional<FunctionLines> lines;
  for (const int64_t edge : edges) {
    const Symbol* function = kernel.symbols().containing({edge});
    if (std::exchange(current, function) != function) {
      lines.reset();
      if (function != nullptr && function->kind != Symbol::Kind::Data) {
        lines.emplace(*info, *function);
      }
    }
    visit(lines ? lines->at({edge}) : AddressStep{edge});
  }
}

KernelFrameInfo describe_frame(Kernel& kernel, const wire::AskKernelFrame& question) {
  const std::optional<Found> found =
      (question.is_return ? find_call : find)(kernel, question.address, question.text_address);
  if (!found || is_among(found->symbol.name, kHiding)) return {};
  const Symbol* symbol = found->image->symbols().containing(found->offset);
  if (symbol != nullptr && symbol->kind == Symbol::Kind::Data) return {};

  KernelFrameInfo frame{Role::Ordinary,
                        static_cast<uint32_t>(found->symbol.offset - (question.is_return ? 1 : 0))};
  if (can_end_stack(found->symbol.name)) frame.role = Role::Outermost;
  if (is_among(found->symbol.name, kTracing)) frame.role = Role::Tracing;
  if (arch::traits(kernel.identity().cpu).kernel.has_frame_records &&
      takes_interrupt(found->symbol.name))
    frame.role = Role::Interrupt;
  const DebugInfo* info = cfi_of(kernel, *found->image);
  if (info == nullptr) return frame;
  frame.rule = rule_at(*info, found->offset);
  if (frame.rule.kind == UnwindRule::Kind::Fp && symbol != nullptr) {
    frame.fp_above_sp = depth_below_fp(info->file(), *symbol);
  }
  return frame;
}

void walk_frames(Kernel& kernel, const StepVisitor& visit) {
  const DebugInfo* info = cfi_of(kernel, kernel);
  const std::vector<int64_t> edges = name_edges(kernel.symbols());
  for (size_t i = 0; i < edges.size(); i++) {
    const Symbol* symbol = kernel.symbols().containing({edges[i]});
    if (edges[i] % 2 != 0 || i + 1 == edges.size() || !locate_code(kernel, {edges[i]}) ||
        (symbol != nullptr && symbol->kind == Symbol::Kind::Data)) {
      visit({edges[i]});
      continue;
    }
    for (int64_t at = edges[i]; at < edges[i + 1]; at = next_frame_row(info, at)) {
      KernelFrameInfo frame = describe_frame(kernel, {static_cast<uint64_t>(at)});
      frame.offset = 0;
      visit({at, wire::encode(frame)});
    }
  }
}

std::optional<Kernel::Located> locate_code(Kernel& kernel, TextOffset offset) {
  std::optional<Kernel::Located> symbol = kernel.locate(offset);
  return symbol ? symbol : in_entry_code(kernel.symbols(), offset);
}

bool is_outermost(std::string_view name) {
  return is_among(name, kOutermost) || arch::is_entry_code(&arch::EntryCode::outermost, name);
}

bool takes_interrupt(std::string_view name) {
  return arch::is_entry_code(&arch::EntryCode::interrupts, name);
}

bool is_between_frames(Kernel& kernel, TextOffset offset) {
  const Symbol* function = kernel.symbols().containing(offset);
  if (function == nullptr || !kernel.debug_info_at_hand()) return false;
  const DebugInfo* info = cfi_of(kernel, kernel);
  if (info == nullptr) return false;
  const UnwindRule here = rule_at(*info, offset);
  if (here.kind != UnwindRule::Kind::Sp) return false;
  const int64_t end = function->offset.bytes + static_cast<int64_t>(function->size);
  for (int64_t at = function->offset.bytes; at < end; at = next_frame_row(info, at)) {
    const UnwindRule row = rule_at(*info, {at});
    if (row.has_frame() && (row.kind != here.kind || row.end > here.end)) return true;
  }
  return false;
}

bool can_end_stack(std::string_view name) {
  return is_outermost(name) || arch::is_entry_code(&arch::EntryCode::once_outermost, name);
}

std::string describe_address(Kernel& kernel, uint64_t address, uint64_t text_address,
                             SymbolTopic topic) {
  const auto found = (wire::is_of_call(topic) ? find_call : find)(kernel, address, text_address);
  if (!found) return wire::symbol_text(topic, address, {});
  const Kernel::Located& symbol = found->symbol;
  const AddressStep line = wire::is_of_line(topic) ? line_at(kernel, *found) : AddressStep{};
  return wire::symbol_text(topic, address,
                           {found->module, symbol.name, symbol.offset, symbol.size,
                            std::string(line.text), line.number});
}

std::optional<ArgumentsFrame> find_arguments_frame(Kernel& kernel, size_t arguments) {
  const DebugInfo* info = cfi_of(kernel, kernel);
  const Symbol* symbol = kernel.symbols().find(fmt::format("bpf_trace_run{}", arguments));
  if (info == nullptr || symbol == nullptr) return std::nullopt;
  const auto function = info->function_at(info->file().address_of(symbol->offset), symbol->name);
  if (!function) return std::nullopt;

  ArgumentsFrame found;
  for (Dwarf_Die child : Children(*function)) {
    const Dwarf_Op* op = name_of(child) == "args" ? lone_operation(child, DW_AT_location) : nullptr;
    if (op != nullptr && op->atom == DW_OP_fbreg && static_cast<int64_t>(op->number) < 0) {
      found.end = static_cast<uint32_t>(-op->number);
    }
  }
  for (uint64_t at = 0; at < symbol->size && found.end != 0; at += 2) {
    found.code = {symbol->offset.bytes + static_cast<int64_t>(at)};
    if (rule_at(*info, found.code).lr != 0) return found;
  }
  return std::nullopt;
}

}  // namespace boardtap::symbols
