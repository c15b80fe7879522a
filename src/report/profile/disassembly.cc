#include "report/profile/disassembly.h"

#include <capstone/capstone.h>
#include <fmt/core.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <optional>

#include "base/failure.h"
#include "report/profile/function_name.h"

namespace boardtap::report {
namespace {

using arch::CodeKind;

// It remembers a Thumb IT block from one instruction to the next.
class Decoder {
 public:
  Decoder(int architecture, int mode) {
    if (const cs_err error =
            cs_open(static_cast<cs_arch>(architecture), static_cast<cs_mode>(mode), &handle_)) {
      throw Failure(fmt::format("Capstone cannot disassemble: {}", cs_strerror(error)));
    }
    decoded_ = cs_malloc(handle_);
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() {
    cs_free(decoded_, 1);
    cs_close(&handle_);
  }

  // Null if the bytes do not start with an instruction.
  const cs_insn* decode(std::string_view bytes, uint64_t address) {
    const auto* next = reinterpret_cast<const uint8_t*>(bytes.data());
    size_t left = bytes.size();
    return cs_disasm_iter(handle_, &next, &left, &address, decoded_) ? decoded_ : nullptr;
  }

 private:
  csh handle_ = 0;
  cs_insn* decoded_ = nullptr;
};

// Where in the operands the target of a direct branch is.
std::optional<size_t> target_at(std::string_view name, std::string_view operands) {
  const size_t last = operands.rfind('#');
  const bool is_plain = name.starts_with('b') && last == 0 && name != "bkpt" && name != "brk";
  const bool is_test = name == "cbz" || name == "cbnz" || name == "tbz" || name == "tbnz";
  return (is_plain || is_test) && last != operands.npos ? std::optional(last) : std::nullopt;
}

std::string text_of(const cs_insn& decoded, const symbols::CodeNames& file, uint64_t shift) {
  const std::string_view operands = decoded.op_str;
  const std::optional<size_t> at = target_at(decoded.mnemonic, operands);
  std::string text = fmt::format("{:7} {}", decoded.mnemonic, operands.substr(0, at.value_or(-1)));
  if (!at) return text.substr(0, text.find_last_not_of(' ') + 1);

  uint64_t target = std::strtoull(&decoded.op_str[*at + 1], nullptr, 0);
  if (decoded.address <= UINT32_MAX) target &= UINT32_MAX;
  // A module's calls lead to themselves until the kernel loads it.
  if (target == decoded.address && shift != 0) return text + "<set at load>";
  text += fmt::format("{:x}", target + shift);
  const std::optional<symbols::CodeSymbol> symbol = file.symbol_at(target);
  if (!symbol) return text;
  const uint64_t into = target - symbol->address;
  const bool is_within = into != 0 && decoded.address - symbol->address < symbol->size;
  if (is_within) return fmt::format("{} <+{:#x}>", text, into);
  return fmt::format("{} <{}{}>", text, brief(symbols::demangle(symbol->name)),
                     into != 0 ? fmt::format("+{:#x}", into) : "");
}

Instruction as_number(std::string_view bytes, uint64_t address, const arch::InstructionSet* set) {
  const bool is_half = set != nullptr && set->alignment == 2
                           ? set->decode(arch::word_at(bytes, 0)).size == 2
                           : address % 4 != 0;
  uint32_t size = is_half || bytes.size() < 4 ? 2 : 4;
  if (bytes.size() < 2 || address % 2 != 0) size = 1;
  uint32_t value = 0;
  std::memcpy(&value, bytes.data(), size);
  const char* name = size == 4 ? ".word" : size == 2 ? ".short" : ".byte";
  return {address, size, fmt::format("{:7} {:#0{}x}", name, value, 2 + 2 * size)};
}

}  // namespace

std::vector<Instruction> disassemble(const symbols::CodeNames& file,
                                     const symbols::CodeSymbol& symbol, uint64_t shift) {
  const std::string_view code = file.code_at(symbol.address).substr(0, symbol.size);
  if (file.kind_at(symbol.address) == nullptr) return {};
  std::map<std::pair<int, int>, Decoder> decoders;

  std::vector<Instruction> all;
  for (size_t at = 0; at < code.size(); at += all.back().size) {
    const uint64_t address = symbol.address + at;
    const CodeKind* known = file.kind_at(address);
    const CodeKind& kind = known != nullptr ? *known : arch::kDataKind;
    std::string_view bytes = code.substr(at, 4);
    if (known == &arch::kDataKind && file.kind_at(address + 2) != known) bytes = bytes.substr(0, 2);
    const cs_insn* decoded = nullptr;
    for (const int mode : kind.capstone_modes) {
      Decoder& decoder =
          decoders.try_emplace({kind.capstone_arch, mode}, kind.capstone_arch, mode).first->second;
      if (decoded == nullptr) decoded = decoder.decode(bytes, address);
    }
    all.push_back(decoded != nullptr
                      ? Instruction{address, decoded->size, text_of(*decoded, file, shift)}
                      : as_number(bytes, address, kind.set));
    all.back().address += shift;
  }
  return all;
}

}  // namespace boardtap::report
