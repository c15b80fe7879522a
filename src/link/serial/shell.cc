#include "link/serial/shell.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <random>
#include <utility>

#include "link/text.h"
#include "link/upload.h"
#include "link/wait.h"

namespace boardtap::link {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Heard = ConsoleShell::Heard;

// Ctrl-Q undoes a byte that was damaged into Ctrl-S. Ctrl-U erases what was left half typed.
constexpr const char* kFreshLine = "\x11\x15\r";
constexpr const char* kInterrupts = "\x11\x03\x03\x03";  // It takes three to end a relay.
constexpr auto kFirstQuiet = 2000ms;
constexpr auto kLoginTime = 6000ms;  // A refusal comes only after some seconds.
constexpr auto kMaxTypingTime = 20s;
constexpr const char* kWordsOfChange[] = {"new ",   "old ",     "current", "retype",
                                          "repeat", "re-enter", "create",  "confirm"};
constexpr size_t kEchoEnd = 3;
constexpr size_t kMaxKept = 8192;
constexpr int kMaxRefusals = 2;  // The first may be the line's fault.
constexpr int kMaxFailedChecks = 8;

// The length of "[   12.345678] TEXT\n" or of an escape sequence at the start of `text`, or 0.
size_t noise_length(std::string_view text) {
  if (text.starts_with("\033[")) return text.find_first_not_of("0123456789;?", 2) + 1;
  if (!text.starts_with('[')) return 0;
  const size_t close = text.find_first_not_of(" 0123456789.", 1);
  const bool is_time =
      close != std::string_view::npos && text[close] == ']' && text.find('.') < close;
  return is_time ? text.find('\n') + 1 : 0;
}

std::string without_noise(std::string_view text) {
  std::string clean;
  while (!text.empty()) {
    const size_t noise = noise_length(text);
    if (noise == 0 && text.front() != '\r') clean += text.front();
    text.remove_prefix(std::max<size_t>(noise, 1));
  }
  return clean;
}

// What the cursor stands after, in lower case.
std::string last_line(const std::string& text) {
  std::string line = text.substr(text.rfind('\n') + 1);
  line.erase(line.find_last_not_of(' ') + 1);
  for (char& c : line) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return line;
}

bool asks_for_change(const std::string& line) {
  return std::ranges::any_of(kWordsOfChange,
                             [&](const char* word) { return line.find(word) != line.npos; });
}

Heard prompt_in(const std::string& text) {
  const std::string line = last_line(text);
  if (line.ends_with("login:") && !line.ends_with("last login:")) return Heard::Login;
  if (line.ends_with("password:")) return Heard::PasswordPrompt;
  const bool is_prompt = !line.empty() && std::string_view("#$>%").find(line.back()) != line.npos;
  return is_prompt ? Heard::Prompt : Heard::Silence;
}

void keep(std::string& text, const std::string& more) {
  text += more;
  if (text.size() > kMaxKept) text.erase(0, text.size() - kMaxKept);
}

// How long the board has said nothing but noise. A kernel message counts as text until its line
// ends, and the text is then as short, and as old, as before it.
class Lull {
 public:
  void note(size_t text_length) {
    reached_.erase(reached_.upper_bound(text_length), reached_.end());
    reached_.try_emplace(text_length, Clock::now());
  }
  std::chrono::milliseconds left_of(std::chrono::milliseconds span) const {
    const auto left = reached_.rbegin()->second + span - Clock::now();
    return std::max(0ms, std::chrono::duration_cast<std::chrono::milliseconds>(left));
  }

 private:
  std::map<size_t, Clock::time_point> reached_{{0, Clock::now()}};
};

}  // namespace

ConsoleShell::ConsoleShell(Port& port, std::string user, Password& password, std::string board,
                           std::chrono::seconds timeout, const Options& options)
    : port_(port),
      user_(std::move(user)),
      password_(password),
      board_(std::move(board)),
      timeout_(timeout),
      options_(options),
      markers_(std::random_device()()) {
  note_progress();
}

// A board that has been slow to answer gets longer.
std::chrono::milliseconds ConsoleShell::usual_quiet() const {
  return std::max(kFirstQuiet,
                  std::min<std::chrono::milliseconds>(4 * longest_pause_, timeout_ / 3));
}

void ConsoleShell::note_progress() {
  give_up_at_ = Clock::now() + timeout_;
  quiet_ = usual_quiet();
}

