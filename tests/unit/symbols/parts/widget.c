// A small module. It is linked from two copies of this file, one of them with SECOND defined.
struct widget {
  int id;
  long long serial;
};

#ifdef SECOND
static __attribute__((noipa)) int twin(int a, int b) { return a * b; }
int widget_second(int n) { return twin(n, 3) + 1; }
#else
int widget_count = 5;
static volatile struct widget widgets[2] = {{1, 10}, {2, 1LL << 40}};
static volatile int widget_errors;

int widget_first(struct widget* widget, long long serial) {
  widgets[widget->id].serial = serial;
  return widget_count + widget_errors;
}

static __attribute__((noipa)) int twin(int a) { return a + 7; }
__attribute__((section(".text.unlikely"))) int widget_rare(int n) { return twin(n) + 1; }
__attribute__((section(".init.text"))) int widget_init(void) { return widget_errors; }
#endif
