// Does things that the library's functions and the ready tools must describe exactly.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <mtd/ubi-user.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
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

static int create(const char *name, int flags) {
  const int file = open(name, O_CREAT | O_RDWR | O_TRUNC | flags, 0600);
  expect(file >= 0, name);
  return file;
}

// In each folder. Of each file, as many pages of 4 KB reach storage as its name says.
static void write_files(char **folders) {
  static char block[5 * 4096] __attribute__((aligned(4096)));
  for (; *folders != NULL; folders++) {
    expect(chdir(*folders) == 0, *folders);
    int file = create("synced-3", 0);
    for (int i = 0; i < 3; i++) expect(pwrite(file, block, 4096, 0) == 4096 && !fsync(file), "sync");

    file = create("overwritten-1", 0);
    for (int i = 0; i < 10; i++) expect(pwrite(file, block, 100, 0) == 100, "pwrite");
    expect(fsync(file) == 0, "fsync");

    file = create("deleted-0", 0);
    expect(write(file, block, 4096) == 4096 && !close(file) && !unlink("deleted-0"), "unlink");

    // Not every file system has these two.
    file = create("mapped-2", 0);
    expect(ftruncate(file, sizeof block) == 0, "ftruncate");
    char *mapped = mmap(NULL, sizeof block, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped != MAP_FAILED) {
      mapped[0] = mapped[1] = mapped[3 * 4096] = 1;
      expect(msync(mapped, sizeof block, MS_SYNC) == 0, "msync");
    }
    file = open("direct-5", O_CREAT | O_RDWR | O_DIRECT, 0600);
    if (file >= 0) {
      expect(write(file, block, sizeof block) == sizeof block, "write");
      expect(pread(file, block, sizeof block, 0) == sizeof block, "pread");
    }
  }
}

// BusyBox has no ubimkvol.
static void make_volume(void) {
  struct ubi_mkvol_req request = {
      .alignment = 1, .bytes = 2 << 20, .vol_type = UBI_DYNAMIC_VOLUME, .name_len = 1, .name = "v"};
  expect(ioctl(open("/dev/ubi0", O_RDONLY), UBI_IOCMKVOL, &request) == 0, "UBI_IOCMKVOL");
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
  else if (!strcmp(mode, "write")) write_files(argv + 2);
  else if (!strcmp(mode, "volume")) make_volume();
  else if (!strcmp(mode, "touch")) touch_pages();
  else if (!strcmp(mode, "starve")) starve();
  else return fputs("usage: known restart|describe|write|volume|touch|starve\n", stderr), 2;
  return 0;
}
