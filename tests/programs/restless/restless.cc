// Does what a tracer that stayed attached would upset, and checks each result itself. Each argument
// is a step. It calls work() once as it starts.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <initializer_list>

extern "C" const char __executable_start[];

// Its last instruction is a jump, so in AArch64 code its return takes a stub.
extern "C" __attribute__((noipa)) int work(int (*next)(int), int number) {
  return next(number + 1);
}

#ifdef __arm__
// The place of big_endian_load() is a function only for a probe to find it by.
extern "C" unsigned read_swapped(const unsigned* word, bool swaps);
asm(R"(.pushsection .text
       .syntax unified
       .align 2
       .type read_swapped, %function
       .type big_endian_load, %function
       )"
#ifdef __thumb__
    ".thumb\n"
#else
    ".arm\n"
#endif
    R"(read_swapped:
       cmp r1, #0
       beq big_endian_load
       setend be
       big_endian_load:
       ldr r0, [r0]
       nop
       setend le
       bx lr
       .popsection)");
#endif

namespace {

char self[256];
std::atomic<int> cleanups;

struct Cleanup {
  ~Cleanup() { cleanups++; }
};

void expect(bool holds, const char* what) {
  if (holds) return;
  dprintf(1, "wrong: %s (errno %d)\n", what, errno);
  _exit(1);
}

int twice(int number) { return 2 * number; }
void call() { expect(work(twice, 20) == 42, "a result"); }

int64_t milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return int64_t{now.tv_sec} * 1000 + now.tv_nsec / 1000000;
}

void wait_for(pid_t child) {
  int status = -1;
  expect(waitpid(child, &status, 0) == child && status == 0, "a child");
}

template <class Body>
void in_child(const Body& body) {
  const pid_t child = fork();
  if (child != 0) return wait_for(child);
  body();
  _exit(0);
}

pthread_t start(void* (*body)(void*), void* argument = nullptr) {
  pthread_t thread;
  expect(pthread_create(&thread, nullptr, body, argument) == 0, "a thread");
  return thread;
}

void become_quiet() {
  execl(self, self, "quiet", nullptr);
  _exit(1);
}

void exec_from_thread(char** words) {
  start(
      [](void* all) -> void* {
        execv(self, static_cast<char**>(all));
        _exit(1);
      },
      words);
  while (true) pause();
}

void spawn() {
  char quiet[] = "quiet";
  char* words[] = {self, quiet, nullptr};
  pid_t child = 0;
  expect(posix_spawn(&child, self, nullptr, nullptr, words, environ) == 0, "posix_spawn");
  wait_for(child);
  child = vfork();  // NOLINT(clang-analyzer-security.insecureAPI.vfork)
  if (child == 0) _exit(work(twice, -1));
  wait_for(child);
}

void enter_namespace() {
  in_child([] {
    expect(unshare(CLONE_NEWPID) == 0, "unshare");
    in_child(become_quiet);
  });
}

void trace_child() {
  in_child([] { expect(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0, "PTRACE_TRACEME"); });
}

void load() {
#ifndef STATIC
  void* library = dlopen("./libhop.so", RTLD_NOW);
  expect(library != nullptr, "dlopen");
  using Hop = int (*)(int (*)(int), int);
  expect(reinterpret_cast<Hop>(dlsym(library, "hop"))(twice, 1) == 4, "hop");
  expect(reinterpret_cast<Hop>(dlsym(library, "far_hop"))(twice, 1) == 6, "far_hop");
  dlclose(library);
#endif
}

int thrower(int number) {
  const Cleanup cleanup;
  throw number;
}
int bounce(int number) { return number < 5 ? work(bounce, number) : work(thrower, number); }

void unwind() {
  cleanups = 0;
  try {
    const Cleanup cleanup;
    work(bounce, 0);
  } catch (int thrown) {
    expect(thrown == 6 && cleanups == 2, "an exception");
  }
  pthread_join(start([](void*) -> void* {
                 const Cleanup cleanup;
                 work([](int) -> int { pthread_exit(nullptr); }, 0);
                 return nullptr;
               }),
               nullptr);
  expect(cleanups == 3, "pthread_exit");
}

int descend(int number) {
  const volatile int rest = number < 100 ? work(descend, number) : 0;
  return rest + 1;
}

