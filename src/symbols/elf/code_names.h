// What an address of any ELF file is called: its symbol, the calls inlined there and its line.
//
// Addresses are the file's own link addresses, without the Thumb bit. For a return address, ask
// about the byte before it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "arch/host/cpu.h"

namespace boardtap::symbols {

struct CodeSymbol {
  uint64_t address = 0;
  uint64_t size = 0;
  std::string name;  // As linked, less its version. See demangle().
};

struct SourceLine {
  std::string file;   // Empty if unknown.
  uint32_t line = 0;  // 0 if unknown.
};

struct SourceFrame {
  std::string function;  // Demangled. Empty if unknown.
  bool is_inlined = false;
  SourceLine at;  // In a frame but the innermost, the line of the inlined call.
  SourceLine definition;
};

// It reads no more than it is asked for, and damaged DWARF reads as unknown.
class CodeNames {
 public:
  // The file as it runs, and its separate debug file. Either may be empty, and they may be the
  // same. A kernel module is linked at addresses of its own: find them with address_of().
  // Throws Failure unless each is an ELF file.
  CodeNames(const std::string& code_path, const std::string& debug_path);
  CodeNames(CodeNames&&) noexcept;
  ~CodeNames();

  bool has_code() const;          // A separate debug file has none.
  bool has_symbol_table() const;  // A stripped file has only the symbols that it exports.
  bool has_debug_info() const;

  // None outside every sized symbol: the nearest export is seldom the right name.
  std::optional<CodeSymbol> symbol_at(uint64_t address) const;
  // Innermost first, and never empty. The last is the function that was really called.
  std::vector<SourceFrame> frames_at(uint64_t address) const;

  // None unless just one place has that symbol, which need have no size.
  std::optional<uint64_t> address_of(std::string_view symbol) const;
  // From `address` to the end of its section. Empty if there is only a debug file.
  std::string_view code_at(uint64_t address) const;
  const arch::CodeKind* kind_at(uint64_t address) const;  // Null if it is unknown.

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// "ns::f(int)" for "_ZN2ns1fEi". Any other name is left as it is.
std::string demangle(std::string_view symbol);

}  // namespace boardtap::symbols
