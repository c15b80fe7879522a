#include "agent/sources/ftrace/trace_events.h"

#include <linux/perf_event.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <set>

#include "agent/core/liveness.h"
#include "agent/kernel/held_switch.h"
#include "agent/kernel/version.h"
#include "agent/sources/ftrace/faults.h"
#include "agent/sources/ftrace/filter_text.h"
#include "agent/unwind/programs.h"
#include "wire/plan/user_plan.h"

namespace boardtap::agent::ftrace {
namespace {

using wire::Fetch;
using wire::Trigger;

constexpr size_t kFewKprobes = 16;
constexpr uint64_t kTallySize = 8 << 10;

bool reads_link_register(const Probe& probe) {
  return std::ranges::any_of(probe.plan->fetches, [&](const Fetch& fetch) {
    return fetch.kind == Fetch::Kind::Register && fetch.offset == probe.layout.cpu->registers.lr;
  });
}

bool needs_user_stack(const Probe& probe, const wire::Plan& plan) {
  return std::ranges::any_of(probe.plan->handlers, [&](uint32_t handler) {
    return plan.handlers[handler].site.needs_user_stack;
  });
}

// The same for the entry and the return of one function.
std::pair<std::string, int64_t> function_key(const wire::Site& site) {
  if (const wire::UserProbe* user = site.user()) return {user->path, user->address};
  if (const wire::Kprobe* kprobe = site.kprobe()) return {kprobe->anchor.text(), kprobe->offset};
  return {};
}

void make_kprobe(wire::Site& site, const char* point, wire::Kprobe kprobe) {
  site.kind.emplace<wire::Kprobe>(std::move(kprobe));
  site.point = point;
}

// Narrows a filter to the hits of stubs that are for this probe.
std::string selected(const Probe& probe, uint32_t argument, const std::string& filter) {
  const std::string field = "arg" + std::to_string(argument);
  const int shift = probe.site->is_uprobe() ? 32 : 0;
  const uint64_t first = probe.first_selector;
  return field + " >= " + std::to_string(first << shift) + " && " + field + " < " +
         std::to_string((first + (1U << wire::kSelectorProbeShift)) << shift) +
         (filter.empty() ? "" : " && " + filter);
}

}  // namespace

TraceEvents::TraceEvents(const linux::Tracefs& tracefs, const wire::Plan& plan,
                         const wire::Facts& facts, Run& run)
    : tracefs_(tracefs),
      plan_(plan),
      facts_(facts),
      run_(run),
      own_(own_processes(run)),
      kprobes_(tracefs, plan.return_trampoline, run),
      instance_(tracefs, "hits"),
      tally_(tracefs, "tally") {}

TraceEvents::~TraceEvents() {
  std::optional<Hurry> hurry;
  if (kprobes_.size() > kFewKprobes) hurry.emplace();
  tracepoints_.clear();
  stack_events_.clear();
  // Kprobes cannot be removed while it uses them.
  instance_.remove();
  tally_.remove();
  const auto total = static_cast<uint32_t>(kprobes_.size());
  kprobes_.remove_all(
      [&](size_t done) { run_.removal_progress(static_cast<uint32_t>(done), total); });
}

Status TraceEvents::attach(uint64_t buffer_size) {
  BOARDTAP_TRY(instance_.create(facts_.cpus, buffer_size));
  support_ = FetchSupport::documented_in(tracefs_);
  if (plan_.capture.trial_site != 0) {
    make_kprobe(trial_site_, wire::kTrialFunction, {.offset = plan_.capture.trial_site});
    BOARDTAP_TRY(try_reads(support_, trial_site_, kprobes_, instance_));
    const bool has_marks = support_.failed_read == FetchSupport::FailedRead::KeepsMark;
    run_.detail(std::string("failed reads are told by ") + (has_marks ? "marks" : "strings"));
  }
  std::map<std::pair<std::string, int64_t>, uint32_t> functions;
  probes_.reserve(plan_.capture.probes.size());
  for (const wire::CaptureProbe& planned : plan_.capture.probes) {
    const wire::Site& site = plan_.handlers[planned.handlers.front()].site;
    Probe& probe = probes_.emplace_back(Probe{&planned, &site});
    probe.function = functions.emplace(function_key(site), functions.size()).first->second;
    if (site.is_stub()) BOARDTAP_TRY(aim_at_trigger(probe));
    BOARDTAP_TRY(prepare(probe));
  }
  try_order_of_returns();
  has_tally_ = std::ranges::any_of(probes_, [](const Probe& probe) {
    return probe.layout.takes_several_records() || probe.is_only_for_return;
  });
  if (has_tally_) BOARDTAP_TRY(tally_.create(facts_.cpus, kTallySize));
  BOARDTAP_TRY(follow_target());
  BOARDTAP_TRY(watch_faults());
  BOARDTAP_TRY(attach_all());
  // perf must come after ftrace at a tracepoint, as it does at a kprobe.
  for (const auto& [id, origin] : origins_) {
    if (origin.probe == nullptr || origin.probe->site->is_uprobe()) continue;
    if (origin.companion != nullptr || !needs_user_stack(*origin.probe, plan_)) continue;
    BOARDTAP_TRY(copy_user_stack(*origin.probe, id));
  }
  if (user::ProbedFiles::kAreFollowed) follow_files();
  return keep_tracepoints_on();
}

void TraceEvents::follow_files() {
  const auto attach_again = [this](const std::string& path) -> Status {
    for (const bool returns : {true, false}) {  // As attach_all() has them.
      for (Probe& probe : probes_) {
        const wire::Site& site = *probe.site;
        if (!site.is_uprobe() || site.user()->path != path) continue;
        keep_alive();
        if (site.is_return() == returns) BOARDTAP_TRY(attach_uprobe(probe));
      }
    }
    return ok();
  };
  const auto turn_off = [this](size_t event) {
    (void)instance_.set_event(kprobes_.name(event), "enable", "0");
    if (has_tally_) (void)tally_.set_event(kprobes_.name(event), "enable", "0");
    const Result<linux::EventFormat> format = instance_.format(kprobes_.name(event));
    if (format) stack_events_.erase(format->id);
  };
  files().start({attach_again, turn_off}, facts_.cpus);
}

void TraceEvents::try_order_of_returns() {
  if (std::ranges::none_of(probes_, [](const Probe& probe) {
        return probe.site->trigger() == Trigger::KernelReturn &&
               (probe.layout.seal != 0 || !probe.layout.companions.empty());
      })) {
    return;
  }
  const bool by_name = !tracefs_.documents("(kretprobe)");  // An older kernel takes no offset.
  make_kprobe(
      trial_return_site_, wire::kTrialFunction,
      {wire::Position::Return, by_name ? wire::Anchor{wire::kTrialFunction} : wire::Anchor{},
       by_name ? 0 : plan_.capture.trial_site});
  const bool is_known = try_returns(support_, trial_return_site_, kprobes_, instance_);
  run_.detail(std::string("return probes ") + (is_known ? "run " : "are taken to run ") +
              (support_.returns_in_order ? "oldest first" : "newest first"));
}

// Where the kernel refuses this, each hit is found to lack its opening fault.
Status TraceEvents::watch_faults() {
  if (std::ranges::none_of(probes_, &Layout::opens_with_fault, &Probe::layout)) return ok();
  const arch::Architecture& cpu = arch::traits(facts_.cpu);
  if (cpu.kernel.fault_address == arch::kNoRegister) return ok();
  make_kprobe(fault_site_, kFaultFunction, {.anchor = {kFaultFunction}});
  const Result<size_t> defined = kprobes_.define(
      fault_site_, 0, "address=" + arch::ftrace_register(cpu, cpu.kernel.fault_address) + ":u64");
  if (!defined) return ok();
  const std::string event = kprobes_.name(*defined);
  const Result<linux::EventFormat> format = instance_.format(event);
  BOARDTAP_TRY(format);
  const Result<linux::Field> address = format->field("address");
  BOARDTAP_TRY(address);
  origins_[format->id] = {.start = address->offset};
  return instance_.enable(event);
}

// A filter that the kernel refuses here, it has refused for the hit's own record too.
Status TraceEvents::add_to_tally(const Probe& probe, const std::string& event,
                                 const std::string& filter) {
  if (!has_tally_ || probe.is_only_for_return) return ok();
  if (!filter.empty()) (void)tally_.set_event(event, "filter", filter);
  return tally_.enable(event);
}

Status TraceEvents::copy_user_stack(const Probe& probe, uint32_t event) {
  return run_.programs().serve_event(event, filter_text({*probe.plan, own_}),
                                     probe.is_target_only ? run_.target() : 0,
                                     stack_events_[event]);
}

Status TraceEvents::aim_at_trigger(Probe& probe) const {
  const bool by_uprobe = probe.site->is_uprobe();
  const auto trigger = std::ranges::find_if(plan_.handlers, [&](const wire::Handler& each) {
    return each.site.is_stub_trigger && each.site.is_uprobe() == by_uprobe &&
           (!by_uprobe || each.site.user()->path == probe.site->user()->path);
  });
  probe.selector_fetch = by_uprobe ? wire::kUprobeSelectorFetch : wire::kSelectorFetch;
  if (trigger == plan_.handlers.end() || probe.plan->fetches.size() <= probe.selector_fetch) {
    return Error{"the kernel's part of the plan is malformed"};
  }
  probe.site = &trigger->site;
  probe.first_selector = wire::stub_token(static_cast<uint32_t>(::getpid())) +
                         (static_cast<uint32_t>(probes_.size() - 1) << wire::kSelectorProbeShift);
  return ok();
}

Status TraceEvents::check_reads(const Probe& probe) const {
  const std::vector<Fetch>& fetches = probe.plan->fetches;
  const wire::Site& site = *probe.site;
  if (std::ranges::none_of(fetches, &Fetch::reads_memory) || site.is_uprobe()) return ok();
  if (!site.kprobe()) {
    return Error{"without BPF, a handler of " + site.point + " cannot read memory",
                 "give -r VMLINUX, so that a kprobe can be used instead"};
  }
  if (support_.reads_processes || std::ranges::none_of(fetches, &Fetch::user)) return ok();
  return Error{
      "a handler of " + site.point + " reads a process's memory, which this kernel's probes cannot",
      "on an ARMv8.2 core that needs Linux 5.3, or a kernel built with no CONFIG_ARM64_UAO"};
}

Status TraceEvents::prepare(Probe& probe) {
  BOARDTAP_TRY(check_reads(probe));
  const wire::CaptureProbe& planned = *probe.plan;
  probe.is_target_only = is_target_only(planned.filter);
  probe.pairs_calls = std::ranges::count(planned.slots, wire::CaptureSlot::Kind::Frame,
                                         &wire::CaptureSlot::kind) > 0;
  probe.is_only_for_return =
      probe.pairs_calls && std::ranges::all_of(planned.handlers, [&](uint32_t handler) {
        return plan_.handlers[handler].site.serves_return;
      });
  const bool is_kprobe = probe.site->kprobe() || probe.site->is_uprobe();
  LayoutOptions options{
      .cpu = &arch::traits(facts_.cpu),
      .serial = static_cast<uint32_t>(probes_.size()),
      .with_name = planned.needs_name && is_kprobe && !probe.site->is_uprobe() && support_.has_comm,
      .with_frame = probe.pairs_calls,
      .is_uprobe = probe.site->is_uprobe(),
      .has_selector = probe.first_selector != 0,
      .support = support_};
  for (const Fetch& fetch : planned.fetches) {
    const Result<uint64_t> base = fetch.anchor ? anchors_.at(*fetch.anchor) : Result<uint64_t>(0);
    BOARDTAP_TRY(base);
    options.addresses.push_back(*base + fetch.offset);
  }
  Result<Layout> layout = lay_out(planned, options);
  if (!layout)
    return Error{probe.site->point + ": " + layout.error().message, layout.error().advice};
  probe.layout = std::move(*layout);

  if (probe.pairs_calls && !options.cpu->kernel.kretprobe_has_sp() &&
      probe.site->trigger() == Trigger::KernelEntry && plan_.return_trampoline != 0 &&
      !reads_link_register(probe) && !planned.needs_stack) {
    // Where the kernel hides its addresses, the preserved registers alone tell calls apart.
    const Result<uint64_t> text = anchors_.at(wire::kTextAnchor);
    if (text) probe.trampoline = *text + plan_.return_trampoline;
  }
  return ok();
}

// At one address, the kprobe that was defined last runs first. A return probe takes the link
// register, so it comes before the entries that want to see that and after those that do not.
Status TraceEvents::attach_all() {
  const auto turn = [](const Probe& probe) {
    return probe.trampoline != 0 ? 0 : probe.site->is_return() ? 1 : 2;
  };
  const auto total = static_cast<uint32_t>(probes_.size());
  uint32_t done = 0;
  std::vector<const wire::Site*> refused;
  for (const int now : {0, 1, 2}) {
    for (Probe& probe : probes_) {
      if (turn(probe) != now) continue;
      if (!run_.progress(done++, total)) return Error{"stopped while attaching probes"};
      if (probe.site->trigger() == Trigger::Profile) continue;  // That is the ProfileClock's.
      if (probe.site->is_uprobe()) {
        BOARDTAP_TRY(attach_uprobe(probe));
        continue;
      }
      const Status attached =
          probe.site->kprobe() ? attach_kprobe(probe) : attach_tracepoint(probe);
      if (attached) continue;
      const bool is_optional = std::ranges::all_of(probe.plan->handlers, [&](uint32_t handler) {
        return plan_.handlers[handler].site.optional;
      });
      if (!is_optional || errno == ENOMEM) return attached.error();
      refused.push_back(probe.site);
    }
  }
  return report_refusals(run_, refused, total);
}

Result<std::string> TraceEvents::set_up_hits(Probe& probe, const std::string& event) {
  const Layout& layout = probe.layout;
  const Result<linux::EventFormat> format = instance_.format(event);
  BOARDTAP_TRY(format);
  const Result<linux::Field> first = format->field("arg1");
  origins_[format->id] = {.probe = &probe, .start = first ? first->offset : 0};
  std::string filter = filter_text({*probe.plan, own_, &*format, &layout});
  if (probe.first_selector != 0) {
    filter = selected(probe, layout.places[probe.selector_fetch].argument, filter);
  }
  if (layout.is_unfiltered) filter.clear();
  BOARDTAP_TRY(set_filter(event, filter, layout.seal != 0 && !layout.is_uprobe));
  BOARDTAP_TRY(add_to_tally(probe, event, filter));
  return filter;
}

Status TraceEvents::set_up_companion(const Probe& probe, const Layout::Companion& companion,
                                     const std::string& event, const std::string& filter) {
  const Result<linux::EventFormat> format = instance_.format(event);
  BOARDTAP_TRY(format);
  const Result<linux::Field> text = format->field("text0");
  BOARDTAP_TRY(text);
  origins_[format->id] = {.probe = &probe, .start = text->offset, .companion = &companion};
  const std::string& own = companion.filter;
  const std::string both = filter.empty() || own.empty() ? filter + own : filter + " && " + own;
  // What the kernel refused for the hit's own event, it refuses here too.
  const bool is_refused = !both.empty() && !instance_.set_event(event, "filter", both);
  return instance_.enable(event, is_refused ? own : "");
}

Status TraceEvents::attach_kprobe(Probe& probe) {
  const Layout& layout = probe.layout;
  // In the order that they are to run in.
  std::vector<const std::string*> arguments;
  arguments.reserve(layout.companions.size() + 2);
  for (const Layout::Companion& each : layout.companions) arguments.push_back(&each.arguments);
  if (layout.seal != 0) arguments.push_back(&layout.mark_arguments);
  const size_t own = arguments.size();
  arguments.push_back(&layout.arguments);

  std::vector<std::string> events(arguments.size());
  for (size_t step = 0; step < events.size(); step++) {
    const bool in_order =
        probe.site->trigger() != Trigger::KernelEntry && support_.returns_in_order;
    const size_t i = in_order ? step : events.size() - 1 - step;
    const Result<size_t> defined =
        kprobes_.define(*probe.site, active_returns(plan_, *probe.site), *arguments[i]);
    BOARDTAP_TRY(defined);
    events[i] = kprobes_.name(*defined);
    if (i == own) probe_of_kprobe_[*defined] = &probe - probes_.data();
  }

  // A call that one return probe sees must be one that those before it see too.
  const Result<std::string> filter = set_up_hits(probe, events[own]);
  BOARDTAP_TRY(filter);
  if (layout.seal != 0) BOARDTAP_TRY(instance_.enable(events[own - 1], kNoHit));
  for (size_t i = 0; i < layout.companions.size(); i++) {
    BOARDTAP_TRY(set_up_companion(probe, layout.companions[i], events[i], *filter));
  }
  return instance_.enable(events[own]);
}

// Of the uprobes at one address, that which was enabled last runs first.
Status TraceEvents::attach_uprobe(Probe& probe) {
  const auto threads = scope_.threads(*probe.site->user());
  BOARDTAP_TRY(threads);
  if (!probe.site->is_stub_trigger) probe.scope = *threads;  // The patcher has chosen.
  // A return has an event for each exit of the function.
  const auto define = [&](const std::string& arguments, const auto& set_up) -> Status {
    const Result<size_t> first = kprobes_.define_in_program(*probe.site, arguments);
    BOARDTAP_TRY(first);
    for (size_t number = *first; number < kprobes_.size(); number++) {
      BOARDTAP_TRY(set_up(kprobes_.name(number)));
    }
    return ok();
  };
  // A uprobe's event serves ftrace or perf, but not both.
  const auto copy_stacks = [&](const std::string& event) -> Status {
    const Result<linux::EventFormat> format = instance_.format(event);
    BOARDTAP_TRY(format);
    return copy_user_stack(probe, format->id);
  };
  if (needs_user_stack(probe, plan_)) BOARDTAP_TRY(define("", copy_stacks));
  const Layout& layout = probe.layout;
  const auto set_up_own = [&](const std::string& event) -> Status {
    BOARDTAP_TRY(set_up_hits(probe, event));
    return instance_.enable(event);
  };
  BOARDTAP_TRY(define(layout.arguments, set_up_own));
  if (layout.seal == 0) return ok();
  return define(layout.mark_arguments,
                [&](const std::string& event) { return instance_.enable(event, kNoHit); });
}

Status TraceEvents::attach_tracepoint(Probe& probe) {
  const std::string event(probe.site->tracepoint());
  const Result<linux::EventFormat> format = instance_.format(event);
  BOARDTAP_TRY(format);
  origins_[format->id] = {&probe};
  std::string filter;
  // An interrupt can come while a filtered tracepoint has the page that the marks need.
  if (!may_overrun_filter(event) &&
      std::ranges::none_of(probes_, [](const Probe& other) { return other.layout.seal != 0; })) {
    filter = filter_text({*probe.plan, own_, &*format, &probe.layout});
    BOARDTAP_TRY(set_filter(event, filter, false));
  }
  BOARDTAP_TRY(add_to_tally(probe, event, filter));
  return instance_.enable(event);
}

// The VM tests everything again, so a filter that the kernel refuses only costs time.
Status TraceEvents::set_filter(const std::string& event, const std::string& text, bool needs_one) {
  if (!text.empty()) {
    const bool taken = static_cast<bool>(instance_.set_event(event, "filter", text));
    run_.detail((taken ? "filtering " + event + " by " : "the kernel refused the filter ") + text);
    if (taken) return ok();
  }
  return needs_one ? instance_.set_event(event, "filter", kEveryHit) : ok();
}

// A perf event that only counts keeps a tracepoint running. So, on a kernel with no perf, does a
// trigger with no turns left.
Status TraceEvents::keep_tracepoints_on() {
  std::set<std::string> events;
  for (const wire::Handler& handler : plan_.handlers) {
    if (!handler.site.kprobe()) continue;
    const std::string& event = handler.site.kprobe()->tracepoint;
    if (event.empty() || !events.insert(event).second) continue;
    const Result<linux::EventFormat> format = instance_.format(event);
    BOARDTAP_TRY(format);
    perf_event_attr attr{.type = PERF_TYPE_TRACEPOINT, .config = format->id};
    tracepoints_.push_back(linux::open_perf_event(attr));
    if (!tracepoints_.back()) BOARDTAP_TRY(instance_.set_event(event, "trigger", "traceon:0"));
  }
  return ok();
}

// Has the kernel drop the hits of all but the target, its threads and its children.
Status TraceEvents::follow_target() {
  const uint32_t target = run_.target();
  const bool is_enough = std::ranges::all_of(probes_, [](const Probe& probe) {
    // set_event_pid changes its mind in the middle of a context switch.
    return probe.is_target_only && probe.site->context == wire::ExecutionContext::SystemCall;
  });
  if (target == 0 || !is_enough || !instance_.set("trace_options", "event-fork")) return ok();
  if (has_tally_) BOARDTAP_TRY(tally_.set("trace_options", "event-fork"));
  BOARDTAP_TRY(instance_.list_threads("set_event_pid", target, tally()));
  run_.detail("recording only the target's hits");
  return ok();
}

const RecordOrigin* TraceEvents::origin(uint32_t event) const {
  const auto found = origins_.find(event);
  return found != origins_.end() ? &found->second : nullptr;
}

Result<KprobeCounts> TraceEvents::counts() const {
  const auto all = kprobes_.counts();
  BOARDTAP_TRY(all);
  KprobeCounts counts(probes_.size());
  for (const auto& [kprobe, probe] : probe_of_kprobe_) counts[probe] = (*all)[kprobe];
  return counts;
}

}  // namespace boardtap::agent::ftrace
