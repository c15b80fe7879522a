// Files built with no board, `boardtap doctor`, and the installed package.
#include <unistd.h>

#include <filesystem>

#include "link/emulated/image.h"
#include "support/board.h"

namespace boardtap::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

// The one place that every board can write to and run from.
const std::string kFolder = "/dev/standalone";

fs::path image_of(const std::string& board) {
  return link::make_image(board, {.boards = source_path("boards")});
}

std::string vmlinux_of(const std::string& board) {
  return link::find_vmlinux(board, image_of(board), true, {.boards = source_path("boards")})
      .value_or("");
}

class Alone : public BoardTest {
 protected:
  Alone() {
    fs::create_symlink(vmlinux_of(board()), path("vmlinux"));
    fs::copy(image_of(board()) / "config", path(".config"));
  }
  ~Alone() override { shell("rm -rf " + kFolder); }

  std::string path(const std::string& name) const { return tree_.path() + "/" + name; }
  Outcome here(const Words& words) const { return Job(words, {.folder = tree_.path()}).finish(); }

  void build(Words words) const {
    words.insert(words.begin(), "build");
    words.insert(words.end(), {"-r", tree_.path(), "-m", "built"});
    ASSERT_THAT(here(boardtap_words(words)), Prints("built\n"));
  }

  // Copies files of the tree to the board, and runs a command line beside them.
  Outcome run_there(const std::string& files, const std::string& line) const {
    const Outcome archive = here({"sh", "-c", "tar c " + files});
    return on_board(board(), "mkdir -p " + kFolder + "; cd " + kFolder + " && tar xm && " + line,
                    {.input = archive.out});
  }

  Scratch tree_;
};
ON_EACH_BOARD(Alone);

class AloneOnAllThree : public Alone {};
INSTANTIATE_TEST_SUITE_P(, AloneOnAllThree, testing::Values("armv7", "arm64", "vendor"),
                         [](const auto& each) { return each.param; });

class AloneOnVendor : public Alone {};
ON_ONE_BOARD(AloneOnVendor, "vendor");

TEST_P(AloneOnAllThree, StapBuildsAFileForOneKernel) {
  const bool is_wide = board() == "arm64";
  const std::string script = R"(probe vfs.read { printf("read performed\n"); exit() })";
  ASSERT_THAT(here({build_path("stap"), "-a", is_wide ? "arm64" : "arm", "-B",
                    "CROSS_COMPILE=no-such-", "-r", tree_.path(), "-m", "vfs_read", "-e", script}),
              Prints("vfs_read\n"));
  const std::string other = vmlinux_of(board() == "vendor" ? "armv7" : "vendor");
  ASSERT_THAT(here(boardtap_words({"build", "-r", other, "-m", "other", "-e", script})),
              Prints("other\n"));
  const Outcome outcome = run_there("vfs_read other", "./vfs_read && ./other");
  EXPECT_EQ(outcome.out, "read performed\n");
  EXPECT_THAT(outcome, AllOf(FailsWith("built for another kernel"), FailsWith("build id")));
}

TEST_P(Alone, CountsAndNamesAsAHostWould) {
  const std::string script = R"(global size = 1, n, sizes, seen
      probe kernel.function("vfs_write") {
        if (pid() != target() || $count != size) next
        n++; sizes[$count] <<< 1
      }
      probe kernel.function("ksys_write") {
        if (pid() != target() || seen++) next
        print_backtrace()
        printdln(" ", symname(addr()), symdata(addr() + 6), modname(addr()), symname(16))
      }
      probe end { printdln(" ", n, @count(sizes[size])) })";
  const std::string load = "dd if=/dev/zero of=/dev/null bs=7 count=300";
  build({"-e", script});
  const Outcome hosted = run(script, {"-G", "size=7", "-c", load});
  EXPECT_THAT(hosted, Prints(AllOf(HasSubstr(" : ksys_write+"), EndsWith("\n300 300\n"))));
  EXPECT_THAT(run_there("built", "./built size=7 -c '" + load + "'"), Prints(hosted.out));
}

TEST_P(Alone, FindsAnEventsFieldsInTheVmlinux) {
  const std::string script = R"(probe kernel.event("sched:sched_process_exec") {
        if ($pid == target()) println(kernel_string($filename)) }
      probe kernel.event("task:task_rename") { if ($pid == target()) println(kernel_string($newcomm)) })";
  build({"-e", script});
  EXPECT_THAT(run_there("built", "./built -c /bin/true"), Prints("true\n/bin/true\n"));
}

TEST_P(AloneOnVendor, KnowsTheLinesOfTheKernel) {
  const std::string script = R"(probe kernel.function("vfs_read") {
      if (pid() != target()) next
      print_backtrace_fileline()
      for (i = -40000; i < 40000; i += 2006) println(symfileline(addr() + i))
      exit() })";
  build({"-e", script});
  const Outcome hosted = run(script, {"-c", "grep -q x /proc/version"});
  EXPECT_THAT(hosted, Prints(HasSubstr("fs/read_write.c:")));
  EXPECT_THAT(run_there("built", "./built -c 'grep -q x /proc/version'"), Prints(hosted.out));
}

