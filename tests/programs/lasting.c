// For names that must outlast a process, its first thread or its file, and for typed results.
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
// Built with -DREBUILT, it has a function of another name at about the same address.
#ifdef REBUILT
#define work other_work
#define rounds turns
#endif

static volatile unsigned sink;

KEPT void work(unsigned rounds) {
  for (unsigned i = 0; i < rounds; i++) sink += i;
#ifdef REBUILT
  sink++;
#endif
}

KEPT void descend(int depth) {
  depth > 1 ? descend(depth - 1) : work(1);
  sink++;
}

KEPT void* give_pointer(void) { return (void*)0xb6300610; }
KEPT void* give_failure(void) { return (void*)-1; }
KEPT unsigned give_unsigned(void) { return 0xfffffffe; }
KEPT int give_int(void) { return -2; }
KEPT short give_short(void) { return -3; }
KEPT long long give_long_long(void) { return -0x100000002; }

static void give_all(void) {
  give_pointer();
  give_failure();
  give_unsigned();
  give_int();
  give_short();
  give_long_long();
  void* volatile block = malloc(1 << 20);
  free(block);
  sink += open("/no/such/file", O_RDONLY);
}

KEPT void* serve(void* first) {
  pthread_join((pthread_t)first, NULL);
  printf("%d\n", getpid());
  fclose(stdout);
  for (int round = 0; round < 20000; round++) {
    work(500000);
    getppid();
    usleep(5000);
  }
  return NULL;
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  if (strcmp(mode, "deep") == 0) {
    descend(60);
  } else if (strcmp(mode, "results") == 0) {
    give_all();
  } else if (strcmp(mode, "serve") == 0) {
    pthread_t thread;
    pthread_create(&thread, NULL, serve, (void*)pthread_self());
    syscall(SYS_exit, 0);  // pthread_exit() would load libgcc.
  } else {
    for (int i = 0; i < 10; i++) work(1);
  }
  return 0;
}
