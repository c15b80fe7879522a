// A library for harmless.cc to load as it runs.
static int base;

__attribute__((noipa)) int plugin_add(int number) { return base + number; }

__attribute__((constructor)) static void start(void) { base = plugin_add(40); }
