// The names, as --without takes them, of the features that a plan can do without.
#pragma once

#include "wire/protocol/facts.h"

namespace boardtap::wire {

struct OptionalFeature {
  const char* name;
  bool Features::*member;
};

inline constexpr OptionalFeature kOptionalFeatures[] = {
    {"bpf", &Features::bpf},
    {"bounded-loops", &Features::bounded_loops},
    {"event-programs", &Features::event_programs},
    {"map-arguments", &Features::map_arguments},
    {"map-values", &Features::map_values},
    {"raw-tracepoints", &Features::raw_tracepoints},
    {"read-helpers", &Features::read_helpers},
    {"user-reads", &Features::user_reads}};

// Leaves out each feature that builds on one that is missing.
constexpr Features usable(Features features) {
  features.event_programs &= features.bpf;
  features.map_arguments &= features.event_programs;
  for (const auto newer : {&Features::bounded_loops, &Features::map_values,
                           &Features::raw_tracepoints, &Features::atomic_bits}) {
    features.*newer &= features.map_arguments;
  }
  return features;
}

}  // namespace boardtap::wire
