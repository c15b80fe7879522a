#include "link/serial/port.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#include "base/failure.h"
#include "link/deploy.h"
#include "link/text.h"
#include "link/wait.h"

namespace boardtap::link {
namespace {

using namespace std::chrono_literals;

constexpr std::pair<int, speed_t> kSpeeds[] = {
    {9600, B9600},       {19200, B19200},     {38400, B38400},     {57600, B57600},
    {115200, B115200},   {230400, B230400},   {460800, B460800},   {500000, B500000},
    {576000, B576000},   {921600, B921600},   {1000000, B1000000}, {1152000, B1152000},
    {1500000, B1500000}, {2000000, B2000000}, {2500000, B2500000}, {3000000, B3000000},
    {3500000, B3500000}, {4000000, B4000000}};

speed_t speed_of(int baud) {
  for (const auto& [number, speed] : kSpeeds) {
    if (number == baud) return speed;
  }
  return B0;
}

Failure not_opened(const std::string& device) {
  const int reason = errno;
  Error error = system_error("cannot open " + printable(device));
  if (reason == EACCES) error.advice = "join the group that owns it, which on Debian is dialout";
  if (reason == ENOENT) error.advice = "check the cable; /dev/serial/by-id lists the USB adapters";
  if (reason == EBUSY) error.advice = "close the terminal program that is using it";
  return Failure(error);
}

}  // namespace

SerialAddress parse_serial_address(const std::string& text) {
  const std::string target = "serial:" + text;
  SerialAddress address{text};
  if (const size_t at = text.find_first_of("@/"); at != std::string::npos && text[at] == '@') {
    address = {text.substr(at + 1), text.substr(0, at)};
    if (address.user.find(':') != std::string::npos) {
      refuse_target("serial:" + address.device, "a password goes in BOARDTAP_PASSWORD");
    }
    if (address.user.empty() || printable(address.user) != address.user) {
      refuse_target(target, "there is no user's name before the '@'");
    }
  }
  if (const size_t comma = address.device.rfind(','); comma != std::string::npos) {
    address.baud = positive_number(address.device.substr(comma + 1), INT_MAX).value_or(0);
    address.device.erase(comma);
    if (speed_of(address.baud) == B0) {
      refuse_target(target, "the speed must be a standard one from 9600 to 4000000, as 115200 is");
    }
  }
  if (address.device.empty()) refuse_target(target, "it names no device");
  return address;
}

Port::Port(const SerialAddress& address, const Options& options)
    : address_(address),
      options_(options),
      file_(::open(address.device.c_str(), O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)) {
  const std::string name = printable(address.device);
  if (!file_) throw not_opened(address.device);
  if (::isatty(fd()) == 0) throw Failure(name + " is not a serial device");
  lock(file_, name, "waiting for another program to release " + name, options);
  mode_.emplace(fd(), [&](termios& mode) {
    ::cfmakeraw(&mode);
    ::cfsetspeed(&mode, speed_of(address.baud));
    mode.c_iflag &= ~static_cast<tcflag_t>(IXOFF | IXANY);
    mode.c_cflag = (mode.c_cflag | CLOCAL | CREAD) & ~static_cast<tcflag_t>(CRTSCTS | CSTOPB);
  });
  ::tcflush(fd(), TCIFLUSH);
}

std::chrono::milliseconds Port::time_for(size_t bytes) const {
  return std::chrono::milliseconds(bytes * 10'000 / static_cast<size_t>(address_.baud));
}

void Port::write(std::string_view bytes) {
  const Deadline deadline(connect_timeout() + time_for(bytes.size()));
  while (!bytes.empty()) {
    const ssize_t put = ::write(fd(), bytes.data(), bytes.size());
    if (put >= 0) {
      bytes.remove_prefix(static_cast<size_t>(put));
    } else if (errno == EAGAIN && !deadline.passed()) {
      await(fd(), POLLOUT, options_);
    } else {
      throw Failure(system_error("cannot write to " + printable(address_.device)));
    }
  }
}

std::string Port::read(std::chrono::milliseconds span) {
  for (const Deadline deadline(span); !await(fd(), POLLIN, options_);) {
    if (deadline.passed()) return "";
  }
  char bytes[4096];
  const ssize_t got = ::read(fd(), bytes, sizeof bytes);
  if (got > 0) return {bytes, static_cast<size_t>(got)};
  if (got < 0 && errno == EAGAIN) return "";
  throw Failure(printable(address_.device) + " has gone", {"check the cable"});
}

void attach_terminal(Port& port) {
  constexpr char kLeavingKey = 0x1d;
  const TerminalMode raw(STDIN_FILENO, [](termios& mode) { ::cfmakeraw(&mode); });
  port.write("\r");
  while (true) {
    pollfd watched[] = {{port.fd(), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    ::poll(watched, 2, -1);
    if (watched[0].revents != 0) value_or_throw(write_all(STDOUT_FILENO, port.read(0ms)));
    if (watched[1].revents == 0) continue;
    char key = 0;
    if (::read(STDIN_FILENO, &key, 1) != 1 || key == kLeavingKey) return;
    port.write({&key, 1});
  }
}

}  // namespace boardtap::link
