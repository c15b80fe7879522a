#include "wire/protocol/channel.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

namespace boardtap::wire {
namespace {

constexpr size_t kBlockSize = 65536;

bool must_wait() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Channel::Channel(int input, int output, uint32_t max_payload_in)
    : input_(input),
      output_(output),
      input_flags_(::fcntl(input, F_GETFL)),
      output_flags_(::fcntl(output, F_GETFL)),
      reader_(max_payload_in) {
  ::fcntl(input_, F_SETFL, input_flags_ | O_NONBLOCK);
  ::fcntl(output_, F_SETFL, output_flags_ | O_NONBLOCK);
}

Channel::~Channel() {
  ::fcntl(input_, F_SETFL, input_flags_);
  ::fcntl(output_, F_SETFL, output_flags_);
}

void Channel::send(std::string_view payload) {
  if (output_failed_) return;
  outgoing_.erase(0, written_);
  written_ = 0;
  outgoing_ +=
      compresses_ || reader_.has_met_compression() ? compressed_frame(payload) : frame(payload);
}

std::array<pollfd, 2> Channel::watched() const {
  return {{{input_ended_ ? -1 : input_, POLLIN, 0}, {backlog() == 0 ? -1 : output_, POLLOUT, 0}}};
}

void Channel::write_some() {
  if (backlog() == 0) return;
  const ssize_t put = ::write(output_, outgoing_.data() + written_, backlog());
  if (put > 0) {
    written_ += static_cast<size_t>(put);
  } else if (put == 0 || !must_wait()) {
    output_failed_ = true;
    written_ = outgoing_.size();
  }
  if (backlog() == 0) {
    outgoing_.clear();
    written_ = 0;
  }
}

void Channel::transfer() {
  write_some();
  if (input_ended_) return;
  char block[kBlockSize];
  const ssize_t got = ::read(input_, block, sizeof block);
  if (got > 0) {
    reader_.feed({block, static_cast<size_t>(got)});
  } else if (got == 0 || !must_wait()) {
    input_ended_ = true;
  }
}

}  // namespace boardtap::wire
