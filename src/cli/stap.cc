// boardtap under the name stap: translates SystemTap's command line into boardtap's own.
#include <fmt/core.h>
#include <getopt.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <map>

#include "arch/cpu.h"
#include "base/failure.h"
#include "base/file.h"
#include "cli/script_options.h"
#include "cli/subcommands.h"
#include "cli/version.h"
#include "session/terminal/console.h"
#include "wire/protocol/frames.h"

namespace boardtap::cli {
namespace {

using Words = std::vector<std::string>;

enum class Use : uint8_t {
  Same,      // boardtap has it too.
  OfRun,     // Likewise, and a standalone file has it in place of `build`.
  Own,       // It decides what is done.
  Unneeded,  // It is about SystemTap's module, cache or compiler, and changes no result.
  Ignored,   // With a warning.
  Refused,
};

struct Option {
  const char* name;  // One letter, or a long name.
  int value;         // As getopt_long has it.
  Use use;
  const char* why = "";
};

constexpr int kNone = no_argument;
constexpr int kValue = required_argument;
constexpr int kMaybe = optional_argument;

constexpr const char* kNoServer = "it compiles on this machine, with no server";
constexpr const char* kOfFile = "build a standalone file with -p4, and run it with -o and -D or -S";
constexpr const char* kUseList =
    "-l and -L list probe points, and docs/reference/library.md has the library";

constexpr Option kOptions[] = {
    {"e", kValue, Use::Own},
    {"E", kValue, Use::Refused, "put the scripts in one file, or in a folder for -I"},
    {"l", kValue, Use::Own},
    {"L", kValue, Use::Own},
    {"p", kValue, Use::Own},
    {"m", kValue, Use::Own},
    {"a", kValue, Use::Own},
    {"r", kValue, Use::Own},
    {"B", kValue, Use::Own},
    {"remote", kValue, Use::Own},
    {"h", kNone, Use::Own},
    {"help", kNone, Use::Own},
    {"V", kNone, Use::Own},
    {"version", kNone, Use::Own},
    {"suppress-time-limits", kNone, Use::Own},
    {"runtime", kValue, Use::Own},
    {"v", kNone, Use::Same},
    {"w", kNone, Use::Same},
    {"W", kNone, Use::Same},
    {"s", kValue, Use::Same},
    {"I", kValue, Use::Same},
    {"D", kValue, Use::Same},
    {"G", kValue, Use::Same},
    {"c", kValue, Use::Same},
    {"T", kValue, Use::Same},
    {"sysroot", kValue, Use::Same},
    {"suppress-handler-errors", kNone, Use::Same},
    {"o", kValue, Use::OfRun},
    {"x", kValue, Use::OfRun},
    {"k", kNone, Use::Unneeded},
    {"P", kNone, Use::Unneeded},
    {"u", kNone, Use::Unneeded},
    {"R", kValue, Use::Unneeded},
    {"d", kValue, Use::Own},
    {"vp", kValue, Use::Unneeded},
    {"ldd", kNone, Use::Unneeded},
    {"all-modules", kNone, Use::Unneeded},
    {"modinfo", kValue, Use::Unneeded},
    {"prologue-searching", kMaybe, Use::Unneeded},
    {"check-version", kNone, Use::Unneeded},
    {"color", kMaybe, Use::Unneeded},
    {"colour", kMaybe, Use::Unneeded},
    {"disable-cache", kNone, Use::Unneeded},
    {"poison-cache", kNone, Use::Unneeded},
    {"download-debuginfo", kMaybe, Use::Unneeded},
    {"use-server-on-error", kMaybe, Use::Unneeded},
    {"save-uprobes", kNone, Use::Unneeded},
    {"sign-module", kNone, Use::Unneeded},
    {"example", kNone, Use::Unneeded},
    {"bpf", kNone, Use::Unneeded},
    {"g", kNone, Use::Ignored, "a script that needs guru mode is refused"},
    {"t", kNone, Use::Ignored, "handlers are not timed"},
    {"b", kNone, Use::Ignored, "the output of all CPUs comes merged, in time order"},
    {"skip-badvars", kNone, Use::Ignored, "a variable that cannot be read is an error"},
    {"compatible", kValue, Use::Ignored, "the language is that of SystemTap 4.8"},
    {"sysenv", kValue, Use::Ignored, "programs are found by the board's own PATH"},
    {"remote-prefix", kNone, Use::Ignored, "there is only one board"},
    {"no-global-var-display", kNone, Use::Ignored, "globals that are never read are printed"},
    {"rlimit-as", kValue, Use::Ignored, "use ulimit"},
    {"rlimit-cpu", kValue, Use::Ignored, "use ulimit"},
    {"rlimit-nproc", kValue, Use::Ignored, "use ulimit"},
    {"rlimit-stack", kValue, Use::Ignored, "use ulimit"},
    {"rlimit-fsize", kValue, Use::Ignored, "use ulimit"},
    {"F", kNone, Use::Refused, kOfFile},
    {"S", kValue, Use::Refused, kOfFile},
    {"i", kNone, Use::Refused},
    {"interactive", kNone, Use::Refused},
    {"monitor", kMaybe, Use::Refused},
    {"dyninst", kNone, Use::Refused},
    {"clean-cache", kNone, Use::Refused,
     "boardtap's cache is ~/.cache/boardtap, which you can remove"},
    {"privilege", kMaybe, Use::Refused, "probes need root on the board"},
    {"unprivileged", kNone, Use::Refused, "probes need root on the board"},
    {"target-namespaces", kValue, Use::Refused, "process ids are those of the whole board"},
    {"use-server", kMaybe, Use::Refused, kNoServer},
    {"list-servers", kMaybe, Use::Refused, kNoServer},
    {"trust-servers", kMaybe, Use::Refused, kNoServer},
    {"dump-probe-types", kNone, Use::Refused, kUseList},
    {"dump-probe-aliases", kNone, Use::Refused, kUseList},
    {"dump-functions", kNone, Use::Refused, kUseList},
};
constexpr int kFirstLongOption = 256;

constexpr const char* kHelp = R"(boardtap, with SystemTap's command line.

Usage: stap [OPTIONS] FILE|-|-e SCRIPT [ARGUMENT...]
       stap [OPTIONS] -l|-L PROBE_POINT

The script runs on the board named by --remote or $BOARDTAP_TARGET, or else on this machine.
With -p4, or with -a for another CPU and no board, stap builds a standalone executable for the
board, and prints its name. -m NAME names it, and -r gives the kernel's build tree.

These options are as in 'boardtap run --help':
  -c -x -T -o -s -G -D -I -p -v -w -W -a -r --sysroot --suppress-handler-errors
Options for the kernel module, such as -B and --ldd, are accepted but not needed.
)";

bool is_letter(const Option& option) { return option.name[1] == '\0'; }
std::string spelling(const Option& option) {
  return (is_letter(option) ? "-" : "--") + std::string(option.name);
}

Failure refusal(const std::string& message, const std::string& why = "") {
  return Failure(message, {why.empty() ? "see 'stap --help'" : why});
}

class CommandLine {
 public:
  CommandLine(int argc, char** argv) {
    std::string letters = "-:";  // With the dash, an operand comes as option 1.
    std::vector<option> long_options;
    for (const Option& each : kOptions) {
      const int code = kFirstLongOption + static_cast<int>(&each - kOptions);
      if (is_letter(each)) letters.append(each.name).append(each.value == kValue ? ":" : "");
      if (!is_letter(each)) long_options.push_back({each.name, each.value, nullptr, code});
    }
    long_options.emplace_back();
    for (int code = 0;
         (code = ::getopt_long(argc, argv, letters.c_str(), long_options.data(), nullptr)) > 0;) {
      if (code == ':') throw refusal(fmt::format("option {} needs a value", argv[optind - 1]));
      if (code == '?') {
        const bool is_short = optopt > 0 && optopt < kFirstLongOption;
        throw refusal(is_short ? fmt::format("unknown option '-{:c}'", optopt)
                               : fmt::format("unknown option '{}'", argv[optind - 1]));
      }
      if (code == 1) {
        operands_.emplace_back(optarg);
      } else {
        take(option_of(code), optarg != nullptr ? optarg : "");
      }
    }
    operands_.insert(operands_.end(), argv + optind, argv + argc);
    const char* release = std::getenv("SYSTEMTAP_RELEASE");
    if (release != nullptr && *release != '\0') own_.try_emplace("r", release);
  }