TEST_P(AloneOnVendor, EndsInOrderWhenAllOfItsProcessesAreSignalled) {
  build({"-e", R"(probe kernel.function("ksys_sync") {} probe end { print("end") })"});
  EXPECT_THAT(run_there("built",
                        "pid=$(./built -D -o out) && killall built boardtap-agent; "
                        "while [ -e /proc/$pid/exe ]; do sleep 1; done; cat out"),
              Prints("end"));
}

TEST_P(AloneOnVendor, ARecorderKeepsWithinItsLimit) {
  build({"record", "-e", "syscalls:sys_enter_write,sched_process_exec", "-F"});
  const std::string dd = "-c 'dd if=/dev/zero of=/dev/null bs=1 count=";
  const Outcome made = run_there("built", "./built " + dd + "50' && ! ./built -c true && " +
                                              "./built -o full.btr -S 48K " + dd + "9999999' && " +
                                              "tar c trace.btr full.btr");
  EXPECT_THAT(made.err, AllOf(HasSubstr("exists already"), HasSubstr("size limit of 48 KB")));
  ASSERT_THAT(here({"tar", "xf", tree_.write("made.tar", made.out)}), Prints(""));

  const Outcome whole = run_boardtap({"report", path("trace.btr"), "-e", "sys_enter_write"});
  EXPECT_EQ(std::ranges::count(whole.out, '\n'), 51) << whole;  // The last is dd's own report.
  EXPECT_LE(fs::file_size(path("full.btr")), 48 << 10);
  const Outcome full = run_boardtap({"report", path("full.btr")});
  EXPECT_THAT(full, Prints(HasSubstr("sched_process_exec")));
  EXPECT_THAT(full.err, HasSubstr("ended early: it reached its size limit"));
}

TEST_P(Alone, ProbesAndProfilesAProgramThatItKnowsByBuildId) {
  const fs::path root = path("root");
  const std::string there = kFolder + "/app";
  fs::create_directories(root.string() + kFolder);
  fs::copy(program(board(), "hotspots"), root.string() + there);
  fs::copy(program(board(), "hotspots"), path("app"));
  const Words libraries{"cpio", "-idF", image_of(board()) / "initrd", "lib/*"};
  ASSERT_EQ(Job(libraries, {.folder = root}).finish().status, 0);
  build({"profile", "-g", "--sysroot", root, "-d", there});
  fs::rename(path("built"), path("profiler"));
  build({"-W", "--sysroot", root, "-e", "probe process(\"" + there + R"(").function("heavy") {
            println(usymname(ustack(0))); print_ubacktrace(); exit() })"});
  const Outcome traced = run_there("app built profiler", "./built -c './app 1'");
  EXPECT_THAT(traced, Prints(AllOf(StartsWith("heavy\n"), HasSubstr(" : main+"))));

  const Outcome made = run_there("app", "./profiler -c './app 40' >&2 && cat profile.btr");
  const Outcome folded = run_boardtap({"export", "-f", "folded", "-o", "-", "--sysroot", root,
                                       tree_.write("profile.btr", made.out)});
  EXPECT_THAT(folded, Prints(testing::ContainsRegex(";main;.*heavy"))) << made.err;

  fs::copy(program(board(), "workload"), path("app"), fs::copy_options::overwrite_existing);
  EXPECT_THAT(run_there("app", "./built -T 1"), FailsWith("is not the build"));
}

TEST_P(Alone, KnowsAProgramWithNoBuildIdByItsCode) {
  const fs::path root = path("root");
  const std::string there = kFolder + "/app";
  fs::create_directories(root.string() + kFolder);
  fs::copy(program(board(), "unmarked"), root.string() + there);
  const Words libraries{"cpio", "-idF", image_of(board()) / "initrd", "lib/*"};
  ASSERT_EQ(Job(libraries, {.folder = root}).finish().status, 0);
  build({"-W", "--sysroot", root, "-e",
         "global kept; probe process(\"" + there + R"(").function("work") {
            kept = ubacktrace() } probe end { print_usyms(kept) })"});
  fs::copy(program(board(), "unmarked-stripped"), path("app"));
  fs::copy(program(board(), "rebuilt"), path("rebuilt"));
  EXPECT_THAT(run_there("app rebuilt built", "./built -c './app deep'"),
              Prints(AllOf(HasSubstr(" : work+"), HasSubstr(" : main+"))));
  EXPECT_THAT(run_there("built", "mv rebuilt app; ./built -T 1"), FailsWith("is not the build"));
}

