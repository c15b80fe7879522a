#include "cli/run_options.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>

#include "base/clock.h"

namespace boardtap::cli {
namespace {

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

}  // namespace

uint32_t whole_number(const Parser& parser, const char* option, const std::string& text,
                      uint32_t most) {
  if (const auto number = number_in<uint32_t>(text, 1, most)) return *number;
  parser.refuse(fmt::format("{} takes a number from 1 to {}, not '{}'", option, most, text));
}

void RunOptions::declare_for_script() {
  parser_.option("-G", "NAME=VALUE", globals_, "Set a global variable");
  parser_.option("-D", "NAME=VALUE", defines_, "Set a limit, such as MAXACTION or MAXMAPENTRIES");
  parser_.flag("--suppress-handler-errors", suppress_, "Count run-time errors instead of stopping");
}

void RunOptions::declare_for_run() {
  parser_.group("The run");
  parser_.option("-c", "COMMAND", command_, "Run COMMAND on the board, and stop when it exits");
  parser_.option("-x", "PID", pid_, "Set target() to a running process");
  parser_.option("--push", "FILE", pushed_, "Copy FILE to the directory where -c runs");
  parser_.option("-T", "SECONDS", seconds_, "Stop after this long");
  parser_.option("-s", "MB", buffer_, "Each CPU's event buffer, in MB, or in KB as 64K");
  parser_.flag("--explain", explain_, "Show where each handler runs, and why");
  parser_.option("--engine", "ENGINE", engine_, "Force the placement: kernel, split or capture");
}

void RunOptions::read(session::Options& options, const Text& process) const {
  options.run = run_options();
  options.pushed = pushed_;
  if (buffer_) options.buffer_size = buffer_size(*buffer_);
  options.explain = explain_;
  compile::Request& request = options.request;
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
  if (process && (command_ || pid_)) parser_.refuse("give only one of -c, -p and -x");
  if (process) options.run.pid = whole_number(parser_, "-p", *process, INT32_MAX);
}

uint32_t RunOptions::buffer_size(const std::string& text) const {
  const bool kilobytes = text.ends_with('K') || text.ends_with('k');
  const int shift = kilobytes ? 10 : 20;
  const std::string digits = text.substr(0, text.size() - (kilobytes ? 1 : 0));
  if (const auto count = number_in<uint32_t>(digits, 1, kMaxBuffer >> shift))
    return *count << shift;
  parser_.refuse(fmt::format(
      "-s takes a number of megabytes from 1 to {}, or of kilobytes as in 64K, not '{}'",
      kMaxBuffer >> 20, text));
}

wire::RunOptions RunOptions::run_options() const {
  if (command_ && pid_) parser_.refuse("-c and -x both set target(): give one");
  wire::RunOptions options{command_};
  if (pid_) options.pid = whole_number(parser_, "-x", *pid_, INT32_MAX);
  if (!seconds_) return options;
  const auto seconds = number_in(*seconds_, 1.0 / kSecond, kMaxSeconds);
  if (!seconds) {
    parser_.refuse(fmt::format("-T takes a positive number of seconds, not '{}'", *seconds_));
  }
  options.duration_ns = static_cast<uint64_t>(std::llround(*seconds * kSecond));
  return options;
}

std::optional<compile::Engine> RunOptions::engine() const {
  if (!engine_) return std::nullopt;
  if (engine_ == "kernel") return compile::Engine::Kernel;
  if (engine_ == "split") return compile::Engine::Split;
  if (engine_ == "capture") return compile::Engine::Capture;
  parser_.refuse(fmt::format("--engine takes kernel, split or capture, not '{}'", *engine_));
}

}  // namespace boardtap::cli
