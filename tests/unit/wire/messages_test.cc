// Keeps a seed of each message for tests/fuzz/protocol.cc. After a change to the protocol or the
// plan, run this with BOARDTAP_WRITE_SEEDS=1.
#include "wire/protocol/messages.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>

#include "base/failure.h"
#include "base/file.h"
#include "source_root.h"
#include "wire/protocol/frames.h"

namespace boardtap::wire {
namespace {

std::string seed(const std::string& name, const std::string& fresh) {
  const std::string path = BOARDTAP_ROOT "/tests/fuzz/seeds/protocol/" + name;
  if (std::getenv("BOARDTAP_WRITE_SEEDS") != nullptr) std::ofstream(path) << fresh;
  return value_or_throw(read_file(path, SIZE_MAX));
}

template <class Message>
void check_seeds(const std::string& direction, const std::vector<Message>& messages,
                 Result<Message> (*decode)(std::string_view)) {
  ASSERT_EQ(messages.size(), std::variant_size_v<Message>);
  std::string stream = greeting();
  for (size_t i = 0; i < messages.size(); i++) {
    const std::string name = direction + "/message-" + std::to_string(i);
    const std::string bytes = seed(name, encode_message(messages[i]));
    const Result<Message> message = decode(bytes);
    EXPECT_TRUE(message && message->index() == i) << name << " is out of date";
    stream += frame(bytes);
  }
  EXPECT_TRUE(seed(direction + "/stream", stream) == stream) << "the stream is out of date";
}

TEST(Messages, EachToTheAgentHasASeed) {
  Start start{.options = {"ls", 1, 2, RecordingPlan{{ChosenEvent{"sched/sched_switch"}}}}};
  start.plan.globals.emplace_back();
  start.plan.handlers.emplace_back();
  start.plan.bytecode.functions.emplace_back().code.emplace_back();
  check_seeds<ToAgent>(
      "to-agent",
      {AskFacts{true}, AskFile{"/proc/kallsyms"}, PushChunk{"app", 0755, "abc", true}, start,
       Stop{}, Symbol{"vfs_read"}, Input{"y\n"}, KeepAlive{30}, Clean{},
       UnwindPage{UnwindTable{{arch::UnwindRule{}}, {UnwindTable::Row{4, 0}}}}, Symbolized{},
       AskKernelCode{-16, 32}, AskIdentity{"ls"}, AskOtherCopies{"/bin/ls", 1, true},
       AskDirectory{"/lib"}, AskFeatureProbes{true}, KernelFrameInfo{}},
      decode_to_agent);
}

TEST(Messages, EachToTheHostHasASeed) {
  check_seeds<ToHost>("to-host",
                      {Facts{.machine = "armv7l", .release = "6.1.0"},
                       FileChunk{"abc", true},
                       Stored{},
                       Refusal{"no"},
                       Output{Stream::Script, "hi\n"},
                       Notice{Severity::Warning, "lost", "raise -s", 1, "begin"},
                       Progress{1, 2},
                       Live{},
                       AskSymbol{16, 8},
                       Done{Outcome::Succeeded},
                       AskInput{},
                       pack(RecordedPages{.pages = std::string(100, 'x')}),
                       KeepAlive{},
                       AskUnwindTable{"/bin/ls", "c0ffee", 1, 2},
                       AskToSymbolize{},
                       Ending{},
                       NextFile{},
                       FileIdentities{{FileIdentity{"/bin/ls", "c0ffee", 40}}},
                       DirectoryChunk{{"a", "b", "c"}, true},
                       FeatureProbes{.lockdown = "[none]", .pmu_events = {1}},
                       AskKernelFrame{16, 8, true}},
                      decode_to_host);
}

}  // namespace
}  // namespace boardtap::wire
