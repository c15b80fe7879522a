// Makes system calls that reach kernel functions with known arguments.
#define _FILE_OFFSET_BITS 64
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

static const struct {
  int8_t byte;
  int16_t half;
  int32_t word;
  int64_t wide;
  char text[8];
} numbers = {-2, -3, -4, -0x100000005LL, "text"};

// On 32-bit ARM these offsets travel in register pairs and on the stack.
static int wide(void) {
  int file = memfd_create("wide", 0);
  return fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0x123456789LL, 0x280000001LL) ||
         lseek(file, 0x380000000LL, SEEK_SET) < 0 || lseek(file, -0x100000001LL, SEEK_CUR) < 0 ||
         lseek(file, -1, SEEK_SET) >= 0;
}

// Writes twice to descriptor 9, and sets a bit field of its task_struct in between.
static int structures(void) {
  struct sched_param none = {0};
  return dup2(open("/dev/null", O_WRONLY), 9) < 0 || write(9, &numbers, sizeof numbers) < 0 ||
         sched_setscheduler(0, SCHED_OTHER | SCHED_RESET_ON_FORK, &none) ||
         write(9, &numbers, 1) < 0;
}

// The kernel polls an epoll descriptor that watches others by recursion.
static int nested(void) {
  int ends[2];
  if (pipe(ends) || write(ends[1], "x", 1) != 1) return 1;
  int watched = ends[0];
  for (int i = 0; i < 4; i++) {
    struct epoll_event event = {.events = EPOLLIN};
    int watcher = epoll_create1(0);
    if (epoll_ctl(watcher, EPOLL_CTL_ADD, watched, &event)) return 1;
    watched = watcher;
  }
  return 0;
}

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "";
  mlockall(MCL_CURRENT);  // A probe cannot read a page that is not in memory yet.
  if (!strcmp(mode, "wide")) return wide();
  if (!strcmp(mode, "structures")) return structures();
  if (!strcmp(mode, "nested")) return nested();
  fputs("usage: arguments wide|structures|nested\n", stderr);
  return 2;
}
