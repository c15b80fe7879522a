#include "link/transport.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "link/text.h"

namespace boardtap::link {

using namespace std::chrono_literals;

Transport::Transport(std::string name, const Command& command, Traits traits)
    : name_(std::move(name)), traits_(traits), process_(with_streams(command)) {
  input_.reader.reset();
  output_.writer.reset();
}

Transport::~Transport() {
  take_terminal_back();
  input_.writer.reset();
  output_.reader.reset();
  // The end of its input tells the agent to clean up and go.
  if (!abandoned_) process_.wait_for(5s);
}

Command Transport::with_streams(Command command) const {
  command.input = input_.reader.get();
  command.output = output_.writer.get();
  command.errors = errors_.fd();
  return command;
}

std::vector<std::string> Transport::complaints() const { return last_lines(errors_.text(), 6); }

std::vector<std::string> Transport::last_word_lines() {
  const bool ended = process_.wait_for(2s);
  std::vector<std::string> lines = complaints();
  if (ended) lines.push_back(name_ + " " + process_.ending());
  return lines;
}

std::string Transport::last_words() {
  return fmt::format("{}", fmt::join(last_word_lines(), "\n"));
}

bool Transport::lend_terminal() {
  if (process_.asked_for_terminal()) {
    if (!lent_terminal_) {
      lent_terminal_.reset(::open("/dev/tty", O_RDWR | O_CLOEXEC));
      // If we are in the background ourselves, this stops us until `fg`, as the child would be.
      if (::tcsetpgrp(lent_terminal_.get(), process_.pid()) != 0) lent_terminal_.reset();
    }
    if (lent_terminal_) ::kill(-process_.pid(), SIGCONT);
  }
  return static_cast<bool>(lent_terminal_);
}

bool Transport::take_terminal_back() {
  if (!lent_terminal_) return false;
  const auto previous = std::signal(SIGTTOU, SIG_IGN);
  ::tcsetpgrp(lent_terminal_.get(), ::getpgrp());
  std::signal(SIGTTOU, previous);
  lent_terminal_.reset();
  // Wakes the rest of our pipeline: a pager is stopped if it used the terminal meanwhile.
  ::kill(0, SIGCONT);
  return process_.ended() && process_.status() == 128 + SIGINT;
}

}  // namespace boardtap::link
