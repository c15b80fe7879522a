// Stand-ins for the rest of the agent, for tests that run the VM.
#pragma once

#include <string>

#include "agent/vm/environment.h"

namespace boardtap::agent {

struct FakeEnvironment : Environment {
  void print(std::string_view text) override { output += text; }
  void warn(std::string_view message, wire::Place place) override {
    output += "warning at " + std::to_string(place) + ": " + std::string(message);
  }
  void request_exit() override { exit_requested = true; }
  int64_t startup(wire::Intrinsic /*which*/) override { return 77; }
  Result<std::string> symbol(uint64_t address, wire::SymbolTopic /*topic*/) override {
    if (address == 0) return Error{"the host has gone"};
    return std::string("vfs_read");
  }

  std::string output;
  bool exit_requested = false;
};

// Slot 0 holds ten times its key, and every other slot a fault.
struct FakeEvent : Event {
  Value context(wire::Intrinsic which) override {
    return which == wire::Intrinsic::Execname ? Value{0, "init"} : Value{1};
  }
  bool captured(uint32_t slot, int64_t key, Value& value, HandlerError& error) override {
    value.number = key % 1000 * 10;
    error.message = "read fault";
    return slot == 0;
  }
};

}  // namespace boardtap::agent
