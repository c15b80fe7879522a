// The program that the guide traces. It takes 20 readings from a pretend sensor and logs them in
// the folder that its argument names. It has some faults for the guide to find.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#if __has_include(<sys/sdt.h>)
#include <sys/sdt.h>
#else
#define DTRACE_PROBE2(provider, name, first, second) ((void)(first), (void)(second))
#endif

// Keeps the small functions of this example apart, as those of a larger program would be.
#define NOINLINE __attribute__((noipa))

enum { kReadings = 20, kArchiveAt = 15, kSamples = 32 * 1024, kWindow = 64 };

static uint8_t samples[kSamples];

static int open_or_die(const char* path, int flags) {
  const int fd = open(path, flags, 0644);
  if (fd < 0) perror(path), exit(1);
  return fd;
}

static unsigned now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000U + now.tv_nsec / 1000000;
}

NOINLINE int load_config(const char* path) {
  const int fd = open(path, O_RDONLY);
  if (fd >= 0) close(fd);
  return fd < 0 ? -1 : 0;
}

// The highest moving average.
NOINLINE int find_peak(const uint8_t* data, int count) {
  int peak = 0;
  for (int i = 0; i + kWindow <= count; i++) {
    int sum = 0;
    for (int j = 0; j < kWindow; j++) sum += data[i + j];
    if (sum > peak) peak = sum;
  }
  return peak / kWindow;
}

NOINLINE uint16_t checksum(const uint8_t* data, int count) {
  uint16_t sum = 0;
  for (int i = 0; i < count; i++) sum = sum * 31 + data[i];
  return sum;
}

NOINLINE void append_line(int log, int number, int peak, uint16_t sum) {
  char line[32];
  const int size = snprintf(line, sizeof line, "%04d %04d %05d\n", number, peak, sum);
  if (write(log, line, size) != size || fsync(log) != 0) perror("sensord.log"), exit(1);
}

NOINLINE void archive(void) {
  if (system("gzip -f samples.raw") != 0) exit(1);
}

NOINLINE void take_reading(int sensor, int log, int raw, int number) {
  if (read(sensor, samples, kSamples) != kSamples) perror("sensor"), exit(1);
  append_line(log, number, find_peak(samples, kSamples), checksum(samples, kSamples));
  if (number <= kArchiveAt && write(raw, samples, kSamples) < 0) perror("samples.raw"), exit(1);
  if (number == kArchiveAt) archive();
}

int main(int argc, char** argv) {
  load_config("/etc/sensord.conf");
  if (argc > 1 && chdir(argv[1]) != 0) perror(argv[1]), exit(1);
  const int sensor = open_or_die("/dev/urandom", O_RDONLY);
  const int log = open_or_die("sensord.log", O_WRONLY | O_CREAT | O_APPEND);
  const int raw = open_or_die("samples.raw", O_WRONLY | O_CREAT | O_TRUNC);
  for (int number = 1; number <= kReadings; number++) {
    const unsigned began = now_ms();
    take_reading(sensor, log, raw, number);
    DTRACE_PROBE2(sensord, reading_done, number, now_ms() - began);
    usleep(5000);
  }
  return 0;
}
