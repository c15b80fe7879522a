// boardtap profile on real kernels. Stacks are named from the recording alone, as on another
// machine.
#include <algorithm>
#include <map>
#include <regex>
#include <set>

#include "base/parse.h"
#include "recording/reader.h"
#include "support/board.h"

namespace boardtap::test {
namespace {

using recording::Frame;
using recording::Image;
using testing::ContainsRegex;
using testing::HasSubstr;

// A stack reads "app:_start libc.so.6: app:main kernel:vfs_read", outermost first, and a gap "...".
class Stacks {
 public:
  explicit Stacks(const std::string& path) : reader(path), profile(reader.profile()) {
    losses = reader.samples(profile, [&](const recording::Sample& sample) {
      const recording::Task& task = profile.tasks[sample.task];
      const std::string stack =
          (sample.is_off_cpu ? "off " : "on ") + task.name + text(sample.stack);
      weights_[stack] += sample.weight;
      pids_[stack].insert(task.pid);
    });
  }

  // Of the stacks that hold a match for `pattern`.
  double weight(const std::string& pattern) const {
    const std::regex wanted(pattern);
    double sum = 0;
    for (const auto& [stack, weight] : weights_) {
      if (std::regex_search(stack, wanted)) sum += static_cast<double>(weight);
    }
    return sum;
  }
  // It is not a number, and so fails every comparison, if no stack matches `among`.
  double share(const std::string& pattern, const std::string& among) const {
    return weight("^(?=.*" + among + ").*" + pattern) / weight(among);
  }
  size_t processes(const std::string& part) const {
    std::set<uint32_t> all;
    for (const auto& [stack, pids] : pids_) {
      if (stack.find(part) != std::string::npos) all.insert(pids.begin(), pids.end());
    }
    return all.size();
  }
  std::string all() const {
    std::string lines;
    for (const auto& [stack, weight] : weights_) lines += "\n" + stack;
    return lines;
  }

  recording::Reader reader;
  recording::Profile profile;
  std::vector<recording::Loss> losses;

 private:
  std::string text(uint32_t number) const {
    if (number == recording::kNone) return "";
    const Frame& frame = profile.frames[number];
    if (frame.is_gap()) return text(frame.caller) + " ...";
    const std::string& path = profile.images[frame.image].path;
    std::string name = " " + path.substr(path.rfind('/') + 1) + ":";
    for (const recording::ImageSymbol& symbol : profile.names[frame.image].symbols) {
      if (frame.lookup_address() - symbol.address < symbol.size) name += symbol.name;
    }
    return text(frame.caller) + name;
  }

  std::map<std::string, uint64_t> weights_;
  std::map<std::string, std::set<uint32_t>> pids_;
};

void expect_brief_processes(const Stacks& stacks, const std::string& part) {
  EXPECT_EQ(stacks.losses.size(), 0);
  EXPECT_GE(stacks.processes(part), 6U);
}

class Profile : public BoardTest {
 protected:
  Outcome take(const std::string& subcommand, const Words& options, const Words& more = {}) const {
    Words all{subcommand, "-t", target(), "-o", path_, "--force"};
    all.insert(all.end(), options.begin(), options.end());
    all.insert(all.end(), more.begin(), more.end());
    return run_boardtap(all);
  }

  // Builds a program for 32-bit ARM with no DWARF. Only a stripped copy goes to the board.
  Words stripped(const std::string& name, const std::string& flags,
                 const std::string& arguments) const {
    const std::string script = scratch_.write_script(
        "build", "cd " + scratch_.path() +
                     " && mkdir -p root && arm-linux-gnueabihf-gcc -O2 -pthread " + flags + " " +
                     source_path("tests/programs/" + name + ".c") + " -o root/" + name +
                     " && arm-linux-gnueabihf-strip -o " + name + " root/" + name);
    EXPECT_THAT(Job({script}).finish(), Prints(""));
    return {"--sysroot", scratch_.path() + "/root",    "--push", scratch_.path() + "/" + name,
            "-c",        "./" + name + " " + arguments};
  }

  // Enough samples for 3 points to be far beyond chance. The kernel throttles arm64's PMU.
  static std::string rounds() { return board() == "arm64" ? "1500" : "600"; }