  int carry_out(int (*dispatch)(const Words&)) const {
    if (has("h") || has("help")) {
      fmt::print("{}", kHelp);
      return 0;
    }
    if (has("V") || has("version")) {
      fmt::print("{}, for the scripts of SystemTap version 4.8\n", version());
      return 0;
    }
    const std::string pass = has("p") ? own_.at("p") : "5";
    if (has("l") || has("L") || (pass != "4" && pass != "5")) return dispatch(run_words());
    const bool has_board = has("remote") || (default_target() && !has("m"));
    const bool runs = pass == "5" && (has_board || !is_for_another_cpu());
    if (has("m")) ::unsetenv("BOARDTAP_TARGET");
    if (!runs && is_cross_ && !has("a") && !has("r") && !has_board) {
      throw refusal("CROSS_COMPILE does not say what to build for", "give -a or -r");
    }
    if (runs && has("m") && !has("e") && !operands_.empty() && operands_.front() == "-") {
      throw refusal("standard input cannot be read both to build and to run", "add -p4");
    }
    if (!runs || has("m")) {
      for (size_t i = 0; i < of_run_.size() && !runs; i += 2) {
        warn(of_run_[i] + " is not built into the standalone file",
             "give it when you run the file");
      }
      // Before a run, the file's name would pass for the script's output.
      const Fd output(::dup(STDOUT_FILENO));
      if (runs) ::dup2(STDERR_FILENO, STDOUT_FILENO);
      const int status = dispatch(build_words());
      ::dup2(output.get(), STDOUT_FILENO);
      if (status != 0 || !runs) return status;
    }
    return dispatch(run_words());
  }

