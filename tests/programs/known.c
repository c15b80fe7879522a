// Does things that the library's functions and the ready tools must describe exactly.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <uchar.h>
#include <unistd.h>

static void expect(int holds, const char *what) {
  if (holds) return;
  perror(what);
  exit(1);
}

// Starts again with known arguments and a known environment, each with one longer than a string.
static void restart(const char *program) {
  static char argument[700], variable[700] = "LONG=";
  memset(argument, 'a', sizeof argument - 1);
  memset(variable + 5, 'v', sizeof variable - 6);
  char *arguments[] = {"known", "describe", "", "b c", argument, "last", NULL};
  char *environment[] = {"COLOURS=3", variable, "COLOUR=red", "COLOUR=blue", NULL};
  execve(program, arguments, environment);
  expect(0, "execve");
}

// A script looks at each fsync(), whose second argument points to what is to be read.
static void describe(void) {
  static const struct {
    char bytes[16];
    char16_t narrow[8];
    char32_t wide[4];
  } data = {"a\0\n\"\377bcdefghij", u"h\u00e9\U0001F600", U"\u20acx"};
  expect(mlockall(MCL_CURRENT) == 0, "mlockall");
  expect(setrlimit(RLIMIT_NOFILE, &(struct rlimit){500, 500}) == 0, "setrlimit");
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR2);
  sigprocmask(SIG_BLOCK, &blocked, NULL);

  mkdir("/dev/shm/known", 0700);
  expect(chdir("/dev/shm/known") == 0, "chdir");
  int ends[2];
  expect(open("file", O_CREAT | O_WRONLY, 0600) == 3 && dup2(3, 200) == 200 && pipe(ends) == 0, "open");
  struct sockaddr_in address = {AF_INET, htons(7123), {htonl(0x7f000009)}};
  int server = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
  expect(bind(server, (void *)&address, sizeof address) == 0 && listen(server, 1) == 0, "listen");
  expect(connect(client, (void *)&address, sizeof address) == 0, "connect");
  syscall(SYS_fsync, 3, &data);

  // The mount is crossed, and then the root comes before it.
  expect(chroot("/dev/shm") == 0, "chroot");
  syscall(SYS_fdatasync, 3);
  expect(unlink("file") == 0 && rmdir("/known") == 0, "unlink");
}

static void write_files(void) {
  static char block[1000];
  int log = open("/tmp/known.log", O_CREAT | O_RDWR | O_TRUNC, 0600);
  int copy = open("/tmp/known.copy", O_CREAT | O_WRONLY | O_TRUNC, 0600);
  struct iovec parts[] = {{block, 30}, {block, 4}};
  expect(write(log, block, 1000) == 1000 && pwrite(log, block, 200, 5000) == 200, "write");
  expect(writev(log, parts, 2) == 34, "writev");
  expect(sendfile(copy, log, &(off_t){0}, 77) == 77, "sendfile");
  expect(write(open("/dev/null", O_WRONLY), block, 9) == 9, "write");
  expect(unlink("/tmp/known.log") == 0 && unlink("/tmp/known.copy") == 0, "unlink");
}

// Prints the faults that the kernel has counted.
static void touch_pages(void) {
  const size_t page = (size_t)getpagesize();
  char *pages = mmap(NULL, 3000 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(pages, 3000 * page, MADV_NOHUGEPAGE);
  for (size_t i = 0; i < 3000; i++) pages[i * page] = 1;
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("%ld\n", usage.ru_minflt);
}

// A child wakes while its parent keeps their one CPU for 0.2 s, at a real-time priority.
static void starve(void) {
  cpu_set_t first;
  CPU_ZERO(&first);
  CPU_SET(0, &first);
  int ends[2];
  char byte = 0;
  expect(sched_setaffinity(0, sizeof first, &first) == 0 && pipe(ends) == 0, "pipe");
  if (fork() == 0) {
    prctl(PR_SET_NAME, "starved");
    _exit(read(ends[0], &byte, 1) != 1);
  }
  usleep(300000);
  expect(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}) == 0, "sched_setscheduler");
  expect(write(ends[1], &byte, 1) == 1, "write");
  struct timespec start, now;
  clock_gettime(CLOCK_MONOTONIC, &start);
  do {
    clock_gettime(CLOCK_MONOTONIC, &now);
  } while ((now.tv_sec - start.tv_sec) * 1000000000LL + now.tv_nsec - start.tv_nsec < 200000000);
  wait(NULL);
}

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "";
  if (!strcmp(mode, "restart")) restart(argv[0]);
  else if (!strcmp(mode, "describe")) describe();
  else if (!strcmp(mode, "write")) write_files();
  else if (!strcmp(mode, "touch")) touch_pages();
  else if (!strcmp(mode, "starve")) starve();
  else return fputs("usage: known restart|write|touch|starve\n", stderr), 2;
  return 0;
}
