// The floor: runs a command with a BPF program that does nothing on the entry of vfs_read, and
// with "return" on its return too.
//
//   empty entry|return COMMAND...
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void check(int holds, const char *what) {
  if (holds) return;
  perror(what);
  exit(1);
}

static void attach(int on_return) {
  const struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV}, {.code = BPF_JMP | BPF_EXIT}};
  static union bpf_attr load;
  load.prog_type = BPF_PROG_TYPE_KPROBE;
  load.insns = (uintptr_t)code;
  load.insn_cnt = 2;
  load.license = (uintptr_t) "GPL";
  const long program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
  check(program >= 0, "loading the program");

  struct perf_event_attr kprobe = {.size = sizeof kprobe, .config = on_return};
  kprobe.kprobe_func = (uintptr_t) "vfs_read";
  FILE *type = fopen("/sys/bus/event_source/devices/kprobe/type", "r");
  check(type != NULL && fscanf(type, "%u", &kprobe.type) == 1, "finding kprobes");
  const int event = syscall(SYS_perf_event_open, &kprobe, -1, 0, -1, PERF_FLAG_FD_CLOEXEC);
  check(event >= 0 && ioctl(event, PERF_EVENT_IOC_SET_BPF, program) == 0, "attaching");
}

int main(int argc, char **argv) {
  if (argc < 3) return fputs("usage: empty entry|return COMMAND...\n", stderr), 2;
  attach(0);
  if (strcmp(argv[1], "return") == 0) attach(1);
  int status = 1;
  if (vfork() == 0) _exit(execv(argv[2], argv + 2));
  wait(&status);
  return status != 0;
}
