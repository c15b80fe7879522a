// Lists the ids of the kernel's BPF programs, maps and links, as a board has no bpftool.
#include <linux/bpf.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static void list(const char* kind, int command) {
  union bpf_attr question = {0};
  while (syscall(SYS_bpf, command, &question, sizeof question) == 0) {
    printf("bpf %s %u\n", kind, question.next_id);
    question.start_id = question.next_id;
  }
}

int main(void) {
  list("program", BPF_PROG_GET_NEXT_ID);
  list("map", BPF_MAP_GET_NEXT_ID);
  list("link", BPF_LINK_GET_NEXT_ID);
  return 0;
}
