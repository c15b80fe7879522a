// Opens a file three times, by the open system call itself where there is one.
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void) {
  for (int i = 0; i < 3; i++) {
#ifdef SYS_open
    if (syscall(SYS_open, "/dev/null", O_RDONLY) < 0) return 1;
#else
    if (syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDONLY) < 0) return 1;
#endif
  }
  return 0;
}