std::string ConsoleShell::hash_of(std::string_view text) const {
  return has_md5_ ? md5_of(text) : sha256_of(text);
}

Failure ConsoleShell::failure(const std::string& message, std::vector<std::string> advice) const {
  std::vector<std::string> notes = last_lines(password_.hidden_in(recent_), 3);
  for (std::string& line : notes) line.insert(0, "it printed: ");
  notes.insert(notes.end(), advice.begin(), advice.end());
  return Failure(message, notes);
}

void ConsoleShell::send(const std::string& keys) {
  heard_.clear();
  // Its last few characters, which a line editor is unlikely to split.
  const size_t end = keys.find_last_not_of("\r\n") + 1;
  echo_end_ = marker_.empty() || end < kEchoEnd ? "" : keys.substr(end - kEchoEnd, kEchoEnd);
  sending_time_ = port_.time_for(keys.size());
  port_.write(keys);
}

void ConsoleShell::type(const std::string& line) {
  send((last_ == Heard::Silence ? "\x11" : "") + line + "\n");
}

// As it is typed, it has a backslash that the shell drops. So its echo is not taken for it.
std::string ConsoleShell::new_marker() {
  const std::string digits = std::to_string(++markers_ % 9000 + 1000);
  marker_ = digits + ":";
  return digits + "\\:";
}

std::optional<Heard> ConsoleShell::recognise(const std::string& text,
                                             const std::vector<std::string>& wanted) {
  const size_t start = marker_.empty() ? std::string::npos : text.find(marker_);
  if (const size_t end = text.find('\n', start); end != std::string::npos) {
    answer_ = text.substr(start + marker_.size(), end - start - marker_.size());
    return Heard::Ending;
  }
  for (const std::string& each : wanted) {
    if (text.find(each) == std::string::npos) continue;
    answer_ = each;
    return Heard::Wanted;
  }
  return std::nullopt;
}

Heard ConsoleShell::await(const std::vector<std::string>& wanted) {
  // While an answer is due, what looks like a prompt may be a piece of the echo.
  const auto settling = marker_.empty() ? 0ms : quiet_ / 4;
  Heard prompt = Heard::Silence;
  Lull lull;
  // A board that never stops printing must not keep us here.
  for (const Deadline limit(4 * quiet_ + 2 * sending_time_); !limit.passed();) {
    if (Clock::now() > give_up_at_) {
      throw failure(fmt::format("no answer from a shell on {} in {} s", board_, timeout_.count()),
                    {"check the cable and the speed, that the board has booted to a login or a "
                     "prompt, and that no other program is reading the device",
                     "BOARDTAP_CONNECT_TIMEOUT=SECONDS raises the timeout, for a slow board"});
    }
    const auto asked_at = Clock::now();
    const std::string more =
        port_.read(lull.left_of(prompt != Heard::Silence ? settling : quiet_ + sending_time_));
    if (more.empty()) break;
    if (!marker_.empty()) {
      longest_pause_ =
          std::max(longest_pause_,
                   std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - asked_at));
    }
    keep(heard_, more);
    keep(recent_, more);
    for (const char byte : more) {
      if (packets_.take(static_cast<uint8_t>(byte), 0)) return last_ = Heard::Relay;
    }
    const std::string text = without_noise(heard_);
    if (const auto found = recognise(text, wanted)) return last_ = *found;
    lull.note(text.size());
    prompt = prompt_in(text);
    // One that comes before the echo is an old one.
    if (prompt == Heard::Prompt && text.find('\n', text.find(echo_end_)) == text.npos)
      prompt = Heard::Silence;
  }
  if (prompt == Heard::Silence || !marker_.empty())
    quiet_ = std::max(quiet_, std::min<std::chrono::milliseconds>(2 * quiet_, timeout_ / 3));
  return last_ = prompt;
}

std::optional<std::string> ConsoleShell::ask(const std::string& command) {
  // A byte that is damaged into '>' can make no file in /proc. A space keeps it out of the history.
  send(fmt::format(" echo {}$(cd /proc;{})\r", new_marker(), command));
  return await() == Heard::Ending ? std::optional(answer_) : std::nullopt;
}

