// A C++ program with a library and markers, whose calls are known exactly. Tests name its lines.
#define _SDT_HAS_SEMAPHORES 1
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "parts.h"

#define PROBED __attribute__((noipa))

__attribute__((section(".probes"))) volatile unsigned short probed_step__done_semaphore;
int rounds = 40;
thread_local int own = 3;

namespace geo {

static long hidden = -9;

struct Named {
  virtual ~Named() {}
  const char* name = "square";
};

class Square : public Named {
 public:
  PROBED explicit Square(int side) : side_(side) {}
  PROBED int area(int scale) const { return side_ * side_ * scale + static_cast<int>(hidden++); }

 private:
  int side_;
};

struct Owner {
  PROBED ~Owner() { value = 0; }
  int value;
};

PROBED int pick(int n) { return n + 1; }
PROBED int pick(const char* text) { return text[0]; }
PROBED Owner pass(Owner owner, const int& extra, int last) { return {owner.value + extra + last}; }
template <class T>
PROBED T larger(T a, T b) {
  return a > b ? a : b;
}

}  // namespace geo

PROBED int64_t mixed(float a, int b, double c, int64_t d, int e, int f) {
  return static_cast<int64_t>(a + c) + b + d + e + f;
}

extern "C" {

PROBED int many(int a, int b, int c, int d, int e, int f, int g, int h, int i) {
  return a + b + c + d + e + f + g + h + i;
}

PROBED int leaf(int n) { return n * 3; }
PROBED int jumps(int n) { return n < 0 ? -1 : leaf(n + 1); }
PROBED int thrower(int n) {
  if (n > 0) throw n;
  return n;
}
PROBED int middle(int n) { return thrower(n) + 1; }
PROBED int hands_on(int n) { return thrower(n + 1); }
PROBED int deep(int n) {
  volatile int below = n == 0 ? 0 : deep(n - 1);
  return below + 1;
}

static inline __attribute__((always_inline)) int tripled(int part) { return leaf(part) + own; }

PROBED int total(int limit) {
  int sum = 0;
  for (int i = 0; i < limit; i++) {
    sum += tripled(i);  // Line 82.
  }
  return sum;
}

}  // extern "C"

static void expect(bool holds) {
  if (holds) return;
  std::puts("probed: a result is wrong");
  std::exit(1);
}

PROBED static void mark(int step, int64_t wide, const char* text) {
  if (probed_step__done_semaphore) DTRACE_PROBE4(probed, step__done, step, wide, text, 7);
}

static void calls() {
  rounds += 2;
  part_count = 5;
  expect(geo::Square(4).area(2) == 23);
  expect(geo::pick(1) + geo::pick("A") == 67);
  expect(geo::pass({30}, 4, 8).value == 42);
  expect(geo::larger<short>(-2, -5) == -2);
  expect(mixed(1.5F, 2, 2.5, -(1LL << 40), 5, 6) == 17 - (1LL << 40));
  expect(many(1, 2, 3, 4, -5, 6, 7, 8, -9) == 17);
  expect(jumps(-4) == -1 && jumps(4) == 15);
  try {
    expect(middle(0) == 1 && middle(6) == -1);
  } catch (int thrown) {
    expect(thrown == 6);
  }
  expect(deep(99) == 100);
  expect(total(2) == 9);
  const part bolt{"bolt", 3};
  expect(part_weigh(&bolt) == 92 && part_twice(21) == 42);
  mark(-3, 1LL << 33, "marked");
}

static void family() {
  for (int i = 1; i <= 2; i++) {
    if (fork() == 0) _exit(leaf(i));
    wait(nullptr);
  }
  leaf(3);
}

// Calls leaf(n) until it is ended.
static void serve(int n) {
  while (part_twice(leaf(n)) == 6 * n) usleep(20000);
}

int main(int argc, char** argv) {
  mlockall(MCL_CURRENT);  // A probe cannot read a page that is not in memory yet.
  if (argc == 2 && std::strcmp(argv[1], "calls") == 0) calls();
  if (argc == 2 && std::strcmp(argv[1], "family") == 0) family();
  if (argc == 3) serve(static_cast<int>(std::strtol(argv[2], nullptr, 10)));
  return 0;
}
