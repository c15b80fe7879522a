// Does what a probe in 32-bit code could break, and checks each result itself.
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csetjmp>
#include <csignal>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#define PROBED extern "C" __attribute__((noipa))

// These are in moved.S.
using Moved = int(int);
extern "C" Moved t_empty, t_literal, t_backward, t_pair, t_float, t_address, t_add_pc, t_zero,
    t_branch, t_block, t_block_return, t_call, t_tail, t_flags, t_table, a_literal, a_address,
    a_call, a_tail, odd_entered, odd_loop;
extern "C" const char __executable_start[], __etext[];

namespace {

std::atomic<bool> stopping;
std::atomic<int> cleanups;
jmp_buf back;
ucontext_t outer, inner;

struct Cleanup {
  ~Cleanup() { cleanups++; }
};

void expect(bool holds, const char* what) {
  if (holds) return;
  dprintf(1, "wrong: %s\n", what);
  _exit(1);
}

void moved() {
#define CHECK(name, zero, three) expect(name(0) == (zero) && name(3) == (three), #name)
  CHECK(t_empty, 0, 3);
  CHECK(t_literal, 120, 123);
  CHECK(t_backward, -5, -2);
  CHECK(t_pair, 43, 46);
  CHECK(t_float, 9, 12);
  CHECK(t_address, 77, 80);
  CHECK(t_add_pc, 11, 14);
  CHECK(t_zero, 50, 3);
  CHECK(t_branch, 60, 4);
  CHECK(t_block, 12, 306);
  CHECK(t_block_return, 0, -3);
  CHECK(t_call, 0, 24);
  CHECK(t_tail, 0, 6);
  CHECK(t_flags, 39, 42);
  CHECK(t_table, 3, 3);
  CHECK(a_literal, 120, 123);
  CHECK(a_address, 21, 24);
  CHECK(a_call, 4, 24);
  CHECK(a_tail, 0, 6);
  CHECK(odd_entered, 10, 10);
  CHECK(odd_loop, 10, 10);
}

}  // namespace

PROBED double p_floats(double a, float b, int c) { return a * b + c; }
PROBED int p_errno() { return close(-1) + 1; }
PROBED long long p_stack(int a, int b, int c, int d, int e, long long f) {
  return a + b + c + d + e + f;
}
PROBED int p_deep(int n) {
  volatile int rest = n == 0 ? 0 : p_deep(n - 1);
  return rest + 1;
}
PROBED int p_throw(int n) {
  const Cleanup cleanup;
  if (n == 0) throw 7;
  return p_throw(n - 1) + 1;
}
PROBED int p_tail_throw(int n) { return p_throw(n + 1); }
PROBED int p_catch() {
  try {
    return p_tail_throw(1);
  } catch (int thrown) {
    return thrown;
  }
}
PROBED void p_jump() { longjmp(back, 1); }
PROBED void* p_exit_thread(void* result) {
  const Cleanup cleanup;
  pthread_exit(result);
}
PROBED int p_fork() { return fork() == 0 ? 1 : 2; }
PROBED int p_yield(int n) { return swapcontext(&inner, &outer) + n; }
PROBED void p_signal(int) {
  const int saved = errno;
  moved();
  errno = saved;
}
PROBED int p_bounce(int n);
PROBED int p_rebound(int n) { return p_bounce(n - 1); }
PROBED int p_bounce(int n) { return n == 0 ? 5 : p_rebound(n); }
// Each of its labels can also be reached from the line above.
PROBED int computed_goto(const char* steps) {
  static const void* const labels[] = {&&first, &&second, &&third, &&last};
  int sum = 0;
  goto* labels[*steps++ - '0'];
first:
  asm volatile("adds %0, #1" : "+l"(sum) : : "cc");
second:
  asm volatile("adds %0, #2" : "+l"(sum) : : "cc");
third:
  asm volatile("adds %0, #4" : "+l"(sum) : : "cc");
  goto* labels[*steps++ - '0'];
last:
  return sum;
}
#ifndef STATIC
PROBED void* next_symbol(const char* name) { return dlsym(RTLD_NEXT, name); }
#endif

