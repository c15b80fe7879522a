#include "client/connection.h"

#include <gmock/gmock.h>
#include <sys/socket.h>

#include <array>

#include "base/failure.h"
#include "base/file.h"
#include "wire/protocol/symbol_text.h"

namespace boardtap::client {
namespace {

using testing::ElementsAre;

std::array<Fd, 2> socket_pair() {
  int ends[2] = {-1, -1};
  ::socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  return {Fd(ends[0]), Fd(ends[1])};
}

// Its agent has said `messages`, and will say no more.
class Client final : public Connection, public RunHandler, public Symbolizer {
 public:
  explicit Client(const std::vector<wire::ToHost>& messages, std::array<Fd, 2> ends = socket_pair())
      : Connection({ends[0].get(), ends[0].get(), "it", "it", 10 * kSecond}),
        ends_(std::move(ends)) {
    std::string bytes = wire::greeting();
    for (const wire::ToHost& message : messages) bytes += wire::frame(encode_message(message));
    value_or_throw(write_all(ends_[1].get(), bytes));
    ::shutdown(ends_[1].get(), SHUT_WR);
  }
  ~Client() override { disconnect(); }

  std::vector<wire::ToAgent> sent() {
    wire::Channel channel(ends_[1].get(), -1, wire::kMaxToAgent);
    channel.transfer();
    std::vector<wire::ToAgent> messages;
    while (const auto payload = value_or_throw(channel.receive())) {
      messages.push_back(value_or_throw(wire::decode_to_agent(*payload)));
    }
    return messages;
  }

  std::vector<std::string> handled;

 private:
  void after_wait(bool /*heard*/) override {}
  Error why_ended(const std::list<wire::ToHost>& /*unread*/) override { return {"ended"}; }
  void on(const wire::Output& output) override { handled.push_back(output.bytes); }
  void on(const wire::NextFile& /*request*/) override { handled.emplace_back("next"); }
  void on(const wire::Notice& notice) override { handled.push_back(notice.message); }
  void on(const wire::Progress& /*progress*/) override {}
  void on(const wire::Live& /*live*/) override { handled.emplace_back("live"); }
  void on(const wire::Recorded& /*part*/) override {}
  void on(const wire::AskToSymbolize& /*request*/) override { handled.emplace_back("symbolize"); }
  wire::Symbol answer(const wire::AskSymbol& /*question*/) override { return {"named"}; }
  wire::KernelFrameInfo answer(const wire::AskKernelFrame& /*question*/) override { return {}; }
  wire::UnwindPage answer(const wire::AskUnwindTable& /*question*/) override { return {}; }

  std::array<Fd, 2> ends_;
};

TEST(Connection, PassesOnARunAndAnswersItsQuestions) {
  Client client({wire::Facts{arch::Cpu::Arm}, wire::Live{}, wire::Output{.bytes = "a"},
                 wire::KeepAlive{}, wire::NextFile{}, wire::AskSymbol{16, 8},
                 wire::AskSymbol{16, 0}, wire::AskUnwindTable{}, wire::Ending{},
                 wire::AskToSymbolize{}, wire::Done{wire::Outcome::Succeeded}});
  ASSERT_TRUE(client.facts(false));
  EXPECT_EQ(value_or_throw(client.follow(client, client)), wire::Outcome::Succeeded);
  EXPECT_THAT(client.handled, ElementsAre("live", "a", "next", "symbolize"));
  const std::vector<wire::ToAgent> sent = client.sent();
  ASSERT_EQ(sent.size(), 5);
  EXPECT_EQ(std::get<wire::Symbol>(sent[1]).text, "named");
  EXPECT_EQ(std::get<wire::Symbol>(sent[2]).error, wire::kNoKernelAddresses);
  EXPECT_TRUE(std::holds_alternative<wire::UnwindPage>(sent[3]));
  EXPECT_TRUE(std::holds_alternative<wire::Symbolized>(sent[4]));
}

TEST(Connection, RefusesWhatTheRunDidNotAskFor) {
  for (const wire::ToHost& message :
       std::vector<wire::ToHost>{wire::AskInput{}, wire::Recorded{}, wire::Stored{}}) {
    Client client({message});
    ASSERT_TRUE(client.start({}));
    EXPECT_EQ(client.follow(client, client).error().message, "it sent an unexpected message");
  }
  Client client({wire::Live{}});
  EXPECT_EQ(client.follow(client, client).error().message, "ended");
}

TEST(Connection, OnlyTheLastChunkOfAFileIsAnswered) {
  Client client({wire::Stored{}, wire::Refusal{"full"}});
  EXPECT_EQ(value_or_throw(client.push({"a", 0, "x", false})), std::nullopt);
  EXPECT_EQ(value_or_throw(client.push({"a", 0, "y", true})), std::nullopt);
  EXPECT_EQ(value_or_throw(client.push({"b", 0, "z", false})), "full");
}

TEST(Silence, AsksOnceAndALeapOfTheClockCountsForOneWait) {
  Silence silence(60 * kSecond);
  silence.add(9 * kSecond);
  EXPECT_FALSE(silence.take_ping());
  silence.add(3600 * kSecond);
  EXPECT_TRUE(silence.take_ping());
  silence.add(3600 * kSecond);
  EXPECT_FALSE(silence.take_ping());
  EXPECT_EQ(silence.length(), 11 * kSecond);
}

}  // namespace
}  // namespace boardtap::client
