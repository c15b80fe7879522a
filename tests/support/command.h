// Runs the real boardtap, or any other program, and keeps what it prints.
#pragma once

#include <gmock/gmock.h>

#include <chrono>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

namespace boardtap::test {

using Words = std::vector<std::string>;

struct Setting {
  std::string input;                // Its standard input.
  Words environment;                // NAME=VALUE, added to ours less BOARDTAP_TARGET.
  std::string folder;               // Where it runs, if not here.
  std::chrono::seconds limit{300};  // Guards against a hang: waiting past it throws.
};

struct Outcome {
  int status = 0;  // As a shell gives it: 128 plus the number of a fatal signal.
  std::string out;
  std::string err;
};

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

// A program in a process group of its own, like a shell's job. Destroying this ends it.
class Job {
 public:
  explicit Job(const Words& words, const Setting& setting = {});
  ~Job();

  int pid() const;
  std::string out() const;  // So far.
  // Each throws if the program ends without having printed `text` there.
  void wait_for_out(const std::string& text);
  void wait_for_err(const std::string& text);
  // To the whole group, as the terminal sends Ctrl-C.
  void signal(int number);
  Outcome finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// build/boardtap and `arguments`, for a Job.
Words boardtap_words(Words arguments);
Outcome run_boardtap(const Words& arguments, const Setting& setting = {});
// boardtap run -t TARGET -e SCRIPT MORE...
Outcome run_script(const std::string& target, const std::string& script, const Words& more = {},
                   const Setting& setting = {});

// EXPECT_THAT(outcome, Prints("1\n")): status 0, and a standard output that matches.
testing::Matcher<const Outcome&> Prints(const testing::Matcher<std::string>& out);
// Status 1, and a standard error that holds `text`.
testing::Matcher<const Outcome&> FailsWith(const std::string& text);

}  // namespace boardtap::test
