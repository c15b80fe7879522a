// The shell on a board's console, typed at as a person would, over a line that damages bytes.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/failure.h"
#include "link/password.h"
#include "link/serial/port.h"
#include "wire/protocol/packets.h"

namespace boardtap::link {

// Any exchange may fail. After one has, find() makes sure of the prompt again.
class ConsoleShell {
 public:
  // `board` is the target's name in messages.
  ConsoleShell(Port& port, std::string user, Password& password, std::string board,
               std::chrono::seconds timeout, const Options& options);

  enum class Heard { Wanted, Ending, Relay, Prompt, Login, PasswordPrompt, Silence };

  // Returns at a prompt, having logged in if the console asked for that. Throws Failure.
  void find();
  // The line that a short and harmless command prints, which may have been damaged.
  std::optional<std::string> ask(const std::string& command);
  // Has sh run `code` if it arrives whole, else ends it with status 1. It must have no single
  // quote. If it ends with status 0, a login that find() made is ended too.
  void launch(const std::string& code);
  // Types a line for the code that is running.
  void type(const std::string& line);
  // Listens for one of `wanted`, or else for the end of that code.
  Heard await(const std::vector<std::string>& wanted = {});
  // After Heard::Wanted, the text that it was. After Heard::Ending, the code's status.
  const std::string& answer() const { return answer_; }
  // Ends what is running, and logs out if find() logged in.
  void leave() noexcept;

  // Gives the board its time again.
  void note_progress();
  // The program that the board checks text with, and what that prints for `text`.
  std::string hasher() const { return has_md5_ ? "md5sum" : "sha256sum"; }
  std::string hash_of(std::string_view text) const;
  Failure failure(const std::string& message, std::vector<std::string> advice) const;

 private:
  std::chrono::milliseconds usual_quiet() const;
  void send(const std::string& keys);
  std::string new_marker();
  std::optional<Heard> recognise(const std::string& text, const std::vector<std::string>& wanted);
  void give_name();
  void give_password(bool follows_name);
  bool checks_text();

  Port& port_;
  std::string user_;
  Password& password_;
  std::string board_;
  std::chrono::seconds timeout_;
  const Options& options_;
  std::chrono::steady_clock::time_point give_up_at_;
  std::chrono::milliseconds quiet_{};  // How long a silence must be to count as no answer.
  std::chrono::milliseconds longest_pause_{};
  std::chrono::milliseconds sending_time_{};
  std::string heard_;   // Since the last keys.
  std::string recent_;  // For messages.
  std::string marker_;
  std::string echo_end_;
  std::string answer_;
  Heard last_ = Heard::Silence;
  wire::Packets packets_;
  unsigned markers_;
  int refusals_ = 0;
  int failed_checks_ = 0;
  bool has_md5_ = true;
  bool was_found_ = false;
  bool has_shell_ = false;
  bool logged_in_ = false;
};

}  // namespace boardtap::link
