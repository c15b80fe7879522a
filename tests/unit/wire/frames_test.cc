#include "wire/protocol/frames.h"

#include <gmock/gmock.h>
#include <sys/socket.h>

#include <random>

#include "base/file.h"
#include "wire/protocol/channel.h"
#include "wire/protocol/packets.h"

namespace boardtap::wire {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// The payloads of `stream` when it arrives in pieces, and then the error that stopped it.
std::vector<std::string> read_stream(std::string_view stream, size_t piece = 1000) {
  FrameReader reader(100);
  std::vector<std::string> found;
  for (size_t start = 0; start < stream.size(); start += piece) {
    reader.feed(stream.substr(start, piece));
    while (true) {
      const auto payload = reader.next();
      if (!payload) {
        found.push_back("error: " + payload.error().message);
        return found;
      }
      if (!payload->has_value()) break;
      found.push_back(payload->value_or(""));
    }
  }
  return found;
}

TEST(Frames, UseTheStandardChecksum) { EXPECT_EQ(crc32("123456789"), 0xcbf43926); }

TEST(Frames, ArriveInPiecesOfAnySize) {
  const std::string stream = greeting() + frame("one") + frame("") + frame("three");
  for (size_t piece = 1; piece <= stream.size(); ++piece) {
    EXPECT_THAT(read_stream(stream, piece), ElementsAre("one", "", "three"));
  }
}

TEST(Frames, ShowEveryFlippedBitWithoutWaitingForMore) {
  const std::string whole = frame("payload");
  for (size_t bit = 0; bit < whole.size() * 8; ++bit) {
    std::string damaged = whole;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ (1 << bit % 8));
    EXPECT_THAT(read_stream(greeting() + damaged), ElementsAre(HasSubstr("damaged"))) << bit;
  }
}

TEST(Frames, OverTheLimitAreRefusedFromTheirHeader) {
  EXPECT_THAT(read_stream(greeting() + frame(std::string(101, 'x')).substr(0, 12)),
              ElementsAre(HasSubstr("over the limit of 100")));
}

TEST(Greeting, OfAnotherVersionNamesBoth) {
  EXPECT_THAT(
      read_stream(greeting(999) + frame("x")),
      ElementsAre("error: the other end speaks protocol version 999, and this one version " +
                  std::to_string(kProtocolVersion)));
}

TEST(Greeting, ThatIsSomethingElseIsQuoted) {
  EXPECT_THAT(read_stream("Segmentation fault\n"), ElementsAre(HasSubstr("'Segmentation fault'")));
  EXPECT_THAT(read_stream(std::string(500, 'x')), ElementsAre(HasSubstr("expected a greeting")));
}

TEST(Frames, CompressedOnesAreSmallerAndHaveTheSameLimit) {
  const std::string text(100, 'a');
  EXPECT_LT(compressed_frame(text).size(), frame(text).size() / 2);
  EXPECT_THAT(read_stream(greeting() + compressed_frame(text) + compressed_frame("") +
                          compressed_frame("b") + compressed_frame(text + "a")),
              ElementsAre(text, "", "b", "error: a compressed frame is malformed"));
}

// One end of a line, with a stream to send and what has come of the other's.
struct LineEnd {
  Packets packets;
  std::string unsent;
  std::string received;
  std::string on_line;  // All that it has written.
  size_t carried = 0;   // How much of that has reached the other end.

  void work(Packets::Ticks now, bool reads) {
    for (const Packets::Piece* piece = nullptr; reads && (piece = packets.front()) != nullptr;
         packets.pop()) {
      received.append(reinterpret_cast<const char*>(piece->bytes), piece->size);
    }
    while (!unsent.empty() && packets.has_room()) {
      const size_t size =
          unsent.copy(reinterpret_cast<char*>(packets.space()), Packets::kPieceSize);
      packets.send(Packets::Kind::Bytes, size);
      unsent.erase(0, size);
    }
    uint8_t packet[Packets::kMaxPacketLength];
    while (const size_t size = packets.next_packet(packet, now)) {
      on_line.append(reinterpret_cast<char*>(packet), size);
    }
  }

