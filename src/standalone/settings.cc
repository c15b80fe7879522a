#include "standalone/settings.h"

#include <getopt.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <string_view>

#include "base/clock.h"
#include "base/parse.h"
#include "client/output_file.h"
#include "wire/runtime/command_line.h"

namespace boardtap::standalone {
namespace {

constexpr uint64_t kMaxBufferSize = 1 << 30;
constexpr uint64_t kMaxFileSize = uint64_t{1} << 40;
constexpr double kMaxSeconds = 1e9;

constexpr const char* kCommonHelp = R"(
  -c COMMAND   Run COMMAND as target(), and stop when it exits
  -x PID       Set target() to a running process
  -T SECONDS   Stop after this long
  -b MB        Each CPU's event buffer, in MB, or in KB as 64K
  -D           Go into the background, and print the process id; needs -o
  -v           Show more detail
  -w           Hide warnings
)";
constexpr const char* kScriptHelp =
    R"(  -o FILE      Write the script's output to FILE, a strftime format
  -S MB[,N]    Rotate through FILE.0, FILE.1 and so on at this size, and keep the last N
)";
constexpr const char* kRecorderHelp =
    R"(  -o FILE      Write the recording to FILE, a strftime format
  -S MB        Stop when the recording reaches this size
  -f           Overwrite an existing recording
)";

// 0 unless `text` is a number from 1 to `most`.
uint64_t count_in(std::string_view text, uint64_t most) {
  const uint64_t count = parse_number<uint64_t>(text).value_or(0);
  return count <= most ? count : 0;
}

uint64_t size_in(std::string_view text, uint64_t most) {
  const bool is_in_kilobytes = text.ends_with('K') || text.ends_with('k');
  const int shift = is_in_kilobytes ? 10 : 20;
  return count_in(text.substr(0, text.size() - (is_in_kilobytes ? 1 : 0)), most >> shift) << shift;
}

class Reader {
 public:
  Reader(std::string name, wire::Standalone& built)
      : name_(std::move(name)),
        built_(built),
        run_(built.start.options),
        settings_{.output = built.output, .size_limit = built.size_limit} {}

  Result<Settings> read(int argc, char** argv) {
    for (int i = 0; i < argc; i++) settings_.command_line.append(i == 0 ? "" : " ").append(argv[i]);
    const option long_options[] = {{"help", no_argument, nullptr, 'h'},
                                   {"version", no_argument, nullptr, 'V'},
                                   {"force", no_argument, nullptr, 'f'},
                                   {}};
    // With the leading dash, an operand comes as option 1.
    const char* const letters = "-:c:x:T:b:s:o:S:G:DfvwhV";
    for (int letter = 0;
         (letter = ::getopt_long(argc, argv, letters, long_options, nullptr)) > 0;) {
      if (letter == ':')
        return refusal(std::string("option ") + argv[optind - 1] + " needs a value");
      if (letter == '?') {
        const std::string word = {'-', static_cast<char>(optopt)};
        return refusal("unknown option '" + (optopt != 0 ? word : argv[optind - 1]) + "'");
      }
      BOARDTAP_TRY(take(letter, optarg != nullptr ? optarg : ""));
      if (settings_.answer) return settings_;
    }
    for (; optind < argc; optind++) BOARDTAP_TRY(set_global(argv[optind]));
    BOARDTAP_TRY(finish());
    return settings_;
  }

 private:
  bool records() const { return !built_.recipe.empty(); }

  Error refusal(const std::string& message) const {
    return {message, "see '" + name_ + " --help'"};
  }

  Status require(bool is_sound, const char* rule, const std::string& value) const {
    return is_sound ? ok() : refusal(rule + (", not '" + value + "'"));
  }

  Status take(int letter, const std::string& value) {
    switch (letter) {
      case 'c':
        has_command_ = true;
        run_.command = value;
        run_.pid = 0;
        BOARDTAP_TRY(wire::parse_command_line(value));
        return ok();
      case 'x':
        has_pid_ = true;
        run_.command.reset();
        run_.pid = static_cast<uint32_t>(count_in(value, INT32_MAX));
        return require(run_.pid != 0, "-x takes the id of a process", value);
      case 'T':
        return set_duration(value);
      case 'b':
      case 's':
        buffer_size_ = static_cast<uint32_t>(size_in(value, kMaxBufferSize));
        return require(buffer_size_ != 0, "a buffer has from 1 to 1024 MB, or KB as in 64K", value);
      case 'o':
        settings_.output = value == "-" ? "" : value;
        return require(!value.empty() && (value != "-" || !records()), "-o takes a file", value);
      case 'S':
        return set_size_limit(value);
      case 'G':
      case 1:
        return set_global(value);
      case 'h':
        settings_.answer = help();
        return ok();
      case 'V':
        settings_.answer = built_.version + "\n";
        return ok();
      default:
        settings_.is_daemon |= letter == 'D';
        settings_.may_overwrite |= letter == 'f';
        settings_.is_verbose |= letter == 'v';
        settings_.hides_warnings |= letter == 'w';
        return ok();
    }
  }

