#include "link/emulated/boards.h"

#include <fmt/core.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstdlib>

#include "base/failure.h"
#include "base/parse.h"
#include "link/deploy.h"
#include "link/emulated/emulator.h"
#include "link/emulated/image.h"
#include "link/emulated/own_kernel.h"
#include "link/serial.h"
#include "link/text.h"
#include "link/wait.h"

// A board that is left running has a folder, which holds
//   alive     locked for as long as its emulator lives, so that a stale process id is never used
//   state     written when it is ready, a line each: its options, port, process id, console's
//             device, and the stamp of the user's kernel
//   console   what it has printed
// and copies of the small files of its image, which may be removed or made again meanwhile.
namespace boardtap::link {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

std::string stamp_of(const BoardSpec& spec) {
  return spec.kernel.empty() ? "" : kernel_stamp(spec.kernel);
}

// Nothing if the running board will do for `spec`. Else what it is.
std::optional<std::string> mismatch(const BoardSpec& spec, const RunningBoard& running) {
  const std::string stamp = stamp_of(spec);
  if (!spec.accepts(running.spec)) return running.spec;
  if (spec.plain || stamp == running.kernel_stamp) return std::nullopt;
  return running.spec + ", booted before that file changed";
}

fs::path state_folder(const std::string& name) {
  const char* chosen = std::getenv("BOARDTAP_STATE");
  if (chosen != nullptr && *chosen != '\0') return fs::absolute(chosen) / name;
  return user_folder("XDG_STATE_HOME", ".local/state") / name;
}

// Keeps others from starting or stopping the board.
Fd lock_board(const std::string& name, const Options& options) {
  const fs::path folder = state_folder(name);
  create_directories(folder.parent_path());
  return lock_file(folder.string() + ".lock", name + ": waiting for it to start or stop", options);
}

std::optional<RunningBoard> find_running(const std::string& name) {
  const fs::path folder = state_folder(name);
  const auto state = read_file(folder / "state", 65536);
  if (!state || !is_locked(folder / "alive")) return std::nullopt;
  std::vector<std::string> lines = split(*state, '\n');
  lines.resize(5);
  const std::optional<int> port = positive_number(lines[1], 65535);
  const std::optional<int> pid = positive_number(lines[2], INT_MAX);
  if (!pid || (!port && lines[3].empty())) return std::nullopt;
  return RunningBoard{lines[0], port.value_or(0), *pid, lines[3], lines[4]};
}

// Only what we put there, since the user chooses where the folder is.
void clear_state(const fs::path& folder) {
  std::error_code ignored;
  for (const char* file :
       {"state", "alive", "console", "key", "known_hosts", "config", "kernel-id", "modules"}) {
    remove(folder / file, ignored);
  }
  remove(folder, ignored);
}

void leave_running(const BoardSpec& spec, const Options& options) {
  const std::string stamp = stamp_of(spec);
  const fs::path image = make_image(spec.name, options);
  const fs::path folder = state_folder(spec.name);
  clear_state(folder);
  create_directories(folder);
  for (const char* file : {"key", "known_hosts", "config", "kernel-id", "modules"}) {
    if (exists(image / file)) copy_file(image / file, folder / file);
  }
  const Fd alive = lock_file(folder / "alive", "", options);
  const Emulator emulator = boot(spec, image, Log(folder / "console"),
                                 {.bond = Bond::Detached, .inherited = alive.get()}, options);
  const std::string state = fmt::format("{}\n{}\n{}\n{}\n{}\n", spec.text(), emulator.port,
                                        emulator.process->pid(), emulator.console, stamp);
  value_or_throw(write_all(Log(folder / "state").fd(), state));
  emulator.process->release();
}

}  // namespace

