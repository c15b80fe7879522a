// A running tests/tools/bad_line.
#pragma once

#include <csignal>
#include <string>

#include "link/serial/port.h"
#include "link/wait.h"
#include "support/command.h"
#include "support/paths.h"

namespace boardtap::test {

class SerialLine {
 public:
  // `words` are BAUD, ONE_IN, SEED, and then the far end.
  explicit SerialLine(Words words) : job_(with_program(std::move(words)), {.limit = kLife}) {
    job_.wait_for_out("\n");
    device_ = job_.out().substr(0, job_.out().size() - 1);
  }

  const std::string& device() const { return device_; }
  std::string target(const std::string& user = "") const {
    return "serial:" + (user.empty() ? "" : user + "@") + device_ + ",115200";
  }
  void pull_out() { job_.signal(SIGUSR1); }
  void put_back() { job_.signal(SIGUSR2); }

  // Types at the console as a person would, and returns what comes up to `awaited`.
  std::string type(const std::string& keys, const std::string& awaited) const {
    const link::Deadline deadline(std::chrono::minutes(2));
    const link::Options options;
    link::Port port({device_}, options);
    port.write(keys);
    std::string text;
    while (text.find(awaited) == std::string::npos && !deadline.passed()) {
      text += port.read(std::chrono::seconds(1));
    }
    return text;
  }

 private:
  static constexpr std::chrono::seconds kLife{3600};

  static Words with_program(Words words) {
    words.insert(words.begin(), build_path("tests/bad_line"));
    return words;
  }

  Job job_;
  std::string device_;
};

}  // namespace boardtap::test
