#include "agent/run/serve.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstdlib>
#include <string_view>

#include "agent/core/crash.h"
#include "agent/core/signals.h"
#include "agent/core/workspace.h"
#include "agent/host/host.h"
#include "agent/run/clean.h"
#include "agent/run/runner.h"
#include "agent/run/watchdog.h"
#include "base/file.h"

namespace boardtap::agent {
namespace {

// On a board, the place that the agent was put is known to be writable and to allow execution.
std::string workspace_parent(bool local) {
  char path[PATH_MAX];
  if (local) {
    const char* temporary = std::getenv("TMPDIR");
    return temporary != nullptr && ::realpath(temporary, path) != nullptr ? path : "/tmp";
  }
  if (::realpath("/proc/self/exe", path) == nullptr) return "/tmp";
  const std::string_view executable = path;
  return std::string(executable.substr(0, executable.rfind('/')));
}

// A local command with nothing pushed runs where the user is. On a board there is no such place.
Status enter_directory(Workspace& workspace, const wire::RunOptions& options, bool local) {
  if (workspace.path().empty() && (local || !options.command)) return ok();
  BOARDTAP_TRY(workspace.create());
  const std::string& path = workspace.path();
  if (::chdir(path.c_str()) != 0) return system_error("cannot enter " + path);
  ::setenv("PWD", path.c_str(), 1);
  return ok();
}

wire::Outcome fail(Host& host, const Error& error) {
  host.post({wire::Severity::Error, error.message, error.advice});
  return wire::Outcome::Failed;
}

}  // namespace

int complain(const std::string& message) {
  (void)write_all(STDERR_FILENO, "boardtap agent: " + message + "\n");
  return 1;
}

int serve(StartedBy starter) {
  const bool local = starter != StartedBy::Link;
  report_crashes();
  if (const Status installed = signals::install(); !installed) {
    return complain(installed.error().message);
  }
  if (starter == StartedBy::StandaloneFile) {
    // killall and a shutdown signal the file's first process too, which ends the run in order.
    for (const int number : {SIGHUP, SIGINT, SIGTERM}) ::signal(number, SIG_IGN);
  }
  ::prctl(PR_SET_NAME, "boardtap-agent");  // Its file is named for its hash.
  const std::string parent = workspace_parent(starter == StartedBy::LocalHost ||
                                              (local && std::getenv("TMPDIR") != nullptr));
  const Watchdog watchdog(STDIN_FILENO, parent);
  Workspace workspace(parent);
  Host host(STDIN_FILENO, STDOUT_FILENO, workspace);

  wire::Outcome outcome = wire::Outcome::Cancelled;
  if (const std::optional<wire::Start> start = host.wait_for_start()) {
    const Status entered = enter_directory(workspace, start->options, local);
    outcome = entered ? run_plan(start->plan, start->options, host) : fail(host, entered.error());
  } else if (host.clean_requested()) {
    outcome = clean(host);
  }
  if (const Status removed = workspace.remove(); !removed) outcome = fail(host, removed.error());
  if (const auto& fault = host.fault()) return complain(fault->message);
  if (host.is_silent()) {
    return complain(
        "ended, having heard nothing from boardtap for too long: the link was down, or boardtap "
        "was suspended");
  }
  host.finish(outcome);
  return 0;
}

}  // namespace boardtap::agent
