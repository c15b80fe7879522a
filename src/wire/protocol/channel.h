// Frames in both directions over a pair of descriptors, without ever blocking.
//
// A side that waits for anything polls watched() and calls transfer(), so it goes on reading while
// it cannot write. That is why two sides that write at once do not deadlock.
#pragma once

#include <poll.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "wire/protocol/frames.h"

namespace boardtap::wire {

class Channel {
 public:
  // Makes the descriptors non-blocking for its lifetime, and queues the greeting.
  Channel(int input, int output, uint32_t max_payload_in);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // Compresses the frames from here on, which has the other side do so too.
  void start_compressing() { compresses_ = true; }
  // Queues a frame. The caller bounds the queue, by waiting for backlog() to fall.
  void send(std::string_view payload);
  size_t backlog() const { return outgoing_.size() - written_; }

  std::array<pollfd, 2> watched() const;
  void write_some();
  // Writes what it can and reads one block. Call receive() until it is empty before the next.
  void transfer();
  Result<std::optional<std::string>> receive() { return reader_.next(); }

  bool input_ended() const { return input_ended_; }
  bool output_failed() const { return output_failed_; }

 private:
  int input_;
  int output_;
  int input_flags_;
  int output_flags_;
  FrameReader reader_;
  std::string outgoing_ = greeting();
  size_t written_ = 0;
  bool compresses_ = false;
  bool input_ended_ = false;
  bool output_failed_ = false;
};

}  // namespace boardtap::wire
