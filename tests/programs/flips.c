// Turns the tracepoint of system calls on and off while another CPU runs through it. Prints in how
// many of the rounds it stayed silent.
#define _GNU_SOURCE
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void move_to(int cpu) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(cpu, &one);
  if (sched_setaffinity(0, sizeof one, &one) != 0) exit(1);
}

static void* make_calls(void* unused) {
  move_to(1);
  for (;;) syscall(SYS_getppid);
  return unused;
}

int main(int count, char** words) {
  struct perf_event_attr event = {.type = PERF_TYPE_TRACEPOINT, .size = sizeof event};
  FILE* id = fopen("/sys/kernel/tracing/events/raw_syscalls/sys_enter/id", "r");
  if (count != 2 || id == NULL || fscanf(id, "%llu", &event.config) != 1) return 1;
  pthread_t other;
  if (pthread_create(&other, NULL, make_calls, NULL) != 0) return 1;
  move_to(0);
  int silent = 0;
  for (int rounds = atoi(words[1]); rounds > 0; rounds--) {
    const int counter = (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
    long long calls = 0;
    if (read(counter, &calls, sizeof calls) != sizeof calls) return 1;
    silent += calls == 0;
    close(counter);
  }
  printf("%d silent\n", silent);
  return 0;
}
