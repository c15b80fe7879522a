// A serial cable for the tests: a pseudo-terminal that is held to a speed, and damages bytes.
//
//   bad_line BAUD ONE_IN SEED DEVICE          leads to a board's console
//   bad_line BAUD ONE_IN SEED -c COMMAND      leads to a terminal on which COMMAND runs
//
// It prints the name of its own device. In each direction, 1 byte in ONE_IN is dropped, has a bit
// flipped or is replaced. 0 means none. SIGUSR1 pulls the cable out, and SIGUSR2 puts it back.
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string_view>

#include "base/clock.h"

namespace boardtap::test {
namespace {

constexpr int64_t kMaxBurstTime = 20 * kMillisecond;
constexpr int kStepMs = 5;

volatile sig_atomic_t is_out = 0;

struct Direction {
  int from;
  int to;
  std::mt19937 random;
  int64_t free_at = 0;  // When the last byte so far will have been sent.

  // Returns false at the end of the input.
  bool carry(int64_t byte_time, unsigned long one_in) {
    const int64_t now = monotonic_ns();
    free_at = std::max(free_at, now - kMaxBurstTime);
    char bytes[4096];
    const int64_t room = std::min<int64_t>((now - free_at) / byte_time, sizeof bytes);
    if (room <= 0) return true;
    const ssize_t got = ::read(from, bytes, static_cast<size_t>(room));
    if (got <= 0) return false;
    free_at += got * byte_time;
    size_t kept = 0;
    for (ssize_t i = 0; i < got; i++) {
      const bool is_hit = one_in != 0 && random() % one_in == 0;
      const auto harm = is_hit ? random() % 3 : 3;
      if (harm == 0) continue;
      const auto change = harm == 1 ? 1U << random() % 8 : harm == 2 ? 1 + random() % 255 : 0;
      bytes[kept++] = static_cast<char>(bytes[i] ^ static_cast<char>(change));
    }
    if (is_out == 0) (void)!::write(to, bytes, kept);  // What finds no room is lost, as in a UART.
    return true;
  }
};

void make_raw(int terminal) {
  termios mode{};
  ::tcgetattr(terminal, &mode);
  ::cfmakeraw(&mode);
  ::tcsetattr(terminal, TCSANOW, &mode);
}

int open_far_end(char** words) {
  int far = -1;
  if (std::string_view(words[0]) != "-c") {
    far = ::open(words[0], O_RDWR | O_NOCTTY);
    make_raw(far);
  } else if (::forkpty(&far, nullptr, nullptr, nullptr) == 0) {
    ::execl("/bin/sh", "sh", "-c", words[1], nullptr);
    ::_exit(127);
  }
  return far;
}

int serve(char** words) {
  const int64_t byte_time = 10 * kSecond / std::max(std::strtol(words[0], nullptr, 10), 1L);
  const unsigned long one_in = std::strtoul(words[1], nullptr, 10);
  const unsigned long seed = std::strtoul(words[2], nullptr, 10);
  const int far = open_far_end(words + 3);
  int near = -1;
  int device = -1;  // It stays open, so that its users can come and go.
  if (far < 0 || ::openpty(&near, &device, nullptr, nullptr, nullptr) != 0) {
    std::perror("bad_line");
    return 1;
  }
  make_raw(device);
  for (const int fd : {near, far}) ::fcntl(fd, F_SETFL, O_NONBLOCK);
  for (const int number : {SIGUSR1, SIGUSR2}) {
    std::signal(number, [](int which) { is_out = which == SIGUSR1 ? 1 : 0; });
  }
  std::printf("%s\n", ::ttyname(device));
  std::fflush(stdout);

  Direction ways[] = {{near, far, std::mt19937(seed)}, {far, near, std::mt19937(~seed)}};
  while (true) {
    pollfd watched[] = {{near, POLLIN, 0}, {far, POLLIN, 0}};
    if (::poll(watched, 2, -1) <= 0) continue;
    for (size_t i = 0; i < 2; i++) {
      if (watched[i].revents != 0 && !ways[i].carry(byte_time, one_in)) return 0;
    }
    ::poll(nullptr, 0, kStepMs);
  }
}

}  // namespace
}  // namespace boardtap::test

int main(int argc, char** argv) {
  if (argc >= 5) return boardtap::test::serve(argv + 1);
  std::fputs("usage: bad_line BAUD ONE_IN SEED DEVICE | -c COMMAND\n", stderr);
  return 2;
}
