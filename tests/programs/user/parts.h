// What `probed` takes from its library.
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

struct part {
  const char* name;
  int weight;
};

extern int part_count;
int part_weigh(const struct part* part);
int part_twice(int n);

#ifdef __cplusplus
}
#endif
