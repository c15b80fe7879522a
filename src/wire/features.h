// The names, as --without takes them, of the features that a plan can do without.
#pragma once

#include "wire/facts.h"

namespace boardtap::wire {

struct OptionalFeature {
  const char* name;
  bool Features::*member;
};

inline constexpr OptionalFeature kOptionalFeatures[] = {
    {"bpf", &Features::bpf},
    {"bounded-loops", &Features::bounded_loops},
    {"map-values", &Features::map_values},
    {"raw-tracepoints", &Features::raw_tracepoints},
    {"read-helpers", &Features::read_helpers}};

}  // namespace boardtap::wire
