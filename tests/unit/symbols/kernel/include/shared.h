#define KEPT __attribute__((noipa))
#define INLINED static inline __attribute__((always_inline))
#define SECTION(name) __attribute__((section(name), used))

void sink(long value);
struct hidden;

INLINED void in_header(int given) {  // @in_header
  sink(given);
}
