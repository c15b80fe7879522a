#include "link/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/failure.h"
#include "link/wait.h"

namespace boardtap::link {
namespace {

using namespace std::chrono_literals;

constexpr off_t kMaxLogLength = 4 << 20;

void reset_signals() {
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
}

bool connect_streams(const Command& command) {
  int streams[] = {command.input, command.output, command.errors};
  // Copied first, because one of them may hold the number that another is about to take.
  for (int& stream : streams) {
    if (stream < 0) stream = ::open("/dev/null", O_RDWR | O_CLOEXEC);
    stream = ::fcntl(stream, F_DUPFD_CLOEXEC, 3);
  }
  for (int number = 0; number < 3; ++number) {
    if (::dup2(streams[number], number) < 0) return false;
  }
  // Whoever waits for the end of a pipe that we were given must not wait for a detached child.
  if (command.bond == Bond::Detached) ::close_range(3, ~0U, CLOSE_RANGE_CLOEXEC);
  return command.inherited < 0 || ::fcntl(command.inherited, F_SETFD, 0) == 0;
}

// With no exec to close our descriptors, the child must, or our pipes would never end.
[[noreturn]] void run_function(const Command& command) {
  const auto kept = static_cast<unsigned>(std::max(command.inherited, STDERR_FILENO));
  ::close_range(STDERR_FILENO + 1, kept - 1, 0);
  ::close_range(kept + 1, ~0U, 0);
  try {
    ::_exit(command.function());
  } catch (...) {
    ::_exit(127);
  }
}

// Runs in the child. Returns, with errno set, only if the program did not start.
void become(const Command& command, char* const* arguments, pid_t parent) {
  if (command.bond == Bond::Background) ::setpgid(0, 0);
  if (command.bond == Bond::Detached) ::setsid();
  reset_signals();
  if (command.bond != Bond::Detached) {
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (::getppid() != parent) return;
  }
  if (!connect_streams(command)) return;
  if (!command.folder.empty() && ::chdir(command.folder.c_str()) != 0) return;
  if (command.function) run_function(command);
  ::execvp(arguments[0], arguments);
}

Failure not_started(const Command& command, int reason) {
  const std::string& program = command.words.front();
  if (reason == ENOENT && !command.package.empty()) {
    return Failure(program + " is not installed", {"install Debian's package " + command.package});
  }
  return Failure(fmt::format("cannot run {}: {}", program, std::strerror(reason)));
}

}  // namespace

Pipe::Pipe() {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) throw Failure(system_error("cannot make a pipe"));
  reader.reset(ends[0]);
  writer.reset(ends[1]);
}

Log::Log() : file_(::memfd_create("log", MFD_CLOEXEC | MFD_ALLOW_SEALING)) {
  if (!file_ || ::ftruncate(fd(), kMaxLogLength) != 0 ||
      ::fcntl(fd(), F_ADD_SEALS, F_SEAL_GROW) != 0) {
    throw Failure(system_error("cannot create an in-memory file"));
  }
}

Log::Log(const std::string& path)
    : file_(::open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)) {
  if (!file_) throw Failure(system_error("cannot create " + path));
}

std::string Log::text() const {
  // The child shares our offset, so that is how much it has written.
  const off_t written = std::clamp<off_t>(::lseek(fd(), 0, SEEK_CUR), 0, kMaxLogLength);
  std::string text(static_cast<size_t>(written), '\0');
  text.resize(
      static_cast<size_t>(std::max<ssize_t>(::pread(fd(), text.data(), text.size(), 0), 0)));
  return text;
}

Process::Process(const Command& command) : bond_(command.bond) {
  std::vector<char*> arguments;
  arguments.reserve(command.words.size() + 1);
  for (const std::string& word : command.words)
    arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  // If we were started with SIGCHLD ignored, the kernel would throw the child's status away.
  struct sigaction action {};
  ::sigaction(SIGCHLD, nullptr, &action);
  if (action.sa_handler == SIG_IGN) std::signal(SIGCHLD, SIG_DFL);

  Pipe report;
  const pid_t parent = ::getpid();
  pid_ = ::fork();
  if (pid_ < 0) throw not_started(command, errno);
  if (pid_ == 0) {
    become(command, arguments.data(), parent);
    const char reason = static_cast<char>(errno);
    (void)!::write(report.writer.get(), &reason, 1);
    ::_exit(127);
  }
  report.writer.reset();
  const std::string reason = value_or_throw(read_all(report.reader.get(), 1));
  if (reason.empty()) return;
  ::waitpid(pid_, nullptr, 0);
  throw not_started(command, static_cast<unsigned char>(reason[0]));
}

Process::~Process() {
  if (released_ || ended()) return;
  send(SIGTERM);
  send(SIGCONT);
  if (wait_for(3s)) return;
  send(SIGKILL);
  wait_for(3s);
}

void Process::send(int signal) const { ::kill(bond_ == Bond::Foreground ? pid_ : -pid_, signal); }

bool Process::ended() {
  int status = 0;
  if (!wait_status_ && ::waitpid(pid_, &status, WNOHANG | WUNTRACED) == pid_) {
    if (WIFSTOPPED(status)) {
      asked_for_terminal_ = WSTOPSIG(status) != SIGSTOP;
    } else {
      wait_status_ = status;
    }
  }
  return wait_status_.has_value();
}

bool Process::wait_for(std::chrono::milliseconds span) {
  const Deadline deadline(span);
  for (int pause_ms = 1; !ended() && !deadline.passed(); pause_ms = std::min(pause_ms + 1, 20)) {
    ::poll(nullptr, 0, pause_ms);
  }
  return ended();
}

bool Process::asked_for_terminal() { return !ended() && std::exchange(asked_for_terminal_, false); }

int Process::status() const {
  const int status = wait_status_.value_or(0);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

std::string Process::ending() const {
  const int status = wait_status_.value_or(0);
  if (!WIFSIGNALED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  return fmt::format("was ended by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
}

}  // namespace boardtap::link