void* own_page() {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(work) & -uintptr_t(getpagesize()));
}

void remap() {
  const int file = open(self, O_RDONLY);
  const off_t offset = static_cast<char*>(own_page()) - __executable_start;
  expect(mmap(own_page(), getpagesize(), PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file,
              offset) == own_page(),
         "mmap");
  close(file);
}

// The filter kills it for any of ARM's private system calls. No function of the C library sees it.
void confine() {
  sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                        BPF_JUMP(BPF_JMP | BPF_JGE, 0xf0006, 0, 1),
                        BPF_STMT(BPF_RET, SECCOMP_RET_KILL), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{4, code};
#ifdef __arm__
  register long result asm("r0") = SECCOMP_SET_MODE_FILTER;
  register long flags asm("r1") = SECCOMP_FILTER_FLAG_TSYNC;
  register const void* program asm("r2") = &filter;
  asm volatile("mov ip, r7; mov r7, #127; add r7, #256; svc 0; mov r7, ip"
               : "+r"(result)
               : "r"(flags), "r"(program)
               : "ip", "cc", "memory");
#else
  const long result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter);
#endif
  expect(result == 0, "seccomp");
}

constexpr size_t kLong = 1 << 20;
char sent[kLong];

// `before_reading` runs in another process, once the first bytes have been sent.
template <class Before>
void transfer(int way, const Before& before_reading) {
  for (size_t i = 0; i < kLong; i += 256) sent[i] = static_cast<char>(i >> 8);
  int ends[2];
  expect((way == 0 ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) == 0, "a pipe");
  const pid_t reader = fork();
  if (reader == 0) {
    static char got[kLong];
    close(ends[1]);
    size_t size = read(ends[0], got, 1);
    before_reading();
    for (ssize_t more = 0; (more = read(ends[0], got + size, kLong - size)) > 0;) size += more;
    _exit(size == kLong && memcmp(got, sent, kLong) == 0 ? 0 : 1);
  }
  close(ends[0]);
  iovec parts[] = {{sent, 5}, {sent + 5, kLong / 2}, {sent + 5 + kLong / 2, kLong / 2 - 5}};
  const msghdr message{nullptr, 0, parts, 3, nullptr, 0, 0};
  const ssize_t count = way == 0   ? write(ends[1], sent, kLong)
                        : way == 1 ? writev(ends[1], parts, 3)
                                   : sendmsg(ends[1], &message, 0);
  errno = count < 0 ? errno : 0;
  expect(count == kLong, way == 0 ? "write" : way == 1 ? "writev" : "sendmsg");
  close(ends[1]);
  wait_for(reader);
}

void ignore_signal(int way) {
  transfer(way, [] {
    usleep(20000);
    kill(getppid(), SIGWINCH);
    usleep(20000);
  });
}

// Gives how long it took.
int64_t wait_for_nothing(int way, int timeout) {
  const int64_t before = milliseconds();
  const timespec time{timeout / 1000, timeout % 1000 * 1000000L};
  if (way == 0) {
    epoll_event event;
    const int events = epoll_create1(EPOLL_CLOEXEC);
    expect(epoll_wait(events, &event, 1, timeout) == 0, "epoll_wait");
    close(events);
  } else if (way == 1) {
    sigset_t none;
    sigemptyset(&none);
    expect(sigtimedwait(&none, nullptr, &time) < 0 && errno == EAGAIN, "sigtimedwait");
  } else {
    expect(nanosleep(&time, nullptr) == 0, "nanosleep");
  }
  expect(milliseconds() - before >= timeout, "a timeout");
  return milliseconds() - before;
}

void await_file(const char* name) {
  while (access(name, F_OK) != 0) usleep(10000);
}

