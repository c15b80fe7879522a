// A library with two segments of code, whose functions end with a jump to the caller's own.
int hop(int (*next)(int), int number) { return next(number + 1); }

__attribute__((section("far"))) int far_hop(int (*next)(int), int number) {
  return next(number + 2);
}
