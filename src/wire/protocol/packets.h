// One end of a reliable stream over a serial line that drops bytes, changes them, and is shared
// with the kernel's messages. docs/internals/protocol.md describes it.
//
// The relay uses this with no C library, so it takes no heap and starts out as all zeros.
#pragma once

#include <cstddef>
#include <cstdint>

namespace boardtap::wire {

class Packets {
 public:
  static constexpr size_t kPieceSize = 128;  // The best size where 1 byte in 2,000 is damaged.
  static constexpr size_t kMaxBodyLength = 3 + kPieceSize + 4;
  static constexpr size_t kMaxPacketLength = 2 + 2 * kMaxBodyLength;
  using Ticks = uint32_t;  // Hundredths of a second. They may wrap.
  static constexpr Ticks kTicksPerSecond = 100;

  // The first three are pieces of the stream, which arrive once each and in order.
  enum class Kind : uint8_t { Bytes, Errors, End, Poll, Status, Quit };

  struct Piece {
    Kind kind;
    uint8_t size;
    bool has_arrived;
    uint32_t stamp;  // Of the packet that last carried it. 0 if it must be sent.
    uint8_t bytes[kPieceSize];
  };

  void start(bool on_board, Ticks now) {
    on_board_ = on_board;
    heard_at_ = asked_at_ = now;
  }

  bool has_room() const { return static_cast<uint8_t>(next_out_ - first_out_) < kWindow; }
  // Where the bytes of the next piece go, if there is room.
  uint8_t* space() { return out_[next_out_ % kWindow].bytes; }
  void send(Kind kind, size_t size) {
    Piece& piece = out_[next_out_++ % kWindow];
    piece.kind = kind;
    piece.size = static_cast<uint8_t>(size);
    piece.has_arrived = false;
    piece.stamp = 0;
  }
  void send_quit() { owes_quit_ = true; }

  // The next piece from the other end, or null.
  const Piece* front() const {
    const Piece& piece = in_[first_in_ % kWindow];
    return piece.has_arrived ? &piece : nullptr;
  }
  void pop() {
    in_[first_in_++ % kWindow].has_arrived = false;
    owes_status_ = true;
  }
  bool heard_quit() const { return heard_quit_; }
  Ticks silence(Ticks now) const { return now - heard_at_; }

  // Takes a byte from the line. Returns whether it completes a packet.
  bool take(uint8_t byte, Ticks now) {
    if (byte == kOpen || byte == kClose) {
      const size_t size = body_size_;
      body_size_ = 0;
      is_escaped_ = false;
      return byte == kClose && size <= kMaxBodyLength && accept(size, now);
    }
    if (is_escaped_) byte ^= kFlip;
    is_escaped_ = !is_escaped_ && byte == kEscape;
    if (!is_escaped_ && body_size_ <= kMaxBodyLength) body_[body_size_++] = byte;
    return false;
  }

  // Puts the packet that should go next, if any, in `line`. Returns its size.
  size_t next_packet(uint8_t* line, Ticks now) {
    uint8_t body[kMaxBodyLength];
    size_t size = compose(body, now);
    if (size == 0) return 0;
    put_word(body + size, checksum(body, size, on_board_));
    size += 4;
    uint8_t* out = line;
    *out++ = kOpen;
    for (size_t i = 0; i < size; i++) {
      const bool is_special = body[i] < 32 && (kSpecial >> body[i] & 1) != 0;
      if (is_special) *out++ = kEscape;
      *out++ = is_special ? body[i] ^ kFlip : body[i];
    }
    *out++ = kClose;
    return static_cast<size_t>(out - line);
  }

  // How long the caller may wait before it asks for a packet again.
  Ticks rest() const { return first_out_ != next_out_ ? kPollPeriod : kIdlePeriod; }

 private:
  static constexpr uint8_t kWindow = 32;
  static constexpr Ticks kPollPeriod = 10;
  static constexpr Ticks kIdlePeriod = 200;
  static constexpr uint8_t kOpen = 0x1e;
  static constexpr uint8_t kClose = 0x1f;
  static constexpr uint8_t kEscape = 0x10;
  static constexpr uint8_t kFlip = 0x40;
  // Those three, and what a terminal or a shell would act on: ^C ^D ^J ^M ^O ^Q ^S ^Z ^[ and ^\.
  // So packets that reach a prompt, after a reboot say, run nothing.
  static constexpr uint32_t kSpecial = 0xdc0ba418;

  static void put_word(uint8_t* bytes, uint32_t word) {
    for (int i = 0; i < 4; i++) bytes[i] = static_cast<uint8_t>(word >> 8 * i);
  }

  static uint32_t word_at(const uint8_t* bytes) {
    uint32_t word = 0;
    for (int i = 0; i < 4; i++) word |= uint32_t{bytes[i]} << 8 * i;
    return word;
  }

