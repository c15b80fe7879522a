// The boardtap command: picks a subcommand, and shows the failure that ends it.
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <exception>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/failure.h"
#include "cli/parser.h"
#include "cli/subcommands.h"
#include "cli/version.h"
#include "link/password.h"
#include "session/board/agent.h"
#include "session/terminal/console.h"

namespace boardtap::cli {
namespace {

struct Subcommand {
  std::string_view name;
  std::string_view summary;
  // Declares its options, parses them and does the work. Returns the exit status, or throws.
  int (*main)(Parser& parser);
};

constexpr Subcommand kSubcommands[] = {
    {"run", "Run a SystemTap script on a board", run_main},
    {"tools", "List the ready-made scripts that 'run' accepts by name", tools_main},
    {"list", "List probe points and their variables", list_main},
    {"syscalls", "Trace the system calls of a program or the whole board", syscalls_main},
    {"profile", "Sample where a program or the whole board spends its time", profile_main},
    {"record", "Record kernel events from the whole system to a file", record_main},
    {"report", "Print a recording's events or its profile, or draw a flame graph", report_main},
    {"annotate", "Show a function's samples by source line and instruction", annotate_main},
    {"export", "Convert a recording for Perfetto, Trace Compass, KCachegrind and others",
     export_main},
    {"clean", "Remove everything that boardtap has left on a board", clean_main},
    {"build", "Build a standalone executable that runs on the board by itself", build_main},
    {"doctor", "Check a board's or kernel's tracing features, and suggest fixes", doctor_main},
    {"board", "Start, stop, list or log in to the emulated boards", board_main},
};

void show_help(std::FILE* stream) {
  fmt::print(stream,
             "Trace ARM Linux boards from this machine, with nothing installed on them.\n\n"
             "Usage: boardtap SUBCOMMAND [OPTIONS]\n\nSubcommands:\n");
  for (const Subcommand& subcommand : kSubcommands) {
    fmt::print(stream, "  {:10}{}\n", subcommand.name, subcommand.summary);
  }
  fmt::print(stream, "\n'boardtap SUBCOMMAND --help' lists a subcommand's options.\n");
}

// A closed standard stream's number would go to the next file opened, which might be the link.
void fill_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

int dispatch(const std::vector<std::string>& words) {
  if (words.empty()) {
    show_help(stderr);
    return 1;
  }
  const std::string& name = words.front();
  if (name == "-h" || name == "--help" || name == "help") {
    show_help(stdout);
    return 0;
  }
  if (name == "-V" || name == "--version") {
    fmt::print("{}\n", version());
    return 0;
  }
  for (const Subcommand& subcommand : kSubcommands) {
    if (subcommand.name != name) continue;
    Parser parser(name, std::string(subcommand.summary), {words.begin() + 1, words.end()});
    return subcommand.main(parser);
  }
  throw Failure(fmt::format("unknown subcommand '{}'", name),
                {"a script is run with 'boardtap run'; 'boardtap --help' lists the rest"});
}

}  // namespace
}  // namespace boardtap::cli

int main(int argc, char** argv) {
  boardtap::cli::fill_closed_streams();
  boardtap::link::take_password_from_environment();
  try {
    if (argc > 0 && std::filesystem::path(argv[0]).filename() == "stap") {
      return boardtap::cli::stap_main(argc, argv, boardtap::cli::dispatch);
    }
    return boardtap::cli::dispatch({argv + 1, argv + argc});
  } catch (const boardtap::cli::Answered&) {
    return 0;
  } catch (const boardtap::session::Interrupted&) {
    return boardtap::client::kInterruptedStatus;
  } catch (const boardtap::Failure& failure) {
    boardtap::session::Console().error(failure);
  } catch (const std::exception& error) {
    boardtap::session::Console().error(boardtap::Failure(error.what()));
  }
  return 1;
}