  // A tick's worth at 115,200 baud.
  void carry_to(LineEnd& other, Packets::Ticks now, std::mt19937& random, unsigned one_in) {
    for (int i = 0; i < 115 && carried < on_line.size(); i++) {
      const auto byte = static_cast<uint8_t>(on_line[carried++]);
      const auto harm = random() % one_in == 0 ? random() % 3 : 3;
      for (const char c : std::string_view(harm == 0 ? "[ 1.5] a message\r\n" : ""))
        other.packets.take(c, now);
      if (harm != 1) other.packets.take(harm == 2 ? byte ^ (1 << random() % 8) : byte, now);
    }
  }
};

TEST(Packets, CarryBothStreamsWholeOverALineThatDamagesThem) {
  for (const unsigned one_in : {100, 300, 2000, 2001, 2002}) {
    std::mt19937 random(one_in);
    LineEnd ends[2];
    std::string sent[2];
    const Packets::Ticks start = UINT32_MAX - 100;
    for (const int side : {0, 1}) {
      for (int i = 0; i < (side == 0 ? 40'000 : 9'000); i++)
        sent[side] += static_cast<char>(random());
      ends[side].unsent = sent[side];
      ends[side].packets.start(side == 1, start);
    }
    Packets::Ticks spent = 0;
    for (; spent < 20'000 &&
           (ends[1].received.size() < sent[0].size() || ends[0].received.size() < sent[1].size());
         spent++) {
      for (const int side : {0, 1}) {
        // Under the worst damage, the reader also stalls now and then.
        ends[side].work(start + spent, one_in > 300 || spent / 400 % 2 == 0);
        ends[side].carry_to(ends[1 - side], start + spent, random, one_in);
      }
    }
    EXPECT_TRUE(ends[1].received == sent[0] && ends[0].received == sent[1]) << one_in;
    EXPECT_EQ(ends[0].on_line.find_first_of("\r\n\x03\x04\x11\x13\x1a\x1b\x1c"), std::string::npos);
    // The line's own time, in ticks, and then 60% more.
    EXPECT_LT(spent, one_in >= 2000 ? 40'000 / 115 * 16 / 10 : 20'000) << one_in;
  }
}

TEST(Packets, AnEchoIsNotTakenForTheOtherEnd) {
  LineEnd end{.unsent = "hello"};
  end.work(0, true);
  ASSERT_FALSE(end.on_line.empty());
  for (const char byte : end.on_line) EXPECT_FALSE(end.packets.take(byte, 0));
}

TEST(Packets, TheHostFallsSilentSoonAfterTheBoard) {
  LineEnd host{.unsent = "hello"};
  Packets::Ticks now = 0;
  for (; now < 5 * Packets::kTicksPerSecond; now++) host.work(now, true);
  const size_t so_far = host.on_line.size();
  for (; now < 30 * Packets::kTicksPerSecond; now++) host.work(now, true);
  EXPECT_EQ(host.on_line.size(), so_far);
}

TEST(Channel, CarriesMoreThanTheLinkHoldsBothWaysAtOnce) {
  int ends[2];
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
  const Fd owned[] = {Fd(ends[0]), Fd(ends[1])};
  Channel sides[] = {{ends[0], ends[0], kMaxToAgent}, {ends[1], ends[1], kMaxToAgent}};
  const std::string sent[] = {std::string(3 << 20, 'a'), std::string(2 << 20, 'b')};
  std::string received[2];
  for (const int side : {0, 1}) sides[side].send(sent[side]);
  for (int round = 0; round < 10000; ++round) {
    const int side = round % 2;
    sides[side].transfer();
    const auto payload = sides[side].receive();
    ASSERT_TRUE(payload);
    received[side] += payload->value_or("");
  }
  EXPECT_TRUE(received[0] == sent[1]);
  EXPECT_TRUE(received[1] == sent[0]);
}

}  // namespace
}  // namespace boardtap::wire