  // CRC-32, from a start that differs with the direction, so that an echo is not believed.
  static uint32_t checksum(const uint8_t* bytes, size_t size, bool from_board) {
    uint32_t crc = from_board ? 0xffffffff : 0xffff0000;
    for (size_t i = 0; i < size; i++) {
      crc ^= bytes[i];
      for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0xedb88320 : 0);
    }
    return ~crc;
  }

  size_t compose(uint8_t* body, Ticks now) {
    if (owes_quit_) {
      owes_quit_ = false;
      body[0] = static_cast<uint8_t>(Kind::Quit);
      return 1;
    }
    if (owes_status_) return compose_status(body);
    for (uint8_t number = first_out_; number != next_out_; number++) {
      Piece& piece = out_[number % kWindow];
      if (piece.has_arrived || piece.stamp != 0) continue;
      piece.stamp = stamp(body, piece.kind, now);
      body[2] = number;
      for (size_t i = 0; i < piece.size; i++) body[3 + i] = piece.bytes[i];
      return 3 + size_t{piece.size};
    }
    // The host keeps quiet once the board does: a key pressed can stop a boot loader.
    const bool may_ask = on_board_ || (first_out_ != next_out_ && silence(now) < 2 * kIdlePeriod);
    if (!may_ask || now - asked_at_ < rest()) return 0;
    stamp(body, Kind::Poll, now);
    return 2;
  }

  uint32_t stamp(uint8_t* body, Kind kind, Ticks now) {
    asked_at_ = now;
    body[0] = static_cast<uint8_t>(kind);
    body[1] = static_cast<uint8_t>(++last_stamp_);
    return last_stamp_;
  }

  size_t compose_status(uint8_t* body) {
    owes_status_ = false;
    uint32_t held = 0;
    for (uint8_t i = 0; i < kWindow; i++) {
      if (in_[(first_in_ + i) % kWindow].has_arrived) held |= uint32_t{1} << i;
    }
    body[0] = static_cast<uint8_t>(Kind::Status);
    body[1] = heard_stamp_;
    body[2] = first_in_;
    put_word(body + 3, held);
    return 7;
  }

  bool accept(size_t size, Ticks now) {
    if (size < 5) return false;
    size -= 4;
    if (word_at(body_ + size) != checksum(body_, size, !on_board_)) return false;
    heard_at_ = now;
    const auto kind = static_cast<Kind>(body_[0]);
    if (kind == Kind::Quit) {
      heard_quit_ = true;
    } else if (kind == Kind::Status) {
      if (size == 7) accept_status(now);
    } else {
      heard_stamp_ = body_[1];
      owes_status_ = true;
      if (kind < Kind::Poll && size >= 3) accept_piece(kind, size - 3);
    }
    return true;
  }

  void accept_piece(Kind kind, size_t size) {
    Piece& piece = in_[body_[2] % kWindow];
    if (static_cast<uint8_t>(body_[2] - first_in_) >= kWindow || piece.has_arrived) return;
    piece.kind = kind;
    piece.size = static_cast<uint8_t>(size);
    piece.has_arrived = true;
    for (size_t i = 0; i < size; i++) piece.bytes[i] = body_[3 + i];
  }

  // A line keeps its order. So what was sent before a packet that arrived, and has not, is lost.
  void accept_status(Ticks now) {
    const uint8_t first = body_[2];
    if (static_cast<uint8_t>(first - first_out_) > static_cast<uint8_t>(next_out_ - first_out_)) {
      return;
    }
    asked_at_ = now;
    first_out_ = first;
    const uint8_t age = static_cast<uint8_t>(last_stamp_ - body_[1]);
    uint32_t held = word_at(body_ + 3);
    for (uint8_t number = first; number != next_out_; number++, held >>= 1) {
      Piece& piece = out_[number % kWindow];
      piece.has_arrived = (held & 1) != 0;
      if (last_stamp_ - piece.stamp >= age) piece.stamp = 0;
    }
  }

  bool on_board_ = false;
  bool owes_status_ = false;
  bool owes_quit_ = false;
  bool heard_quit_ = false;
  bool is_escaped_ = false;
  uint8_t first_out_ = 0;  // Pieces are numbered modulo 256.
  uint8_t next_out_ = 0;
  uint8_t first_in_ = 0;
  uint8_t heard_stamp_ = 0;
  uint32_t last_stamp_ = 0;
  Ticks heard_at_ = 0;
  Ticks asked_at_ = 0;
  size_t body_size_ = 0;
  uint8_t body_[kMaxBodyLength + 1] = {};
  Piece out_[kWindow] = {};
  Piece in_[kWindow] = {};
};

}  // namespace boardtap::wire
