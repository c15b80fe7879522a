// The target "serial:DEVICE". The relay and the pump make a console into what ssh gives: a shell
// on streams that lose nothing. The agent is then deployed as on any other link.
#include "link/serial.h"

#include <fmt/core.h>
#include <unistd.h>

#include "link/deploy.h"
#include "link/serial/pump.h"
#include "link/serial/start_relay.h"
#include "link/wait.h"

namespace boardtap::link {
namespace {

// A console on which the relay is running.
class Line {
 public:
  Line(const SerialAddress& address, const std::string& board, std::chrono::seconds timeout,
       const Options& options)
      : options_(options), port_(address, options_) {
    ConsoleShell shell(port_, address.user, password_, board, timeout, options_);
    start_relay(shell, board, options_);
  }

  const Password& password() const { return password_; }
  // A process of its own goes on answering the relay while we are busy or suspended, and outlives
  // us for long enough to give the console back.
  Command pump_command() const {
    return {.words = {"the serial link"},
            .inherited = port_.fd(),
            .function = [fd = port_.fd(), timeout = link_timeout()] { return pump(fd, timeout); }};
  }

 private:
  Options options_;
  Port port_;
  Password password_;
};

class SerialLink : private Line, public Transport {
 public:
  SerialLink(const SerialAddress& address, const std::string& board, std::chrono::seconds timeout,
             const Options& options)
      : Line(address, board, timeout, options),
        Transport("the serial link", pump_command(), {.is_slow = true}) {
    value_or_throw(write_all(to_agent(), "exec sh\n"));
    if (deploy(*this, board, timeout, options, password())) return;
    throw Failure(fmt::format("lost the link to {} before its shell answered", board),
                  last_word_lines());
  }
};

// The relay takes its command as one line.
std::string one_line(const std::string& command) {
  std::string line = "cd;exec sh -c \"$(printf '";
  for (const char c : command) line += fmt::format("\\{:o}", static_cast<unsigned char>(c));
  return line + "')\"\n";
}

}  // namespace

std::unique_ptr<Link> start_agent_by_serial(const SerialAddress& address, const std::string& board,
                                            std::chrono::seconds timeout, const Options& options) {
  return std::make_unique<SerialLink>(address, board, timeout, options);
}

int run_on_console(const SerialAddress& address, const std::string& board,
                   const std::string& command, std::chrono::seconds timeout,
                   const Options& options) {
  if (command.empty()) {
    Port port(address, options);
    tell(options.progress, board + ": this is its console; log in as root, and leave with Ctrl-]");
    attach_terminal(port);
    return 0;
  }
  const Line line(address, board, timeout, options);
  Pipe input;
  const Process feeder({.words = {"sh", "-c", "printf %s \"$0\"; exec cat", one_line(command)},
                        .bond = Bond::Foreground,
                        .input = STDIN_FILENO,
                        .output = input.writer.get()});
  input.writer.reset();
  Command pump = line.pump_command();
  pump.input = input.reader.get();
  pump.output = STDOUT_FILENO;
  pump.errors = STDERR_FILENO;
  pump.bond = Bond::Foreground;
  Process process(pump);
  while (!process.ended()) pause_briefly(options);
  return process.status();
}

}  // namespace boardtap::link
