// The relay: does for a serial console what an ssh server does for a network. It runs one command
// on pipes, and carries their bytes over the terminal in packets. Its argument is how many seconds
// of silence end it. It is typed in at a shell, so every byte of it counts.
#include <asm/ioctls.h>
#include <asm/signal.h>
#include <asm/termbits.h>
#include <linux/fcntl.h>
#include <linux/poll.h>
#include <linux/resource.h>
#include <linux/signalfd.h>
#include <linux/wait.h>

#include "arch/freestanding.h"
#include "wire/protocol/packets.h"

namespace boardtap::relay {
namespace {

using arch::call;
using wire::Packets;

// Reads its command as a line, which leaves the rest of its input to that command.
constexpr const char* kShell[] = {"sh", "-c", "read -r c;eval \"$c\"", nullptr};
constexpr int kNiceness = -15;
constexpr int kSmallPipe = 8192;  // What waits there delays the end of a run.
constexpr int kInterruptKey = 3;
constexpr int kKeysToQuit = 3;  // No packet has that key, so a person can get the console back.

// The descriptors that are waited for. The first three are our ends of the command's streams.
enum Slot { kInput, kOutput, kErrors, kSignals, kFromLine, kToLine, kSlots };

struct State {
  pollfd watched[kSlots];
  int child;  // 0 once it has ended.
  int status;
  int keys;
  bool has_sent_end;
  Packets::Ticks now;
  size_t packet_size;
  uint8_t packet[Packets::kMaxPacketLength];
  Packets packets;
};
constinit State state{};

void close_slot(int slot) {
  call(__NR_close, state.watched[slot].fd);
  state.watched[slot].fd = -1;
}

void start_child(char** environment) {
  int ends[3][2];
  for (auto& pipe : ends) call(__NR_pipe2, pipe, O_CLOEXEC);
  call(__NR_fcntl, ends[kOutput][0], F_SETPIPE_SZ, kSmallPipe);
  state.child = static_cast<int>(call(__NR_clone, SIGCHLD));
  if (state.child < 0) call(__NR_exit, 2);
  for (int stream = kInput; stream <= kErrors; stream++) {
    const int theirs = ends[stream][stream != kInput ? 1 : 0];
    state.watched[stream].fd = ends[stream][stream != kInput ? 0 : 1];
    if (state.child == 0) call(__NR_dup3, theirs, stream);
    call(__NR_close, theirs);
  }
  if (state.child != 0) return;
  call(__NR_setsid);  // Nothing that it starts may find the terminal.
  call(__NR_execve, "/bin/sh", kShell, environment);
  call(__NR_exit, 127);
}

void catch_signals() {
  static constexpr uint64_t kCaught = 1 << (SIGCHLD - 1) | 1 << (SIGHUP - 1) | 1 << (SIGINT - 1) |
                                      1 << (SIGTERM - 1) | 1 << (SIGPIPE - 1);
  call(__NR_rt_sigprocmask, SIG_BLOCK, &kCaught, 0, sizeof kCaught);
  state.watched[kSignals].fd = static_cast<int>(call(__NR_signalfd4, -1, &kCaught, sizeof kCaught));
}

void look_at_clock() { state.now = static_cast<Packets::Ticks>(call(__NR_times)); }

void wait_for_work() {
  pollfd* const watched = state.watched;
  if (state.packet_size == 0)
    state.packet_size = state.packets.next_packet(state.packet, state.now);
  // A descriptor that has hung up would wake us whatever it is asked for, so it is hidden.
  const bool wanted[kSlots] = {state.packets.front() != nullptr,
                               state.packets.has_room(),
                               state.packets.has_room(),
                               true,
                               true,
                               state.packet_size != 0};
  pollfd asked[kSlots];
  for (int slot = 0; slot < kSlots; slot++) {
    asked[slot].fd = wanted[slot] ? watched[slot].fd : -1;
    asked[slot].events = slot == kInput || slot == kToLine ? POLLOUT : POLLIN;
    asked[slot].revents = 0;
  }
  long timeout[2] = {0, 100'000'000};
  if (state.packets.rest() > Packets::kTicksPerSecond) timeout[0] = 2;
  call(__NR_ppoll, asked, kSlots, timeout);
  for (int slot = 0; slot < kSlots; slot++) watched[slot].revents = asked[slot].revents;
  look_at_clock();
}

bool is_ready(int slot) { return state.watched[slot].revents != 0; }

void send_packet() {
  call(__NR_write, 1, state.packet, state.packet_size);
  state.packet_size = 0;
}

// Each returns false if the relay must end.
bool read_line() {
  uint8_t bytes[1024];
  const long size = call(__NR_read, 0, bytes, sizeof bytes);
  for (long i = 0; i < size; i++) {
    state.keys = bytes[i] == kInterruptKey ? state.keys + 1 : 0;
    if (state.keys == kKeysToQuit) return false;
    state.packets.take(bytes[i], state.now);
  }
  return size > 0 && !state.packets.heard_quit();
}

bool read_signal() {
  signalfd_siginfo signal;
  signal.ssi_signo = 0;
  call(__NR_read, state.watched[kSignals].fd, &signal, sizeof signal);
  return signal.ssi_signo == SIGCHLD || signal.ssi_signo == SIGPIPE;
}

void feed_child() {
  const Packets::Piece* piece = state.packets.front();
  const int input = state.watched[kInput].fd;
  if (is_ready(kInput)) {
    if (piece->kind == Packets::Kind::End ||
        call(__NR_write, input, piece->bytes, piece->size) < 0) {
      close_slot(kInput);
    }
    state.packets.pop();
  }
  while (state.watched[kInput].fd < 0 && state.packets.front() != nullptr) state.packets.pop();
}

void carry_output() {
  Packets& packets = state.packets;
  for (int slot = kOutput; slot <= kErrors; slot++) {
    if (!is_ready(slot) || !packets.has_room()) continue;
    const long size = call(__NR_read, state.watched[slot].fd, packets.space(), Packets::kPieceSize);
    if (size <= 0) {
      close_slot(slot);
    } else {
      packets.send(slot == kOutput ? Packets::Kind::Bytes : Packets::Kind::Errors, size);
    }
  }
  if (state.watched[kOutput].fd >= 0 || state.watched[kErrors].fd >= 0) return;
  if (state.child != 0 && call(__NR_wait4, state.child, &state.status, WNOHANG) != 0)
    state.child = 0;
  if (state.child != 0 || state.has_sent_end || !packets.has_room()) return;
  const int signal = state.status & 0x7f;
  *packets.space() = static_cast<uint8_t>(signal != 0 ? 128 + signal : state.status >> 8);
  packets.send(Packets::Kind::End, 1);
  state.has_sent_end = true;
}

void carry(Packets::Ticks timeout) {
  state.watched[kToLine].fd = 1;
  look_at_clock();
  state.packets.start(true, state.now);
  state.packets.send(Packets::Kind::Bytes, 0);  // It is repeated until the host knows of us.
  while (state.packets.silence(state.now) < timeout) {
    wait_for_work();
    if (is_ready(kToLine)) send_packet();
    if ((is_ready(kFromLine) && !read_line()) || (is_ready(kSignals) && !read_signal())) break;
    feed_child();
    carry_output();
  }
  state.packets.send_quit();
  state.packet_size = state.packets.next_packet(state.packet, state.now);
  send_packet();
}

}  // namespace

extern "C" void relay_main(char** stack) {
  Packets::Ticks seconds = 0;
  for (const char* digit = stack[2]; digit != nullptr && *digit != '\0'; digit++) {
    seconds = seconds * 10 + static_cast<Packets::Ticks>(*digit - '0');
  }
  termios before;
  termios raw;
  if (seconds == 0 || call(__NR_ioctl, 0, TCGETS, &before) != 0) call(__NR_exit, 2);
  start_child(stack + 4);
  catch_signals();
  call(__NR_setpriority, PRIO_PROCESS, 0, kNiceness);

  call(__NR_ioctl, 0, TCGETS, &raw);
  raw.c_iflag = raw.c_oflag = raw.c_lflag = 0;
  raw.c_cc[VMIN] = 1;
  raw.c_cc[VTIME] = 0;
  call(__NR_ioctl, 0, TCSETSW, &raw);
  carry(seconds * Packets::kTicksPerSecond);
  call(__NR_ioctl, 0, TCSETSF, &before);
  if (state.child != 0) call(__NR_kill, state.child, SIGHUP);
  call(__NR_exit, 0);
}

}  // namespace boardtap::relay