  void expect_hotspots(const Words& command) const {
    const Outcome outcome = take("profile", {"-g", "-F", "1499"}, command);
    ASSERT_THAT(outcome, Prints(""));
    EXPECT_THAT(outcome.err,
                HasSubstr(board() == "arm64" ? "cycles with the PMU" : "the board has no PMU"));
    const Stacks stacks(path_);
    EXPECT_EQ(stacks.profile.sampling.uses_pmu, board() == "arm64");
    const std::string any = ":(heavy|medium|light)$";
    EXPECT_NEAR(stacks.share(":heavy$", any), 0.6, 0.03);
    EXPECT_NEAR(stacks.share(":medium$", any), 0.3, 0.03);
    EXPECT_NEAR(stacks.share(":light$", any), 0.1, 0.03);
    EXPECT_GE(stacks.share("^on hotspots hotspots:\\w* (libc\\S* )+hotspots:main hotspots:outer "
                           "hotspots:middle hotspots:inner hotspots" +
                               any,
                           any),
              0.99)
        << stacks.all();
  }

  void expect_scenes(const Words& command) const {
    const Outcome outcome = take("profile", {"--off-cpu", "-F", "499"}, command);
    ASSERT_THAT(outcome, Prints(""));
    const Stacks stacks(path_);
    SCOPED_TRACE(outcome.err + stacks.all());
    const auto expect_whole = [&](const std::string& calls, const std::string& among) {
      EXPECT_GE(stacks.share("^o\\w+ stacks stacks:\\w* (libc\\S* )+stacks:main " + calls, among),
                0.9)
          << calls;
    };
    for (const std::string handler : {"plain_handler", "info_handler"}) {
      expect_whole("stacks:signals libc\\S* \\S+ stacks:" + handler + " stacks:busy",
                   ":" + handler);
    }
    expect_whole("stacks:varying stacks:busy stacks:spin", ":varying.*:spin");
    expect_whole("(stacks:recurse ){6}stacks:busy", "^on stacks [^.].*:recurse");
    for (const std::string twin : {"left", "right"}) {
      expect_whole("stacks:" + twin + " stacks:busy stacks:spin", ":" + twin + ".*:spin");
    }
    expect_whole("stacks:copies libc\\S*$", ":copies libc\\S*$");
    EXPECT_GE(stacks.share("libc\\S*$", ":copies"), 0.3);
    expect_whole("stacks:reads libc\\S* .*kernel:vfs_read kernel:read_zero", "kernel:read_zero");
    expect_whole("stacks:naps libc", "^off .*:naps");
    EXPECT_GE(stacks.weight("^off .*:naps"), 0.39e9);
    EXPECT_GE(
        stacks.share("^on stacks (\\.\\.\\. )?(libc\\S* )+stacks:worker stacks:busy", ":worker"),
        0.9);
    // A stack of 50 KB is cut, and what there is of it is right.
    EXPECT_GE(stacks.share("^on stacks \\.\\.\\. (stacks:recurse )+stacks:busy",
                           "(stacks:recurse ){7}stacks:busy"),
              1);
    expect_brief_processes(stacks, "stacks:main stacks:moment");
  }

