// Gives each of the library's probe aliases something known to see. It is for the emulated boards.
//
//   activity processes|storage|network   one part
//   activity mixed SECONDS               every part and more, then a rest until SECONDS have passed
#define _FILE_OFFSET_BITS 64
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/loop.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MUST(call) must((long)(call), #call)

enum { kPage = 4096, kDiskSize = 1 << 20 };
static char* const kRegion = (char*)0x30000000;
static char buffer[4 * kPage] __attribute__((aligned(kPage)));

static long must(long result, const char* what) {
  if (result != -1) return result;
  perror(what);
  exit(1);
}

// A script looks only between the two, by the thread's name.
static void start_part(void) { prctl(PR_SET_NAME, "watched"); }
static void end_part(void) { prctl(PR_SET_NAME, "activity"); }

static void ignore(int number) { (void)number; }

static void* nap(void* unused) {
  usleep(20000);
  return unused;
}

static void move_to(int cpu) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  MUST(sched_setaffinity(0, sizeof set, &set));
}

static void signals(void) {
  struct sigaction action = {.sa_handler = ignore};
  sigaddset(&action.sa_mask, SIGHUP);
  sigaddset(&action.sa_mask, 40);
  MUST(sigaction(SIGUSR1, &action, NULL));
  MUST(kill(getpid(), SIGUSR1));
  MUST(syscall(SYS_tgkill, getpid(), getpid(), SIGUSR1));

  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR2);
  MUST(sigprocmask(SIG_BLOCK, &set, NULL));
  MUST(sigpending(&set));
}

static void processes(void) {
  move_to(0);
  MUST(setpriority(PRIO_PROCESS, 0, 5));
  start_part();
  signals();
  if (fork() == 0) {
    execl("/no/such/program", "program", NULL);
    execl("/bin/sh", "sh", "-c", "exit 3", NULL);
  }
  MUST(wait(NULL));
  pthread_t thread;
  pthread_create(&thread, NULL, nap, NULL);
  pthread_join(thread, NULL);
  move_to(sysconf(_SC_NPROCESSORS_ONLN) - 1);
  end_part();
}

static void memory(void) {
  MUST(mmap(kRegion, 3 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
            0));
  kRegion[8] = ((volatile char*)kRegion)[kPage + 16];
  kRegion[kPage + 24] = 1;
  MUST(munmap(kRegion, 3 * kPage));
  MUST(sbrk(16 * kPage));
}

static void storage(void) {
  const int file = MUST(open("/tmp/activity.img", O_RDWR | O_CREAT, 0600));
  MUST(ftruncate(file, kDiskSize));
  const int disk = MUST(open("/dev/loop7", O_RDWR | O_DIRECT));
  const struct loop_config config = {.fd = file, .info = {.lo_flags = LO_FLAGS_AUTOCLEAR}};
  MUST(ioctl(disk, LOOP_CONFIGURE, &config));
  memset(buffer, 1, sizeof buffer);

  start_part();
  memory();
  const int again = MUST(open("/tmp/activity.img", O_RDWR));
  const struct iovec parts[] = {{buffer, 10}, {buffer, 20}};
  MUST(writev(again, parts, 2));
  MUST(readv(again, parts, 1));
  MUST(pwrite(disk, buffer, 3 * kPage, 16 * 512));
  MUST(pread(disk, buffer, 1024, 100 * 512));
  const int cached = MUST(open("/dev/loop7", O_RDONLY));
  posix_fadvise(cached, 0, 0, POSIX_FADV_RANDOM);
  MUST(pread(cached, buffer, 1, 50 * kPage));
  posix_fadvise(cached, 0, 0, POSIX_FADV_DONTNEED);
  end_part();
  MUST(unlink("/tmp/activity.img"));
}

static int bound(int family, int type, const char* address, int port, struct sockaddr_in6* name) {
  *name = (struct sockaddr_in6){.sin6_family = family, .sin6_port = htons(port)};
  void* place =
      family == AF_INET ? (void*)&((struct sockaddr_in*)name)->sin_addr : &name->sin6_addr;
  inet_pton(family, address, place);
  const int end = MUST(socket(family, type, 0));
  MUST(bind(end, (struct sockaddr*)name, sizeof *name));
  return end;
}

