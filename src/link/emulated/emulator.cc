#include "link/emulated/emulator.h"

#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/failure.h"
#include "link/emulated/image.h"
#include "link/serial/port.h"
#include "link/text.h"
#include "link/wait.h"

namespace boardtap::link {
namespace {

using namespace std::chrono_literals;

constexpr int kMostCpus = 8;  // The limit of the machine's interrupt controller.
constexpr std::string_view kReady = "the board is ready";  // Printed by boards/common/init.
constexpr std::string_view kTerminalIs = "char device redirected to ";
constexpr std::string_view kPortTaken = "Could not set up host forwarding";

int free_port() {
  const Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* general = reinterpret_cast<sockaddr*>(&address);
  if (::bind(socket.get(), general, size) != 0 ||
      ::getsockname(socket.get(), general, &size) != 0) {
    throw Failure(system_error("cannot find a free port on 127.0.0.1"));
  }
  return ntohs(address.sin_port);
}

std::vector<std::string> emulator_words(const BoardSpec& spec, const std::filesystem::path& image,
                                        int port) {
  std::vector<std::string> words =
      split(value_or_throw(read_file(image / "emulator", 65536)), '\n');
  std::erase(words, "");
  words.insert(words.end(), {"-name", "boardtap-" + spec.name, "-smp", std::to_string(spec.cpus),
                             "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none",
                             "-serial", spec.has_network ? "stdio" : "pty"});
  if (!spec.has_network) return words;
  words.insert(
      words.end(),
      {"-netdev", fmt::format("user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{}-:22", port)});
  if (spec.icount) words.insert(words.end(), {"-icount", "shift=0,sleep=off"});
  // Linux on arm64 turns a tracepoint on while other CPUs run. If one of them has a thread of its
  // own, QEMU can keep its translation of the old code. 32-bit kernels stop the other CPUs first,
  // and can hang when they take turns.
  if (words.front() == "qemu-system-aarch64" && !spec.parallel) {
    words.insert(words.end(), {"-accel", "tcg,thread=single"});
  }
  return words;
}

bool shows(const Log& console, std::string_view text) {
  return console.text().find(text) != std::string::npos;
}

// Gives the console's device once that has shown a login, or nothing if the board does not boot.
std::string await_login(Process& emulator, const Log& console, const Deadline& deadline,
                        const Options& options) {
  const auto is_booting = [&] { return !emulator.ended() && !deadline.passed(); };
  while (!shows(console, " (label")) {
    if (!is_booting()) return "";
    pause_briefly(options);
  }
  const std::string text = console.text();
  std::string device = split(text.substr(text.find(kTerminalIs) + kTerminalIs.size()), ' ').front();
  Port port({device}, options);
  while (!shows(console, "login: ")) {
    if (!is_booting()) return "";
    // QEMU drops what the board prints until it notices that the device is open.
    const std::string printed = port.read(5s);
    if (printed.empty()) port.write("\r");
    value_or_throw(write_all(console.fd(), printed));
  }
  return device;
}

void apply_option(BoardSpec& spec, const std::string& option) {
  if (option == "icount") {
    spec.icount = true;
  } else if (option == "parallel") {
    spec.parallel = true;
  } else if (option.starts_with("cpus=")) {
    spec.cpus = positive_number(option.substr(5), kMostCpus).value_or(0);
    if (spec.cpus == 0) {
      throw Failure(fmt::format("bad board option '{}'", escaped(option)),
                    {fmt::format("a board has from 1 to {} CPUs", kMostCpus)});
    }
  } else {
    throw Failure(fmt::format("unknown board option '{}'", escaped(option)),
                  {"the options are cpus=N, icount and parallel"});
  }
}

}  // namespace

std::string BoardSpec::text() const {
  if (icount) return name + ",icount";
  return fmt::format("{},cpus={}{}", name, cpus, parallel ? ",parallel" : "");
}

BoardSpec parse_board_spec(const std::string& text, const Options& options) {
  const std::vector<std::string> parts = split(text, ',');
  BoardSpec spec{.name = parts.front(), .cpus = 0, .plain = parts.size() == 1};
  const std::vector<std::string> names = board_names(options);
  if (std::ranges::count(names, spec.name) == 0) {
    throw Failure(fmt::format("there is no emulated board '{}'", escaped(spec.name)),
                  {fmt::format("the boards are {}", fmt::join(names, ", "))});
  }
  for (size_t i = 1; i < parts.size(); ++i) apply_option(spec, parts[i]);
  spec.has_network = has_network(spec.name, options);
  if (!spec.has_network) {
    if (spec.icount || spec.parallel || spec.cpus > 1) {
      throw Failure(fmt::format("the board {} takes no options", spec.name),
                    {"it has one CPU, and its serial link needs a clock that keeps time"});
    }
    spec.cpus = 1;
  }
  if (spec.icount && (spec.cpus > 1 || spec.parallel)) {
    throw Failure("a board with icount has one CPU",
                  {fmt::format("leave out {} or icount", spec.parallel ? "parallel" : "cpus=N")});
  }
  if (spec.cpus == 0) spec.cpus = spec.icount ? 1 : BoardSpec{}.cpus;
  return spec;
}

Emulator boot(const BoardSpec& spec, const std::filesystem::path& image, const Log& console,
              Command how, const Options& options) {
  tell(options.progress, spec.name + ": booting");
  how.package = "qemu-system-arm";
  how.folder = image;
  how.output = how.errors = console.fd();
  const Deadline deadline(5min);
  // Another program can take the port between our finding it and QEMU's using it.
  for (int attempt = 0; attempt < 3 && (attempt == 0 || shows(console, kPortTaken)); ++attempt) {
    const int port = free_port();
    how.words = emulator_words(spec, image, port);
    auto process = std::make_unique<Process>(how);
    if (!spec.has_network) {
      std::string device = await_login(*process, console, deadline, options);
      if (device.empty()) break;
      return {std::move(process), 0, std::move(device)};
    }
    while (!process->ended() && !deadline.passed()) {
      if (shows(console, kReady)) return {std::move(process), port};
      pause_briefly(options);
    }
  }
  std::vector<std::string> notes = last_lines(console.text(), 10);
  notes.push_back("to have it made again, remove " + image.string());
  throw Failure(fmt::format("the board {} did not boot", spec.name), notes);
}

}  // namespace boardtap::link
