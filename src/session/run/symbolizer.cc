#include "session/run/symbolizer.h"

#include "symbols/dwarf/entries.h"
#include "symbols/kernel/addresses.h"

namespace boardtap::session {

symbols::HostCopy find_program(Board& board, const std::string& path, const std::string& build_id,
                               uint64_t size) {
  const uint64_t largest = board.has_slow_link() ? 64 << 10 : 64 << 20;
  symbols::UserFiles& files = board.kernel().user_files();
  if (size <= largest) return files.find(path, build_id, "", {largest, size});
  // With no build id, only the board can tell which file is the same, unless it was pushed.
  const std::string pushed = files.pushed(path.substr(path.rfind('/') + 1));
  symbols::UserFileSources at_hand = files.sources();
  at_hand.read_board_file = nullptr;
  return symbols::UserFiles(std::move(at_hand)).find(path, build_id, pushed);
}

wire::UnwindPage Symbolizer::answer(const wire::AskUnwindTable& question) {
  const std::pair name(
      question.path, question.build_id.empty() ? std::to_string(question.size) : question.build_id);
  auto file = tables_.find(name);
  if (file == tables_.end()) {
    const symbols::HostCopy copy =
        find_program(board_, question.path, question.build_id, question.size);
    file = tables_.emplace(name, symbols::UnwindTables(copy.code, copy.debug)).first;
  }
  if (file->second.empty()) return {};
  return {file->second.page(question.page)};
}

const symbols::CodeNames* Symbolizer::names_of(const wire::ProgramFile& file) {
  const auto [entry, is_new] = names_.try_emplace(file.build_id + file.path);
  std::optional<symbols::CodeNames>& names = entry->second;
  if (is_new) {
    symbols::UserFiles& files = board_.kernel().user_files();
    const symbols::HostCopy& copy = files.find(file.path, file.build_id);
    std::vector<std::string> troubles = copy.mismatches;
    try {
      if (!copy.code.empty() || !copy.debug.empty()) names.emplace(copy.code, copy.debug);
    } catch (const Failure& failure) {
      troubles.emplace_back(failure.what());
    }
    for (const std::string& trouble : troubles) {
      if (files.sources().warn) files.sources().warn("a file is not used for names: " + trouble);
    }
  }
  return names ? &*names : nullptr;
}

std::string Symbolizer::name_in_program(const wire::AskSymbol& question) {
  const symbols::CodeNames* names = names_of(*question.file);
  const uint64_t address = question.address - (wire::is_of_call(question.topic) ? 1 : 0);
  wire::AddressInfo found{.module = question.file->path, .is_in_program = true};
  if (names != nullptr && wire::is_of_line(question.topic)) {
    const symbols::SourceLine at = names->frames_at(address).front().at;
    found.file = at.line != 0 ? at.file : "";
    found.line = at.line;
  } else if (const auto symbol = names != nullptr ? names->symbol_at(address) : std::nullopt) {
    found.symbol = symbols::without_signature(symbols::demangle(symbol->name));
    found.offset = question.address - symbol->address;
    found.size = symbol->size;
  }
  return wire::symbol_text(question.topic, question.address, found);
}

wire::Symbol Symbolizer::answer(const wire::AskSymbol& question) {
  if (question.file) return {name_in_program(question)};
  try {
    return {symbols::describe_address(board_.kernel(), question.address, question.text_address,
                                      question.topic)};
  } catch (const LinkFailure&) {
    throw;
  } catch (const Failure& failure) {
    return {.error = failure.what()};
  }
}

wire::KernelFrameInfo Symbolizer::answer(const wire::AskKernelFrame& question) {
  try {
    return symbols::describe_frame(board_.kernel(), question);
  } catch (const LinkFailure&) {
    throw;
  } catch (const Failure& failure) {
    return {.error = failure.what()};
  }
}

}  // namespace boardtap::session
