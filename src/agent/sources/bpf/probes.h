// The kernel's side of a run, as the agent's main loop sees it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "agent/vm/environment.h"
#include "agent/vm/vm.h"
#include "base/result.h"
#include "wire/plan/plan.h"
#include "wire/protocol/facts.h"

namespace boardtap::agent {

namespace unwinding {
class Programs;
}

// What the kernel's side needs from the run.
class Run : public Environment {
 public:
  // Reports the error and counts it against the limit, which may stop the run.
  virtual void handler_failed(const wire::Handler& handler, const HandlerError& error) = 0;
  // True once exit() or an error has stopped the run. No later event is delivered.
  virtual bool stopping() const = 0;
  // Tells the user of events that were lost. The run's result is then not a success.
  virtual void lost(const std::string& message, const std::string& advice) = 0;
  // The same, for hits that found their buffer full.
  virtual void overran(uint64_t count, const std::string& advice) = 0;
  // As lost(), but a warning: the run can still succeed.
  virtual void missed(const std::string& message) = 0;
  virtual unwinding::Programs& programs() = 0;
  // For -v.
  virtual void detail(const std::string& message) = 0;
  // Attaching and removing are slow under a wildcard. Returns false if the user wants to stop.
  virtual bool progress(uint32_t done, uint32_t total) = 0;
  virtual void removal_progress(uint32_t /*done*/, uint32_t /*total*/) {}
};

class KernelProbes {
 public:
  // Loads the programs and attaches them. They do nothing until start(). The destructor removes
  // all of it. Call it after forking the -c command, so that Target is known and nothing is shared.
  static Result<std::unique_ptr<KernelProbes>> attach(const wire::Plan& plan,
                                                      const wire::Facts& facts, Vm& vm, Run& run);
  virtual ~KernelProbes() = default;

  // After the begin probes: gives the kernel the globals it reads, and lets handlers run.
  // The time of day is `clock_offset` ahead of CLOCK_MONOTONIC.
  virtual Status start(int64_t clock_offset) = 0;
  // It may be called from a handler.
  virtual Status step_clock(int64_t /*clock_offset*/) { return ok(); }

  // Call deliver() when one of these is readable, and at least every kDeliveryMs.
  static constexpr int kDeliveryMs = 50;
  virtual std::vector<int> descriptors() const = 0;
  // Prints what kernel handlers printed and runs split handlers, in time order.
  virtual Status deliver() = 0;
  // How many hits have found their buffer full so far. It may be called from a handler.
  virtual uint64_t dropped() const { return 0; }
  // Whether handlers in the kernel have had over half of the board's CPU time since the last call.
  virtual bool takes_most_time(int64_t /*now*/) { return false; }

  // Before timer handlers: brings the VM up to this moment, which it returns as CLOCK_MONOTONIC.
  // It waits for running handlers, so one call should serve every tick that is due.
  virtual Result<int64_t> catch_up() = 0;

  // Before the end probes: stops the handlers, delivers what came before the stop, brings the
  // globals back to the VM and reports losses. Call it before run.stopping() is made true for
  // Ctrl-C, -T or the command's end, or pending events would count as too late.
  virtual Status stop() = 0;
};

}  // namespace boardtap::agent
