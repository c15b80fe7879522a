// The kernel in kernel/, built on first use by the cross compilers, and a way to run recipes on it.
#pragma once

#include <gmock/gmock.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>

#include "source_root.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/kernel/kernel.h"

namespace boardtap::symbols::test {

inline constexpr const char* kSources = BOARDTAP_ROOT "/tests/unit/symbols/kernel";
inline constexpr const char* kArm = "arm-linux-gnueabihf-gcc -marm";
inline constexpr const char* kThumb = "arm-linux-gnueabihf-gcc -mthumb";
inline constexpr const char* kArm64 = "aarch64-linux-gnu-gcc";

// Removed when the tests end.
inline const std::string& scratch() {
  static const struct Folder {
    std::string path = std::filesystem::temp_directory_path() / "boardtap-symbols-XXXXXX";
    Folder() {
      if (mkdtemp(path.data()) == nullptr) throw std::runtime_error("cannot make " + path);
    }
    ~Folder() {
      std::error_code ignored;
      std::filesystem::remove_all(path, ignored);
    }
  } folder;
  return folder.path;
}

inline std::string contents(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

inline std::string write(const std::string& name, const std::string& bytes) {
  const std::filesystem::path path = scratch() + "/" + name;
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path) << bytes;
  return path;
}

// `compiler` may end in options, which override the usual ones.
inline const std::string& vmlinux(const std::string& compiler) {
  static std::map<std::string, std::string> built;
  const auto [entry, is_new] = built.try_emplace(compiler);
  if (!is_new) return entry->second;
  entry->second = scratch() + "/vmlinux" + std::to_string(built.size());
  std::string command = compiler;
  command.insert(std::min(command.size(), command.find(' ')),
                 " -O2 -g -fno-pie -no-pie -nostdlib -static -fno-asynchronous-unwind-tables"
                 " -fno-unwind-tables -Wl,--build-id -T link.ld init/main.c fs/work.c -o " +
                     entry->second);
  if (std::system((std::string("cd '") + kSources + "' && " + command).c_str()) != 0) {
    throw std::runtime_error("failed: " + command);
  }
  return entry->second;
}

// The number of the line of `file` that ends in "// @mark".
inline int line(const std::string& mark, const std::string& file = "fs/work.c") {
  const std::string text = contents(std::string(kSources) + "/" + file);
  const size_t at = text.find("// @" + mark + "\n");
  if (at == std::string::npos) throw std::runtime_error("no line is marked " + mark);
  return 1 + static_cast<int>(std::ranges::count(text.substr(0, at), '\n'));
}

inline Scope scope(Kernel& kernel, const std::string& symbol) {
  const Symbol* found = kernel.symbols().find(symbol);
  if (found == nullptr) throw std::runtime_error("no symbol " + symbol);
  return kernel.scope(found->offset, symbol);
}

// The message and the notes of the Failure that `action` throws, a line each.
template <class Action>
std::string failure_of(const Action& action) {
  try {
    action();
  } catch (const Failure& failure) {
    std::string text = failure.what();
    for (const std::string& note : failure.notes()) text += "\n" + note;
    return text;
  }
  return "no failure";
}

// A stopped kernel, whose memory is the file's data and a stack.
struct Machine {
  static constexpr uint64_t kStack = 0x1000;

  explicit Machine(Kernel& kernel) : file(kernel.debug_info("").file()) {
    registers[file.cpu().registers.sp] = kStack;
  }

  void push(uint64_t value, size_t size) { stack.append(reinterpret_cast<char*>(&value), size); }

  int64_t operator()(const Value& value) const { return run(value.number()); }

  int64_t run(const Expression& recipe) const {
    switch (recipe.op) {
      case Expression::Op::Constant:
        return recipe.number;
      case Expression::Op::Register:
        return static_cast<int64_t>(registers.at(recipe.number));
      case Expression::Op::TextAddress:
        return static_cast<int64_t>(file.address_of({recipe.number}).value);
      case Expression::Op::Operand:
        return operand;
      case Expression::Op::Read:
        return read(run(recipe.args[0]), recipe.number, recipe.is_signed);
      default:
        return evaluate(recipe.op, run(recipe.args[0]), run(recipe.args[1]));
    }
  }

  int64_t read(uint64_t address, size_t size, bool is_signed) const {
    const std::string_view bytes = address - kStack < stack.size()
                                       ? std::string_view(stack).substr(address - kStack)
                                       : file.bytes_at({address});
    if (bytes.size() < size) throw std::runtime_error("fault at " + std::to_string(address));
    int64_t value = 0;
    std::memcpy(&value, bytes.data(), size);
    return extract_bits(Expression::constant(value), 0, size * 8, is_signed).number;
  }

  const ElfImage& file;
  std::array<uint64_t, 32> registers{};
  std::string stack;
  int64_t operand = 0;
};

}  // namespace boardtap::symbols::test
