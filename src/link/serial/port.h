// A serial device of this machine, held for one user of it at a time.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"
#include "link/link.h"
#include "link/terminal.h"

namespace boardtap::link {

// [USER@]DEVICE[,BAUD]
struct SerialAddress {
  std::string device;
  std::string user = "root";
  int baud = 115200;
};

// Of what follows "serial:". Throws Failure.
SerialAddress parse_serial_address(const std::string& text);

// All of it throws Failure.
class Port {
 public:
  // Sets 8 bits, no parity and no flow control. Waits while another program has locked the device.
  Port(const SerialAddress& address, const Options& options);

  int fd() const { return file_.get(); }
  // How long the line takes to carry so many bytes.
  std::chrono::milliseconds time_for(size_t bytes) const;
  void write(std::string_view bytes);
  // What has come, or nothing after `span`.
  std::string read(std::chrono::milliseconds span);

 private:
  SerialAddress address_;
  const Options& options_;
  Fd file_;
  std::optional<TerminalMode> mode_;
};

// Joins our standard streams to the port, until Ctrl-] or the end of the input.
void attach_terminal(Port& port);

}  // namespace boardtap::link
