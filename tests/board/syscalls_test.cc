// boardtap syscalls, and the probes on system calls that the script cases do not reach.
#include <algorithm>
#include <map>
#include <regex>

#include "base/parse.h"
#include "support/board.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Syscalls : public BoardTest {
 protected:
  static Outcome trace(Words more) {
    more.insert(more.begin(), {"syscalls", "-t", target()});
    return run_boardtap(more);
  }

  static void expect_hard_calls(const std::string& built_for) {
    const Outcome outcome = trace({"--push", program(built_for, "calls"), "-c", "./calls"});
    ASSERT_EQ(outcome.status, 0) << outcome;
    size_t at = 0;
    for (
        const char* part :
        {R"( pwrite64(40, "a\000\"\n\377", 5, 4294967296) = 5 <)",
         R"( pread64(40, "a\000\"\n\377", 8, 4294967296) = 5 <)",
         R"( openat(AT_FDCWD, "/no/such/page", O_RDONLY|)",
         R"( renameat2(-5, "/no/such/old", AT_FDCWD, "/no/such/\303\251", RENAME_NOREPLACE) = -1 ENOENT)",
         " connect(41, {AF_INET, 127.0.0.1, 9}, 16) = -1 ECONNREFUSED (Connection refused)",
         R"( connect(42, {AF_UNIX, "/no/such/socket/with/a/path/of)", "= ? ERESTARTSYS",
         built_for == "arm64" ? "" : " cacheflush(0x10, 0x8, 0) = -1 EINVAL",
         " syscall_1000(0x1, 0x2, 0x3, 0x4, 0x5, 0x6) = -1 ENOSYS", R"( execve("/bin/true", )",
         " exit_group(0) = ?\n", " exit_group(0) = ?\n"}) {
      at = outcome.out.find(part, at + 1);
      ASSERT_NE(at, std::string::npos) << part << " is not in its place in\n" << outcome;
    }
    EXPECT_THAT(outcome.out, Not(HasSubstr("dropbear")));
  }
};
INSTANTIATE_TEST_SUITE_P(, Syscalls, testing::Values("armv7", "arm64", "vendor"),
                         [](const auto& each) { return each.param; });

TEST_P(Syscalls, AreDecodedInOrder) { expect_hard_calls(board()); }

class CompatSyscalls : public Syscalls {};
ON_ONE_BOARD(CompatSyscalls, "arm64");

TEST_P(CompatSyscalls, ShownPlusLostIsMade) {
  Words options = command("events", "writes 4 3000");
  options.insert(options.end(), {"-e", "write", "-s", "4K", "--json"});
  const Outcome outcome = trace(options);
  std::smatch lost;
  ASSERT_TRUE(std::regex_search(outcome.err, lost, std::regex(R"(lost (\d+) calls)"))) << outcome;
  EXPECT_EQ(std::ranges::count(outcome.out, '\n') + std::stol(lost[1]), 12000);
  EXPECT_EQ(outcome.status, 1);
}

TEST_P(CompatSyscalls, AreSummedInTheKernelWithNoneLost) {
  Words options = command("events", "writes 4 3000");
  options.insert(options.end(), {"-s", "4K", "--summary", "--json"});
  EXPECT_THAT(trace(options),
              Prints(AllOf(ContainsRegex(R"("write","calls":12000,"errors":0,"total_ns":[1-9])"),
                           HasSubstr(R"("exit","calls":4,"errors":0,"total_ns":0,)"))));
}

TEST_P(CompatSyscalls, HaveTheNumbersAndPairsOf32BitArm) {
  expect_hard_calls("armv7");
  const std::string name = source_path("tests/scripts/library/syscall-arguments");
  EXPECT_THAT(run_boardtap({"run", "-t", target(), name + ".stp", "--push",
                            program("armv7", "calls"), "-c", "./calls"}),
              Prints(file_text(name + ".expected")));
}

class SyscallOptions : public Syscalls {};
ON_ONE_BOARD(SyscallOptions, "vendor");

TEST_P(SyscallOptions, SelectAndSumUp) {
  Words options = workload("threads 25");
  options.insert(options.end(), {"-e", "getppid,clone*", "--summary", "--json"});
  EXPECT_THAT(trace(options),
              Prints(AllOf(HasSubstr(R"({"call":"getppid","calls":100,"errors":0,)"),
                           Not(HasSubstr("execve")))));
}

