// Spends its time in stacks that are hard to unwind. Each argument names a scene, and they run in
// turn.
#define _GNU_SOURCE
#include <alloca.h>
#include <fcntl.h>
#include <linux/loop.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
#define SCENE_MILLISECONDS 150
#define LONGEST_STEP 3
#define BRIEF_PROCESSES 6

static volatile unsigned sink;
static char source[1 << 16];
static char copy[sizeof source];

// How long this thread has run. The emulator can stop a CPU for longer than a scene lasts. No
// samples are taken meanwhile, yet the kernel charges the thread, so a leap counts as one step.
KEPT static long milliseconds(void) {
  static __thread long last, total;
  struct timespec time;
  syscall(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &time);
  const long now = time.tv_sec * 1000 + time.tv_nsec / 1000000;
  total += now - last < LONGEST_STEP ? now - last : LONGEST_STEP;
  last = now;
  return total;
}
#define FOR_A_WHILE(length) for (const long end = milliseconds() + (length); milliseconds() < end;)

KEPT void spin(void) {
  for (int i = 0; i < 50000; i++) sink = sink * 31 + i;
}

KEPT void busy(int length) { FOR_A_WHILE(length) spin(); }

KEPT void plain_handler(int number) { busy(SCENE_MILLISECONDS), sink += number; }

KEPT void info_handler(int number, siginfo_t* info, void* context) {
  busy(SCENE_MILLISECONDS), sink += number + (info != context);
}

KEPT void signals(void) {
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = plain_handler}, NULL);
  sigaction(SIGUSR2, &(struct sigaction){.sa_sigaction = info_handler, .sa_flags = SA_SIGINFO},
            NULL);
  kill(getpid(), SIGUSR1);
  kill(getpid(), SIGUSR2);
  sink++;
}

KEPT void* worker(void* unused) {
  busy(SCENE_MILLISECONDS);
  return unused;
}

KEPT void threads(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, worker, NULL);
  pthread_join(thread, NULL);
}

// Its frame can be found only through the frame pointer.
KEPT void varying(int size) {
  volatile char* room = alloca(size);
  room[0] = 1;
  busy(SCENE_MILLISECONDS);
  sink += room[0];
}

KEPT void recurse(int depth) {
  volatile char room[512];
  room[0] = 1;
  depth == 0 ? busy(SCENE_MILLISECONDS) : recurse(depth - 1);
  sink += room[0];
}

// Their stacks differ only in return addresses, well above the innermost frame.
KEPT void left(void) { busy(SCENE_MILLISECONDS), sink += 1; }
KEPT void right(void) { busy(SCENE_MILLISECONDS), sink += 2; }

KEPT void copies(size_t size) {
  FOR_A_WHILE(SCENE_MILLISECONDS) {
    for (int i = 0; i < 20; i++) memcpy(copy, source, size), sink += copy[sink % size];
  }
}

KEPT void reads(void) {
  const int zeros = open("/dev/zero", O_RDONLY);
  FOR_A_WHILE(SCENE_MILLISECONDS) {
    for (int i = 0; i < 20; i++) sink += read(zeros, copy, sizeof copy);
  }
}

// The loop driver is a module.
KEPT void ioctls(void) {
  const int device = open("/dev/loop7", O_RDONLY);
  struct loop_info64 status;
  FOR_A_WHILE(3 * SCENE_MILLISECONDS) {
    for (int i = 0; i < 200; i++) sink += ioctl(device, LOOP_GET_STATUS64, &status);
  }
}

KEPT void naps(void) {
  for (int i = 0; i < 4; i++) usleep(100000);
  sink++;
}

// Less than the agent takes to look, and enough work for several samples at any speed.
KEPT void moment(void) {
  for (int i = 0; i < 60; i++) spin();
  busy(10);
  sink++;
}

KEPT void brief_processes(char* program) {
  for (int i = 0; i < BRIEF_PROCESSES; i++) {
    if (fork() == 0) _exit(execl(program, program, "moment", NULL));
    wait(NULL);
  }
}

// From here on this runs only while its parent, the agent, has nothing to do. So however the host
// shares its time among the emulated CPUs, no samples pile up while the agent's CPU stands still.
static void yield_to_agent(void) {
  cpu_set_t first;
  CPU_ZERO(&first);
  CPU_SET(0, &first);
  if (sched_setaffinity(getppid(), sizeof first, &first) != 0 ||
      sched_setaffinity(0, sizeof first, &first) != 0 ||
      sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}) != 0) {
    abort();
  }
}

// For a script to probe.
KEPT void asks(void) { sink += getppid(); }

int main(int argc, char** argv) {
  for (int i = 1; i < argc; i++) {
    if (strcmp(argv[i], "yield") == 0) yield_to_agent();
    if (strcmp(argv[i], "signals") == 0) signals();
    if (strcmp(argv[i], "threads") == 0) threads();
    if (strcmp(argv[i], "varying") == 0) varying(100 * argc);
    if (strcmp(argv[i], "shallow") == 0) recurse(5);
    if (strcmp(argv[i], "deep") == 0) recurse(100);
    if (strcmp(argv[i], "twins") == 0) left(), right();
    if (strcmp(argv[i], "copies") == 0) copies(sizeof copy);
    if (strcmp(argv[i], "reads") == 0) reads();
    if (strcmp(argv[i], "ioctls") == 0) ioctls();
    if (strcmp(argv[i], "naps") == 0) naps();
    if (strcmp(argv[i], "brief") == 0) brief_processes(argv[0]);
    if (strcmp(argv[i], "moment") == 0) moment();
    if (strcmp(argv[i], "asks") == 0) asks();
  }
  return 0;
}
