#include "agent/user/names.h"

#include "agent/kernel/read_fault.h"

namespace boardtap::agent::user {

Result<Value> name_address(const Value* arguments, uint64_t time, unwinding::Programs& programs,
                           Host& host) {
  const auto topic = static_cast<wire::SymbolTopic>(arguments[2].number);
  const auto address = static_cast<uint64_t>(arguments[1].number);
  // Bit 0 marks Thumb code.
  const auto place =
      programs.locate(static_cast<uint32_t>(arguments[0].number), address & ~uint64_t{1}, time);
  if (topic == wire::SymbolTopic::Module) return Value{0, place ? place->file->path : ""};
  if (!place || !place->file->elf) return Value{0, hexadecimal(address)};
  Result<std::string> text =
      host.symbol(place->address, topic, place->file->path, place->file->build_id);
  BOARDTAP_TRY(text);
  return Value{0, text->empty() ? hexadecimal(address) : std::move(*text)};
}

}  // namespace boardtap::agent::user