TEST_P(SyscallOptions, FollowARunningProcessToItsEnd) {
  const std::string pid = split(
      shell("mkfifo /run/go; (read x </run/go; cat /no/such/child; true) >/dev/null 2>&1 & echo $!")
          .out,
      '\n')[0];
  Job job(boardtap_words({"syscalls", "-v", "-t", target(), "-p", pid, "-e", "%file", "--json"}));
  job.wait_for_err("live");
  shell("cat /no/such/stranger; echo >/run/go; rm /run/go");
  EXPECT_THAT(
      job.finish(),
      Prints(AllOf(ContainsRegex(R"("command":"cat","call":"openat","arguments":\{"dfd":-100,)"
                                 R"("filename":"/no/such/child",.*"result":-2,"error":"ENOENT")"),
                   Not(HasSubstr("stranger")))));
}

// For each program that a trace shows starting: its calls, each with its paths and its result.
std::map<std::string, Words> calls_by_program(const std::string& trace) {
  static const std::regex call(R"((\d+) +(?:<resumed> )?(\w+)\((.*)\) += (\S+)( E[A-Z]+)?.*)");
  static const std::regex path(R"re("(/[^"]*|[a-z.]+)"(?!\.))re");
  // Their results are addresses or process ids.
  static const std::regex varies("brk|mmap2?|mremap|set_tid_address|getp?pid|gettid");
  static const std::regex has_data("p?read(64)?|p?write(64)?|getrandom|execve|uname");
  std::map<std::string, Words> programs;
  std::map<std::string, std::string> program_of;
  for (const std::string& line : split(trace, '\n')) {
    std::smatch parts;
    if (!std::regex_search(line, parts, call)) continue;
    const std::string name = parts[2];
    const std::string arguments = parts[3];
    if (name == "execve") program_of[parts[1]] = arguments.substr(0, arguments.find(','));
    std::string shown = name;
    for (std::sregex_iterator each(arguments.begin(), arguments.end(), path), end;
         each != end && !std::regex_match(name, has_data); ++each) {
      shown += " " + each->str();
    }
    if (!std::regex_match(name, varies)) {
      shown +=
          " = " + std::to_string(std::strtoll(parts.str(4).c_str(), nullptr, 0)) + parts.str(5);
    }
    programs[program_of[parts[1]]].push_back(shown);
  }
  return programs;
}

class Strace : public Syscalls {};
ON_EACH_BOARD(Strace);

TEST_P(Strace, AgreesInCallsOrderPathsAndResults) {
  const Outcome made =
      Job({source_path("tests/support/debian-programs"), board() == "arm64" ? "arm64" : "armhf"})
          .finish();
  ASSERT_EQ(made.status, 0) << made;
  const std::string archive = split(made.out, '\n')[0];
  const Scratch scratch;
  // With "strace", it sets the board up and runs itself under strace.
  const std::string job = scratch.write_script("job", R"sh(
    if [ "$1" = strace ]; then
      mkdir -p /tmp/peer/files/inner && tar xf strace-*.tar -C /tmp/peer && cp workload job /tmp/peer
      cd /tmp/peer && echo text >files/one && ln -s one files/link
      LD_LIBRARY_PATH=/tmp/peer ./strace -ff -o trace ./job </dev/null >/dev/null 2>&1
      for file in trace.*; do sed "s/^/${file#*.} /" "$file"; done
      exit
    fi
    cd /tmp/peer
    export LD_LIBRARY_PATH=/tmp/peer
    exec </dev/null >/dev/null 2>&1
    rm -f made.tar data.db
    ./workload io
    ./ls -l files
    ./tar cf made.tar files
    ./sqlite3 data.db 'create table t(a); insert into t values (1), (2); select sum(a) from t'
    true)sh");
  // The loader trims a library's mapping only where its random address is not aligned.
  const std::string randomization = " >/proc/sys/kernel/randomize_va_space";
  ASSERT_THAT(shell("echo 0" + randomization), Prints(""));
  const Outcome theirs =
      run("probe never {}", {"--push", archive, "--push", job, "--push",
                             program(board(), "workload"), "-c", "./job strace"});
  const Outcome ours = trace({"-c", "/tmp/peer/job"});
  shell("rm -r /tmp/peer; echo 2" + randomization);
  ASSERT_EQ(ours.status, 0) << ours.err;
  auto expected = calls_by_program(theirs.out);
  auto found = calls_by_program(ours.out);
  for (const char* name : {"\"./workload\"", "\"./ls\"", "\"./tar\"", "\"./sqlite3\""}) {
    EXPECT_GT(expected[name].size(), 50U) << name << theirs.err;
    const auto [our, their] = std::ranges::mismatch(found[name], expected[name]);
    EXPECT_EQ(our == found[name].end() ? "" : *our, their == expected[name].end() ? "" : *their)
        << name << ", call " << our - found[name].begin();
  }
}

}  // namespace
}  // namespace boardtap::test
