// What the recorder and the sampler do in place of features that a kernel lacks.
#include <gmock/gmock.h>
#include <pthread.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <thread>

#include "agent/process/thread_events.h"
#include "agent/sources/recorder/program_class.h"
#include "agent/sources/recorder/thread_filter.h"
#include "agent/sources/sampler/throttle.h"
#include "base/clock.h"
#include "base/file.h"
#include "linux/page_builder.h"
#include "linux/trace_page.h"
#include "source_root.h"

namespace boardtap::agent {
namespace {

using linux::EventFormat;
using testing::ElementsAre;
using Kind = wire::ThreadChange::Kind;

std::string fixture(const std::string& kernel, const std::string& name) {
  return *read_file(BOARDTAP_ROOT "/tests/kernels/" + kernel + "/" + name, SIZE_MAX);
}

EventFormat format_of(const std::string& kernel, const std::string& event) {
  const std::string all = fixture(kernel, "formats");
  const size_t start = all.find("name: " + event + "\n");
  return EventFormat::parse(all.substr(start, all.find("\nprint fmt:", start) - start));
}

std::string record_of(const EventFormat& format, const std::map<std::string, uint32_t>& numbers,
                      const std::string& new_name = "") {
  std::string bytes(format.fields.back().offset + format.fields.back().size, '\0');
  std::memcpy(bytes.data(), &format.id, 2);
  for (const auto& [name, number] : numbers) {
    std::memcpy(&bytes[format.field(name)->offset], &number, sizeof number);
  }
  if (!new_name.empty()) new_name.copy(&bytes[format.field("newcomm")->offset], new_name.size());
  return bytes;
}

class FilteringByThread : public testing::Test {
 protected:
  FilteringByThread() {
    filter_.apply_to("sched/sched_switch", switch_);
    filter_.apply_to("sched/sched_wakeup", wakeup_);
    filter_.apply_to("raw_syscalls/sys_enter", call_);
  }

  void add(int64_t second, const EventFormat& format,
           const std::map<std::string, uint32_t>& numbers) {
    const auto time = static_cast<uint64_t>(second * kSecond);
    if (page_.add(time, record_of(format, numbers))) return;
    pages_ += page_.trimmed();
    page_.add(time, record_of(format, numbers));
  }
  void call(int64_t second, uint32_t tid) { add(second, call_, {{"common_pid", tid}}); }
  void birth(int64_t second, uint32_t creator, uint32_t tid) {
    filter_.note({Kind::Born, second * kSecond, tid, creator}, 0);
  }

  std::vector<uint64_t> seconds_kept() {
    const auto format = linux::PageFormat::parse(fixture("4.9", "header_page"));
    const std::string kept = filter_.filter(pages_ + page_.trimmed(), *format);
    linux::PageRecords records(kept, 4);
    std::vector<uint64_t> seconds;
    for (std::string_view record; records.next(record);) {
      EXPECT_EQ(records.time() % kSecond, 0);
      seconds.push_back(records.time() / kSecond);
    }
    EXPECT_FALSE(records.is_malformed());
    return seconds;
  }

  const EventFormat switch_ = format_of("4.9", "sched_switch");
  const EventFormat wakeup_ = format_of("4.9", "sched_wakeup");
  const EventFormat call_ = format_of("4.9", "sys_enter");
  recorder::ThreadFilter filter_;
  linux::PageBuilder page_{4, 4096};
  std::string pages_;
};

TEST_F(FilteringByThread, KeepsDescendantsUntilTheirIdsGoToStrangers) {
  filter_.keep_family({10});
  birth(2, 10, 11);
  birth(3, 11, 12);
  birth(3, 1, 13);
  birth(8, 1, 11);
  call(1, 11);
  call(4, 10);
  call(5, 11);
  call(6, 12);
  call(7, 13);
  call(9, 11);
  EXPECT_THAT(seconds_kept(), ElementsAre(4, 5, 6));
}

TEST_F(FilteringByThread, KeepsWhatStrangersDoToTheFamilyAndEventsThatItWasNotGiven) {
  filter_.keep_family({10});
  add(1, wakeup_, {{"common_pid", 1}, {"pid", 10}});
  add(2, wakeup_, {{"common_pid", 1}, {"pid", 2}});
  add(3, switch_, {{"common_pid", 1}, {"next_pid", 10}});
  add(4, switch_, {{"common_pid", 10}, {"next_pid", 1}});
  add(5, switch_, {{"common_pid", 1}, {"next_pid", 2}});
  add(6, format_of("4.9", "print"), {{"common_pid", 1}});
  EXPECT_THAT(seconds_kept(), ElementsAre(1, 3, 4, 6));
}

TEST_F(FilteringByThread, DropsTheListedThreadsButNotTheirChildren) {
  filter_.drop(10);
  birth(1, 10, 11);
  std::vector<uint64_t> odd;
  for (uint32_t second = 2; second < 600; second++) {
    call(second, 10 + second % 2);
    if (second % 2 != 0) odd.push_back(second);
  }
  EXPECT_EQ(seconds_kept(), odd);
}

TEST_F(FilteringByThread, KeepsRecordsAfterTheClockWentBackwards) {
  filter_.keep_family({10});
  call(5, 10);
  call(3, 10);
  EXPECT_THAT(seconds_kept(), ElementsAre(5, 3));
}

TEST(Renames, AreOfThePidInTheRecordOnOldKernels) {
  for (const char* kernel : {"4.4", "4.9", "4.19"}) {
    const EventFormat format = format_of(kernel, "task_rename");
    process::Renames renames;
    ASSERT_TRUE(renames.read_format(format));
    EXPECT_EQ(renames.thread_of({1, record_of(format, {{"common_pid", 5}, {"pid", 6}}, "a")}), 6);
  }
}

TEST(Renames, WithNoPidAreOfTheThreadThatPerfReports) {
  const EventFormat format = format_of("6.14", "task_rename");
  process::Renames renames;
  ASSERT_TRUE(renames.read_format(format));
  renames.add({5, 7, 99, "worker"});  // Its record was lost.
  renames.add({12, 8, 20, "worker"});
  renames.add({13, 7, 10, "worker"});
  renames.add({15, 7, 11, "worker"});
  const auto renamed_by = [&](uint32_t creator, uint64_t time) {
    return renames.thread_of({time, record_of(format, {{"common_pid", creator}}, "worker")});
  };
  EXPECT_EQ(renamed_by(7, 10), 10);
  EXPECT_EQ(renamed_by(8, 11), 20);
  EXPECT_EQ(renamed_by(7, 14), 11);
}

TEST(Renames, WithNoPidAndNoPerfAreOfTheThreadThatHasTheName) {
  const EventFormat format = format_of("6.14", "task_rename");
  process::Renames renames;
  ASSERT_TRUE(renames.read_format(format));
  std::promise<uint32_t> started;
  std::promise<void> done;
  std::jthread other([&] {
    started.set_value(static_cast<uint32_t>(::gettid()));
    done.get_future().wait();
  });
  const uint32_t tid = started.get_future().get();
  ::pthread_setname_np(other.native_handle(), "helper");
  const auto own = static_cast<uint32_t>(::gettid());
  EXPECT_EQ(renames.thread_of({1, record_of(format, {{"common_pid", own}}, "helper")}), tid);
  EXPECT_EQ(renames.thread_of({2, record_of(format, {{"common_pid", own}}, "since gone")}), own);
  done.set_value();
}

class ProgramClass : public testing::Test {
 protected:
  ProgramClass() { std::filesystem::create_directory(folder_); }
  ~ProgramClass() override { std::filesystem::remove_all(folder_); }