 private:
  static const Option& option_of(int code) {
    if (code >= kFirstLongOption) return kOptions[code - kFirstLongOption];
    return *std::ranges::find_if(
        kOptions, [&](const Option& each) { return is_letter(each) && each.name[0] == code; });
  }

  bool has(const std::string& name) const { return own_.contains(name); }

  void warn(const std::string& message, const std::string& note) const {
    if (std::ranges::count(same_, "-w") == 0) session::Console().warning({{}, message, {note}});
  }

  void take(const Option& option, const std::string& value) {
    const std::string name = option.name;
    if (option.use == Use::Refused) {
      throw refusal("boardtap has nothing like stap's " + spelling(option), option.why);
    }
    if (option.use == Use::Ignored)
      warn(spelling(option) + " has no effect in boardtap", option.why);
    if (option.use == Use::Same || option.use == Use::OfRun) {
      Words& words = option.use == Use::Same ? same_ : of_run_;
      words.push_back(spelling(option));
      if (option.value == kValue) words.push_back(value);
    }
    if (option.use != Use::Own) return;
    if (name == "suppress-time-limits") {
      same_.insert(same_.end(), {"-DSTP_NO_OVERLOAD", fmt::format("-DMAXACTION={}", INT32_MAX)});
    } else if (name == "runtime" && value != "kernel" && value != "bpf") {
      throw refusal("boardtap has no runtime '" + value + "'");
    } else if (name == "d") {
      const bool is_program = value.find('/') != std::string::npos && !value.ends_with(".ko");
      if (is_program) of_build_.insert(of_build_.end(), {"-d", value});
    } else if (name == "B") {
      is_cross_ |= value.starts_with("CROSS_COMPILE=") && !value.ends_with('=');
    } else if (!own_.try_emplace(name, value).second) {
      if (name == "e" || name == "remote")
        throw refusal(spelling(option) + " can be given only once");
      own_[name] = value;
    }
  }

  bool is_for_another_cpu() const {
    if (!has("a")) return is_cross_;
    utsname machine{};
    ::uname(&machine);
    return arch::architecture_named(own_.at("a")) != arch::architecture_named(machine.machine);
  }

  Words words(Words start, const Words& passed) const {
    start.insert(start.end(), same_.begin(), same_.end());
    for (const std::string& name : passed) {
      if (!has(name)) continue;
      start.insert(start.end(), {(name.size() == 1 ? "-" : "--") + name, own_.at(name)});
    }
    start.emplace_back("--");
    start.insert(start.end(), operands_.begin(), operands_.end());
    return start;
  }

  Words run_words() const {
    Words start = {"run"};
    start.insert(start.end(), of_run_.begin(), of_run_.end());
    Words passed = {"e", "l", "L", "a", "r", "remote", "p"};
    if (has("p") && own_.at("p") == "3" && is_for_another_cpu() && !has("remote")) {
      start.emplace_back("-p2");  // There is no C to print.
      passed.pop_back();
    }
    return words(start, passed);
  }

  Words build_words() const {
    const Words passed = {"e", "a", "r", "remote"};
    std::string all;
    for (const std::string& word : words({}, passed)) all += word + '\0';
    Words start = {"build", "-m",
                   has("m") ? own_.at("m") : fmt::format("stap_{:08x}", wire::crc32(all))};
    start.insert(start.end(), of_build_.begin(), of_build_.end());
    return words(start, passed);
  }

  Words same_;
  Words of_run_;
  Words of_build_;
  Words operands_;
  std::map<std::string, std::string> own_;
  bool is_cross_ = false;
};

}  // namespace

int stap_main(int argc, char** argv, int (*dispatch)(const Words& words)) {
  return CommandLine(argc, argv).carry_out(dispatch);
}

}  // namespace boardtap::cli
