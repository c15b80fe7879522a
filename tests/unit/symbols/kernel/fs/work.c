// Statements, locals and inlined calls. Tests find lines by the names in the comments.
#include "../include/shared.h"

struct twin { long long first, second; } work_twin;
static volatile int level = 2;
struct hidden *far_hidden;
extern struct shape head;
int outer = 99;

#define TWICE(x) do { sink(x); sink(x); } while (0)

KEPT void steps(int start) { // @steps
  int value = start + 1;
  value += 10; // @first
  value += 100; // @second
  // @blank
  sink(value); // @third
  TWICE(0); // @macro
  sink(level); // @late
}

KEPT void blocks(int seed) {
  int name = 1;
  sink(name); // @before
  {
    int name = 2, outer = 3;
    sink(name + outer); // @within
    sink(0);
  }
  sink(name); // @after
  volatile int slot = seed;
  sink(slot); // @slot
  sink(0);
}

INLINED void helper(int given) { // @helper
  int doubled = given * 2;
  sink(doubled); // @in_helper
}

KEPT void two_calls(void) {
  helper(5);
  helper(8);
  in_header(6);
}

void both(int given) { sink(given); } // @both
KEPT __attribute__((flatten)) void calls_both(void) { both(7); sink(0); }

INLINED void repeated(int round) {
  sink(round);
}

KEPT void unrolled(int first) {
#pragma GCC unroll 3
  for (int i = 0; i < 3; i++) repeated(first + i);
  sink(0);
}

// GCC inlines the test into callers, and leaves the rest in a function of its own.
void split(int rare) {
  if (__builtin_expect(rare == 0, 1)) return;
  sink(1), sink(2), sink(3), sink(4), sink(5), sink(6), sink(7), sink(8), sink(9), sink(rare);
}

KEPT void calls_split(int rare) { split(rare); split(rare + 1); sink(0); }

// The 32-bit ARM code at these marks is written out, so that its conditions are certain.
#if defined(__arm__) && !defined(__thumb__)
KEPT void conditions(void) {
  asm volatile("cmp r0, #0" ::: "cc");
  asm volatile("beq 1f"); // @after_compare
  asm volatile("subs r0, r0, #1" ::: "r0", "cc");
  asm volatile("bne 1f"); // @after_subtract
  asm volatile("nop");
  asm volatile("moveq r0, #1" ::: "r0"); // @predicated
  asm volatile("1: ldr r0, [r0]\n.pushsection __ex_table, \"a\"\n.long 1b, 0\n.popsection" ::: "r0"); // @faults
}

KEPT void compared(int given) {
  asm volatile("cmp r0, #0" ::: "cc");
  int later = given + 1;
  asm volatile("beq 1f\nnop\n1:"); // @moved_back
  sink(later);
}
#endif

// The branches are written out, so that the ways into each statement are certain.
#ifdef __aarch64__
#define IF_EQUAL "b.eq "
#else
#define IF_EQUAL "beq "
#endif
#define CODE(text) asm volatile(text)
#define MAY_JUMP(label) asm goto(IF_EQUAL "%l0" :::: label)

KEPT void joins(void) {
  MAY_JUMP(shared);
  CODE("nop"); CODE("nop"); shared: CODE("nop"); // @shared
  CODE("nop"); CODE("nop"); // @straight
}

KEPT void keyed(void) {
  asm goto("nop" :::: on); if (0) { on: sink(1); } // @keyed
  sink(0);
}

KEPT void rounds(int count) {
  for (int i = 0; i < count; i++) { // @loop
    sink(i); // @round
  }
}

// Only a location list tells where `pointer` points.
KEPT void points_at_stack(void) {
  int slots[8];
  int *pointer = 0;
  sink((long)slots);
  pointer = slots;
  sink(0); // @pointed
  sink(0);
}
