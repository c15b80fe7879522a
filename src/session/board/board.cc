#include "session/board/board.h"

#include <fmt/core.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <filesystem>
#include <utility>

#include "arch/cpu.h"
#include "base/clock.h"
#include "base/file.h"
#include "client/interrupt.h"
#include "session/board/kernel_image.h"
#include "session/board/resources.h"
#include "wire/protocol/remedies.h"

namespace boardtap::session {
namespace {

std::string this_machine() {
  utsname name{};
  ::uname(&name);
  return name.machine;
}

arch::Cpu cpu_named(const std::string& name) {
  const arch::Architecture* architecture = arch::architecture_named(name);
  return architecture != nullptr ? architecture->cpu : arch::Cpu::Other;
}

}  // namespace

void check_is_root_on_arm(const wire::Facts& facts, const std::string& target, const char* what) {
  if (facts.cpu == arch::Cpu::Other) {
    throw Failure(
        fmt::format("{} need an ARM board, and the target '{}' is {}", what, target, facts.machine),
        {wire::advice(wire::remedy::kArm)});
  }
  if (facts.uid != 0) {
    throw Failure(fmt::format("{} need root, and the login on {} is not root (uid {})", what,
                              target, facts.uid),
                  {wire::advice(wire::remedy::kRoot)});
  }
}

void check_can_probe(const wire::Facts& facts, const std::string& target) {
  check_is_root_on_arm(facts, target, "kernel probes");
  if (!facts.features.kprobe_events) {
    throw Failure(fmt::format("the kernel on {} does not offer kprobes", target),
                  {wire::advice(wire::remedy::kKprobes), kAskTheDoctor});
  }
}

void check_not_locked_down(Agent& agent, const std::string& target) {
  if (!agent.feature_probes(false).is_locked_down()) return;
  throw Failure("the kernel on " + target + " is locked down, and allows no tracing",
                {wire::advice(wire::remedy::kLockdown)});
}

Board::Board(BoardOptions options, bool must_connect, Console& console)
    : options_(std::move(options)), target_(options_.target.value_or("local")), console_(console) {
  const std::string& architecture = options_.architecture;
  const bool arm = cpu_named(architecture) != arch::Cpu::Other;
  if (!architecture.empty() && !arm && architecture != this_machine()) {
    throw Failure(fmt::format("unknown architecture '{}'", architecture),
                  {"-a takes arm or arm64"});
  }
  std::error_code missing;
  if (!options_.sysroot.empty() && !std::filesystem::is_directory(options_.sysroot, missing)) {
    throw Failure(fmt::format("--sysroot '{}' is not a directory", options_.sysroot));
  }
  absent_ = !must_connect && !options_.target && (arm || !options_.kernel.empty());
  if (!absent_ && options_.kernel.find('/') != std::string::npos) {
    const symbols::Kernel trial(sources_on_host());  // A wrong file need not wait for a boot.
  }
}

Agent& Board::agent() {
  if (!agent_) connect();
  return *agent_;
}

void Board::connect() {
  const int64_t start = monotonic_ns();
  const Resources resources = find_resources();
  link::Options options;
  options.agents = resources.agents;
  options.boards = resources.boards;
  options.progress = [this](const std::string& line) { console_.say(line); };
  options.detail = [this](const std::string& line) { console_.detail(line); };
  if (::isatty(STDERR_FILENO) != 0) {
    options.status = [this](const std::string& line) {
      console_.status(line.empty() ? "" : "boardtap: " + line);
    };
  }
  options.interrupted = [] { return client::interrupts() > 0; };
  link_ = link::connect(target_, options);
  agent_ = std::make_unique<Agent>(*link_, target_, &console_);
  facts_ = agent_->facts(false);
  console_.stage(
      fmt::format("connected to {} ({}, Linux {})", target_, facts_.machine, facts_.release),
      start);
  check_architecture();
}

void Board::check_architecture() const {
  const std::string& asked = options_.architecture;
  if (asked.empty() || asked == facts_.machine) return;
  if (facts_.cpu != arch::Cpu::Other && facts_.cpu == cpu_named(asked)) return;
  throw Failure(fmt::format("-a {} contradicts the target '{}', whose kernel is {}", asked, target_,
                            facts_.machine),
                {options_.target ? "leave -a out: the board says what it is"
                                 : wire::advice(wire::remedy::kArm)});
}

symbols::KernelSources Board::sources_on_host() const {
  symbols::KernelSources sources;
  sources.cpu = cpu_named(options_.architecture);
  sources.vmlinux = options_.kernel;
  sources.sysroot = options_.sysroot;
  sources.pushed = options_.pushed;
  sources.command = options_.command;
  sources.pid = options_.pid;
  sources.cache_directory = symbols::default_symbol_cache();
  sources.uses_files = !options_.without_debug_files;
  sources.uses_btf = !options_.without_btf;
  return sources;
}

symbols::Kernel& Board::kernel() {
  if (kernel_) return *kernel_;
  symbols::KernelSources sources = sources_on_host();
  sources.warn = [this](const std::string& message) { console_.warning({{}, message}); };
  if (!absent_) {
    agent();
    sources.board = facts_;
    sources.queries = agent_.get();
    sources.board_vmlinux = [this](bool fetch) -> std::optional<std::string> {
      return link_->vmlinux(fetch);
    };
    sources.board_modules = [this](bool fetch) -> std::optional<std::string> {
      return link_->modules(fetch);
    };
    sources.read_board_file = [this](const std::string& path) {
      if (path == "/proc/kallsyms" && agent_->link_is_slow()) {
        console_.say(
            "reading the kernel's symbols from the board; -r VMLINUX avoids this download");
      }
      return agent_->read_file(path);
    };
  }
  kernel_ = std::make_unique<symbols::Kernel>(std::move(sources));
  return *kernel_;
}

compile::Board Board::for_compiler() {
  const symbols::KernelIdentity& identity = kernel().identity();
  compile::Board board;
  board.kernel_config = [this](const std::string& option) { return config_value(option); };
  if (absent_) {
    const arch::Architecture* architecture = arch::architecture(identity.cpu);
    board.facts.cpu = identity.cpu;
    board.facts.machine = architecture != nullptr ? architecture->name : this_machine();
    board.facts.release = identity.release;
    board.facts.build_id = identity.build_id;
    return board;
  }
  board.facts = facts_;
  board.kernel_features = [this] {
    facts_ = agent_->facts(true);
    if (!facts_.features.bpf || !facts_.features.kprobe_events)
      check_not_locked_down(*agent_, target_);
    for (const auto feature : options_.without) facts_.features.*feature = false;
    check_can_probe(facts_, target_);
    return facts_.features;
  };
  return board;
}

std::optional<std::string> Board::read_config() {
  if (!options_.kernel.empty()) {
    if (auto text = read_config_near(options_.kernel, options_.sysroot)) return text;
  }
  if (kernel_ && !kernel_->given_vmlinux().empty()) {
    if (auto text = config_inside(kernel_->given_vmlinux())) return text;
  }
  if (absent_) return std::nullopt;
  if (const auto path = link_->kernel_config()) {
    if (auto text = read_file(*path, SIZE_MAX)) return std::move(*text);
  }
  if (const auto packed = agent_->read_file("/proc/config.gz")) {
    if (auto text = gunzip(*packed)) return text;
  }
  if (auto text = agent_->read_file("/boot/config-" + facts_.release)) return text;
  return read_config_near(facts_.release, options_.sysroot);
}

std::string Board::config_value(const std::string& option) {
  if (config_) return config_->value(option);
  const std::optional<std::string> text = read_config();
  if (!text) {
    throw Failure(
        fmt::format("cannot tell the value of {}: the kernel's configuration is not available",
                    option),
        {"give -r a build tree with its .config, or " + wire::advice(wire::remedy::kConfig)});
  }
  return config_.emplace(*text).value(option);
}

}  // namespace boardtap::session
