#include "link/emulated/emulator.h"

#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdlib>

#include "base/failure.h"
#include "base/parse.h"
#include "link/emulated/image.h"
#include "link/emulated/own_kernel.h"
#include "link/serial/port.h"
#include "link/text.h"
#include "link/wait.h"

namespace boardtap::link {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxCpus = 8;  // The limit of the machine's interrupt controller.
constexpr std::string_view kReady = "the board is ready";  // Printed by boards/common/init.
constexpr std::string_view kLacks = "the kernel lacks ";   // Likewise, by boot.sh.
constexpr std::string_view kPanic = "Kernel panic";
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

std::vector<std::string> recipe_words(const std::filesystem::path& image) {
  const std::string text = value_or_throw(read_file(image / "emulator", 65536));
  const std::vector<std::string_view> words = split_words(text, "\n");
  return {words.begin(), words.end()};
}

const arch::Architecture& cpu_of(const std::filesystem::path& image) {
  const std::string program = recipe_words(image).front();
  for (const arch::Architecture* cpu : arch::architectures()) {
    if (arch::host_traits(*cpu).emulation.program == program) return *cpu;
  }
  return *arch::architectures().front();
}

void use_own_kernel(std::vector<std::string>& words, const std::filesystem::path& kernel) {
  for (size_t i = 1; i < words.size(); ++i) {
    if (words[i - 1] == "-kernel") words[i] = kernel;
    // Its messages show that it runs at all, and where it stops.
    if (words[i - 1] == "-append") words[i] += " loglevel=7";
  }
}

std::vector<std::string> emulator_words(const BoardSpec& spec, const std::filesystem::path& image,
                                        int port) {
  std::vector<std::string> words = recipe_words(image);
  if (!spec.kernel.empty()) use_own_kernel(words, spec.kernel);
  words.insert(words.end(), {"-name", "boardtap-" + spec.name, "-smp", std::to_string(spec.cpus),
                             "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none",
                             "-serial", spec.has_network ? "stdio" : "pty"});
  if (!spec.has_network) return words;
  words.insert(
      words.end(),
      {"-netdev", fmt::format("user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{}-:22", port)});
  // An idle board's clock must keep to real time. With sleep=off it leaps to the next timer, so
  // Dropbear's limit on a login passes while the board waits for ssh to answer.
  if (spec.icount) words.insert(words.end(), {"-icount", "shift=0,sleep=on"});
  if (arch::host_traits(cpu_of(image)).emulation.needs_one_thread && !spec.parallel) {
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
  const auto is_booting = [&] {
    return !emulator.ended() && !deadline.passed() && !shows(console, kPanic);
  };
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

// The options that follow the name. A file's name may hold commas.
std::vector<std::string> split_options(const std::vector<std::string>& parts) {
  std::vector<std::string> options;
  for (size_t i = 1; i < parts.size(); ++i) {
    const std::string& part = parts[i];
    const bool is_option = part == "icount" || part == "parallel" || part.starts_with("cpus=") ||
                           part.starts_with("kernel=");
    if (!is_option && !options.empty() && options.back().starts_with("kernel=")) {
      options.back() += "," + part;
    } else {
      options.push_back(part);
    }
  }
  return options;
}

std::filesystem::path kernel_path(std::string file) {
  if (file.empty()) throw Failure("bad board option 'kernel='", {"name a zImage or an Image"});
  // A shell leaves a tilde alone in the middle of a word.
  const char* home = std::getenv("HOME");
  if (file.starts_with("~/") && home != nullptr) file.replace(0, 1, home);
  std::error_code error;
  const std::filesystem::path path = std::filesystem::absolute(file);
  const std::filesystem::path resolved = weakly_canonical(path, error);
  return error ? path : resolved;
}

Failure boot_failure(const BoardSpec& spec, const std::filesystem::path& image,
                     const std::string& console) {
  // What follows a panic's first line, or init's last, is a dump that explains nothing.
  const size_t last = std::min(console.find(kLacks), console.find(kPanic));
  std::vector<std::string> notes = last_lines(console.substr(0, console.find('\n', last)), 10);
  if (spec.kernel.empty()) {
    notes.push_back("to rebuild the board, remove " + image.string());
    return Failure(fmt::format("the board {} did not boot", spec.name), notes);
  }
  if (notes.empty()) notes.emplace_back("it printed nothing");
  notes.push_back(kernel_needs(cpu_of(image), spec.has_network));
  return Failure(
      fmt::format("the board {} did not boot {}", spec.name, printable(spec.kernel.string())),
      notes);
}

void apply_option(BoardSpec& spec, const std::string& option) {
  if (option == "icount") {
    spec.icount = true;
  } else if (option == "parallel") {
    spec.parallel = true;
  } else if (option.starts_with("kernel=")) {
    spec.kernel = kernel_path(option.substr(7));
  } else if (option.starts_with("cpus=")) {
    spec.cpus = positive_number(option.substr(5), kMaxCpus).value_or(0);
    if (spec.cpus == 0) {
      throw Failure(fmt::format("bad board option '{}'", printable(option)),
                    {fmt::format("a board has from 1 to {} CPUs", kMaxCpus)});
    }
  } else {
    throw Failure(fmt::format("unknown board option '{}'", printable(option)),
                  {"the options are cpus=N, icount, parallel and kernel=FILE"});
  }
}

}  // namespace

std::string BoardSpec::text() const {
  const std::string own = kernel.empty() ? "" : ",kernel=" + printable(kernel.string());
  if (icount) return name + ",icount" + own;
  return fmt::format("{},cpus={}{}{}", name, cpus, parallel ? ",parallel" : "", own);
}

BoardSpec parse_board_spec(const std::string& text, const Options& options) {
  const std::vector<std::string> parts = split(text, ',');
  BoardSpec spec{.name = parts.front(), .cpus = 0, .plain = parts.size() == 1};
  const std::vector<std::string> names = board_names(options);
  if (std::ranges::count(names, spec.name) == 0) {
    throw Failure(fmt::format("there is no emulated board '{}'", printable(spec.name)),
                  {fmt::format("the boards are {}", fmt::join(names, ", "))});
  }
  for (const std::string& option : split_options(parts)) apply_option(spec, option);
  spec.has_network = has_network(spec.name, options);
  if (!spec.has_network) {
    if (spec.icount || spec.parallel || spec.cpus > 1) {
      throw Failure(fmt::format("the board {} takes no options but kernel=FILE", spec.name),
                    {"it has one CPU, and its serial link needs a clock that runs in real time"});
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
  if (!spec.kernel.empty()) check_kernel_image(spec.kernel, cpu_of(image));
  tell(options.progress, spec.name + ": booting");
  how.package = "qemu-system-arm";
  how.folder = image;
  how.output = how.errors = console.fd();
  const Deadline deadline(5min);
  // A kernel for another machine hangs before it has a console.
  const Deadline first_words(spec.kernel.empty() ? 5min : 1min);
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
      if (shows(console, kPanic) || (first_words.passed() && console.text().empty())) break;
      pause_briefly(options);
    }
  }
  throw boot_failure(spec, image, console.text());
}

}  // namespace boardtap::link
