// Writes to /dev/null, which reads nothing, from memory that is awkward for a probe to read.
//
//   buffers numbers   4 bytes each from: a number, nowhere, each of the two marks of the capture
//                     engine, across the end of memory, the last 4 bytes of memory, and a 0
//   buffers strings   an empty string, a short one, and 10, 300 and 8,000 bytes with no NUL
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kPageSize = 4096, kSize = 65536 };  // That is whole pages, of any size.

static int null;

static int put(const char* from, long size) { return write(null, from, size) != size; }

int main(int argc, char** argv) {
  null = open("/dev/null", O_WRONLY);
  char* start =
      mmap(NULL, 2 * kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char* end = start + kSize;
  if (argc != 2 || start == MAP_FAILED || munmap(end, kSize)) return 2;
  start = end - 3 * kPageSize;
  memset(start, 'x', 3 * kPageSize);
  if (strcmp(argv[1], "numbers") == 0) {
    const uint32_t numbers[] = {7, 0xa5a5a5a5, 0x5a5a5a5a, 0};
    memcpy(start, numbers, sizeof numbers);
    return put(start, 4) || put(end, 4) || put(start + 4, 4) || put(start + 8, 4) ||
           put(end - 2, 4) || put(end - 4, 4) || put(start + 12, 4);
  }
  memcpy(start, "\0short", 7);
  return put(start, 1) || put(start + 1, 100) || put(start + kPageSize - 3, 10) ||
         put(end - 304, 300) || put(start + 8, 8000);
}
