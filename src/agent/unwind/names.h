// Names the addresses of processes, for usymname() and its kin.
#pragma once

#include <cstdint>

#include "agent/host/host.h"
#include "agent/unwind/kept_addresses.h"
#include "agent/unwind/programs.h"
#include "agent/vm/value.h"
#include "base/result.h"
#include "wire/plan/intrinsics.h"

namespace boardtap::agent::unwind {

class Names {
 public:
  Names(Programs& programs, Host& host);

  // UserSymbol, KeepAddress or KeptSymbol, for a hit at `time`. The process is -1 in a handler that
  // has none, such as `end`.
  Result<Value> serve(wire::Intrinsic which, const Value* arguments, uint64_t time);
  // How often an address went unnamed because there had been no room to keep it.
  uint64_t lost() const { return lost_; }

 private:
  using Place = KeptAddresses::Place;

  Place place_of_number(int64_t pid, uint64_t address, uint64_t time);
  Place place_of_word(int64_t pid, const std::string& word, uint64_t address, uint64_t time);
  Result<Value> describe(Place place, uint64_t address, wire::SymbolTopic topic);

  Programs& programs_;
  Host& host_;
  KeptAddresses kept_;
  uint64_t lost_ = 0;
};

}  // namespace boardtap::agent::unwind