namespace {

void wait_for_child() {
  int status = -1;
  while (wait(&status) < 0 && errno == EINTR) {
  }
  expect(status == 0, "a child");
}

void calls() {
  moved();
  expect(p_floats(1.5, 4, 1) == 7, "floats");
  errno = 0;
  expect(p_errno() == 0 && errno == EBADF, "errno");
  expect(p_stack(1, 2, 3, 4, 5, 1LL << 40) == 15 + (1LL << 40), "arguments");
  expect(p_catch() == 7, "an exception");
}

void all() {
  calls();
  expect(cleanups == 3, "destructors");
  expect(p_deep(999) == 1000, "recursion");
  expect(computed_goto("0123") == 17, "a computed goto");
  if (setjmp(back) == 0) p_jump();

  pthread_t thread;
  void* result = nullptr;
  pthread_create(
      &thread, nullptr,
      [](void* at) -> void* {
        const Cleanup cleanup;
        return p_exit_thread(at);
      },
      &thread);
  pthread_join(thread, &result);
  expect(result == &thread && cleanups == 5, "pthread_exit");

  static char stack[65536];
  getcontext(&inner);
  inner.uc_stack = {stack, 0, sizeof stack};
  inner.uc_link = &outer;
  makecontext(
      &inner, [] { expect(p_yield(4) == 4, "a coroutine"); }, 0);
  for (int i = 0; i < 2; i++) swapcontext(&outer, &inner);

  signal(SIGUSR1, p_signal);
  raise(SIGUSR1);
  if (p_fork() == 1) _exit(p_deep(0) - 1);
  wait_for_child();
}

// The filter kills it for any of ARM's private system calls.
void confine() {
  sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                        BPF_JUMP(BPF_JMP | BPF_JGE, 0xf0000, 0, 1),
                        BPF_STMT(BPF_RET, SECCOMP_RET_KILL), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{4, code};
  expect(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0, "seccomp");
}

// It makes so many system calls before it unloads the library.
void load(const char* path, int calls) {
#ifndef STATIC
  void* library = dlopen(path, RTLD_NOW);
  expect(library != nullptr, "dlopen");
  expect(reinterpret_cast<int (*)(int)>(dlsym(library, "plugin_add"))(2) == 42, path);
  while (calls-- > 0) getppid();
  dlclose(library);
#else
  expect(calls < 0, path);
#endif
}

bool is_as_in_file() {
  static char file[1 << 20];
  const auto size = static_cast<size_t>(__etext - __executable_start);
  const int fd = open("/proc/self/exe", O_RDONLY);
  return read(fd, file, size) == __etext - __executable_start &&
         memcmp(file, __executable_start, size) == 0;
}

void mask(int how, int number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, number);
  pthread_sigmask(how, &set, nullptr);
}

void* spin(void*) {
  mask(SIG_UNBLOCK, SIGALRM);
  for (unsigned round = 0; !stopping; round++) {
    round % 64 == 0 ? calls() : moved();
    sigset_t now;
    if (round % 64 == 0 && pthread_sigmask(SIG_BLOCK, nullptr, &now) == 0) {
      expect(!sigismember(&now, SIGALRM) && sigismember(&now, SIGTERM), "the signal mask");
    }
    // It leaves the emulator some time for the tracer.
    if (round % 256 == 0) usleep(10000);
  }
  return nullptr;
}

std::atomic<int> signals_taken;

// Every one of the queued signals must arrive.
void* signal_self(void*) {
  for (int sent = 1; !stopping; sent++) {
    pthread_kill(pthread_self(), SIGRTMIN);
    expect(signals_taken == sent, "a signal");
    usleep(40000);
    if (sent % 8 != 0) continue;
    if (p_fork() == 1) {
      moved();
      _exit(0);
    }
    wait_for_child();
  }
  return nullptr;
}

// Until SIGTERM. A handler that sleeps keeps a thread's interrupted pc on its stack.
void busy() {
  mask(SIG_BLOCK, SIGALRM);
  mask(SIG_BLOCK, SIGTERM);
  signal(SIGALRM, [](int number) {
    p_signal(number);
    const int saved = errno;
    usleep(25000);
    errno = saved;
  });
  signal(SIGRTMIN, [](int) { signals_taken++; });
  pthread_t threads[4];
  for (pthread_t& thread : threads) {
    pthread_create(&thread, nullptr, &thread == threads ? signal_self : spin, nullptr);
  }
  const itimerval period{{0, 50000}, {0, 50000}};
  setitimer(ITIMER_REAL, &period, nullptr);
  dprintf(1, "%d\n", getpid());
  sigset_t end;
  sigemptyset(&end);
  sigaddset(&end, SIGTERM);
  int number = 0;
  sigwait(&end, &number);
  stopping = true;
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
  expect(is_as_in_file(), "its code");
}

struct SocketWait {
  int call;
  int ends[2] = {};
  pthread_t thread = {};
};

// Blocks on a socket that has a timeout, until its other end is closed.
void* wait_on_socket(void* which) {
  const auto& [call, ends, thread] = *static_cast<SocketWait*>(which);
  const timeval timeout{600, 0};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(ends[0], SOL_SOCKET, option, &timeout, sizeof timeout);
  }
  static char bytes[65536];
  while (send(ends[0], bytes, sizeof bytes, MSG_DONTWAIT | MSG_NOSIGNAL) > 0) {
  }
  iovec part{bytes, 1};
  mmsghdr message{{nullptr, 0, &part, 1, nullptr, 0, 0}, 0};
  void* data = &part;
  if (call == SYS_read || call == SYS_write) data = bytes;
  if (call == SYS_sendmmsg) data = &message;
  expect(syscall(call, ends[0], data, 1, 0) >= 0 || errno != EINTR, "a wait on a socket");
  return nullptr;
}

