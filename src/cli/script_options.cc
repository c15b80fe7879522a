#include "cli/script_options.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "base/parse.h"
#include "wire/protocol/features.h"

namespace boardtap::cli {

Text default_target() {
  const char* variable = std::getenv("BOARDTAP_TARGET");
  return variable != nullptr && *variable != '\0' ? Text(variable) : std::nullopt;
}

void ScriptOptions::declare_board() {
  parser_.group("The board");
  parser_.option(
      "-t,--target", "TARGET", target_,
      "[user@]host, ssh://user@host:port, qemu:NAME,\n"
      "serial:[user@]DEVICE[,BAUD], exec:COMMAND or\nlocal. Default: $BOARDTAP_TARGET, else local");
  parser_.option("--remote", "TARGET", remote_, "The same as -t");
  parser_.option("-r", "KERNEL", kernel_, "The board's vmlinux, kernel build tree or release");
  parser_.option("--sysroot", "DIR", sysroot_, "A copy of the board's files, with their symbols");
}

void ScriptOptions::declare() {
  declare_board();
  parser_.option("-a", "ARCH", architecture_, "arm or arm64, for use without a board");
  parser_.option("--without", "FEATURE,...", without_,
                 "Compile as if the kernel lacked these: bpf,\n"
                 "bounded-loops, event-programs, map-arguments,\n"
                 "map-values, raw-tracepoints, read-helpers,\nuser-reads, btf, debug-files");
  parser_.group("Library and messages");
  parser_.option("-I", "DIR", included_, "Add the tapset files in DIR to the library");
  parser_.count("-v,--verbose", verbosity_.level, "Show each stage and its time");
  parser_.flag("-w", verbosity_.hide_warnings, "Hide warnings");
  parser_.flag("-W", verbosity_.warnings_fatal, "Treat warnings as errors");
}

Text ScriptOptions::target() const {
  if (target_ && remote_) parser_.refuse("-t and --remote both name the board: give one");
  if (remote_ == "direct://" || remote_ == "direct:") return "local";  // SystemTap's name for it.
  if (const auto& given = target_ ? target_ : remote_) {
    if (given->empty()) parser_.refuse("the target is empty");
    return given;
  }
  return default_target();
}

void ScriptOptions::leave_out_features(session::BoardOptions& board) const {
  for (const std::string& list : without_) {
    for (const std::string& name : split(list, ',')) {
      const auto* found =
          std::ranges::find(wire::kOptionalFeatures, name, &wire::OptionalFeature::name);
      if (found != std::end(wire::kOptionalFeatures)) {
        board.without.push_back(found->member);
      } else if (name == "btf") {
        board.without_btf = true;
      } else if (name == "debug-files") {
        board.without_debug_files = true;
      } else {
        parser_.refuse(fmt::format("--without has no feature '{}'", name));
      }
    }
  }
}

session::Options ScriptOptions::read() const {
  if (verbosity_.hide_warnings && verbosity_.warnings_fatal) {
    parser_.refuse("-w and -W cannot be used together");
  }
  // As a shell variable that is not set gives.
  if (kernel_ == "") parser_.refuse("-r is empty");
  if (sysroot_ == "") parser_.refuse("--sysroot is empty");
  if (architecture_ == "") parser_.refuse("-a is empty");
  session::Options options;
  options.board = {target(), architecture_.value_or(""), kernel_.value_or(""),
                   sysroot_.value_or("")};
  options.board.is_target_implied = !target_ && !remote_;
  leave_out_features(options.board);
  options.included = included_;
  options.verbosity = verbosity_;
  return options;
}

}  // namespace boardtap::cli
