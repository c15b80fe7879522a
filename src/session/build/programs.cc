#include "session/build/programs.h"

#include <gelf.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "session/board/agent.h"
#include "symbols/dwarf/entries.h"
#include "symbols/dwarf/unwind_tables.h"
#include "symbols/elf/code_names.h"
#include "symbols/user/programs.h"
#include "wire/protocol/codec.h"

namespace boardtap::session {
namespace {

using symbols::Program;

constexpr uint64_t kMaxSegmentSize = uint64_t{1} << 30;

struct Segment {
  uint64_t start = 0;
  uint64_t end = 0;
  bool is_code = false;
};

std::vector<Segment> segments_of(const Program& program) {
  std::vector<Segment> segments;
  GElf_Phdr header;
  for (int i = 0; gelf_getphdr(program.file().elf(), i, &header) != nullptr; i++) {
    if (header.p_type != PT_LOAD || header.p_memsz == 0) continue;
    if (!segments.empty() && header.p_vaddr < segments.back().end) continue;
    segments.push_back({header.p_vaddr, header.p_vaddr + std::min(header.p_memsz, kMaxSegmentSize),
                        (header.p_flags & PF_X) != 0});
  }
  return segments;
}

void walk_names(const symbols::CodeNames& names, const std::vector<Segment>& segments,
                const symbols::StepVisitor& visit) {
  for (const Segment& segment : segments) {
    std::optional<uint64_t> current;
    for (uint64_t at = segment.start; at < segment.end; at++) {
      const std::optional<symbols::CodeSymbol> symbol = names.symbol_at(at);
      const auto start = static_cast<int64_t>(at);
      if (!symbol) {
        if (std::exchange(current, std::nullopt)) visit({start});
        continue;
      }
      if (std::exchange(current, symbol->address) != symbol->address) {
        const std::string name = symbols::without_signature(symbols::demangle(symbol->name));
        visit({start, name, at - symbol->address, symbol->size});
      }
      // In code, one symbol can lie inside another.
      if (!segment.is_code) at = std::max(at, symbol->address + symbol->size - 1);
    }
    visit({static_cast<int64_t>(segment.end)});
  }
}

void walk_lines(const symbols::CodeNames& names, const std::vector<Segment>& segments,
                const symbols::StepVisitor& visit) {
  for (const Segment& segment : segments) {
    if (!segment.is_code) continue;
    for (uint64_t at = segment.start; at < segment.end; at += 2) {
      const symbols::SourceLine line = names.frames_at(at).front().at;
      visit({static_cast<int64_t>(at), line.line != 0 ? line.file : "", line.line});
    }
    visit({static_cast<int64_t>(segment.end)});
  }
}

wire::ProgramTables tables_of(const Program& program, const ProgramNeeds& needs, Store& store) {
  wire::ProgramTables tables{program.fingerprint()};
  const std::vector<Segment> segments = segments_of(program);
  const symbols::CodeNames names(program.code_path(), program.debug_path());
  if (needs.names) {
    tables.names = store.add_table([&](const auto& visit) { walk_names(names, segments, visit); });
  }
  if (needs.lines && names.has_debug_info()) {
    tables.lines = store.add_table([&](const auto& visit) { walk_lines(names, segments, visit); });
  }
  if (!needs.unwinding) return tables;
  const symbols::UnwindTables frames(program.code_path(), program.debug_path());
  for (const Segment& segment : segments) {
    if (!segment.is_code || frames.empty()) continue;
    for (uint64_t page = segment.start >> wire::kUnwindPageBits;
         page <= (segment.end - 1) >> wire::kUnwindPageBits; page++) {
      tables.unwinding.push_back(
          {static_cast<int64_t>(page), store.add(wire::encode(frames.page(page)))});
    }
  }
  return tables;
}

}  // namespace

std::vector<wire::ProgramTables> add_programs(symbols::Kernel& kernel,
                                              const std::vector<std::string>& named,
                                              const ProgramNeeds& needs, Store& store) {
  symbols::Programs& programs = kernel.programs();
  for (const std::string& name : named) programs.matching(name);
  if (!needs.names && !needs.unwinding) return {};
  // The user did not ask for these, and they may be no programs at all.
  if (programs.has_target()) unless_unreadable([&] { programs.of_target(); });
  for (const std::string& pushed : kernel.user_files().sources().pushed) {
    unless_unreadable(
        [&] { programs.named("./" + std::filesystem::path(pushed).filename().string()); });
  }
  for (Program* program : programs.opened()) {
    unless_unreadable([&] { programs.libraries(*program, "*"); });
  }
  std::vector<wire::ProgramTables> all;
  for (const Program* program : programs.opened()) {
    all.push_back(tables_of(*program, needs, store));
  }
  return all;
}

}  // namespace boardtap::session
