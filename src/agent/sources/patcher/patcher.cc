#include "agent/sources/patcher/patcher.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "agent/core/liveness.h"
#include "agent/host/host.h"
#include "agent/sources/patcher/catchers.h"
#include "agent/sources/patcher/image.h"
#include "agent/sources/patcher/install.h"
#include "agent/sources/patcher/main_loop.h"
#include "agent/user/files.h"
#include "base/file.h"
#include "base/parse.h"
#include "linux/proc.h"
#include "wire/protocol/fingerprint.h"

namespace boardtap::agent::patcher {
namespace {

// A link in /proc may lead to a file that has been deleted.
Result<Identity> identify(const std::string& name) {
  const Fd file = user::open_regular(name);
  struct stat status {};
  if (::fstat(file.get(), &status) != 0) return Error{"cannot find " + name + " on the board"};
  std::string path = link_target("/proc/self/fd/" + std::to_string(file.get()));
  if (status.st_nlink == 0) linux::remove_deleted_suffix(path);
  return Identity{path, status.st_ino, user::fingerprint_of(file)};
}

Status add_files(const wire::StubImage& image, Job& job, Run& run) {
  if (!is_valid(image) ||
      (image.guard != wire::kNoGuard && image.guard >= job.plan.images.size())) {
    return Error{"a stub of the plan is malformed"};
  }
  for (const std::string* path : {&image.path, &image.program}) {
    Result<Identity> file = path->empty() ? Identity() : identify(*path);
    if (!file && user::is_gone_copy(*path)) {
      run.warn(user::gone_copy_warning(*path));
      file = Identity();  // No process has that.
    }
    BOARDTAP_TRY(file);
    job.files.push_back(std::move(*file));
  }
  if (job.file_of(image).path.empty()) return ok();
  const std::string& found = job.file_of(image).fingerprint;
  if (image.build_id.empty() ? found.starts_with(wire::kCodeSumMark) : found == image.build_id) {
    return ok();
  }
  return Error{"the board's " + image.path + " is not the build that the script was compiled for"};
}

// It keeps none of the agent's descriptors, and outlives any signal that ends the agent.
void become_patcher(Heartbeat& heartbeat, int kept, int other_kept) {
  heartbeat.adopt();
  set_link_service({});
  ::setsid();
  ::prctl(PR_SET_NAME, kPatcherName);
  raise_priority();
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) ::signal(number, SIG_IGN);
  linux::close_descriptors_except({kept, other_kept});
}

class Patcher final : public EventSource {
 public:
  explicit Patcher(Run& run) : run_(run) {}
  ~Patcher() override { (void)remove_patches(); }

  Status spawn(const Job& job) {
    int life[2];
    int messages[2];
    if (::pipe2(life, O_CLOEXEC) != 0) return system_error("cannot make a pipe");
    life_.reset(life[1]);
    const Fd life_end(life[0]);
    if (::pipe2(messages, O_CLOEXEC | O_NONBLOCK) != 0) return system_error("cannot make a pipe");
    messages_.reset(messages[0]);
    Fd messages_end(messages[1]);
    const pid_t child = ::fork();
    if (child < 0) return system_error("cannot start the patcher process");
    if (child == 0) {
      become_patcher(heartbeat_, life[0], messages[1]);
      run_main_loop(job, life[0], messages[1]);
      ::_exit(0);
    }
    pid_ = child;
    messages_end.reset();
    while (!is_ready_) BOARDTAP_TRY(listen(true));
    return ok();
  }

  int64_t watch(std::vector<int>& descriptors) override {
    descriptors.push_back(messages_.get());
    return kNever;
  }
  // It fails if a process that the user named cannot be probed.
  Status deliver() override { return listen(false); }
  Status detach() override { return remove_patches(); }
  bool has_probes() const override { return true; }

 private:
  Status listen(bool waits) {
    // A read that finds nothing would still be an event, which a script may be counting.
    pollfd ready{messages_.get(), POLLIN, 0};
    const auto wait = [&] { return ::poll(&ready, 1, -1); };
    if (!messages_ || (!waits && ::poll(&ready, 1, 0) <= 0)) return ok();
    if (waits && call_with_timeout(kChildTimeoutSeconds, wait, &heartbeat_) < 0) {
      ::kill(pid_, SIGKILL);
      messages_.reset();
      return Error{"the patcher process did nothing for " + std::to_string(kChildTimeoutSeconds) +
                       " s, and was killed",
                   "a process that it was reading may be stuck in the kernel"};
    }
    std::string lines(1 << 16, '\0');  // All that a pipe holds, so no line is cut.
    const ssize_t count = ::read(messages_.get(), lines.data(), lines.size());
    if (count == 0) {
      messages_.reset();
      return life_ ? Status(Error{"the patcher process was killed",
                                  "that happens if it keeps a program waiting for " +
                                      std::to_string(kSecondsUntilKilled) + " s"})
                   : ok();
    }
    lines.resize(count > 0 ? static_cast<size_t>(count) : 0);
    Status status = ok();
    for (const std::string_view line : split_lines(lines)) {
      if (line.empty()) continue;
      const auto kind = static_cast<MessageKind>(line[0]);
      const std::string text(line.substr(1));
      is_ready_ |= kind == MessageKind::Ready;
      if (kind == MessageKind::Detail) run_.detail(text);
      if (kind == MessageKind::Warning) run_.warn(text);
      if (kind == MessageKind::Failure) status = Error{text};
    }
    return status;
  }

  Status remove_patches() {
    life_.reset();
    if (pid_ == 0) return ok();
    ::kill(pid_, SIGCONT);
    Status status = ok();
    while (messages_) {
      if (Status more = listen(true); !more) status = std::move(more);
    }
    if (const pid_t pid = std::exchange(pid_, 0); wait_for_child(pid) != 0) {
      remove_leftovers();
      Catchers::remove_probes_of(pid);
    }
    return status;
  }

  Run& run_;
  pid_t pid_ = 0;
  Heartbeat heartbeat_;
  Fd life_;  // Closing it ends the patcher.
  Fd messages_;
  bool is_ready_ = false;
};

}  // namespace

OpenedSource open_source(const SourceContext& context) {
  if (context.plan.stubs.empty()) return no_source();
  Job job{.plan = context.plan.stubs,
          .target = static_cast<pid_t>(context.run.target()),
          .is_command = context.command != nullptr,
          .token = wire::stub_token(static_cast<uint32_t>(::getpid())),
          .cpus = context.host.facts(false).cpus};
  for (const wire::StubImage& image : job.plan.images)
    BOARDTAP_TRY(add_files(image, job, context.run));
  auto patcher = std::make_unique<Patcher>(context.run);
  BOARDTAP_TRY(patcher->spawn(job));
  return std::unique_ptr<EventSource>(std::move(patcher));
}

// In a process of its own, since a thread that is slow to stop stays traced until its tracer ends.
bool remove_leftovers() {
  Heartbeat heartbeat;
  const pid_t child = ::fork();
  if (child == 0) {
    become_patcher(heartbeat, -1, -1);
    Tracer tracer;
    ::_exit(sweep(tracer) ? 0 : 1);
  }
  return child > 0 && wait_for_child(child, 0, &heartbeat) == 0;
}

}  // namespace boardtap::agent::patcher
