// Counts all the instructions that an icount board runs, whichever process or interrupt runs them.
//
// The clock of such a board counts instructions, but leaps ahead while the board is idle. So the
// work that it has done is its time less its idle time.
//
//   meter now               prints the work done so far
//   meter mark              notes it
//   meter run COMMAND...    prints "meter SINCE WORK RSS": the work since the mark, the work from the
//                           command's start until the board has caught up, and its caller's peak KB
//
// Built with -DPRELOAD, it is a library for LD_PRELOAD, which prints "meter WORK RSS" as its program
// exits. That measures a load which must be the very process that a tracer has started.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MARK "/tmp/meter.mark"
// Long enough for the kernel to turn kprobes into jumps, and for a tracer to look at its buffers.
#define PAUSE_MICROSECONDS 500000
// A board that does less in a pause has nothing left to do.
#define QUIET_WORK 2000000

// Of the first line of a file that fits the format, or 0.
static long long number_in(const char *path, const char *format) {
  char line[256];
  long long number = 0;
  FILE *file = fopen(path, "r");
  if (file == NULL) return 0;
  while (fgets(line, sizeof line, file) != NULL && sscanf(line, format, &number) != 1) continue;
  fclose(file);
  return number;
}

static long long work(void) {
  const long long idle = number_in("/proc/timer_list", " .idle_sleeptime : %lld");
  if (idle == 0) exit(fputs("meter: /proc/timer_list shows no idle time\n", stderr) | 1);
  return number_in("/proc/timer_list", "now at %lld") - idle;
}

static int has_unsent_bytes(void) {
  char line[256];
  unsigned unsent = 0;
  FILE *sockets = fopen("/proc/net/tcp", "r");
  while (sockets != NULL && unsent == 0 && fgets(line, sizeof line, sockets) != NULL) {
    sscanf(line, "%*d: %*s %*s %*x %x", &unsent);
  }
  if (sockets != NULL) fclose(sockets);
  return unsent != 0;
}

static long long work_when_caught_up(void) {
  for (long long before = work();;) {
    usleep(PAUSE_MICROSECONDS);
    const long long now = work();
    if (now - before < QUIET_WORK && !has_unsent_bytes()) return now;
    before = now;
  }
}

static long long of_process(long long pid, const char *file, const char *format) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%lld/%s", pid, file);
  return number_in(path, format);
}

// The kernel's record of the peak lags behind, so the present size may be the larger.
static long long peak_of(long long pid) {
  const long long peak = of_process(pid, "status", "VmHWM: %lld");
  const long long present = of_process(pid, "smaps_rollup", "Rss: %lld");
  return peak > present ? peak : present;
}

#ifdef PRELOAD
static long long start;

__attribute__((constructor)) static void begin(void) { start = work_when_caught_up(); }

__attribute__((destructor)) static void end(void) {
  const long long spent = work_when_caught_up() - start;
  fprintf(stderr, "meter %lld %lld\n", spent, peak_of(getppid()));
}
#else
static int run(char **command) {
  const long long since_mark = work() - number_in(MARK, "%lld");
  const long long start = work_when_caught_up();
  int status = 1;
  dup2(STDERR_FILENO, STDOUT_FILENO);  // The standard output is for the tracer's answer alone.
  if (vfork() == 0) _exit(execv(command[0], command));
  wait(&status);
  const long long spent = work_when_caught_up() - start;
  fprintf(stderr, "meter %lld %lld %lld\n", since_mark, spent, peak_of(getppid()));
  return status != 0;
}

int main(int argc, char **argv) {
  const char *verb = argc > 1 ? argv[1] : "";
  if (strcmp(verb, "run") == 0 && argc > 2) return run(argv + 2);
  if (strcmp(verb, "now") == 0 || (strcmp(verb, "mark") == 0 && freopen(MARK, "w", stdout))) {
    return printf("%lld\n", work()) < 0;
  }
  fputs("usage: meter now|mark|run COMMAND...\n", stderr);
  return 2;
}
#endif