  const std::string kScenes =
      "yield signals threads varying shallow deep twins copies reads naps brief";
  const Scratch scratch_;
  const std::string path_ = scratch_.path() + "/profile.btr";
};
INSTANTIATE_TEST_SUITE_P(, Profile, testing::Values("armv7", "arm64", "vendor"),
                         [](const auto& each) { return each.param; });

TEST_P(Profile, SharesOutHotspotsByDwarf) { expect_hotspots(command("hotspots", rounds())); }

TEST_P(Profile, SharesOutHotspotsOfStrippedThumbCode) {
  expect_hotspots(stripped("hotspots", "-mthumb -funwind-tables", rounds()));
}

TEST_P(Profile, ListsOnlyTheEventsOfTheBoard) {
  const Outcome outcome = take("profile", {"--list"});
  if (board() == "arm64") {
    EXPECT_THAT(outcome, Prints(testing::StartsWith("cpu-clock\ncycles\n")));
    EXPECT_THAT(outcome.out, testing::Not(HasSubstr("LLC-loads")));
  } else {
    EXPECT_THAT(outcome, Prints("cpu-clock\n"));
  }
}

TEST_P(Profile, FollowsHardStacks) {
  if (board() != "vendor") expect_scenes(command("stacks", kScenes));
  if (board() != "armv7") {
    expect_scenes(stripped(
        "stacks", board() == "vendor" ? "-mthumb -funwind-tables" : "-marm -funwind-tables",
        kScenes));
  }
}

// A slow emulator takes samples late, or skips some, but keeps their beat.
TEST_P(Profile, KeepsTheRateOrThePeriodThatItIsGiven) {
  constexpr double kPeriod = 20e6;  // QEMU's cycles are nanoseconds too.
  std::vector<Words> ways{{"-e", "cpu-clock", "-F", "50"}};
  if (board() == "arm64") ways.push_back({"-e", "r11", "--period", "20000000"});
  if (board() == "vendor") ways.push_back({"-e", "cpu-clock", "--period", "20000000"});
  for (const Words& way : ways) {
    SCOPED_TRACE(testing::PrintToString(way));
    ASSERT_THAT(take("profile", way, command("stacks", "shallow shallow shallow")), Prints(""));
    const Stacks stacks(path_);
    EXPECT_EQ(stacks.profile.sampling.uses_pmu, way[1] == "r11");
    EXPECT_EQ(stacks.profile.sampling.event, way[1]);
    EXPECT_EQ(stacks.profile.sampling.frequency, way[2] == "-F" ? 50 : 0);
    std::map<uint32_t, uint64_t> latest;
    std::vector<double> steps;
    uint64_t lightest = UINT64_MAX;
    stacks.reader.samples(stacks.profile, [&](const recording::Sample& sample) {
      lightest = std::min(lightest, sample.weight);  // One before a pause weighs that too.
      const uint64_t before = std::exchange(latest[sample.cpu], sample.time);
      if (before != 0) steps.push_back(static_cast<double>(sample.time - before));
    });
    EXPECT_EQ(lightest, kPeriod);
    ASSERT_GE(steps.size(), 5U);
    std::ranges::sort(steps);
    EXPECT_NEAR(steps[steps.size() / 2], kPeriod, kPeriod / 3);
  }
}

TEST_P(Profile, GivesScriptsTheProgramsBacktrace) {
  const Outcome outcome = run(R"(
    probe syscall.getppid {
      if (pid() != target()) next
      print_ubacktrace_brief()
      print(sprint_usyms(ucallers(2)))
      printf("%s %d\n", usymname(ustack(1)), isinstr(ubacktrace(), "..."))
    }
    probe end { printf("[%s]\n", ubacktrace()) })",
                              command("stacks", "asks"));
  EXPECT_THAT(outcome, Prints(ContainsRegex(
                           R"(^ \w*getppid\+0x\w+
 asks\+0x\w+
 main\+0x\w+
( [^.]+
)+\w*getppid\+0x\w+ \[.*libc.so.6\]
asks\+0x\w+ \[.*stacks\]
main\+0x\w+ \[.*stacks\]
asks 0
\[\]
$)")));
}

class ProfileOfModule : public Profile {};
ON_ONE_BOARD(ProfileOfModule, "arm64");

TEST_P(ProfileOfModule, HasEachOfItsFramesOnce) {
  ASSERT_THAT(take("profile", {"-g", "-F", "1999"}, command("stacks", "ioctls")), Prints(""));
  const Stacks stacks(path_);
  // The frame with no name is a stub that leads into the kernel.
  const std::string calls =
      "kernel:blkdev_ioctl loop:lo_ioctl( loop:loop_get_status\\S*)?( loop:)?$";
  EXPECT_EQ(stacks.share("stacks:ioctls .* " + calls, "kernel:blkdev_ioctl( loop:\\S*)+$"), 1)
      << stacks.all();
}

class ProfileOnce : public Profile {};
ON_ONE_BOARD(ProfileOnce, "vendor");

TEST_P(ProfileOnce, CutsAStackThatNothingDescribes) {
  const Outcome outcome = take("profile", {"-g"}, stripped("hotspots", "", "20"));
  ASSERT_THAT(outcome, Prints(""));
  EXPECT_THAT(outcome.err, ContainsRegex("cut in [^ ]*/hotspots[ ,].* no unwind information"));
  const Stacks stacks(path_);
  EXPECT_EQ(stacks.share("^on hotspots \\.\\.\\. hotspots:inner hotspots:heavy$", ":heavy$"), 1)
      << stacks.all();
}

TEST_P(ProfileOnce, WeighsThePausesOfAKernelThatThrottles) {
  constexpr uint64_t kPeriod = 500'000;
  const std::string limit = "/proc/sys/kernel/perf_event_max_sample_rate";
  const std::string before = shell("cat " + limit + " && echo 200 >" + limit).out;
  const Outcome outcome = take("profile", {"-F", "2000"}, command("stacks", "shallow twins"));
  EXPECT_THAT(shell("cat " + limit + " && echo >" + limit + " " + before), Prints("200\n"));
  ASSERT_THAT(outcome, Prints(""));
  const Stacks stacks(path_);
  std::map<uint32_t, recording::Sample> latest;
  std::vector<double> shares;  // Of the time until the next sample, for those before a pause.
  stacks.reader.samples(stacks.profile, [&](const recording::Sample& sample) {
    const recording::Sample last = std::exchange(latest[sample.cpu], sample);
    if (last.weight <= kPeriod) return;
    shares.push_back(static_cast<double>(last.weight) /
                     static_cast<double>(sample.time - last.time));
  });
  ASSERT_GE(shares.size(), 10U);
  std::ranges::sort(shares);
  EXPECT_NEAR(shares[shares.size() / 2], 1, 0.25);
}

TEST_P(ProfileOnce, KeepsTheWholeBoardsImagesApart) {
  ASSERT_THAT(take("profile", {"--all"}, command("stacks", "yield reads copies naps brief")),
              Prints(""));
  const Stacks stacks(path_);
  for (const char* stack :
       {"^on swapper kernel:", "^on stacks kernel:\\w+$", "^on stacks libc.so.6:"}) {
    EXPECT_GT(stacks.weight(stack), 0) << stack << stacks.all();
  }
  expect_brief_processes(stacks, "on stacks stacks:spin");
  for (const Image& image : stacks.profile.images) {
    EXPECT_EQ(image.build_id.size(),
              image.kind == Image::Kind::File || image.kind == Image::Kind::Kernel
                  ? 40
                  : image.build_id.size())
        << image.path;
  }
  EXPECT_FALSE(stacks.profile.mappings.empty());
}

TEST_P(ProfileOnce, EndsWithAProcessThatWasRunning) {
  const Outcome started = shell(
      "sh -c 'until [ -e /dev/go ]; do :; done; i=0; while [ $i -lt 3000 ]; do i=$((i+1)); done; "
      "rm /dev/go' >/dev/null 2>&1 & echo $!");
  Job job(
      boardtap_words({"profile", "-t", target(), "-o", path_, "-p", split(started.out, '\n')[0]}));
  job.wait_for_err("recording to");
  shell("touch /dev/go");
  ASSERT_THAT(job.finish(), Prints(""));
  const Stacks stacks(path_);
  EXPECT_GT(stacks.weight("^on sh busybox:"), 0);
  EXPECT_EQ(stacks.share("^on (sh|rm) ", "^on"), 1) << stacks.all();
}

TEST_P(ProfileOnce, SamplesBesideEvents) {
  ASSERT_THAT(take("record", {"-e", "sched_process_exec", "-F", "-g"}, command("hotspots", "10")),
              Prints(""));
  const Stacks stacks(path_);
  EXPECT_GT(stacks.weight("hotspots:inner hotspots:heavy"), 0);
  recording::Items items = stacks.reader.items();
  uint64_t executed = 0;
  while (const recording::Item* item = items.next()) {
    if (const auto* event = std::get_if<recording::Event>(item)) executed = event->time;
  }
  ASSERT_NE(executed, 0);
  stacks.reader.samples(stacks.profile, [&](const recording::Sample& sample) {
    const Frame& frame = stacks.profile.frames[sample.stack];
    if (frame.is_gap() || stacks.profile.images[frame.image].kind != Image::Kind::File) return;
    EXPECT_GE(sample.time, executed);
    EXPECT_LE(sample.time, stacks.reader.ending()->time);
  });
}

TEST_P(ProfileOnce, RefusesWhatItCannotSample) {
  EXPECT_THAT(take("profile", {"-e", "cache-misses", "-T", "1"}), FailsWith("has no PMU"));
  EXPECT_THAT(take("profile", {"-e", "cylces"}), FailsWith("cycles"));
  EXPECT_THAT(take("profile", {"-e", "cycles", "--off-cpu"}), FailsWith("--off-cpu measures time"));
  EXPECT_THAT(take("profile", {"-F", "0"}), FailsWith("from 1 to"));
  EXPECT_THAT(take("record", {"--samples", "--flight"}), FailsWith("cannot keep samples"));
}

}  // namespace
}  // namespace boardtap::test
