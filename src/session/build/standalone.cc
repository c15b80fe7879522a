#include "session/build/standalone.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "arch/host/cpu.h"
#include "base/clock.h"
#include "base/file.h"
#include "link/text.h"
#include "session/board/kernel_image.h"
#include "session/board/resources.h"
#include "session/build/programs.h"
#include "session/record/record.h"
#include "session/record/transcript.h"
#include "symbols/elf/elf_image.h"
#include "symbols/kernel/modules.h"
#include "symbols/kernel/trace_events.h"
#include "symbols/user/programs.h"
#include "wire/protocol/remedies.h"

namespace boardtap::session {
namespace {

// Each CPU that a plan has room for takes memory, and kernels allow for far more than boards have.
constexpr uint32_t kDefaultCpus = 8;
constexpr uint64_t kAssumedMemory = 256 << 20;

bool uses(const wire::Plan& plan, wire::Intrinsic which) {
  return std::ranges::any_of(plan.bytecode.functions, [&](const wire::Function& function) {
    return std::ranges::any_of(function.code, [&](const wire::Instruction& instruction) {
      return instruction.op == wire::Opcode::Intrinsic &&
             instruction.c == static_cast<uint32_t>(which);
    });
  });
}

bool calls(const compile::Compiled& compiled, std::string_view function) {
  return std::ranges::count(compiled.called, function) > 0;
}

// As tracefs's available_events would have them, and perhaps some more.
std::string events_in(symbols::Kernel& kernel) {
  constexpr std::string_view kCall = "__syscall_meta_";
  std::string list;
  for (const symbols::TraceEvent& event : symbols::trace_events(kernel)) {
    list += fmt::format("{}:{}\n", event.system, event.name);
  }
  for (const symbols::Symbol& symbol : kernel.symbols().all()) {
    if (!symbol.name.starts_with(kCall)) continue;
    list += fmt::format("syscalls:sys_enter{0}\nsyscalls:sys_exit{0}\n",
                        symbol.name.substr(kCall.size()));
  }
  return list;
}

}  // namespace

Standalone::Standalone(const Options& options, Board& board, Console& console)
    : options_(options),
      build_(std::get<StandaloneOptions>(options.mode)),
      board_(board),
      console_(console) {
  check_is_replaceable(build_.path);
  contents_.facts = board.for_compiler().facts;
  contents_.facts.features = {};
  board.kernel().programs().leave_out_replaced();
  if (board.is_absent()) {
    if (const std::optional<std::string> text = board.read_config()) config_.emplace(*text);
    const auto cpus =
        link::positive_number(config_ ? config_->value("CONFIG_NR_CPUS") : "", kDefaultCpus);
    contents_.facts.cpus =
        config_ && config_->value("CONFIG_SMP") != "y" ? 1 : cpus.value_or(kDefaultCpus);
    contents_.facts.memory = kAssumedMemory;
  }
  if (build_.cpus != 0) contents_.facts.cpus = build_.cpus;
}

wire::Features Standalone::absent_features() {
  symbols::Kernel& kernel = board_.kernel();
  if (!kernel.has_symbols()) {
    throw Failure("kernel probes must be built for a specific kernel",
                  {"give its build tree or vmlinux with -r, or name a board that runs it with -t"});
  }
  wire::Features features = features_in(kernel, config());
  if (!features.kprobe_events) {
    throw Failure(fmt::format("the kernel {} does not offer kprobes", kernel.given_vmlinux()),
                  {wire::advice(wire::remedy::kKprobes)});
  }
  for (const auto feature : options_.board.without) features.*feature = false;
  return features;
}

compile::Board Standalone::for_compiler() {
  compile::Board board = board_.for_compiler();
  board.facts.cpus = contents_.facts.cpus;
  board.facts.memory = contents_.facts.memory;
  board.kernel_features = [this, of_board = board.kernel_features] {
    return contents_.facts.features = of_board ? of_board() : absent_features();
  };
  return board;
}

std::string Standalone::program_name() {
  const wire::Facts& facts = contents_.facts;
  if (facts.cpu == arch::Cpu::Other) return "host";
  arch::BoardClues clues{options_.board.architecture, facts.machine};
  clues.has_symbol = [&](const char* name) {
    return board_.kernel().has_symbols() && board_.kernel().symbols().find(name) != nullptr;
  };
  if (!board_.is_absent()) {
    clues.cpuinfo = [&] { return board_.agent().read_file("/proc/cpuinfo").value_or(""); };
  } else if (const KernelConfig* options = config()) {
    clues.has_option = [options](const char* name) { return options->value(name) == "y"; };
  }
  return arch::host_traits(facts.cpu).standalone_agent(clues);
}

void Standalone::add_identity() {
  symbols::Kernel& kernel = board_.kernel();
  wire::Facts& facts = contents_.facts;
  if (facts.cpu == arch::Cpu::Other) {
    facts.release = facts.build_id = "";
    return;
  }
  if (const std::string vmlinux = kernel.given_vmlinux(); !vmlinux.empty()) {
    contents_.banner = symbols::ElfImage(vmlinux).banner();
  } else {
    contents_.banner = kernel.read_board_file("/proc/version").value_or("");
  }
  if (kernel.has_symbols() && facts.build_id.empty()) {
    console_.warning({{}, "the kernel has no build id, so the file can check only its version"});
  }
  for (const auto& module : kernel.modules().opened()) {
    contents_.modules.push_back({module->name(), module->build_id()});
  }
}

void Standalone::add_script(const compile::Compiled& compiled) {
  const wire::Plan& plan = contents_.start.plan = compiled.plan;
  contents_.start.plan.limits.buffer_size = options_.buffer_size;
  contents_.settable = compiled.settable;
  if (plan.kernel.empty()) {
    const wire::Features& all = contents_.facts.features;
    contents_.facts.features = {.kprobe_events = all.kprobe_events};
  }
  for (wire::Place place = 1; place <= compiled.places.size(); place++) {
    const std::string text = compiled.places.diagnostic(place, "").render("");
    contents_.places.push_back(text.substr(text.find('\n') + 1));
  }

  const bool unwinds = uses(plan, wire::Intrinsic::StackFrame);
  if (contents_.facts.cpu == arch::Cpu::Other) return;
  if (!unwinds && !uses(plan, wire::Intrinsic::Symbol)) return;
  symbols::Kernel& kernel = board_.kernel();
  const int64_t start = monotonic_ns();
  const auto table = [&](void (*walk)(symbols::Kernel&, const symbols::StepVisitor&)) {
    return store_.add_table([&](const symbols::StepVisitor& visit) { walk(kernel, visit); });
  };
  contents_.tables.names = table(symbols::walk_names);
  if (unwinds) contents_.tables.frames = table(symbols::walk_frames);
  if (calls(compiled, "symfileline") || calls(compiled, "print_backtrace_fileline"))
    contents_.tables.lines = table(symbols::walk_lines);
  console_.stage("made the tables of addresses", start);
}

void Standalone::add_recording() {
  const RecordOptions& recording = *build_.recording;
  if (board_.is_absent() && !board_.kernel().has_symbols()) {
    throw Failure("a recorder must be built for a specific kernel",
                  {"give its build tree or vmlinux with -r, or name a board that runs it with -t"});
  }
  wire::RecordingPlan plan = recording.plan;
  if (!recording.events.empty()) {
    plan.events = choose_events(recording.events, board_.is_absent() ? events_in(board_.kernel())
                                                                     : available_events(board_));
  }
  contents_.recipe = recipe_of(recording, plan);
  if (!contents_.start.plan.stubs.empty()) hide_stubs(plan);
  if (plan.sampling) plan.sampling->copies_kallsyms = true;
  contents_.start.options.recording = std::move(plan);
  contents_.output = recording.path;
  contents_.size_limit = build_.size_limit;
}

void Standalone::add_program_tables(const compile::Compiled& compiled) {
  if (contents_.facts.cpu == arch::Cpu::Other) return;
  symbols::Kernel& kernel = board_.kernel();
  const wire::RecordingPlan* plan = build_.recording ? &build_.recording->plan : nullptr;
  const bool samples_stacks = plan != nullptr && plan->sampling && plan->sampling->stack_size != 0;
  const ProgramNeeds needs{
      .names = uses(compiled.plan, wire::Intrinsic::UserSymbol) ||
               uses(compiled.plan, wire::Intrinsic::KeptSymbol),
      .lines = calls(compiled, "usymfileline") || calls(compiled, "print_ubacktrace_fileline"),
      .unwinding = samples_stacks || uses(compiled.plan, wire::Intrinsic::UserFrame)};
  contents_.programs = add_programs(kernel, build_.described, needs, store_);
  if (needs.names && contents_.programs.empty()) {
    console_.warning({{},
                      "no program is known, so the addresses in programs will have no names",
                      {"name each with -d PATH, and give its file with --sysroot"}});
  }
}

std::string Standalone::write(const compile::Compiled& compiled) {
  contents_.version = build_.version;
  contents_.start.options = options_.run;
  add_identity();
  add_script(compiled);
  if (build_.recording) add_recording();
  add_program_tables(compiled);
  for (const std::string& path : options_.pushed) contents_.files.push_back(store_.add_file(path));

  const wire::Facts& facts = contents_.facts;
  contents_.summary = printable(fmt::format(
      "{} on {} Linux{}{}. Built by {}.",
      build_.recording ? "Makes a recording" : "Runs the script " + options_.request.script.name,
      facts.machine, facts.release.empty() ? "" : " ", facts.release, contents_.version));
  const std::string source = find_resources().agents / ("standalone-" + program_name());
  Result<std::string> program = read_file(source, SIZE_MAX);
  if (!program) throw Failure("cannot read " + source, {"build it with ./dev build"});
  if (console_.failed()) throw Failure("no file was written");

  const std::string& path = build_.path;
  const std::string bytes = store_.join(std::move(*program), contents_);
  write_standalone_file(path, bytes);
  console_.detail(fmt::format("wrote {} KB, from {}", (bytes.size() + 1023) >> 10, source));
  return path;
}

}  // namespace boardtap::session
