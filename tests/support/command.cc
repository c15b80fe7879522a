#include "support/command.h"

#include <fcntl.h>

#include <csignal>
#include <ostream>

#include "base/failure.h"
#include "link/process.h"
#include "link/wait.h"
#include "support/paths.h"

namespace boardtap::test {

using namespace std::chrono_literals;

struct Job::State {
  State(const Words& words, const Setting& setting) : name(words.front()), deadline(setting.limit) {
    Words command = {"env", "-u", "BOARDTAP_TARGET"};
    command.insert(command.end(), setting.environment.begin(), setting.environment.end());
    command.insert(command.end(), words.begin(), words.end());
    const Fd input(::open(files.write("in", setting.input).c_str(), O_RDONLY | O_CLOEXEC));
    const link::Log out(files.path() + "/out");
    const link::Log err(files.path() + "/err");
    process = std::make_unique<link::Process>(link::Command{.words = command,
                                                            .folder = setting.folder,
                                                            .input = input.get(),
                                                            .output = out.fd(),
                                                            .errors = err.fd()});
  }

  std::string text(const std::string& stream) const {
    return file_text(files.path() + "/" + stream);
  }

  [[noreturn]] void fail(const std::string& what) const {
    throw Failure(name + " " + what + "\nstdout:\n" + text("out") + "\nstderr:\n" + text("err"));
  }

  // Returns whether it has ended.
  bool wait_a_moment() const {
    if (deadline.passed()) fail("is still running at its time limit");
    return process->wait_for(20ms);
  }

  void wait_for(const std::string& stream, const std::string& wanted) const {
    for (bool ended = false; text(stream).find(wanted) == std::string::npos;) {
      if (ended) fail("ended without printing '" + wanted + "'");
      ended = wait_a_moment();
    }
  }

  std::string name;
  link::Deadline deadline;
  Scratch files;
  std::unique_ptr<link::Process> process;
};

Job::Job(const Words& words, const Setting& setting)
    : state_(std::make_unique<State>(words, setting)) {}

Job::~Job() = default;

int Job::pid() const { return state_->process->pid(); }
std::string Job::out() const { return state_->text("out"); }
void Job::wait_for_out(const std::string& text) { state_->wait_for("out", text); }
void Job::wait_for_err(const std::string& text) { state_->wait_for("err", text); }

void Job::signal(int number) {
  if (!state_->process->ended()) ::kill(-pid(), number);
}

Outcome Job::finish() {
  while (!state_->wait_a_moment()) {
  }
  return {state_->process->status(), state_->text("out"), state_->text("err")};
}

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << "status " << outcome.status << "\nstdout:\n"
                << outcome.out << "\nstderr:\n"
                << outcome.err;
}

Words boardtap_words(Words arguments) {
  arguments.insert(arguments.begin(), build_path("boardtap"));
  return arguments;
}

Outcome run_boardtap(const Words& arguments, const Setting& setting) {
  return Job(boardtap_words(arguments), setting).finish();
}

Outcome run_script(const std::string& target, const std::string& script, const Words& more,
                   const Setting& setting) {
  Words arguments = {"run", "-t", target, "-e", script};
  arguments.insert(arguments.end(), more.begin(), more.end());
  return run_boardtap(arguments, setting);
}

testing::Matcher<const Outcome&> Prints(const testing::Matcher<std::string>& out) {
  return testing::AllOf(testing::Field("status", &Outcome::status, 0),
                        testing::Field("stdout", &Outcome::out, out));
}

testing::Matcher<const Outcome&> FailsWith(const std::string& text) {
  return testing::AllOf(testing::Field("status", &Outcome::status, 1),
                        testing::Field("stderr", &Outcome::err, testing::HasSubstr(text)));
}

}  // namespace boardtap::test
