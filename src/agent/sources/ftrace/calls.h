// Pairs each return with its entry, although records and returns may be missing.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

namespace boardtap::agent::ftrace {

class Calls {
 public:
  // The function's probe, the thread, and for an idle thread its CPU.
  using Caller = std::array<uint32_t, 3>;

  // `sign` is the same at a call's entry and its return.
  void enter(const Caller& caller, uint64_t frame, uint64_t sign);
  // The frame of the call that ends, or 0 if its entry was not seen.
  uint64_t leave(const Caller& caller, uint64_t sign);
  // Where records were lost, a return may belong to a later entry than any that was seen.
  void forget() { stacks_.clear(); }

 private:
  struct Call {
    uint64_t frame;
    uint64_t sign;
  };

  std::map<Caller, std::vector<Call>> stacks_;
};

}  // namespace boardtap::agent::ftrace