// A Ctrl-C that comes just as a relay ends keeps the shell from logging out. The variable stays, so
// the next run, which finds that login and takes it for the user's, logs it out all the same.
void ConsoleShell::launch(const std::string& code) {
  send(fmt::format(
      " {}(cd /proc;c='{}';[ \"$(printf %s \"$c\"|{})\" = '{}  -' ]&&exec sh -c "
      "\"$c\")&&${{boardtap_end-:}};echo {}$?\r",
      logged_in_ ? "boardtap_end=exit;" : "", code, hasher(), hash_of(code), new_marker()));
}

void ConsoleShell::give_name() {
  if (heard_.find("incorrect") != std::string::npos && logged_in_ && ++refusals_ == kMaxRefusals) {
    logged_in_ = false;
    throw failure(fmt::format("{} refused the login of {}", board_, user_),
                  {"name the user as serial:USER@DEVICE, and check the password"});
  }
  has_shell_ = false;
  logged_in_ = true;
  quiet_ = std::max(quiet_, kLoginTime);
  send("\x15" + user_ + "\r");
}

// The password goes only to a prompt that we have brought about.
void ConsoleShell::give_password(bool follows_name) {
  if (asks_for_change(last_line(without_noise(heard_)))) {
    logged_in_ = false;
    throw failure(fmt::format("{} is asking for a password to be changed", board_),
                  {"log in once with a terminal program, and change it"});
  }
  std::optional<std::string> password = "";
  if (follows_name) {
    const auto asked_at = Clock::now();
    password = password_.get(fmt::format("Password for {} on {}: ", user_, board_), options_);
    const auto spent = Clock::now() - asked_at;
    give_up_at_ += spent;
    // The board may have given up, and would take it for a name. It is given at the next login.
    const bool has_moved_on =
        without_noise(port_.read(0ms)).find_first_not_of(" \n") != std::string::npos;
    if (password && (spent > kMaxTypingTime || has_moved_on)) {
      password = "";
      refusals_--;
    }
  }
  quiet_ = std::max(quiet_, kLoginTime);
  send(password.value_or("") + "\r");
  if (password) return;
  logged_in_ = false;
  throw Failure(fmt::format("{} asks for the password of {}", board_, user_),
                {"put it in BOARDTAP_PASSWORD, or run this at a terminal"});
}

bool ConsoleShell::checks_text() {
  const auto wants_more = [this] { return last_line(without_noise(heard_)).ends_with('>'); };
  const bool was_at_prompt = last_ == Heard::Prompt && !wants_more();
  const std::optional<std::string> sum = ask("echo|" + hasher());
  if (!sum) {
    // Damage has left a bracket or a quote open, and only Ctrl-C gets a shell out of that.
    if (last_ == Heard::Prompt && wants_more() && (was_at_prompt || logged_in_)) has_shell_ = true;
    return false;
  }
  has_shell_ = true;
  if (sum->starts_with(hash_of("\n"))) return true;
  has_md5_ = !has_md5_;
  if (++failed_checks_ < kMaxFailedChecks) return false;
  throw failure(board_ + " has no md5sum or sha256sum command",
                {"BusyBox has both: enable one, or put it in the login's PATH"});
}

void ConsoleShell::find() {
  bool follows_name = false;
  // Ctrl-C would end whatever has the console, so it is only for what boardtap has started.
  const auto prod = [this] {
    marker_.clear();
    if (has_shell_ || last_ == Heard::Relay) {
      send(kInterrupts);
      while (port_.read(100ms).find('\n') != std::string::npos && Clock::now() < give_up_at_) {
      }
    }
    send(kFreshLine);
    await();
  };
  for (prod();;) {
    const Heard heard = last_;
    marker_.clear();
    if (heard == Heard::Login) {
      give_name();
      await();
    } else if (heard == Heard::PasswordPrompt) {
      give_password(follows_name);
      await();
    } else if (heard != Heard::Relay && checks_text()) {
      failed_checks_ = 0;
      if (!std::exchange(was_found_, true)) note_progress();
      return;
    } else if (last_ != Heard::Login && last_ != Heard::PasswordPrompt) {
      prod();
    }
    follows_name = heard == Heard::Login;
  }
}

void ConsoleShell::leave() noexcept {
  if (!has_shell_ && !logged_in_) return;
  // Not through the port, which an interrupt would stop. A signal drops the keys that follow it.
  (void)write_all(port_.fd(), kInterrupts);
  ::usleep(300'000);
  (void)write_all(port_.fd(), logged_in_ ? "\x15 exit\r" : "\x15");
  ::usleep(100'000);
}

}  // namespace boardtap::link
