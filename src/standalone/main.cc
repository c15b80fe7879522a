// A standalone file: the agent, a plan, and enough of a host to run one on the other.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <string>
#include <utility>

#include "standalone/payload.h"
#include "standalone/session.h"
#include "standalone/settings.h"

namespace boardtap::standalone {
namespace {

int fail(const Error& error) {
  (void)write_all(STDERR_FILENO, error_text(error));
  return 1;
}

int print(const std::string& text) { return write_all(STDOUT_FILENO, text) ? 0 : 1; }

// Returns once the probes are on, so that a failure to start is still seen.
int run_in_background(Payload& payload, const Settings& settings) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) return fail(system_error("cannot make a pipe"));
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  const pid_t child = ::fork();
  if (child < 0) return fail(system_error("cannot go into the background"));
  if (child == 0) {
    ::setsid();
    return run_session(payload, settings, std::move(writer));
  }
  writer.reset();
  char byte = 0;
  if (::read(reader.get(), &byte, 1) == 1) return print(std::to_string(child) + "\n");
  int status = 0;
  ::waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

int start(int argc, char** argv) {
  // An init script may have closed these, and a pipe must not take their numbers.
  for (int fd = 0; (fd = ::open("/dev/null", O_RDWR)) >= 0;) {
    if (fd <= STDERR_FILENO) continue;
    ::close(fd);
    break;
  }
  Result<Payload> payload = Payload::open("/proc/self/exe");
  if (!payload) return fail(payload.error());
  const Result<Settings> settings = read_settings(argc, argv, payload->contents);
  if (!settings) return fail(settings.error());
  if (const auto& answer = settings->answer) return print(*answer);
  return settings->is_daemon ? run_in_background(*payload, *settings)
                             : run_session(*payload, *settings, {});
}

}  // namespace
}  // namespace boardtap::standalone

int main(int argc, char** argv) { return boardtap::standalone::start(argc, argv); }
