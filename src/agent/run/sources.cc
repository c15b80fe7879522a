#include "agent/run/sources.h"

#include "agent/kernel/push_check.h"
#include "agent/process/command.h"
#include "agent/sources/bpf/source.h"
#include "agent/sources/ftrace/source.h"
#include "agent/sources/patcher/patcher.h"
#include "agent/sources/procfs/source.h"
#include "agent/sources/recorder/recorder.h"
#include "agent/sources/sampler/sampler.h"
#include "agent/sources/timers/source.h"
#include "agent/unwind/programs.h"
#include "agent/user/files.h"

namespace boardtap::agent {
namespace {

// What the -c command prints.
class CommandOutput final : public EventSource {
 public:
  explicit CommandOutput(Command& command) : command_(command) {}
  static OpenedSource open(const SourceContext& context) {
    if (context.command == nullptr) return no_source();
    return std::unique_ptr<EventSource>(new CommandOutput(*context.command));
  }

  int64_t watch(std::vector<int>& descriptors) override {
    for (const int descriptor : command_.descriptors()) descriptors.push_back(descriptor);
    return kNever;
  }
  Status deliver() override {
    command_.carry_output();
    return ok();
  }

 private:
  Command& command_;
};

// The forks, execs and mappings of processes, for the names and stacks of hits in programs.
class ProcessChanges final : public EventSource {
 public:
  explicit ProcessChanges(Run& run) : run_(run) {}
  static OpenedSource start_tracking(const SourceContext& context) {
    BOARDTAP_TRY(context.run.programs().start(context.plan, context.run.target()));
    return no_source();
  }
  static OpenedSource open(const SourceContext& context) {
    return std::unique_ptr<EventSource>(new ProcessChanges(context.run));
  }

  int64_t watch(std::vector<int>& descriptors) override {
    run_.programs().add_descriptors(descriptors);
    return kNever;
  }
  Status deliver() override {
    run_.programs().settle(static_cast<uint64_t>(run_.times().woke));
    return ok();
  }

 private:
  Run& run_;
};

// Refuses a board on which the plan's probes would do harm.
OpenedSource check_board(const SourceContext& context) {
  BOARDTAP_TRY(user::check_unmarked_files(context.plan));
  if (const auto& push = context.plan.unchecked_push) {
    BOARDTAP_TRY(check_push_emulation(*push));
  }
  return no_source();
}

constexpr OpenSource kSources[] = {
    open_procfs,
    open_timers,
    CommandOutput::open,
    check_board,  // Before anything is probed.
    patcher::open_source,
    ProcessChanges::start_tracking,
    recorder::open_source,
    sampler::open_source,
    ProcessChanges::open,  // It must deliver just after the hits, which are below.
    open_bpf,
    ftrace::open_source,
};

}  // namespace

std::span<const OpenSource> source_table() { return kSources; }

}  // namespace boardtap::agent