  std::string write(const std::string& name, const std::string& text) const {
    std::ofstream(folder_ + "/" + name) << text;
    return folder_ + "/" + name;
  }

  const uint32_t pid_ = static_cast<uint32_t>(::getpid());
  const std::string folder_ = testing::TempDir() + "boardtap-class-" + std::to_string(pid_);
};

TEST_F(ProgramClass, ComesFromTheFileOrItsInterpreter) {
  const std::string narrow = write("narrow", "\177ELF\1");
  EXPECT_EQ(recorder::word_size_of_program(pid_, narrow), 4);
  EXPECT_EQ(recorder::word_size_of_program(pid_, write("wide", "\177ELF\2")), 8);
  EXPECT_EQ(recorder::word_size_of_program(pid_, write("script", "#! " + narrow + " -e\n")), 4);
  EXPECT_EQ(recorder::word_size_of_program(pid_, std::filesystem::relative(narrow)), 4);
  EXPECT_EQ(recorder::word_size_of_program(pid_, write("loop", "#!" + folder_ + "/loop\n")), 0);
  constexpr uint32_t kEnded = INT32_MAX;
  EXPECT_EQ(recorder::word_size_of_program(kEnded, narrow), 4);
  EXPECT_EQ(recorder::word_size_of_program(kEnded, std::filesystem::relative(narrow)), 0);
  EXPECT_EQ(recorder::word_size_of_program(kEnded, "/proc/self/exe"), 0);
}

TEST_F(ProgramClass, IsAlways64BitWhereTheKernelHasNoCompatCalls) {
  const auto lacks = [&](const std::string& symbols) {
    return recorder::lacks_compat(write("kallsyms", symbols).c_str());
  };
  EXPECT_TRUE(lacks("0 T __arm64_sys_rt_sigreturn\n"));
  EXPECT_FALSE(lacks("0 T sys_rt_sigreturn\n0 T compat_sys_rt_sigreturn\n"));
  EXPECT_FALSE(lacks(""));
}

constexpr uint64_t kMs = kMillisecond;

TEST(Throttle, AddsThePauseToTheSampleBeforeIt) {
  sampler::Throttle throttle(0, kMs, 4 * kMs);
  throttle.pause(10 * kMs);
  EXPECT_TRUE(throttle.is_paused());
  EXPECT_EQ(throttle.resume(12 * kMs + kMs / 2, 1000, false), 3500);
  EXPECT_FALSE(throttle.is_paused());
  EXPECT_EQ(throttle.resume(20 * kMs, 1000, false), 1000);
}

TEST(Throttle, GivesWhatIsBeyondATickOnlyToAnIdleCpu) {
  sampler::Throttle throttle(0, kMs, 4 * kMs);
  throttle.pause(10 * kMs);
  EXPECT_EQ(throttle.resume(110 * kMs, kMs, false), 5 * kMs);
  throttle.pause(200 * kMs);
  EXPECT_EQ(throttle.resume(300 * kMs, kMs, true), 101 * kMs);
}

TEST(Throttle, MeasuresTheRateOfAnEventThatHasAPeriod) {
  sampler::Throttle throttle(0, 0, 4 * kMs);
  for (int sample = 0; sample < 4; sample++) throttle.count_sample();
  throttle.pause(2 * kMs);
  EXPECT_EQ(throttle.resume(4 * kMs, 1000, false), 5000);
}

}  // namespace
}  // namespace boardtap::agent