bool start_board(const std::string& board, const Options& options) {
  const BoardSpec spec = parse_board_spec(board, options);
  const Fd lock = lock_board(spec.name, options);
  const std::optional<RunningBoard> running = find_running(spec.name);
  if (const auto other = running ? mismatch(spec, *running) : std::nullopt) {
    throw Failure(fmt::format("{} is running already, as {}", spec.name, *other),
                  {fmt::format("stop it first, with 'boardtap board stop {}'", spec.name)});
  }
  if (!running) leave_running(spec, options);
  return !running;
}

bool stop_board(const std::string& board, const Options& options) {
  const std::string name = parse_board_spec(board, options).name;
  const Fd lock = lock_board(name, options);
  const std::optional<RunningBoard> running = find_running(name);
  const fs::path folder = state_folder(name);
  if (running) {
    // It has no disk, so there is nothing to shut down in order.
    if (::kill(running->pid, SIGKILL) != 0) throw Failure(system_error("cannot stop " + name));
    for (const Deadline deadline(30s); is_locked(folder / "alive"); pause_briefly(options)) {
      if (deadline.passed()) throw Failure(fmt::format("process {} does not exit", running->pid));
    }
  }
  clear_state(folder);
  return running.has_value();
}

std::vector<BoardState> list_boards(const std::string& board, const Options& options) {
  std::vector<BoardState> states;
  for (const std::string& name :
       board.empty() ? board_names(options) : std::vector{parse_board_spec(board, options).name}) {
    states.push_back({name, exists(image_folder(name, options)), find_running(name)});
  }
  return states;
}

SshLogin BoardInUse::login() const {
  // The files have relative names because ssh would split or expand some paths.
  return {.destination = "root@127.0.0.1",
          .flags = {"-Fnone", "-p", std::to_string(port), "-ikey", "-oIdentitiesOnly=yes",
                    "-oIdentityAgent=none", "-oUserKnownHostsFile=known_hosts",
                    "-oGlobalKnownHostsFile=none", "-oHostKeyAlias=board", "-oBatchMode=yes",
                    "-oStrictHostKeyChecking=yes", "-oLogLevel=error",
                    // An emulator on a busy machine can be slow without being dead.
                    "-oServerAliveCountMax=24"},
          .folder = files,
          // See add_static_shell in recipe.sh.
          .start_shell = "[ -x /usr/lib/static/sh ] && exec /usr/lib/static/sh; exec sh"};
}

BoardInUse use_board(const std::string& board, const Options& options) {
  const BoardSpec spec = parse_board_spec(board, options);
  lock_board(spec.name, options);  // Waits for one that is being started.
  if (const std::optional<RunningBoard> running = find_running(spec.name)) {
    const fs::path folder = state_folder(spec.name);
    const std::optional<std::string> other = mismatch(spec, *running);
    if (!other) {
      const bool has_own_kernel = !running->kernel_stamp.empty();
      return {spec.name, folder, running->port, nullptr, running->console, has_own_kernel};
    }
    tell(options.progress,
         fmt::format("{}: the running board is {}, so booting a separate one", spec.name, *other));
  }
  const bool has_own_kernel = !stamp_of(spec).empty();
  const fs::path image = make_image(spec.name, options);
  Emulator emulator = boot(spec, image, Log(), {}, options);
  return {spec.name,        image,         emulator.port, std::move(emulator.process),
          emulator.console, has_own_kernel};
}

int run_board_shell(const std::string& board, const std::string& command, const Options& options) {
  const BoardInUse used = use_board(board, options);
  if (!used.console.empty()) {
    return run_on_console({used.console}, used.name, command, connect_timeout(2min), options);
  }
  Command ssh = ssh_command(used.login(), command);
  ssh.bond = Bond::Foreground;
  ssh.input = STDIN_FILENO;
  ssh.output = STDOUT_FILENO;
  ssh.errors = STDERR_FILENO;
  Process shell(ssh);
  while (!shell.ended()) pause_briefly(options);
  return shell.status();
}

}  // namespace boardtap::link
