// usage: torment SEED ROUNDS
// In each round it runs ./restless under the standalone file ./tracer. At seeded moments it takes a
// CPU off line, and ends, kills or stops the tracer's processes. It prints what went wrong, or "ok".
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kTimeoutSeconds = 120 };

static unsigned seed;
static int round_number;
static int way;  // Of ending this round's run.

static int choose(int count) { return rand_r(&seed) / 16 % count; }
static void pause_up_to(int milliseconds) { usleep(choose(milliseconds * 10) * 100); }

static void fail(const char* what, int number) {
  printf("round %d, way %d: %s %#x\n", round_number, way, what, number);
  exit(1);
}

static pid_t start(char* const* words, int output) {
  const pid_t child = fork();
  if (child != 0) return child;
  dup2(output, 1);
  dup2(output, 2);
  execv(words[0], words);
  _exit(127);
}

static int finish(pid_t child, const char* complaint) {
  int status = 0;
  for (int waited = 0; waitpid(child, &status, WNOHANG) != child; waited++) {
    if (waited == kTimeoutSeconds * 100) fail(complaint, child);
    usleep(10000);
  }
  return status;
}

// Sends a signal to each living process of a name. Gives the parent of one, or 0.
static pid_t signal_named(const char* name, int number) {
  DIR* all = opendir("/proc");
  pid_t parent = 0;
  for (const struct dirent* entry; (entry = readdir(all)) != NULL;) {
    char text[300] = "";
    const pid_t pid = atoi(entry->d_name);
    if (pid <= getpid() && pid + 20000 > getpid()) continue;
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    const int file = open(text, O_RDONLY);
    const char* found = read(file, text, 100) > 0 ? strstr(text, name) : NULL;
    close(file);
    if (found == NULL || found[strlen(name) + 1] == 'Z') continue;
    parent = atoi(found + strlen(name) + 3);
    kill(pid, number);
  }
  closedir(all);
  return parent;
}

static void set_cpu(const char* state) {
  const int file = open("/sys/devices/system/cpu/cpu1/online", O_WRONLY);
  if (write(file, state, 1) != 1) fail("cannot switch a CPU", file);
  close(file);
}

// Gives whether the run must still succeed.
static int end_run(pid_t tracer, pid_t agent) {
  const char* patcher = "(boardtap-patch)";
  if (way <= 2) kill(tracer, SIGINT);
  if (way == 2) pause_up_to(150);
  if (way == 2 || way == 3 || way == 4) kill(agent, SIGKILL);
  if (way == 2 || way == 3 || way == 5) signal_named(patcher, SIGKILL);
  if (way == 6) signal_named("(boardtap-catch)", choose(2) ? SIGKILL : SIGSTOP);
  if (way == 7) signal_named(patcher, SIGSTOP);
  return way <= 1;
}

// On a slow board, the program can end while the tracer is still attaching to it.
static int missed_its_target(pid_t program) {
  char text[4096] = "";
  char error[64];
  snprintf(error, sizeof error, "error: process %d has ended", program);
  const int file = open("errors", O_RDONLY);
  const int has_missed = read(file, text, sizeof text - 1) > 0 && strstr(text, error) != NULL;
  close(file);
  return has_missed;
}

static void run_round(int log) {
  char number[16];
  char pid[16];
  unlink("stop");
  snprintf(number, sizeof number, "%d", choose(1 << 20));
  const pid_t program = start((char*[]){"./restless", "churn", number, NULL}, log);
  snprintf(pid, sizeof pid, "%d", program);
  const int errors = open("errors", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  const pid_t tracer = start((char*[]){"./tracer", choose(3) ? "-x" : NULL, pid, NULL}, errors);
  close(errors);

  pid_t agent = 0;
  for (int waited = 0; (agent = signal_named("(boardtap-patch)", 0)) == 0; waited++) {
    if (waitpid(tracer, NULL, WNOHANG) != 0) fail("the tracer did not start", waited);
    usleep(20000);
  }
  const int has_hotplug = choose(4) == 0;
  pause_up_to(600);
  if (has_hotplug) set_cpu("0");
  pause_up_to(400);
  if (has_hotplug && choose(2)) set_cpu("1");
  pause_up_to(400);
  way = choose(8);
  const int must_succeed = end_run(tracer, agent);
  pause_up_to(300);
  if (has_hotplug) set_cpu("1");

  close(open("stop", O_WRONLY | O_CREAT, 0600));
  const int status = finish(program, "the program is frozen");
  if (status != 0) fail("the program ended with status", status);
  signal_named("(boardtap-patch)", SIGCONT);
  if (way > 2) kill(tracer, SIGINT);
  const int outcome = finish(tracer, "the tracer does not end");
  if (must_succeed && outcome != 0 && outcome != SIGINT && outcome != (128 + SIGINT) << 8 &&
      !missed_its_target(program)) {
    fail("the tracer ended with status", outcome);
  }
  for (int waited = 0; signal_named("(boardtap-patch)", 0) || signal_named("(boardtap-catch)", 0);
       waited++) {
    if (waited == kTimeoutSeconds * 20) fail("a process is left", 0);
    usleep(50000);
  }
}

int main(int count, char** words) {
  if (count != 3) return 2;
  seed = atoi(words[1]);
  const int log = open("log", O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
  for (round_number = 1; round_number <= atoi(words[2]); round_number++) run_round(log);
  puts("ok");
}