static void converse(int family, const char* near, const char* far) {
  const struct sockaddr nobody = {.sa_family = AF_UNSPEC};
  const int on = 1;
  struct sockaddr_in6 name;
  const int client = bound(family, SOCK_STREAM, near, 4001, &name);
  const int listener = bound(family, SOCK_STREAM, far, 4002, &name);
  MUST(listen(listener, 1));
  MUST(setsockopt(client, SOL_TCP, TCP_NODELAY, &on, sizeof on));
  MUST(connect(client, (struct sockaddr*)&name, sizeof name));
  const int server = MUST(accept(listener, NULL, NULL));
  MUST(write(client, buffer, 100));
  MUST(read(server, buffer, 500));
  recv(server, buffer, 7, MSG_DONTWAIT);
  MUST(connect(client, &nobody, sizeof nobody));
  close(server);

  const int sender = bound(family, SOCK_DGRAM, near, 4003, &name);
  const int receiver = bound(family, SOCK_DGRAM, far, 4004, &name);
  MUST(sendto(sender, buffer, 333, 0, (struct sockaddr*)&name, sizeof name));
  MUST(recv(receiver, buffer, 1000, 0));
  MUST(connect(sender, (struct sockaddr*)&name, sizeof name));
  MUST(connect(sender, &nobody, sizeof nobody));
  close(sender);
}

static void set_flags(int control, short flags) {
  struct ifreq request = {.ifr_name = "lo", .ifr_flags = flags};
  MUST(ioctl(control, SIOCSIFFLAGS, &request));
}

// In a namespace of its own, so that nothing else uses its loopback device.
static void network(void) {
  start_part();
  MUST(unshare(CLONE_NEWNET));
  int pair[2];
  MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
  MUST(send(pair[0], buffer, 9, 0));
  MUST(recv(pair[1], buffer, 64, 0));
  socket(AF_INET, SOCK_STREAM, IPPROTO_UDP);

  struct ifreq mtu = {.ifr_name = "lo", .ifr_mtu = 9000};
  MUST(ioctl(pair[0], SIOCSIFMTU, &mtu));
  struct ifreq mac = {.ifr_name = "lo",
                      .ifr_hwaddr = {ARPHRD_LOOPBACK, "\x02\x11\x22\x33\x44\xf5"}};
  MUST(ioctl(pair[0], SIOCSIFHWADDR, &mac));
  set_flags(pair[0], IFF_UP);
  converse(AF_INET, "127.0.0.1", "127.0.0.2");
  converse(AF_INET6, "::1", "::1");
  set_flags(pair[0], IFF_UP | IFF_PROMISC);
  set_flags(pair[0], IFF_PROMISC);
  end_part();
}

// What only SystemTap's examples look for.
static void sundries(void) {
  const int set = MUST(semget(IPC_PRIVATE, 1, 0600));
  struct sembuf up = {.sem_op = 1};
  MUST(semop(set, &up, 1));
  MUST(semctl(set, 0, IPC_RMID));

  aio_context_t context = 0;
  struct iovec part = {buffer, 512};
  struct iocb request = {.aio_lio_opcode = IOCB_CMD_PREADV,
                         .aio_fildes = MUST(open("/bin/sh", O_RDONLY)),
                         .aio_buf = (unsigned long)&part,
                         .aio_nbytes = 1};
  struct iocb* requests[] = {&request};
  MUST(syscall(SYS_io_setup, 1, &context));
  MUST(syscall(SYS_io_submit, context, 1, requests));
  MUST(system("ls -l /etc /no/such/file >/dev/null 2>&1; sleep 9 & kill -KILL $!"));
}

static void in_child(void (*part)(void)) {
  int status = 0;
  if (fork() == 0) {
    part();
    exit(0);
  }
  if (wait(&status) == -1 || status != 0) exit(1);
}

static void mixed(int seconds) {
  struct timespec until;
  clock_gettime(CLOCK_MONOTONIC, &until);
  until.tv_sec += seconds;
  in_child(processes);
  in_child(storage);
  in_child(network);
  sundries();
  if (access("__prometheus", R_OK) == 0) MUST(system("cat __prometheus"));
  clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

int main(int argc, char** argv) {
  const char* part = argc > 1 ? argv[1] : "";
  if (strcmp(part, "processes") == 0) {
    processes();
  } else if (strcmp(part, "storage") == 0) {
    storage();
  } else if (strcmp(part, "network") == 0) {
    network();
  } else if (strcmp(part, "mixed") == 0 && argc > 2) {
    mixed(atoi(argv[2]));
  } else {
    return 2;
  }
  return 0;
}
