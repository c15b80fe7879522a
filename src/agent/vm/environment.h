// What a running handler needs from outside the VM.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "agent/vm/value.h"
#include "base/result.h"
#include "wire/plan/intrinsics.h"
#include "wire/plan/plan.h"
#include "wire/protocol/symbol_text.h"

namespace boardtap::agent {

class Event;

// The same for every handler of a run.
class Environment {
 public:
  virtual ~Environment() = default;
  // What is printed from here on belongs to this hit, which lasts as long as its handler.
  virtual void enter(Event& /*hit*/) {}
  virtual void print(std::string_view text) = 0;
  virtual void warn(std::string_view message, wire::Place place = wire::kNoPlace) = 0;
  // exit(): the handler goes on to its end, and the run stops after it.
  virtual void request_exit() = 0;
  // Asked now and then during a long handler, which ends with an error if it says so.
  virtual bool must_cut_short(const wire::Site& /*site*/) { return false; }
  // Has a flight recorder send what it holds.
  virtual void save_recording() {}
  // The value of an intrinsic whose purity is Startup.
  virtual int64_t startup(wire::Intrinsic which) = 0;
  // What the host says of a run-time address in the kernel.
  virtual Result<std::string> symbol(uint64_t address, wire::SymbolTopic topic) = 0;
  // The addresses of a kernel stack's frames. `copy` starts with a wire::StackCopy.
  virtual Result<std::vector<uint64_t>> backtrace(std::string_view /*copy*/,
                                                  const wire::Site& /*site*/) {
    return Error{"there is no board here"};
  }
  // Carries out an intrinsic that reads or changes the board.
  virtual Result<Value> serve(wire::Intrinsic /*which*/, const Value* /*arguments*/) {
    return Error{"there is no board here"};
  }
};

// One hit of a probe.
class Event {
 public:
  virtual ~Event() = default;
  // The value of an intrinsic whose purity is Context.
  virtual Value context(wire::Intrinsic which) = 0;
  // What the kernel half of a split handler saw. Returns false, with `error` set, if it failed.
  virtual bool captured(uint32_t slot, int64_t key, Value& value, HandlerError& error) = 0;
  // Carries out FileText or SetFileText, on the $value of a procfs probe.
  virtual Value access_file(wire::Intrinsic /*which*/, const Value* /*arguments*/) { return {}; }
};

}  // namespace boardtap::agent
