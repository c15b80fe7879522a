// `boardtap run` runs a script.
#include <utility>

#include "cli/run_options.h"
#include "cli/script_options.h"
#include "cli/subcommands.h"
#include "cli/tools.h"
#include "lang/front_end.h"

namespace boardtap::cli {
namespace {

using Text = std::optional<std::string>;

class RunCommand {
 public:
  explicit RunCommand(Parser& parser) : parser_(parser), common_(parser), run_(parser) {}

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
    run_.read(options);
    if (output_ != "-") options.output = output_;
    read_script(std::move(operands), options.request);
    return session::execute(std::move(options));
  }

 private:
  void declare() {
    parser_.usage({"[OPTIONS] FILE|TOOL [ARGUMENT...]", "[OPTIONS] - [ARGUMENT...]",
                   "[OPTIONS] -e SCRIPT [ARGUMENT...]"});
    parser_.footer(
        "A run stops at exit() or Ctrl-C, after -T, or when the -c command exits.\n"
        "Put -- before a script argument that looks like an option.\n\n"
        "Examples:\n"
        "  boardtap run -t qemu:armv7 -e 'probe vfs.read { println(execname()) }' -T 5\n"
        "  boardtap run -t root@board --push ./app trace.stp -c './app 7'");
    parser_.group("The script");
    parser_.option("-e", "SCRIPT", script_, "Run SCRIPT instead of a file");
    run_.declare_for_script();
    parser_.flag("-g", guru_, "Guru mode (not supported)");
    run_.declare_for_run();
    parser_.option("-o", "FILE", output_, "Write the script's output to FILE");
    parser_.group("Without running");
    parser_.option("-p", "PASS", pass_, "Stop after pass 1 (parse), 2 (analyse) or 4 (compile)");
    parser_.option("-l", "PROBE_POINT", list_, "List the matching probe points");
    parser_.option("-L", "PROBE_POINT", list_variables_,
                   "List the matching probe points and their variables");
    common_.declare();
  }

  session::Goal goal() const {
    using enum session::Goal;
    if (int{script_.has_value()} + int{list_.has_value()} + int{list_variables_.has_value()} > 1) {
      parser_.refuse("give only one of -e, -l and -L");
    }
    if (list_) return List;
    if (list_variables_) return ListVariables;
    constexpr session::Goal kPasses[] = {Parse, Analyze, Compile, Compile, Run};
    return pass_ ? kPasses[run_.whole_number("-p", *pass_, std::size(kPasses)) - 1] : Run;
  }

  void read_script(std::vector<std::string> operands, compile::Request& request) const {
    if (const Text& text = script_ ? script_ : list_ ? list_ : list_variables_) {
      request.script = inline_source(*text);
    } else if (operands.empty()) {
      parser_.refuse("no script: name a file, or give -e SCRIPT, or - for standard input");
    } else {
      request.script = read_script_or_tool(operands.front());
      operands.erase(operands.begin());
    }
    request.arguments = std::move(operands);
  }

  Parser& parser_;
  ScriptOptions common_;
  RunOptions run_;
  Text script_;
  Text list_;
  Text list_variables_;
  Text pass_;
  Text output_;
  bool guru_ = false;
};

}  // namespace

int run_main(Parser& parser) { return RunCommand(parser).execute(); }

}  // namespace boardtap::cli
