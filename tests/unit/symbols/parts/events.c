// Tracepoints as kernels have them: "modern" since Linux 5.10, and "older" before.
struct trace_event_class {
  const char* system;
};
struct trace_event_call {
  void* list[2];
  struct trace_event_class* class;
};
struct span {
  int from, to;
};

struct trace_event_class event_class_both = {"demo"};
struct trace_event_call event_modern = {{0}, &event_class_both};
struct trace_event_call event_older = {{0}, &event_class_both};
int __tracepoint_modern, __tracepoint_older;

int __traceiter_modern(void* __data, int small, long long wide, struct span span) {
  return small + wide + span.to;
}
int perf_trace_both(void* __data, int number) { return number; }

volatile int seen;
inline __attribute__((always_inline)) int __traceiter_near(void *__data, int number) {
  return seen = number;
}
extern int __traceiter_near(void *__data, int number);
int hits_near(int number) { return __traceiter_near(0, number) + 1; }
