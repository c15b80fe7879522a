#include "agent/host/host.h"

#include <gmock/gmock.h>
#include <sys/socket.h>

#include "agent/core/liveness.h"
#include "agent/core/overload.h"
#include "base/clock.h"

namespace boardtap::agent {
namespace {

using testing::ElementsAre;

// The test plays the host. What it says waits in the socket until the agent's side reads it.
class HostTest : public testing::Test {
 protected:
  static std::array<Fd, 2> connect() {
    int ends[2] = {-1, -1};
    ::socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    return {Fd(ends[0]), Fd(ends[1])};
  }

  void say(const wire::ToAgent& message) {
    channel_.send(wire::encode_message(message));
    channel_.write_some();
  }

  std::vector<wire::ToHost> heard() {
    channel_.transfer();
    std::vector<wire::ToHost> messages;
    for (auto payload = channel_.receive(); payload && *payload; payload = channel_.receive()) {
      messages.push_back(*wire::decode_to_host(payload->value_or("")));
    }
    return messages;
  }

  std::array<Fd, 2> ends_ = connect();
  wire::Channel channel_{ends_[0].get(), ends_[0].get(), wire::kMaxToHost};
  Workspace workspace_{testing::TempDir()};
  Host host_{ends_[1].get(), ends_[1].get(), workspace_};
};

TEST_F(HostTest, OutputIsJoinedAndStaysInOrderWithWarnings) {
  host_.print(wire::Stream::Script, "a");
  host_.print(wire::Stream::Script, "b");
  host_.post({wire::Severity::Warning, "w"});
  host_.print(wire::Stream::Script, "c");
  host_.print(wire::Stream::CommandOutput, "d");
  EXPECT_TRUE(heard().empty());
  host_.wait(0);
  std::vector<std::string> texts;
  for (const wire::ToHost& message : heard()) {
    const auto* output = std::get_if<wire::Output>(&message);
    texts.push_back(output != nullptr ? output->bytes : std::get<wire::Notice>(message).message);
  }
  EXPECT_THAT(texts, ElementsAre("ab", "w", "c", "d"));
}

TEST_F(HostTest, AHostThatFallsSilentIsGoneAfterTheTimeThatItNamed) {
  say(wire::KeepAlive{1});
  const int64_t start = monotonic_ns();
  EXPECT_FALSE(host_.wait_for_start());
  EXPECT_TRUE(host_.is_silent());
  EXPECT_GE(monotonic_ns() - start, kSecond);
  EXPECT_THAT(heard(), ElementsAre(testing::VariantWith<wire::KeepAlive>(testing::_)));
}

TEST_F(HostTest, SlowWorkAnswersTheHost) {
  say(wire::KeepAlive{});
  say(wire::Stop{});
  ::poll(nullptr, 0, 250);
  keep_alive();
  EXPECT_TRUE(host_.stop_requested());
  EXPECT_THAT(heard(), ElementsAre(testing::VariantWith<wire::KeepAlive>(testing::_)));
}

TEST_F(HostTest, APartOfALargeMessageIsAcknowledged) {
  ::poll(nullptr, 0, 2100);
  channel_.write_some();
  const std::string frame = wire::frame(wire::encode_message(wire::AskFile{"/dev/null"}));
  ASSERT_TRUE(write_all(ends_[0].get(), frame.substr(0, frame.size() - 1)));
  host_.wait(0);
  EXPECT_THAT(heard(), ElementsAre(testing::VariantWith<wire::KeepAlive>(testing::_)));
}

TEST(Overload, IsLossThatGoesOnAndNotBurstsOfIt) {
  Overload overload;
  int64_t now = 0;
  for (const uint64_t lost : {5, 6, 7, 8, 9, 9, 10, 11, 12, 13, 14}) {
    EXPECT_FALSE(overload.update(now += Overload::kPeriod, lost)) << lost;
    EXPECT_FALSE(overload.is_due(now + Overload::kPeriod - 1));
  }
  EXPECT_TRUE(overload.update(now + Overload::kPeriod, 15));
}

TEST_F(HostTest, AnswersWhileItWaitsForASymbolAndAsksOnlyOnce) {
  say(wire::Stop{});
  say(wire::AskFile{"/dev/null"});
  say(wire::Symbol{"vfs_read"});
  EXPECT_EQ(*host_.symbol(16, wire::SymbolTopic::Name), "vfs_read");
  EXPECT_EQ(*host_.symbol(16, wire::SymbolTopic::Name), "vfs_read");
  EXPECT_TRUE(host_.stop_requested());
  const std::vector<wire::ToHost> messages = heard();
  ASSERT_EQ(messages.size(), 2);
  EXPECT_EQ(std::get<wire::AskSymbol>(messages[0]).address, 16);
  EXPECT_TRUE(std::get<wire::FileChunk>(messages[1]).last);
}

TEST_F(HostTest, RefusesAFileThatIsNotThere) {
  say(wire::AskFile{"/no/such/file"});
  host_.wait(kNever);
  EXPECT_EQ(std::get<wire::Refusal>(heard().at(0)).message,
            "cannot open /no/such/file: No such file or directory");
}

TEST_F(HostTest, OnlyAQuietLinkIsTested) {
  host_.send(wire::Live{});
  const int64_t due = host_.test_link(0);
  host_.test_link(due - 1);
  EXPECT_EQ(heard().size(), 1);
  host_.test_link(due);
  EXPECT_EQ(std::get<wire::Output>(heard().at(0)).bytes, "");
}

TEST_F(HostTest, TheEndOfInputEndsEveryWait) {
  ::shutdown(ends_[0].get(), SHUT_WR);
  host_.print(wire::Stream::Script, std::string(8 << 20, 'x'));
  EXPECT_TRUE(host_.gone());
  EXPECT_FALSE(host_.symbol(1, wire::SymbolTopic::Name));
  EXPECT_FALSE(host_.wait_for_start());
}

TEST_F(HostTest, AMalformedMessageIsAFault) {
  channel_.send("\x7f");
  channel_.write_some();
  EXPECT_FALSE(host_.wait_for_start());
  EXPECT_EQ(host_.fault().value_or(Error{}).message, "a message is malformed");
}

}  // namespace
}  // namespace boardtap::agent
