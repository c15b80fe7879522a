// The context of a begin, end, error, timer or procfs probe, which is the agent's own.
#pragma once

#include <cstdint>

#include "agent/vm/environment.h"

namespace boardtap::agent {

class OwnEvent : public Event {
 public:
  explicit OwnEvent(int64_t now) : now_(now) {}

  Value context(wire::Intrinsic which) override;
  bool captured(uint32_t slot, int64_t key, Value& value, HandlerError& error) override;

 private:
  int64_t now_;
  int cpu_ = -1;  // Kept once read, since the agent may move to another.
};

}  // namespace boardtap::agent
