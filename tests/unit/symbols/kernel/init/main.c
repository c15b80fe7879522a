// Types, data and calling conventions. Tests find lines by the names in the comments.
#include "../include/shared.h"

const char linux_banner[] = "Linux version 6.1.0-small (a@b) #1\n";

typedef unsigned long size_t;
enum mood { SAD = -1, GLAD = 1 };
struct point { short x; long long y; };
struct __attribute__((packed)) tight { char tag; unsigned long long wide : 61; int last; };
struct shape {
  const char *name;
  unsigned kind : 3;
  int depth : 5;
  long long span : 40;
  struct point corner[2];
  struct shape *next;
  union { int whole; unsigned char part[4]; };
  int grid[2][3];
  enum mood mood;
  float scale;
  struct hidden *hidden;
};
struct twin { int first; };
struct hidden { int unused[3]; int secret; };

static struct hidden vault = {{0}, 42};
struct shape tail = {"tail", 2, 7};
struct shape head = {"head", 5, -3, -(1LL << 38), {{1, 2}, {-7, 1LL << 40}}, &tail, {0x01020384},
                     {{1, 2, 3}, {4, 5, 6}}, SAD, 1.5f, &vault};
struct tight tight = {1, 0x1edcba9876543210, -9};
struct twin main_twin;
static volatile int level = 1;
int per_cpu SECTION(".percpu") = 1;
int boot_only SECTION(".init.data") = 1;

KEPT void sink(long value) { level += value; }

KEPT long long widen(int tag, long long big, signed char small, unsigned high, int last) { // @widen
  return tag + big + small + high + last;
}

KEPT int many(int a, int b, int c, int d, int e, int f, int g, int h, short i, long long j) {
  return a + b + c + d + e + f + g + h + i + j;
}

struct triple { long a, b, c; };
KEPT struct triple by_value(int first, struct triple value) {
  value.a += first;
  return value;
}

KEPT void describe(const struct shape *shape, size_t size, int (*callback)(void)) {
  static volatile int calls = 17;
  int local = calls++;
  sink(shape->kind + size + callback() + local);
}

static __attribute__((noinline)) int cloned(int unused, int fixed, int used) {
  sink(used);
  return fixed * used;
}

KEPT int __se_sys_open(long flags) { return cloned(flags, 5, flags) + cloned(0, 5, level); }
int sys_open(long) __attribute__((alias("__se_sys_open")));
KEPT int __arm64_sys_openat(void) { return 1; }
KEPT int __arm64_sys_read(void) { return 2; }
KEPT int original(void) { return 3; }
int folded(void) __attribute__((alias("original")));

KEPT SECTION(".init.text") void boot_step(void) { in_header(1); }
KEPT SECTION(".kprobes.text") void trap_step(void) { in_header(2); }
KEPT void listed_step(void) { sink(3); }
static void *blacklisted SECTION("_kprobe_blacklist") = listed_step;

KEPT void start_kernel(void) { in_header(4); }
