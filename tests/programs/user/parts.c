// The library of `probed`.
#include "parts.h"

#define PROBED __attribute__((noipa))

int part_count = 1;
static int part_secret = 77;

PROBED int part_weigh(const struct part* part) { return part->weight * part_count + part_secret++; }

PROBED static int plain_twice(int n) { return n + n; }
PROBED static int quick_twice(int n) { return n << 1; }
static void* choose_twice(unsigned long features) { return features ? quick_twice : plain_twice; }
int part_twice(int n) __attribute__((ifunc("choose_twice")));