// A stop would make these waits fail with EINTR.
void await() {
  mask(SIG_BLOCK, SIGUSR2);
  mask(SIG_BLOCK, SIGPIPE);
  SocketWait waits[] = {{SYS_read}, {SYS_readv}, {SYS_write}, {SYS_writev}, {SYS_sendmmsg}};
  for (SocketWait& each : waits) {
    socketpair(AF_UNIX, SOCK_STREAM, 0, each.ends);
    if (each.ends[0] != 0) pthread_create(&each.thread, nullptr, wait_on_socket, &each);
  }
  dprintf(1, "%d\n", getpid());
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR2);
  expect(sigwaitinfo(&set, nullptr) == SIGUSR2, "a wait");
  for (const SocketWait& each : waits) {
    if (each.ends[0] == 0) continue;  // The kernel has no such sockets.
    close(each.ends[1]);
    pthread_join(each.thread, nullptr);
  }
}

bool read_proc(int pid, const char* name, char (&text)[128]) {
  snprintf(text, sizeof text, pid == 0 ? "/proc/%.0d%s" : "/proc/%d/%s", pid, name);
  const int fd = open(text, O_RDONLY);
  const ssize_t count = read(fd, text, sizeof text - 1);
  close(fd);
  text[count > 0 ? count : 0] = '\0';
  return count > 0;
}

// Its work passes from one thread to the next. Gives false unless `pid` is a process.
bool seize_threads_of(int pid) {
  if (syscall(SYS_tgkill, pid, pid, 0) != 0) return false;
  // On a busy workstation, an emulated CPU is slow to wake another.
  const cpu_set_t first{{1}};
  sched_setaffinity(0, sizeof first, &first);
  for (int tid = pid; tid < pid + 8; tid++) {
    if (syscall(SYS_tgkill, pid, tid, 0) != 0) continue;
    ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE);
    ptrace(PTRACE_INTERRUPT, tid, 0, 0);
    sched_setaffinity(tid, sizeof first, &first);
  }
  return true;
}

// Kills boardtap's next patcher and its agent, just before the patcher's `step`th use of ptrace or
// write to a process. A negative step counts only writes, as it takes its patches out.
void kill_at(int step) {
  const sched_param above_the_patcher{10};
  sched_setscheduler(0, SCHED_FIFO, &above_the_patcher);
  alarm(300);
  char text[128];
  int pid = 0;
  do {
    usleep(15000);
    read_proc(0, "loadavg", text);
    const int newest = atoi(strrchr(text, ' '));
    for (pid = newest; pid > newest - 8; pid--) {
      if (read_proc(pid, "stat", text) && strstr(text, "(boardtap-patch) ") != nullptr) break;
    }
  } while (strstr(text, "(boardtap-patch) ") == nullptr || !seize_threads_of(pid));
  const int agent = atoi(strrchr(text, ')') + 4);
  bool is_attached = false;
  for (int status = 0, tid = 0; (tid = waitpid(-1, &status, __WALL)) > 0;) {
    if (!WIFSTOPPED(status)) continue;
    unsigned registers[18] = {};
    iovec buffer{registers, sizeof registers};
    ptrace(PTRACE_GETREGSET, tid, 1, &buffer);
    const bool is_entry = WSTOPSIG(status) == (SIGTRAP | 0x80) && registers[12] == 0;
    const unsigned call = is_entry ? registers[7] : 0;
    is_attached |= call == SYS_ppoll || call == SYS_ppoll_time64;
    if (step > 0 && (call == SYS_ptrace || call == SYS_pwrite64)) step--;
    if (step < 0 && is_attached && call == SYS_pwrite64) step++;
    if (step == 0) {
      dprintf(1, "killed\n");
      kill(agent, SIGKILL);
      kill(pid, SIGKILL);
      return;
    }
    ptrace(PTRACE_SYSCALL, tid, 0,
           status >> 16 == 0 && WSTOPSIG(status) < 0x80 ? WSTOPSIG(status) : 0);
  }
}

}  // namespace

// Each argument is a step.
int main(int count, char** words) {
  for (int i = 1; i < count; i++) {
    const auto is = [&](const char* name) { return strcmp(words[i], name) == 0; };
    if (is("all")) all();
    if (is("moved")) moved();
    if (is("bounce")) expect(p_bounce(3000) == 5, "tail calls");
    if (is("rebound")) expect(p_bounce(3) == 5, "tail calls");
    if (is("confine")) confine();
    if (is("load")) load(words[i + 1], 0);
    if (is("use")) load(words[i + 1], 300);
    if (is("fork") && p_fork() == 1) {
      moved();
      _exit(0);
    }
    if (is("fork")) wait_for_child();
    if (is("busy")) busy();
    if (is("await")) await();
    if (is("restored")) expect(is_as_in_file(), "its code");
    if (is("kill")) kill_at(atoi(words[i + 1]));
  }
  dprintf(1, "ok\n");
}