// The names of the abilities that do not work, as "bpf pmu".
std::string missing_in(const Outcome& diagnosis) {
  const char* query = R"([.abilities[] | select(.state == "missing").name] | join(" "))";
  return Job({"jq", "-j", query}, {.input = diagnosis.out}).finish().out;
}

TEST_P(AloneOnAllThree, TheDoctorKnowsEachBoard) {
  const Outcome found = run_boardtap({"doctor", "-t", target(), "-r", tree_.path(), "--json"});
  EXPECT_THAT(found, Prints(HasSubstr(R"("detail":"one fired")")));
  EXPECT_EQ(missing_in(found), board() == "arm64" ? "" : board() == "armv7" ? "pmu" : "bpf pmu");
  EXPECT_EQ(missing_in(run_boardtap({"doctor", "-r", tree_.path(), "--json"})),
            board() == "vendor" ? "bpf bpf-jit pmu" : "");
}

TEST_P(AloneOnVendor, TheDoctorSeesAnotherKernelsVmlinux) {
  const Outcome found = run_boardtap({"doctor", "-t", target(), "-r", vmlinux_of("armv7")});
  EXPECT_EQ(found.status, 1);
  EXPECT_THAT(found.out, AllOf(HasSubstr("missing  vmlinux"), HasSubstr("the board runs"),
                               HasSubstr("set: CONFIG_BPF_SYSCALL=y")));
}

// Lockdown lasts until a reboot, so this has a board of its own.
class Restricted : public BoardTest {
 protected:
  ~Restricted() override { run_boardtap({"board", "stop", board()}, own_); }

  Scratch state_;
  Setting own_{.environment = {"BOARDTAP_STATE=" + state_.path()}};
};
ON_ONE_BOARD(Restricted, "arm64");

TEST_P(Restricted, TheDoctorAndTheErrorsGiveOneAdvice) {
  ASSERT_THAT(run_boardtap({"board", "start", board() + ",cpus=1"}, own_), Prints(""));
  const std::string restrict = R"(echo 2 >/proc/sys/kernel/kptr_restrict; cd /sys/kernel
      mount --bind /proc/sys /proc/sys; mount -o remount,bind,ro /proc/sys
      mount -t securityfs none security; echo confidentiality >security/lockdown; umount security)";
  ASSERT_THAT(on_board(board(), restrict, own_), Prints(""));
  const Outcome found = run_boardtap({"doctor", "-t", target(), "--json"}, own_);
  EXPECT_EQ(found.status, 1);
  EXPECT_EQ(missing_in(found), "no-lockdown addresses");
  const std::string advice = "boot with lockdown=integrity or none";
  EXPECT_THAT(found.out, AllOf(HasSubstr(advice), HasSubstr("sysctl kernel.kptr_restrict=1")));
  EXPECT_THAT(run_script(target(), "probe vfs.read { exit() }", {}, own_), FailsWith(advice));
}

class Installed : public BoardTest {};
ON_ONE_BOARD(Installed, "vendor");

TEST_P(Installed, ThePackageTracesForAUserWhoIsNotRoot) {
  const Scratch home;
  const Outcome made = Job({source_path("scripts/package.sh"), build_path(""), home.path()},
                           {.environment = {"XZ_LEVEL=0"}})
                           .finish();
  ASSERT_THAT(made, Prints(AllOf(HasSubstr(".deb\n"), EndsWith(".tar.gz\n"))));
  // The user's cache starts with the board, which would take minutes to make again.
  const fs::path boards = home.path() + "/.cache/boardtap/boards";
  fs::create_directories(boards);
  fs::copy(image_of(board()), boards / image_of(board()).filename());

  Words words = {"env", "-i", "PATH=/usr/bin:/bin", "HOME=" + home.path(), "sh", "-ec", R"sh(
      dpkg-deb --extract ./*.deb root; tar xf ./*.tar.gz; mv boardtap-*/ 'moved here'
      test "$(id -u)" != 0; diff -r root/usr/lib 'moved here/lib'
      mkdir elsewhere; cd elsewhere
      ../root/usr/bin/boardtap run -t qemu:vendor -c 'grep -q Linux /proc/version' \
          -e 'probe vfs.read { printf("read performed\n"); exit() }'
      '../moved here/lib/boardtap/bin/stap' -p4 -m one -e 'probe oneshot { println(1) }'; ./one
      '../moved here/bin/boardtap' tools
      cd ../root/usr/share; ls man/man1/boardtap.1.gz bash-completion/completions/boardtap)sh"};
  if (::geteuid() == 0) {
    ASSERT_THAT(Job({"chown", "-R", "nobody", home.path()}).finish(), Prints(""));
    words.insert(words.begin(), {"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"});
  }
  EXPECT_THAT(Job(words, {.folder = home.path()}).finish(),
              Prints(AllOf(StartsWith("read performed\none\n1\n"), HasSubstr("opensnoop"))));
}

}  // namespace
}  // namespace boardtap::test
