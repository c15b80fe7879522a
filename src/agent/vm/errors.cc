#include "agent/vm/errors.h"

#include <string>

#include "base/parse.h"

// Scripts see a message through `catch`, so those they can catch have the words that SystemTap
// uses.

namespace boardtap::agent {

HandlerError division_by_zero(wire::Place place) { return {"division by 0", "", place}; }

HandlerError array_full(const wire::Global& global, wire::Place place) {
  const std::string size = std::to_string(global.capacity);
  const bool is_default = global.capacity == wire::Limits().map_entries;
  return {"Array overflow, check " + (is_default ? "MAXMAPENTRIES" : "size limit (" + size + ")"),
          "'" + global.name + "' is full at " + size + " entries: declare it larger with 'global " +
              global.name +
              "[N]', or set the size of arrays that declare none with -D MAXMAPENTRIES=N",
          place};
}

HandlerError read_fault(bool user, uint64_t address, wire::Place place) {
  if (user) {
    return {"cannot read user memory at " + hexadecimal(address),
            "the address is wrong, or its page is not in memory yet; try and catch let a script "
            "go on",
            place};
  }
  return {"cannot read kernel memory at " + hexadecimal(address),
          "test the pointer first, or use try and catch; a process's memory needs the user_* "
          "functions",
          place};
}

HandlerError too_many_actions(uint32_t limit, bool interruptible) {
  return {"MAXACTION exceeded: the handler ran more than " + std::to_string(limit) + " statements",
          interruptible ? "raise the limit with -D MAXACTION_INTERRUPTIBLE=N"
                        : "raise the limit with -D MAXACTION=N"};
}

HandlerError cut_short() {
  return {"the handler was cut short: it was still running after the run ended",
          "look for a loop that does not end"};
}

HandlerError too_deep(uint32_t limit) {
  return {"MAXNESTING exceeded", "calls are nested more than " + std::to_string(limit) +
                                     " deep: raise the limit with -D MAXNESTING=N"};
}

HandlerError out_of_stack() {
  return {"the nested calls have too many variables between them", "recurse less deeply"};
}

HandlerError empty_statistic(const wire::Global& global) {
  return {"empty aggregate", "test @count first: only @count and @sum can read '" + global.name +
                                 "' when it has no samples"};
}

HandlerError variance_overflow(const wire::Global& global) {
  return {"the variance of '" + global.name + "' does not fit in 64 bits",
          "divide the samples by a constant"};
}

HandlerError no_such_bucket(int64_t bucket, uint64_t buckets) {
  return {"histogram index out of range", "this histogram has buckets 0 to " +
                                              std::to_string(buckets - 1) + ", not " +
                                              std::to_string(bucket)};
}

}  // namespace boardtap::agent
