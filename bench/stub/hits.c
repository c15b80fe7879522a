// Prints the nanoseconds that a call takes, which under QEMU's -icount are instructions.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

__attribute__((noipa)) int probed(int number) { return number + 1; }

int main(int argc, char** argv) {
  const int calls = argc > 1 ? atoi(argv[1]) : 1;
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (int i = 0; i < calls;) i = probed(i);
  clock_gettime(CLOCK_MONOTONIC, &end);
  printf("%lld\n",
         ((end.tv_sec - start.tv_sec) * 1000000000LL + end.tv_nsec - start.tv_nsec) / calls);
}
