// Compiles any bytes as a script, for a board with no kernel symbols.
#include <cstdint>
#include <cstdlib>
#include <string>

#include "base/failure.h"
#include "compile/compile.h"
#include "source_root.h"

namespace {

using namespace boardtap;

compile::Board board() {
  return {.facts = {.cpu = arch::Cpu::Arm, .machine = "armv7l", .release = "6.1.0-18-armmp"},
          .kernel_config = [](const std::string& option) {
            return option == "CONFIG_HZ" ? "100" : "";
          }};
}

// What -p1 prints must print as itself, unless the printing took it past a limit.
void check_reprint(compile::Request request) {
  request.script.text = compile::print_parsed(request, board);
  try {
    if (compile::print_parsed(request, board) != request.script.text) std::abort();
  } catch (const lang::ScriptError& error) {
    if (error.diagnostic().message.find(" than ") == std::string::npos) std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto library = compile::read_libraries({}, BOARDTAP_ROOT "/library");
  const compile::Request request{
      .script = {"<input>", std::string(reinterpret_cast<const char*>(data), size)},
      .arguments = {"7", "word"},
      .library = library};
  try {
    check_reprint(request);
    symbols::Kernel kernel({.cpu = arch::Cpu::Arm});
    lang::Warnings warnings;
    compile::compile(request, board(), kernel, warnings);
  } catch (const Failure&) {
    return 0;  // A refusal is a right answer.
  }
  return 0;
}
