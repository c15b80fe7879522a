#include "agent/unwind/names.h"

#include "agent/vm/text.h"
#include "base/parse.h"

namespace boardtap::agent::unwind {
namespace {

// An address takes about 64 bytes, so they may fill a thirty-second of the board's memory.
constexpr uint64_t kMemoryPerAddress = 2048;

}  // namespace

Names::Names(Programs& programs, Host& host)
    : programs_(programs),
      host_(host),
      kept_(static_cast<size_t>(host.facts(false).memory / kMemoryPerAddress)) {}

Result<Value> Names::serve(wire::Intrinsic which, const Value* arguments, uint64_t time) {
  const int64_t pid = arguments[0].number;
  const std::string& word = arguments[1].text;
  const bool is_word = which == wire::Intrinsic::KeptSymbol;
  const auto address =
      static_cast<uint64_t>(is_word ? leading_number(word, 16) : arguments[1].number);
  const uint64_t code = arch::code_address(address);
  if (which == wire::Intrinsic::KeepAddress) {
    return Value{0, kept_.keep(code, programs_.locate(static_cast<uint32_t>(pid), code, time))};
  }
  return describe(is_word ? place_of_word(pid, word, code, time) : place_of_number(pid, code, time),
                  address, static_cast<wire::SymbolTopic>(arguments[2].number));
}

Names::Place Names::place_of_number(int64_t pid, uint64_t address, uint64_t time) {
  if (pid >= 0) {
    const Place own = programs_.locate(static_cast<uint32_t>(pid), address, time);
    if (own.file != nullptr) return own;
  }
  if (const std::optional<Place> kept = kept_.place_of(address)) return *kept;
  return pid < 0 ? programs_.locate_in_traced(address, time) : Place{};
}

Names::Place Names::place_of_word(int64_t pid, const std::string& word, uint64_t address,
                                  uint64_t time) {
  if (const std::optional<Place> kept = kept_.place_of(word, address)) return *kept;
  if (!kept_.has_overflowed() || (pid >= 0 && programs_.is_in_latest_stack(address, time))) {
    return place_of_number(pid, address, time);
  }
  lost_++;
  return {};
}

Result<Value> Names::describe(Place place, uint64_t address, wire::SymbolTopic topic) {
  const process::File* file = place.file;
  if (topic == wire::SymbolTopic::Module) return Value{0, file != nullptr ? file->path : ""};
  if (file == nullptr || !file->elf) return Value{0, hexadecimal(address)};
  Result<std::string> text =
      host_.symbol(place.address, topic, wire::ProgramFile{file->path, file->fingerprint()});
  BOARDTAP_TRY(text);
  return Value{0, text->empty() ? hexadecimal(address) : std::move(*text)};
}

}  // namespace boardtap::agent::unwind
