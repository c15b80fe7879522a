// Booting an emulated board under QEMU.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "link/link.h"
#include "link/process.h"

namespace boardtap::link {

// NAME[,cpus=N][,icount][,parallel][,kernel=FILE]
struct BoardSpec {
  std::string name;
  int cpus = 2;
  bool icount = false;
  bool parallel = false;         // Else the CPUs of arm64 take turns.
  bool has_network = true;       // Else it has one CPU, and a login on its console.
  bool plain = true;             // No option was given.
  std::filesystem::path kernel;  // The user's own, as an absolute path. Else empty.

  // Spells out the options.
  std::string text() const;
  // Whether a running board whose text() was `running` will do. A plain name takes it as it is.
  bool accepts(const std::string& running) const { return plain || text() == running; }
};

// Throws Failure for an unknown board or option.
BoardSpec parse_board_spec(const std::string& text, const Options& options);

struct Emulator {
  std::unique_ptr<Process> process;
  int port = 0;         // On 127.0.0.1. It leads to the board's ssh server.
  std::string console;  // In place of that, the pseudo-terminal of its console.
};

// Returns when the board takes logins. Of `how`, the bond and the inherited descriptor are used.
Emulator boot(const BoardSpec& spec, const std::filesystem::path& image, const Log& console,
              Command how, const Options& options);

}  // namespace boardtap::link
