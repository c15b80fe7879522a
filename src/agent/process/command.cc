#include "agent/process/command.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <vector>

#include "agent/core/liveness.h"
#include "agent/process/program.h"
#include "base/clock.h"
#include "linux/proc.h"

namespace boardtap::agent {
namespace {

constexpr int64_t kGrace = kSecond;  // After TERM, and again after KILL.
constexpr int kGroupPollMs = 10;

struct Pipe {
  Fd reader;  // Non-blocking.
  Fd writer;
};

Status open_pipe(Pipe& pipe) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) return system_error("cannot make a pipe");
  pipe = {Fd(ends[0]), Fd(ends[1])};
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return ok();
}

// When the last holder of either end of a pipe goes, the kernel signals the owner of the other.
void kill_group_on_close(const std::array<Fd, 2>& ends, pid_t group) {
  for (const Fd& end : ends) {
    ::fcntl(end.get(), F_SETOWN, -group);
    ::fcntl(end.get(), F_SETSIG, SIGKILL);
    ::fcntl(end.get(), F_SETFL, O_ASYNC);
  }
}

// All that the child must do comes before it stops, so the probes see little of it but the exec.
[[noreturn]] void run_child(Program program, const std::array<int, 3>& streams, int report) {
  std::vector<char*> arguments;
  arguments.reserve(program.arguments.size() + 1);
  for (std::string& argument : program.arguments) arguments.push_back(argument.data());
  arguments.push_back(nullptr);

  // A session of its own also keeps it from the terminal, where it would stop on a read.
  ::setsid();
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (int number = 1; number < NSIG; ++number) ::signal(number, SIG_DFL);
  for (int fd = 0; fd < 3; ++fd) ::dup2(streams[static_cast<size_t>(fd)], fd);
  // The agent may itself have inherited descriptors that would outlast an exec.
  linux::close_descriptors_except({STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, report});
  ::kill(::getpid(), SIGSTOP);

  ::execv(program.path.c_str(), arguments.data());
  const int error = errno;
  [[maybe_unused]] const ssize_t put = ::write(report, &error, sizeof error);
  ::_exit(127);
}

}  // namespace

Result<std::unique_ptr<Command>> Command::hold(const std::string& text, Sink sink) {
  auto program = find_program(text);
  if (!program) return program.error();
  const Fd nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
  if (!nothing) return system_error("cannot open /dev/null");
  Pipe output;
  Pipe errors;
  Pipe report;
  Pipe life;
  for (Pipe* pipe : {&output, &errors, &report, &life}) BOARDTAP_TRY(open_pipe(*pipe));

  const pid_t child = ::fork();
  if (child < 0) return system_error("cannot start the -c command");
  if (child == 0) {
    run_child(*program, {nothing.get(), output.writer.get(), errors.writer.get()},
              report.writer.get());
  }
  const std::optional<int> status = wait_for_child(child, WUNTRACED);
  if (!status) return Error{"the process for the -c command hung before it started"};
  if (!WIFSTOPPED(*status)) return Error{"the -c command was killed before it started"};
  std::unique_ptr<Command> command(new Command);
  command->pid_ = child;
  command->program_ = program->path;
  command->sink_ = std::move(sink);
  command->output_ = std::move(output.reader);
  command->errors_ = std::move(errors.reader);
  command->report_ = std::move(report.reader);
  command->life_ = {std::move(life.reader), std::move(life.writer)};
  kill_group_on_close(command->life_, child);
  return command;
}

void Command::release() {
  released_ = true;
  ::kill(pid_, SIGCONT);
}

// Takes what is in the pipe now and no more, so that a flood cannot hold the agent here.
void Command::carry(Fd& pipe, wire::Stream stream) {
  // A read that finds nothing would still be an event, which a script may be counting.
  pollfd ready{pipe.get(), POLLIN, 0};
  if (!pipe || ::poll(&ready, 1, 0) == 0) return;
  int waiting = 0;
  ::ioctl(pipe.get(), FIONREAD, &waiting);
  char block[16384];
  do {
    const ssize_t got = ::read(pipe.get(), block, sizeof block);
    if (got == 0) pipe.reset();
    if (got <= 0) return;
    sink_(stream, {block, static_cast<size_t>(got)});
    waiting -= static_cast<int>(got);
  } while (waiting > 0);
}

void Command::carry_output() {
  carry(output_, wire::Stream::CommandOutput);
  carry(errors_, wire::Stream::CommandErrors);
}

bool Command::ended() {
  int status = 0;
  if (reaped_ || ::waitpid(pid_, &status, WNOHANG) != pid_) return reaped_;
  reaped_ = true;
  if (!signalled_) status_ = status;
  if (::read(report_.get(), &exec_error_, sizeof exec_error_) <= 0) exec_error_ = 0;
  return true;
}

bool Command::group_ended() { return ended() && ::kill(-pid_, 0) != 0; }

bool Command::wait_for_group() {
  for (const int64_t limit = monotonic_ns() + kGrace; !group_ended();) {
    if (monotonic_ns() > limit) return false;
    pollfd pipes[] = {{output_.get(), POLLIN, 0}, {errors_.get(), POLLIN, 0}};
    ::poll(pipes, 2, kGroupPollMs);
    carry_output();
  }
  return true;
}

void Command::end() {
  if (std::exchange(finished_, true)) return;
  if (!group_ended()) {
    signalled_ = true;
    ::kill(-pid_, released_ ? SIGTERM : SIGKILL);
    ::kill(-pid_, SIGCONT);
    if (!wait_for_group()) {
      ::kill(-pid_, SIGKILL);
      wait_for_group();
    }
  }
  carry_output();
}

std::optional<Error> Command::failure_to_start() const {
  if (exec_error_ == 0) return std::nullopt;
  Error error{"cannot run " + program_ + ": " + std::strerror(exec_error_)};
  if (exec_error_ == ENOEXEC) error.advice = "it may have been built for another CPU";
  if (exec_error_ == ENOENT) {
    error.advice = "the file is there, but the dynamic loader or #! interpreter it names is not";
  }
  return error;
}

std::string Command::failure() const {
  if (WIFSIGNALED(status_)) {
    const int number = WTERMSIG(status_);
    return "was killed by signal " + std::to_string(number) + " (" + ::strsignal(number) + ")";
  }
  return status_ == 0 ? "" : "exited with status " + std::to_string(WEXITSTATUS(status_));
}

}  // namespace boardtap::agent
