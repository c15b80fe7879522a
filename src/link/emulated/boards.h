// The emulated boards as the user handles them: left running, or booted for one command.
// Each `board` is NAME[,cpus=N][,icount][,parallel][,kernel=FILE]. All of this throws Failure.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "link/link.h"
#include "link/process.h"
#include "link/ssh.h"

namespace boardtap::link {

// Each returns false if the board was that way already.
bool start_board(const std::string& board, const Options& options);
bool stop_board(const std::string& board, const Options& options);

struct RunningBoard {
  std::string spec;  // Its name, with its options.
  int port = 0;
  pid_t pid = 0;
  std::string console;  // As in BoardInUse.
  std::string kernel_stamp;
};

struct BoardState {
  std::string name;
  bool made = false;
  std::optional<RunningBoard> running;
};

// All of them if `board` is empty.
std::vector<BoardState> list_boards(const std::string& board, const Options& options);

// A board that takes logins for as long as this lives.
struct BoardInUse {
  std::string name;
  std::filesystem::path files;        // Holds its image's config, kernel-id, key and known_hosts.
  int port = 0;                       // Of its ssh server, on 127.0.0.1.
  std::unique_ptr<Process> emulator;  // Null for a board that was left running.
  std::string console;                // If it has no network: the pseudo-terminal to log in at.
  bool has_own_kernel = false;        // The user's, so config and kernel-id are of another.

  SshLogin login() const;
};

BoardInUse use_board(const std::string& board, const Options& options);
// For the target "qemu:BOARD".
std::unique_ptr<Link> connect_qemu(const std::string& board, const Options& options);

// Runs a shell command, or a login shell if that is empty, on our own standard streams.
// Returns its status.
int run_board_shell(const std::string& board, const std::string& command, const Options& options);

}  // namespace boardtap::link
