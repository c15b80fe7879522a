#include "link/serial/pump.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <optional>
#include <string>

#include "base/clock.h"
#include "base/file.h"
#include "link/text.h"
#include "link/wait.h"
#include "wire/protocol/packets.h"

namespace boardtap::link {
namespace {

using namespace std::chrono_literals;
using wire::Packets;

constexpr int kFailed = 255;      // As ssh has it.
constexpr int kSmallPipe = 8192;  // So that a progress bar shows what has really left.
constexpr int kRestMs = 50;
constexpr int kQuitTries = 4;
constexpr size_t kMaxText = 4096;

volatile sig_atomic_t signalled = 0;

Packets::Ticks now() {
  return static_cast<Packets::Ticks>(monotonic_ns() / (kSecond / Packets::kTicksPerSecond));
}

class Pump {
 public:
  Pump(int line, std::chrono::seconds timeout) : line_(line), timeout_(timeout) {
    packets_.start(false, now());
  }

  int run() {
    while (!status_ && signalled == 0 && !packets_.heard_quit() && !(last_ && last_->passed())) {
      if (!turn()) return complain("the serial device has disappeared");
      if (packets_.silence(now()) >= timeout_.count() * Packets::kTicksPerSecond) {
        for (const std::string& line : last_lines(text_, 6)) complain("it printed: " + line);
        return complain(fmt::format(
            "nothing came for {} s: the board has hung or restarted, or the cable is unplugged",
            timeout_.count()));
      }
    }
    if (packets_.heard_quit()) return complain("the serial relay was stopped on the board");
    quit();
    return status_.value_or(kFailed);
  }

 private:
  static int complain(const std::string& text) {
    (void)write_all(STDERR_FILENO, text + "\n");
    return kFailed;
  }

  void quit() {
    is_quitting_ = true;
    for (int tries = 0; tries < kQuitTries && !packets_.heard_quit(); tries++) {
      packets_.send_quit();
      for (const Deadline deadline(500ms); !packets_.heard_quit() && !deadline.passed();) {
        if (!turn()) return;
      }
    }
    // Erases the packets that may have reached the prompt.
    if (!packets_.heard_quit()) (void)!::write(line_, "\x15", 1);
  }

  // Returns false if the device has failed.
  bool turn() {
    if (outgoing_.empty()) {
      uint8_t packet[Packets::kMaxPacketLength];
      outgoing_.assign(reinterpret_cast<char*>(packet), packets_.next_packet(packet, now()));
    }
    const bool reads = !input_ended_ && !is_quitting_ && packets_.has_room();
    const short to_line = outgoing_.empty() ? 0 : POLLOUT;
    const short to_output = packets_.front() != nullptr ? POLLOUT : 0;
    pollfd watched[] = {{line_, static_cast<short>(POLLIN | to_line), 0},
                        {reads ? STDIN_FILENO : -1, POLLIN, 0},
                        {last_ || is_quitting_ ? -1 : STDOUT_FILENO, to_output, 0}};
    ::poll(watched, 3, kRestMs);
    if ((watched[0].revents & POLLOUT) != 0) {
      outgoing_.erase(0, std::max<ssize_t>(::write(line_, outgoing_.data(), outgoing_.size()), 0));
    }
    if (watched[1].revents != 0) read_input();
    // With no one to read its output, the command has a moment in which to end by itself.
    if ((watched[2].revents & (POLLERR | POLLHUP)) != 0) last_.emplace(2s);
    if ((watched[2].revents & POLLOUT) != 0) deliver();
    while (last_ && packets_.front() != nullptr) deliver();
    return (watched[0].revents & ~POLLOUT) == 0 || read_line();
  }

  void read_input() {
    const ssize_t got = ::read(STDIN_FILENO, packets_.space(), Packets::kPieceSize);
    input_ended_ = got <= 0;
    packets_.send(input_ended_ ? Packets::Kind::End : Packets::Kind::Bytes,
                  std::max<ssize_t>(got, 0));
  }

  void deliver() {
    const Packets::Piece& piece = *packets_.front();
    const std::string_view bytes(reinterpret_cast<const char*>(piece.bytes), piece.size);
    if (piece.kind == Packets::Kind::End) {
      status_ = piece.bytes[0];
    } else {
      (void)write_all(piece.kind == Packets::Kind::Errors ? STDERR_FILENO : STDOUT_FILENO, bytes);
    }
    packets_.pop();
  }

  bool read_line() {
    char bytes[4096];
    const ssize_t got = ::read(line_, bytes, sizeof bytes);
    for (ssize_t i = 0; i < got; i++) {
      text_ += bytes[i];
      if (packets_.take(static_cast<uint8_t>(bytes[i]), now())) text_.clear();
    }
    if (text_.size() > kMaxText) text_.erase(0, text_.size() - kMaxText);
    return got > 0 || (got < 0 && (errno == EAGAIN || errno == EINTR));
  }

  int line_;
  std::chrono::seconds timeout_;
  Packets packets_;
  std::string outgoing_;
  std::string text_;  // Since the last packet: the kernel's last words, if it has died.
  std::optional<int> status_;
  std::optional<Deadline> last_;
  bool input_ended_ = false;
  bool is_quitting_ = false;
};

}  // namespace

int pump(int line, std::chrono::seconds timeout) {
  for (const int number : {SIGHUP, SIGINT, SIGTERM})
    std::signal(number, [](int) { signalled = 1; });
  std::signal(SIGPIPE, SIG_IGN);
  ::fcntl(STDIN_FILENO, F_SETPIPE_SZ, kSmallPipe);
  return Pump(line, timeout).run();
}

}  // namespace boardtap::link
