// kernel.function and kernel.statement on real kernels. Lines are counted from their function's
// name, so that a fix elsewhere in the file does not move them.
#include "support/board.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;

class ProbePoints : public BoardTest {
 protected:
  // Reached this way, the board brings no vmlinux with it.
  static std::string bare() {
    return "exec:'" + build_path("boardtap") + "' board shell " + board() + " sh";
  }
  static Outcome listed(const std::string& option, const std::string& point) {
    return run_boardtap({"list", "-t", target(), option, point});
  }

  const Words three_reads{"-c", "dd if=/proc/version of=/dev/null bs=7 count=3 status=none"};
};
ON_EACH_BOARD(ProbePoints);

class AnyProbePoints : public ProbePoints {};
ON_ONE_BOARD(AnyProbePoints, "arm64");

TEST_P(ProbePoints, SysOpenIsAnAliasOrIsExplained) {
  const Outcome outcome = run(
      R"(probe kernel.function("sys_open") { if (pid() == target()) printf("%s\n", probefunc()) })",
      command("opens", ""));
  if (board() == "arm64") {
    EXPECT_THAT(outcome, FailsWith("on arm64, use __arm64_sys_openat"));
  } else {
    EXPECT_THAT(outcome, Prints("sys_open\nsys_open\nsys_open\n"));
  }
}

TEST_P(ProbePoints, WithNoVmlinuxNamesWorkAndARefusedMatchIsLeftOut) {
  const Outcome outcome = run_script(bare(), R"(
      probe kernel.function("memse[t]"), kernel.function("vfs_writ?").call {
        if (pid() == target()) println(pp(), " ", ulong_arg(3))
      }
      probe kernel.function("vfs_write").return { if (pid() == target()) println(returnval()) })",
                                     workload("io"));
  EXPECT_THAT(outcome, Prints("kernel.function(\"vfs_write\").call 10\n10\n"
                              "kernel.function(\"vfs_write\").call 5\n5\n"));
  EXPECT_THAT(outcome.err, HasSubstr("will not probe"));
  EXPECT_THAT(run_script(bare(), R"(probe kernel.function("vfs_write") { println($count) })",
                         {"--without", "btf", "-c", "true"}),
              FailsWith("needs the kernel's vmlinux"));
}

TEST_P(AnyProbePoints, AreListedWithTheirVariables) {
  EXPECT_THAT(
      listed("-L", R"(kernel.function("vfs_read").return)"),
      Prints(MatchesRegex(R"(kernel.function\("vfs_read@fs/read_write.c:[0-9]+"\).return )"
                          R"(\$return:ssize_t \$file:struct file\* \$buf:char\* \$count:size_t )"
                          "\\$pos:loff_t\\*\n")));
  EXPECT_THAT(listed("-L", R"(kernel.statement("vfs_read@fs/read_write.c:*"))"),
              Prints(HasSubstr("$pos:loff_t* $ret:ssize_t\n")));
  EXPECT_THAT(listed("-l", R"(kernel.function("*@fs/read_w*.c").inline)"),
              Prints(AllOf(HasSubstr("new_sync_read@"), Not(HasSubstr("\"vfs_read@")))));
}

TEST_P(ProbePoints, InlinedCallsAreCountedExactly) {
  EXPECT_THAT(run(R"(
      global sizes
      probe kernel.function("new_sync_read").inline {
        if (pid() == target() && $len == 7) sizes <<< $len
      }
      probe end { println(@count(sizes), " ", @sum(sizes)) })",
                  three_reads),
              Prints("3 21\n"));
}

TEST_P(ProbePoints, StatementsRunInOrderAndSeeLocals) {
  EXPECT_THAT(run(R"(
      global last, reads
      probe kernel.statement("vfs_read@fs/read_write.c:*") {
        if (pid() != target() || @choose_defined($count, 0) != 77) next
        if (pp() !~ ":([0-9]+)[^0-9]") next
        line = strtol(matched(1), 10)
        if (line <= last) print("out of order ")
        last = line
        if (@choose_defined($ret, 0) == 77 && reads++ == 0) print("read ")
      }
      probe kernel.statement("vfs_read@fs/read_write.c+12") {
        if (pid() == target() && $count == 77) printf("%#x %d ", $pos[0], $ret)
      }
      probe end { println(last > 0) })",
                  workload("io")),
              Prints("0x123456789 0 read 1\n"));
}

TEST_P(ProbePoints, AnInlinedCallsArgumentOnTheStackIsRead) {
  EXPECT_THAT(run(R"(
      probe kernel.function("ksys_pread64") {
        if (pid() == target() && $count == 77) printf("%#x\n", $pos)
      })",
                  workload("io")),
              Prints("0x123456789\n"));
}

TEST_P(ProbePoints, AStructOnTheStackIsRead) {
  EXPECT_THAT(run(R"(
      probe kernel.statement("new_sync_read@fs/read_write.c+11") {
        if (pid() == target() && $ret == 7)
          printf("%d %d\n", $kiocb->ki_pos, $kiocb->ki_filp == $filp)
      })",
                  three_reads),
              Prints("7 1\n14 1\n21 1\n"));
}

TEST_P(AnyProbePoints, WhatAStatementLacksIsAnError) {
  const std::string probe = R"(probe kernel.statement("vfs_read@fs/read_write.c+11") )";
  EXPECT_THAT(run(probe + "{ println($ret) }"), FailsWith("'$ret' is optimised out of vfs_read"));
  EXPECT_THAT(run(probe + "{ if (pid() == target()) println(int_arg(1)) }", workload("io")),
              FailsWith("only at a function's entry"));
}

TEST_P(ProbePoints, WholeValuesArePrinted) {
  const Outcome outcome = run(R"(
      probe kernel.function("vfs_write") {
        if (pid() != target() || $count != 5) next
        println($$vars)
        println($file->f_path->dentry->d_name$$)
        println($buf$, " ", $count$, " ", @cast(0, "list_head")$, " ", @cast(8, "char")$)
        println($file$)
      }
      probe kernel.function("vfs_write").return {
        if (pid() == target() && $return == 5) println($$return, " ", $$return$, " ", $$parms)
      })",
                              workload("io"));
  EXPECT_THAT(
      outcome,
      Prints(AllOf(
          ContainsRegex("^file=0x[0-9a-f]+ buf=0x[0-9a-f]+ count=0x5 pos=0x[0-9a-f]+ ret=\\?\n"),
          ContainsRegex(R"(\{<union>=\{<class>=\{.hash=[0-9]+, .len=4\}, .hash_len=[0-9]+\})"
                        R"(, .name="null"\})"),
          HasSubstr("\n\"gamma\" 5 ERROR 0x8\n{<union>={...}, .f_path={...}, .f_inode=0x"),
          ContainsRegex("\nreturn=0x5 return=5 file=0x[0-9a-f]+ buf=0x[0-9a-f]+ count=0x5"))));
}

TEST_P(AnyProbePoints, GlobalsAreRead) {
  const std::string expected = shell("cat /proc/sys/kernel/pid_max /proc/sys/fs/file-max").out;
  EXPECT_THAT(run(R"(
      probe kernel.function("vfs_write") {
        if (pid() != target() || @var("count") != 5) next
        println(@var("pid_max"))
        println(@var("files_stat@fs/file_table.c")->max_files)
      })",
                  workload("io")),
              Prints(expected));
}

}  // namespace
}  // namespace boardtap::test
