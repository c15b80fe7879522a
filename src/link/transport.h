// A link whose bytes pass through a child process: ssh, the user's command, the serial pump, or
// the agent itself.
#pragma once

#include <string>
#include <vector>

#include "link/link.h"
#include "link/process.h"

namespace boardtap::link {

class Transport : public Link {
 public:
  // `name` stands for the child in messages.
  Transport(std::string name, const Command& command, Traits traits = {});
  ~Transport() override;

  int from_agent() const override { return output_.reader.get(); }
  int to_agent() const override { return input_.writer.get(); }
  std::string last_words() override;
  Traits traits() const override { return traits_; }

  // The end of the child's standard error, fit to show.
  std::vector<std::string> complaints() const;
  // After the stream ended: complaints(), and how the child ended.
  std::vector<std::string> last_word_lines();

  // The child runs in the background, out of reach of Ctrl-C. If it has asked for the terminal, to
  // prompt for a password, this hands it over. Returns whether the child has it.
  bool lend_terminal();
  // Returns whether the user pressed Ctrl-C while the child had it.
  bool take_terminal_back();

  // There is nothing to wait for when this is destroyed.
  void abandon() { abandoned_ = true; }

 private:
  Command with_streams(Command command) const;

  std::string name_;
  Traits traits_;
  Pipe input_;
  Pipe output_;
  Log errors_;
  Process process_;
  Fd lent_terminal_;
  bool abandoned_ = false;
};

}  // namespace boardtap::link
