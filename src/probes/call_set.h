// The system calls that one handler serves, and the variables that it has for them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "arch/host/system_call_table.h"
#include "lang/probe_point.h"
#include "probes/site.h"

namespace boardtap::probes {

// In a handler of system calls, registers 0 to 5 are the program's, and 0 is the result at a
// return. library/system_calls.stp reads these as well.
enum CallRegister : uint32_t {
  kFirstArgument = 100,
  kCallKey,
  kCallReads,  // reads_of() the call.
};

struct CallSet {
  std::string family;  // "syscall", "nd_syscall" or "syscall_any"
  bool is_return = false;
  std::vector<const arch::SystemCall*> calls;  // By rising key.
  bool with_unknown = false;                   // And every number that the table lacks.
  wire::Features features;  // Those that the run will use, once the sites are shared.
};

// Where the call's pointers are, as library/system_calls.stp describes it.
int64_t reads_of(const arch::SystemCall& call, bool at_return);

struct CallGroup {
  CallSet set;
  std::vector<lang::Binding> bindings;
};

// Divides the calls by what the variables `names`, or all if that is null, are for them.
std::vector<CallGroup> group_calls(const CallSet& set, const std::vector<std::string>* names,
                                   arch::Cpu cpu);

Site site_for(CallSet set);

// What the sites have between them, for each family and end.
std::vector<CallSet> joined_calls(const std::vector<const Site*>& sites, arch::Cpu cpu);

// Empty unless only 32-bit programs on a 64-bit kernel make these calls.
std::string why_rarely_hit(const CallSet& set, arch::Cpu cpu);

}  // namespace boardtap::probes
