#include "session/board/agent.h"

#include <gmock/gmock.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/file.h"
#include "session/board/board.h"
#include "session/terminal/progress.h"

namespace boardtap::session {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

// A link on which an agent has said `bytes`, and will say no more. It `ends`, or stays open.
class RecordedLink : public link::Link {
 public:
  explicit RecordedLink(const std::string& bytes, bool ends = true) {
    int pair[2] = {-1, -1};
    ::socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    near_.reset(pair[0]);
    far_.reset(pair[1]);
    value_or_throw(write_all(far_.get(), bytes));
    if (ends) ::shutdown(far_.get(), SHUT_WR);
  }
  int from_agent() const override { return near_.get(); }
  int to_agent() const override { return near_.get(); }
  std::string last_words() override { return "Connection reset"; }

 private:
  Fd near_;
  Fd far_;
};

std::string said(const std::vector<wire::ToHost>& messages) {
  std::string bytes = wire::greeting();
  for (const wire::ToHost& message : messages) bytes += wire::frame(wire::encode_message(message));
  return bytes;
}

std::string failure_of_facts(const std::string& bytes) {
  RecordedLink link(bytes);
  try {
    Agent(link, "board").facts(false);
  } catch (const LinkFailure& failure) {
    return failure.what() + testing::PrintToString(failure.notes());
  }
  return "";
}

TEST(Agent, MessagesThatCrossAQuestionKeepTheirOrder) {
  RecordedLink link(said({wire::Output{wire::Stream::Script, "x"}, wire::FileChunk{"a", false},
                          wire::Live{}, wire::FileChunk{"b", true}, wire::Refusal{"no"}}));
  Agent agent(link, "board");
  EXPECT_EQ(agent.read_file("/one"), "ab");
  EXPECT_EQ(agent.read_file("/two"), std::nullopt);
  EXPECT_EQ(std::get<wire::Output>(agent.next()).bytes, "x");
  EXPECT_TRUE(std::holds_alternative<wire::Live>(agent.next()));
}

TEST(Agent, OutputBeforeADamagedFrameIsDelivered) {
  RecordedLink link(said({wire::Output{wire::Stream::Script, "x"}}) + "some noise on the line");
  Agent agent(link, "board");
  EXPECT_EQ(std::get<wire::Output>(agent.next()).bytes, "x");
  EXPECT_THAT([&] { agent.next(); }, ThrowsMessage<LinkFailure>(HasSubstr("damaged")));
}

TEST(Agent, FailuresNameTheirCause) {
  EXPECT_EQ(failure_of_facts(said({})), "lost the link to board{ \"Connection reset\" }");
  EXPECT_THAT(failure_of_facts(wire::greeting(999)), HasSubstr("protocol version 999"));
  EXPECT_THAT(failure_of_facts(said({wire::Stored{}})), HasSubstr("an unexpected message"));
}

TEST(Agent, ASilenceFailsWithWhatTheAgentWasDoing) {
  const auto expect = [](const std::vector<wire::ToHost>& last, const auto& ask,
                         const std::string& activity) {
    RecordedLink link(said(last), false);
    Agent agent(link, "board", nullptr, 30 * kMillisecond);
    EXPECT_THAT([&] { ask(agent); },
                ThrowsMessage<LinkFailure>(
                    testing::StrEq("the agent on board stopped answering while " + activity)));
  };
  const auto follow = [](Agent& agent) {
    while (true) agent.next();
  };
  const auto run = [&](Agent& agent) {
    agent.start({}, {});
    follow(agent);
  };
  const auto clean = [&](Agent& agent) {
    agent.clean();
    follow(agent);
  };
  const auto greet = [](Agent& agent) { agent.facts(false); };
  const auto examine = [](Agent& agent) { agent.facts(true); };
  const auto read = [](Agent& agent) { agent.read_file("/proc/kallsyms"); };
  const auto push = [](Agent& agent) { agent.push("/proc/self/exe"); };
  expect({}, greet, "starting");
  expect({}, examine, "trying the kernel's features");
  expect({wire::FileChunk{"a"}}, read, "reading /proc/kallsyms");
  expect({}, push, "storing exe");
  expect({}, clean, "removing what runs have left");
  expect({}, run, "loading the probes or running the begin probes");
  expect({wire::Progress{3, 9}}, run, "attaching probes (3 of 9)");
  expect({wire::Live{}}, run, "tracing");
  expect({wire::Live{}, wire::Ending{}}, run, "ending the run");
  expect({wire::Ending{}, wire::Progress{7, 9, true}}, run, "removing probes (7 of 9)");
}

TEST(Agent, FactsAreNotTrusted) {
  EXPECT_THAT(failure_of_facts(said({wire::Facts{arch::Cpu{9}}})), HasSubstr("impossible"));
  EXPECT_THAT(failure_of_facts(said({wire::Facts{.build_id = "../x"}})), HasSubstr("impossible"));
  EXPECT_THAT(failure_of_facts(said({wire::Facts{.cpus = 0}})), HasSubstr("impossible"));
  RecordedLink link(said({wire::Facts{.release = "../6.1\033[2J"}}));
  EXPECT_EQ(Agent(link, "board").facts(false).release.find_first_of("/\033"), std::string::npos);
}

TEST(Agent, AFullDiskOnTheBoardFailsAPush) {
  RecordedLink link(said({wire::Refusal{"No space left on device"}}));
  EXPECT_THAT([&] { Agent(link, "board").push("/proc/self/exe"); },
              ThrowsMessage<Failure>(HasSubstr("to board: No space left on device")));
}

TEST(Board, EachThingThatKernelProbesLackIsNamed) {
  wire::Facts facts{.machine = "riscv64", .uid = 1000};
  const auto check = [&] { check_can_probe(facts, "board"); };
  EXPECT_THAT(check, ThrowsMessage<Failure>(HasSubstr("is riscv64")));
  facts.cpu = arch::Cpu::Arm;
  EXPECT_THAT(check, ThrowsMessage<Failure>(HasSubstr("not root")));
  facts.uid = 0;
  EXPECT_THAT(check, ThrowsMessage<Failure>(HasSubstr("does not offer kprobes")));
  facts.features.kprobe_events = true;
  EXPECT_NO_THROW(check());
}

TEST(Progress, ALogGetsAFewLinesOfASlowStartAndASlowEnd) {
  const auto logged = [](uint32_t total, int64_t step) {
    testing::internal::CaptureStderr();
    Console console;
    ProgressMeter meter(console, false);
    for (uint32_t i = 0; i < 2 * total; i++) meter.show({i % total, total, i >= total}, i * step);
    return testing::internal::GetCapturedStderr();
  };
  std::string expected;
  for (const std::string verb : {"attaching", "removing"}) {
    for (const char* done : {"100", "250", "500", "750"}) {
      expected += "boardtap: " + verb + " probes: " + done + " of 1000\n";
    }
  }
  EXPECT_EQ(logged(1000, 10 * kMillisecond), expected);
  EXPECT_EQ(logged(1000, kMillisecond), "");
  EXPECT_EQ(logged(10, kSecond), "");
}

}  // namespace
}  // namespace boardtap::session
