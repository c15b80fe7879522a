// Makes system calls whose arguments are hard to read: pairs of registers, a path that is not in
// memory, sockets, ARM's private calls, a signal handler's return, a child and an exec.
#define _FILE_OFFSET_BITS 64
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static void on_signal(int number) { (void)number; }

// A page of a file that the program has never touched.
static const char *absent(const char *text) {
  int file = memfd_create("page", 0);
  if (write(file, text, strlen(text) + 1) < 0) return NULL;
  const char *page = mmap(NULL, 4096, PROT_READ, MAP_SHARED, file, 0);
  close(file);
  return page;
}

static void files(void) {
  char bytes[8];
  struct iovec part = {bytes, sizeof bytes};
  int file = dup2(memfd_create("wide", 0), 40);
  if (ftruncate(file, 0x100000005) || pwrite(file, "a\0\"\n\377", 5, 0x100000000) != 5) puts("write");
  if (preadv(file, &part, 1, 0x100000001) != 4 || pread(file, bytes, 8, 0x100000000) != 5) puts("read");
  posix_fadvise(file, 0x200000003, 0x400000005, POSIX_FADV_DONTNEED);
  lseek(file, -7, SEEK_CUR);
  openat(AT_FDCWD, absent("/no/such/page"), O_RDONLY | O_CLOEXEC);
  renameat2(-5, "/no/such/old", AT_FDCWD, "/no/such/\303\251", RENAME_NOREPLACE);
}

static void sockets(void) {
  struct sockaddr_in net = {AF_INET, htons(9), {htonl(INADDR_LOOPBACK)}};
  struct sockaddr_un local = {AF_UNIX, "/no/such/socket/with/a/path/of/over/thirty/bytes"};
  connect(dup2(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), 41), (void *)&net, sizeof net);
  connect(dup2(socket(AF_UNIX, SOCK_DGRAM, 0), 42), (void *)&local, sizeof local);
}

// The handler's return puts back the registers of the read, which must not end twice.
static void interrupted(void) {
  int ends[2];
  char byte;
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal}, NULL);
  if (pipe(ends) != 0) puts("pipe");
  dup2(ends[0], 43);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 300000}, {0, 300000}}, NULL);
  if (read(43, &byte, 1) != -1) puts("read");
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
}

int main(void) {
  mlockall(MCL_CURRENT);
  files();
  sockets();
  interrupted();
#ifdef __arm__
  syscall(0xf0002, 0x10, 0x8, 0);
#endif
  syscall(1000, 1, 2, 3, 4, 5, 6);
  if (fork() == 0) {
    char *arguments[] = {(char[]){"true"}, (char[]){"a b"}, NULL};
    execv(absent("/bin/true"), arguments);
  }
  wait(&(int){0});
  return 0;
}
