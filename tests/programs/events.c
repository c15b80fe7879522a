// Makes kernel events whose number and arguments are known exactly.
//
//   events writes THREADS N   each thread writes 1, 2, ... N bytes to /dev/null
//   events blocked THREADS    all the threads are inside read() at once, then get a byte each
//
// What is written is one page that has no page after it. Its byte k is 0 if k % 23 == 22, and
// otherwise 33 + k * 37 % 222.
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { kPageSize = 4096, kLargestPage = 65536, kMostThreads = 1000 };

static unsigned char* page;
static long writes;
static int null;
static int ends[2];
static _Atomic long thread_ids[kMostThreads];

static void* write_all_sizes(void* unused) {
  for (long size = 1; size <= writes; size++) {
    if (write(null, page, size) != size) exit(1);
  }
  return unused;
}

static void* read_a_byte(void* index) {
  char byte;
  thread_ids[(long)index] = syscall(SYS_gettid);
  if (read(ends[0], &byte, 1) != 1) exit(1);
  return NULL;
}

static int is_asleep(long thread) {
  char text[256];
  snprintf(text, sizeof text, "/proc/self/task/%ld/stat", thread);
  const int file = open(text, O_RDONLY);
  const ssize_t size = read(file, text, sizeof text - 1);
  close(file);
  text[size > 0 ? size : 0] = '\0';
  return strstr(text, ") S ") != NULL;
}

static void release_readers(long threads) {
  for (long i = 0; i < threads; i++) {
    while (thread_ids[i] == 0 || !is_asleep(thread_ids[i])) usleep(1000);
  }
  if (write(ends[1], page, threads) != threads) exit(1);
}

int main(int argc, char** argv) {
  const long threads = argc > 2 ? atol(argv[2]) : 0;
  if (threads < 1 || threads > kMostThreads) return 2;
  const int blocked = strcmp(argv[1], "blocked") == 0;
  writes = argc > 3 ? atol(argv[3]) : 0;
  null = open("/dev/null", O_WRONLY);
  page = mmap(NULL, 2 * kLargestPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED || mprotect(page + kLargestPage, kLargestPage, PROT_NONE) || pipe(ends))
    return 1;
  page += kLargestPage - kPageSize;
  for (int k = 0; k < kPageSize; k++) page[k] = k % 23 == 22 ? 0 : 33 + k * 37 % 222;

  static pthread_t thread[kMostThreads];
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 256 << 10);
  for (long i = 0; i < threads; i++) {
    if (pthread_create(&thread[i], &small, blocked ? read_a_byte : write_all_sizes, (void*)i)) {
      return 1;
    }
  }
  if (blocked) release_readers(threads);
  for (long i = 0; i < threads; i++) pthread_join(thread[i], NULL);
  return 0;
}