  Status set_duration(const std::string& value) {
    char* end = nullptr;
    const double seconds = std::strtod(value.c_str(), &end);
    BOARDTAP_TRY(require(*end == '\0' && seconds >= 1.0 / kSecond && seconds <= kMaxSeconds,
                         "-T takes a positive number of seconds", value));
    const double half_more = seconds * kSecond + 0.5;
    run_.duration_ns = static_cast<uint64_t>(half_more);
    return ok();
  }

  Status set_size_limit(const std::string& value) {
    const size_t comma = records() ? std::string::npos : value.find(',');
    settings_.size_limit = size_in(value.substr(0, comma), kMaxFileSize);
    if (comma != std::string::npos) settings_.max_files = count_in(&value[comma + 1], INT32_MAX);
    return require(
        settings_.size_limit != 0 && (comma == std::string::npos || settings_.max_files != 0),
        "-S takes a size in MB, or in KB as in 512K", value);
  }

  std::string global_names() const {
    std::string names;
    for (const uint32_t index : built_.settable) {
      names.append(names.empty() ? "" : ", ").append(built_.start.plan.globals[index].name);
    }
    return names;
  }

  Status set_global(const std::string& setting) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos) {
      return Error{"'" + setting + "' is neither an option nor GLOBAL=VALUE",
                   "a script's arguments are fixed when it is built"};
    }
    const std::string name = setting.substr(0, equals);
    std::string value = setting.substr(equals + 1);
    wire::Plan& plan = built_.start.plan;
    const auto index = std::ranges::find_if(
        built_.settable, [&](uint32_t each) { return plan.globals[each].name == name; });
    if (index == built_.settable.end()) {
      return Error{"the script uses no scalar global called '" + name + "'",
                   built_.settable.empty() ? "" : "these can be set: " + global_names()};
    }
    wire::Global& global = plan.globals[*index];
    if (global.type == wire::Type::String) {
      if (value.size() >= 2 && value.starts_with('"') && value.ends_with('"')) {
        value = value.substr(1, value.size() - 2);
      }
      global.initial_text = value;
      if (value.size() < plan.limits.string_size) return ok();
      return Error{"the value of '" + name + "' is longer than a string can be",
                   "build the file again with -DMAXSTRINGLEN=" + std::to_string(value.size() + 1)};
    }
    char* end = nullptr;
    errno = 0;
    global.initial_number = value.starts_with('-')
                                ? std::strtoll(value.c_str(), &end, 0)
                                : static_cast<int64_t>(std::strtoull(value.c_str(), &end, 0));
    if (errno == 0 && !value.empty() && *end == '\0') return ok();
    return Error{"'" + name + "' is a number, and cannot be '" + value + "'",
                 "write a whole number that fits in 64 bits, such as 42, -7 or 0x1f"};
  }

  std::string help() const {
    const std::string names = global_names();
    return built_.summary + "\n\nUsage: " + name_ + " [OPTIONS]" +
           (names.empty() ? "" : " [GLOBAL=VALUE...]") + "\n" + kCommonHelp +
           (records() ? kRecorderHelp : kScriptHelp) +
           (names.empty() ? "" : "\nGlobals: " + names + "\n");
  }

  Status finish() {
    if (has_command_ && has_pid_) return refusal("-c and -x both set target(): give one");
    if (settings_.output.empty() && (settings_.is_daemon || settings_.size_limit != 0)) {
      return refusal(settings_.is_daemon ? "-D needs -o" : "-S needs -o");
    }
    if (!settings_.output.empty()) settings_.output = client::with_time(settings_.output);
    if (buffer_size_ != 0) built_.start.plan.limits.buffer_size = buffer_size_;
    return ok();
  }

  std::string name_;
  wire::Standalone& built_;
  wire::RunOptions& run_;
  Settings settings_;
  uint32_t buffer_size_ = 0;
  bool has_command_ = false;
  bool has_pid_ = false;
};

}  // namespace

Result<Settings> read_settings(int argc, char** argv, wire::Standalone& built) {
  return Reader(argc > 0 ? argv[0] : "", built).read(argc, argv);
}

}  // namespace boardtap::standalone
