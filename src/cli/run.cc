#include "cli/run.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <cstdint>
#include <utility>

#include "base/clock.h"
#include "cli/script_options.h"
#include "lang/front_end.h"

namespace boardtap::cli {
namespace {

using Text = std::optional<std::string>;

constexpr uint32_t kMaxBuffer = 1 << 30;
constexpr double kMaxSeconds = 1e9;

template <class Number>
std::optional<Number> number_in(const std::string& text, Number least, Number most) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, value);
  if (parsed.ec == std::errc() && parsed.ptr == end && value >= least && value <= most)
    return value;
  return std::nullopt;
}

class RunCommand {
 public:
  explicit RunCommand(Parser& parser) : parser_(parser), common_(parser) {}

  int execute() {
    declare();
    std::vector<std::string> operands = parser_.parse();
    if (guru_) {
      throw Failure("guru mode (-g) is not supported",
                    {"boardtap loads no kernel module, so it cannot run embedded C or write to "
                     "the kernel; a script that does neither runs without -g"});
    }
    session::Options options = common_.read();
    options.goal = goal();
    options.run = run_options();
    options.pushed = pushed_;
    if (output_ != "-") options.output = output_;
    if (buffer_) options.buffer_size = buffer_size(*buffer_);
    options.explain = explain_;
    options.request = request(std::move(operands));
    return session::execute(std::move(options));
  }

 private:
  void declare() {
    parser_.usage({"[OPTIONS] FILE [ARGUMENT...]", "[OPTIONS] - [ARGUMENT...]",
                   "[OPTIONS] -e SCRIPT [ARGUMENT...]"});
    parser_.footer(
        "A run ends at exit(), Ctrl-C, -T or the end of the -c command.\n"
        "Put -- before a script argument that looks like an option.\n\n"
        "Examples:\n"
        "  boardtap run -t qemu:armv7 -e 'probe vfs.read { println(execname()) }' -T 5\n"
        "  boardtap run -t root@board --push ./app trace.stp -c './app 7'");
    parser_.group("The script");
    parser_.option("-e", "SCRIPT", script_, "Run SCRIPT in place of a file");
    parser_.option("-G", "NAME=VALUE", globals_, "Set a global variable");
    parser_.option("-D", "NAME=VALUE", defines_, "Set a limit, such as MAXACTION or MAXMAPENTRIES");
    parser_.flag("--suppress-handler-errors", suppress_, "Count run-time errors, and go on");
    parser_.flag("-g", guru_, "Guru mode, which is refused");
    parser_.group("The run");
    parser_.option("-c", "COMMAND", command_, "Run COMMAND on the board as target(); end with it");
    parser_.option("-x", "PID", pid_, "Set target() to a running process");
    parser_.option("--push", "FILE", pushed_, "Copy FILE to the directory where -c runs");
    parser_.option("-T", "SECONDS", seconds_, "End after this long");
    parser_.option("-o", "FILE", output_, "Write the script's output to FILE");
    parser_.option("-s", "MB", buffer_, "The size of each CPU's event buffer; 64K is in KB");
    parser_.flag("--explain", explain_, "Show where each handler runs, and why");
    parser_.option("--engine", "ENGINE", engine_, "Force the placement: kernel, split or capture");
    parser_.group("Without running");
    parser_.option("-p", "PASS", pass_, "Stop after 1 parsing, 2 analysis or 4 compiling");
    parser_.option("-l", "PROBE_POINT", list_, "List the matching probe points");
    parser_.option("-L", "PROBE_POINT", list_variables_, "List them with their variables");
    common_.declare();
  }

  uint32_t whole_number(const char* option, const std::string& text, uint32_t most) const {
    if (const auto number = number_in<uint32_t>(text, 1, most)) return *number;
    parser_.refuse(fmt::format("{} takes a number from 1 to {}, not '{}'", option, most, text));
  }

  uint32_t buffer_size(const std::string& text) const {
    const bool kilobytes = text.ends_with('K') || text.ends_with('k');
    const int shift = kilobytes ? 10 : 20;
    const std::string digits = text.substr(0, text.size() - (kilobytes ? 1 : 0));
    if (const auto count = number_in<uint32_t>(digits, 1, kMaxBuffer >> shift))
      return *count << shift;
    parser_.refuse(fmt::format(
        "-s takes a number of megabytes from 1 to {}, or of kilobytes as in 64K, not '{}'",
        kMaxBuffer >> 20, text));
  }

  session::Goal goal() const {
    using enum session::Goal;
    if (int{script_.has_value()} + int{list_.has_value()} + int{list_variables_.has_value()} > 1) {
      parser_.refuse("give only one of -e, -l and -L");
    }
    if (list_) return List;
    if (list_variables_) return ListVariables;
    constexpr session::Goal kPasses[] = {Parse, Analyze, Compile, Compile, Run};
    return pass_ ? kPasses[whole_number("-p", *pass_, std::size(kPasses)) - 1] : Run;
  }

  wire::RunOptions run_options() const {
    if (command_ && pid_) parser_.refuse("-c and -x both set target(): give one");
    wire::RunOptions options{command_};
    if (pid_) options.pid = whole_number("-x", *pid_, INT32_MAX);
    if (!seconds_) return options;
    const auto seconds = number_in(*seconds_, 1.0 / kSecond, kMaxSeconds);
    if (!seconds) {
      parser_.refuse(fmt::format("-T takes a positive number of seconds, not '{}'", *seconds_));
    }
    options.duration_ns = static_cast<uint64_t>(std::llround(*seconds * kSecond));
    return options;
  }

  std::optional<compile::Engine> engine() const {
    if (!engine_) return std::nullopt;
    if (engine_ == "kernel") return compile::Engine::Kernel;
    if (engine_ == "split") return compile::Engine::Split;
    if (engine_ == "capture") return compile::Engine::Capture;
    parser_.refuse(fmt::format("--engine takes kernel, split or capture, not '{}'", *engine_));
  }

  compile::Request request(std::vector<std::string> operands) const {
    compile::Request request;
    request.defines = defines_;
    request.suppress_handler_errors = suppress_;
    request.engine = engine();
    for (const std::string& setting : globals_) {
      const size_t equals = setting.find('=');
      if (equals == 0 || equals == std::string::npos) {
        parser_.refuse(fmt::format("-G takes NAME=VALUE, not '{}'", setting));
      }
      request.globals.emplace_back(setting.substr(0, equals), setting.substr(equals + 1));
    }
    if (const Text& text = script_ ? script_ : list_ ? list_ : list_variables_) {
      request.script = inline_source(*text);
    } else if (operands.empty()) {
      parser_.refuse("no script: name a file, or give -e SCRIPT, or - for standard input");
    } else {
      request.script = lang::read_script(operands.front());
      operands.erase(operands.begin());
    }
    request.arguments = std::move(operands);
    return request;
  }

  Parser& parser_;
  ScriptOptions common_;
  Text script_;
  Text list_;
  Text list_variables_;
  Text pass_;
  Text command_;
  Text pid_;
  Text seconds_;
  Text output_;
  Text buffer_;
  Text engine_;
  std::vector<std::string> globals_;
  std::vector<std::string> defines_;
  std::vector<std::string> pushed_;
  bool suppress_ = false;
  bool guru_ = false;
  bool explain_ = false;
};

}  // namespace

int run_main(Parser& parser) { return RunCommand(parser).execute(); }

}  // namespace boardtap::cli
