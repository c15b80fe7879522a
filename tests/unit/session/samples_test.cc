// What becomes of the agent's samples in a recording, for a board that is long gone.
#include "session/record/samples.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include "recording/reader.h"

namespace boardtap::session {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using wire::SampledFrame;

constexpr uint64_t kText = 0x10000000;
constexpr uint64_t kEntry = kText + 0x110;
constexpr uint64_t kFork = kText + 0x210;
constexpr uint64_t kRead = kText + 0x310;
constexpr uint64_t kExit = kText + 0x410;
constexpr uint64_t kCipher = 0x1000010;
constexpr uint64_t kRound = 0x1000110;
constexpr uint64_t kDisk = 0x2000010;
constexpr uint64_t kNameless = 0x3000010;

const std::string kAes = "aes 4096 0 - Live 0x1000000\n";
const std::string kOthers = "disk 4096 0 - Live 0x2000000\nbare 4096 0 - Live 0x3000000\n";
const BoardFiles kFiles{{"/proc/modules", kAes + kOthers}, {"/proc/kallsyms", R"(10000000 T _stext
10000100 T el0t_64_sync
10000200 T ret_from_fork
10000300 T vfs_read
10000400 T do_exit
10000500 t el1h_64_irq
10000600 T el1h_64_irq_handler
10000700 T _etext
01000000 t cipher	[aes]
01000100 t round	[aes]
02000000 t disk_read	[disk]
)"}};

class SampleWriting : public testing::Test {
 protected:
  SampleWriting() {
    batch_.tasks = {{1, 1, "app", "app"}};
    for (const char* path : {"/app", "/a.so", "/b.so"}) batch_.files.push_back({path, "", 8});
  }

  void push(uint32_t place, bool is_return, uint64_t address) {
    batch_.frames.push_back(
        {depth_++ == 0 ? 0U : 1U, 2 * place + (is_return ? 1 : 0), static_cast<int64_t>(address)});
  }
  void sample(size_t count = 1) {
    const auto frame = static_cast<uint32_t>(batch_.frames.size() - 1);
    batch_.samples.insert(batch_.samples.end(), count, {.frame = frame});
    depth_ = 0;
  }
  // `callers` are outermost first.
  void in_kernel(const std::vector<uint64_t>& callers, uint64_t link, uint64_t pc) {
    if (callers.front() != kFork) push(SampledFrame::kFirstFile, false, 0x400);
    for (const uint64_t caller : callers) push(SampledFrame::kKernel, true, caller - kText);
    push(SampledFrame::kLink, true, link - kText);
    push(SampledFrame::kKernel, false, pc - kText);
    sample();
  }
  void in_program(uint32_t file, size_t count, std::optional<wire::Cut> cut = {}) {
    if (cut) push(SampledFrame::kCut, false, static_cast<uint64_t>(*cut));
    push(SampledFrame::kFirstFile + file, false, 0x400);
    sample(count);
  }

  // Gives the advice.
  std::string write() {
    file_ = Fd(::memfd_create("samples", 0));
    recording::Writer writer(Fd(::dup(file_.get())), "samples", setting_.description);
    SampleWriter samples(setting_, {.period = 1, .text_address = kText}, writer);
    samples.take(batch_);
    samples.write_names();
    writer.finish({});
    Console console;
    testing::internal::CaptureStderr();
    samples.advise(console);
    return testing::internal::GetCapturedStderr();
  }

  std::vector<std::string> stacks() {
    write();
    const recording::Reader reader(fmt::format("/proc/self/fd/{}", file_.get()));
    const recording::Profile profile = reader.profile();
    std::vector<std::string> all;
    reader.samples(profile, [&](const recording::Sample& one) {
      std::string& text = all.emplace_back();
      for (uint32_t at = one.stack; at != recording::kNone; at = profile.frames[at].caller) {
        text.insert(0, name_of(profile, profile.frames[at]) + (text.empty() ? "" : " "));
      }
    });
    return all;
  }

  static std::string name_of(const recording::Profile& profile, const recording::Frame& frame) {
    if (frame.is_gap()) return "...";
    for (const recording::ImageSymbol& symbol : profile.names[frame.image].symbols) {
      if (frame.lookup_address() - symbol.address < symbol.size) return symbol.name;
    }
    return profile.images[frame.image].path;
  }

  const SampleWriter::Setting setting_{
      .files = kFiles,
      .description = {.cpus = 1, .word_size = 8, .page_size = 4096},
      .plan = {.frequency = 1, .stack_size = 1024}};
  wire::Sampled batch_;
  uint32_t depth_ = 0;
  Fd file_;
};

TEST_F(SampleWriting, FindsTheCallerOfAModulesLeaf) {
  in_kernel({kEntry, kRead}, kCipher, kRound);
  in_kernel({kEntry, kRead}, kDisk, kRound);
  in_kernel({kEntry}, kRead, kRound);
  in_kernel({kEntry}, kDisk, kRead);
  EXPECT_THAT(stacks(), ElementsAre("/app el0t_64_sync vfs_read cipher round",
                                    "/app el0t_64_sync vfs_read disk_read round",
                                    "/app el0t_64_sync vfs_read round",
                                    "/app el0t_64_sync disk_read vfs_read"));
}

TEST_F(SampleWriting, TakesNoOtherValueOfTheLinkRegisterForACaller) {
  in_kernel({kEntry, kCipher}, kCipher, kRound);
  in_kernel({kEntry, kCipher}, kRound + 8, kRound);
  in_kernel({kEntry, kCipher}, 42, kRound);
  EXPECT_THAT(stacks(), testing::Each("/app el0t_64_sync cipher round"));
}

TEST_F(SampleWriting, MarksAGapWhereAModuleHasNoSymbolsToTell) {
  in_kernel({kEntry}, kNameless + 64, kNameless);
  EXPECT_THAT(stacks(), ElementsAre("/app el0t_64_sync ... bare"));
}

TEST_F(SampleWriting, MarksTheFramesOfAProgramThatIsEndingAsMissing) {
  in_kernel({kEntry}, kExit, kExit);
  in_kernel({kFork}, kExit, kExit);
  EXPECT_THAT(stacks(), ElementsAre("... el0t_64_sync do_exit", "ret_from_fork do_exit"));
}

TEST_F(SampleWriting, MarksAGapAboveAnInterruptedFunction) {
  in_kernel({kEntry, kRead, kText + 0x510, kText + 0x610}, kDisk, kDisk);
  EXPECT_THAT(
      stacks(),
      ElementsAre("/app el0t_64_sync ... vfs_read el1h_64_irq el1h_64_irq_handler disk_read"));
}

TEST_F(SampleWriting, AddsUpACauseOverItsImages) {
  in_program(0, 93);
  in_program(0, 1, wire::Cut::TooDeep);
  in_program(1, 2, wire::Cut::NoRule);
  EXPECT_EQ(write(), "");
  in_program(2, 4, wire::Cut::NoRule);
  EXPECT_THAT(write(), HasSubstr("6% of the stacks are cut in /b.so (4%), /a.so (2%), which have"));
}

TEST_F(SampleWriting, TellsOfAModuleWhosePlaceHasChangedHands) {
  KernelFrames kernel(nullptr, kFiles, setting_.description, kText);
  ASSERT_EQ(kernel.image_at(kCipher).path, "aes");
  EXPECT_THAT(kernel.changed_modules(kAes), IsEmpty());
  for (const char* last : {"", "des 4096 0 - Live 0x1000000\n", "aes 4096 0 - Live 0x1001000\n"}) {
    EXPECT_THAT(kernel.changed_modules(last + kOthers), ElementsAre("aes")) << last;
  }
}

}  // namespace
}  // namespace boardtap::session
