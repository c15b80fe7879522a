// The intrinsics that read or change the board: kernel memory, /proc, programs' stacks and symbols,
// system() and switch_file().
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/core/run.h"
#include "agent/host/host.h"
#include "agent/kernel/kernel_memory.h"
#include "agent/kernel/symbols.h"
#include "agent/process/command.h"
#include "agent/unwind/names.h"
#include "agent/unwind/programs.h"
#include "agent/user/scope.h"

namespace boardtap::agent {

class Services {
 public:
  Services(Host& host, Run& run, size_t longest_string)
      : host_(host), run_(run), longest_string_(longest_string) {}

  // Refuses a verified plan whose handlers would read a kernel that the agent cannot read.
  Status prepare(const wire::Plan& plan);
  Result<Value> serve(wire::Intrinsic which, const Value* arguments, Event& hit);
  unwind::Programs& programs() { return programs_; }

  // Call carry_on() when one of these is readable, or a signal has come.
  void add_descriptors(std::vector<int>& descriptors) const;
  // Carries the output of system()'s commands, and starts those that wait.
  void carry_on();
  // Gives the commands a while to end, and then ends them.
  void finish();
  void report_losses();

 private:
  Result<Value> read_kernel(wire::Intrinsic which, const Value* arguments);

  Host& host_;
  Run& run_;
  size_t longest_string_;
  std::optional<KernelMemory> memory_;
  std::optional<user::RunningPrograms> running_programs_;
  std::vector<user::Relative> relatives_;
  AnchorAddresses anchors_;
  std::vector<std::string> waiting_;
  std::vector<std::unique_ptr<Command>> running_;
  unwind::Programs programs_{host_};
  unwind::Names names_{programs_, host_};
};

}  // namespace boardtap::agent
