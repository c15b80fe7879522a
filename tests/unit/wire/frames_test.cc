#include "wire/frames.h"

#include <gmock/gmock.h>
#include <sys/socket.h>

#include "base/file.h"
#include "wire/channel.h"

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