// Each of six processes is in one call for as long as a tracer takes to come and go.
void block(int timeout) {
  pid_t children[6];
  for (int way = 0; way < 6; way++) {
    if (children[way] = fork(); children[way] != 0) continue;
    if (way < 3) {
      transfer(way, [] { await_file("go"); });
    } else {
      // With the whole timeout anew, it would take half as long again.
      expect(wait_for_nothing(way - 3, timeout) < timeout * 5 / 4, "the rest of a timeout");
    }
    _exit(0);
  }
  const pid_t pest = fork();
  if (pest == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (; pest == 0; usleep(10000)) {
    for (int way = 3; way < 6; way++) kill(children[way], SIGWINCH);
  }
  usleep(timeout * 500);
  dprintf(1, "%d\n", getpid());
  for (const pid_t child : children) wait_for(child);
}

// Keeps every thread of a process from running until it is killed.
void freeze(int pid) {
  char folder[32];
  snprintf(folder, sizeof folder, "/proc/%d/task", pid);
  DIR* threads = opendir(folder);
  expect(threads != nullptr, folder);
  while (const dirent* entry = readdir(threads)) {
    ptrace(PTRACE_SEIZE, atoi(entry->d_name), 0, 0);
    ptrace(PTRACE_INTERRUPT, atoi(entry->d_name), 0, 0);
  }
  closedir(threads);
  close(open("pipe", O_WRONLY));
  while (waitpid(-1, nullptr, __WALL) > 0) {
  }
}

// Seeded steps, beside threads that wait and work, until the file "stop" is there.
void churn(unsigned seed) {
  static unsigned ways = seed;
  // With no tracer too, a child that ends while posix_spawn has signals blocked can end a wait.
  sigset_t children;
  sigemptyset(&children);
  sigaddset(&children, SIGCHLD);
  pthread_sigmask(SIG_BLOCK, &children, nullptr);
  for (void* (*body)(void*) : std::initializer_list<void* (*)(void*)>{
           [](void*) -> void* {
             while (true) wait_for_nothing(static_cast<int>(ways++ % 3), 150);
           },
           [](void*) -> void* {
             for (;; usleep(5000)) call();
           }}) {
    start(body);
  }
  pthread_sigmask(SIG_UNBLOCK, &children, nullptr);
  while (access("stop", F_OK) != 0) {
    const int choice = rand_r(&seed) % 9;
    char name[] = "churn";
    char next[16];
    snprintf(next, sizeof next, "%u", seed);
    char* words[] = {self, name, next, nullptr};
    if (choice == 0) exec_from_thread(words);
    if (choice == 1) in_child(call);
    if (choice == 2) spawn();
    if (choice == 3) enter_namespace();
    if (choice == 4 || choice == 5) load();
    if (choice == 6) ignore_signal(rand_r(&seed) % 3);
    if (choice == 7) unwind();
    if (choice == 8) expect(descend(0) == 101, "recursion");
    usleep(5000);
  }
}

}  // namespace

int main(int count, char** words) {
  expect(readlink("/proc/self/exe", self, sizeof self - 1) > 0, "its path");
  call();
  for (int i = 1; i < count; i++) {
    const auto is = [&](const char* name) { return strcmp(words[i], name) == 0; };
    const int number = i + 1 < count ? atoi(words[i + 1]) : 0;
    if (is("quiet")) return 0;
    if (is("exec")) exec_from_thread(&words[i]);
    if (is("spawn")) spawn();
    if (is("namespace")) enter_namespace();
    if (is("trace")) trace_child();
    if (is("ignore")) ignore_signal(0);
    for (int round = 0; is("load") && round < number; round++) load();
    if (is("unwind")) unwind();
    if (is("deep")) expect(descend(0) == 101, "recursion");
    if (is("drop")) expect(madvise(own_page(), 1, MADV_DONTNEED) == 0, "madvise");
    if (is("drop-unseen")) syscall(SYS_madvise, own_page(), 1, MADV_DONTNEED);
    if (is("remap")) remap();
    if (is("confine")) confine();
    if (is("call")) call();
#ifdef __arm__
    if (const unsigned word = 7; is("swap")) {
      expect(read_swapped(&word, true) == 7 << 24 && read_swapped(&word, false) == 7, "SETEND");
    }
#endif
    if (is("block")) block(number);
    if (is("freeze")) freeze(number);
    if (is("pid")) dprintf(1, "%d\n", getpid());
    if (is("await")) await_file(words[i + 1]);
    if (is("leave")) {
      start([](void*) -> void* {
        for (; access("go", F_OK) != 0; usleep(10000)) call();
        exit(0);
      });
      pthread_exit(nullptr);
    }
    if (is("churn")) churn(strtoul(words[i + 1], nullptr, 10));
  }
  dprintf(1, "ok\n");
}
