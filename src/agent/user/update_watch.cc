#include "agent/user/update_watch.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/fanotify.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <ctime>

#include "agent/capture/threads.h"
#include "agent/liveness.h"
#include "agent/process/mappings.h"
#include "agent/signal_timer.h"
#include "agent/user/files.h"
#include "base/clock.h"

namespace boardtap::agent::user {
namespace {

using Message = UpdateWatch::Message;

constexpr int kLongestHoldSeconds = 2;
constexpr int kNiceness = -20;

bool is_mapped(const std::string& path) {
  const FileKey key = key_of(path);
  for (const uint32_t pid : capture::ids_in_proc("")) {
    for (const process::Mapping& mapping : process::read_mappings(pid)) {
      if (mapping.is_executable && mapping.inode == key.second &&
          key_of(process::link_to(pid, mapping)) == key) {
        return true;
      }
    }
  }
  return false;
}

// With no fanotify permission events in the kernel, it holds nobody.
class Hold {
 public:
  explicit Hold(pid_t agent) : agent_(agent) {}

  void add(const std::string& path) {
    if (!events_ && death_.exists()) {
      events_.reset(::fanotify_init(FAN_CLASS_CONTENT | FAN_NONBLOCK, O_RDONLY | O_LARGEFILE));
      deadline_ = monotonic_ns() + kLongestHoldSeconds * kSecond;
      if (events_) death_.set(kLongestHoldSeconds + 1);
    }
    ::fanotify_mark(events_.get(), FAN_MARK_ADD, FAN_OPEN_PERM, AT_FDCWD, path.c_str());
  }

  int descriptor() const { return events_.get(); }
  int milliseconds_left() const {
    if (!events_) return -1;
    return static_cast<int>(std::max<int64_t>(deadline_ - monotonic_ns(), 0) / kMillisecond);
  }

  void let_agent_pass() {
    fanotify_event_metadata event;
    while (events_ && ::read(events_.get(), &event, sizeof event) == sizeof event) {
      held_.emplace_back(event.fd);  // The kernel knows an opener by this number.
      const fanotify_response answer{event.fd, FAN_ALLOW};
      if (event.pid == agent_ && ::write(events_.get(), &answer, sizeof answer) > 0)
        held_.pop_back();
    }
  }

  void release() {
    if (!events_) return;
    events_.reset();
    held_.clear();
    death_.set(0);
  }

 private:
  pid_t agent_;
  SignalTimer death_{SIGKILL};  // The end of this process lets everyone go too.
  Fd events_;
  std::vector<Fd> held_;
  int64_t deadline_ = 0;
};

class Watcher {
 public:
  explicit Watcher(const std::vector<std::string>& paths) {
    for (const std::string& path : paths) {
      const size_t name = path.rfind('/') + 1;
      const int folder = ::inotify_add_watch(changes_.get(), path.substr(0, name).c_str(),
                                             IN_MOVED_TO | IN_CLOSE_WRITE);
      files_.push_back({path, path.substr(name), folder});
    }
  }

  int descriptor() const { return changes_.get(); }

  void run(int socket, pid_t agent) {
    Hold hold(agent);
    while (true) {
      pollfd watched[] = {
          {changes_.get(), POLLIN, 0}, {hold.descriptor(), POLLIN, 0}, {socket, POLLIN, 0}};
      ::poll(watched, 3, hold.milliseconds_left());
      read_changes(hold, socket);
      hold.let_agent_pass();
      if (watched[2].revents != 0) {
        Message answer;
        if (::read(socket, &answer, sizeof answer) != sizeof answer) return;
        File& file = files_[answer.path];
        // One that has run the file either has it still, or has closed it.
        const bool is_running = answer.is_of_gap != 0 && is_mapped(file.path);
        read_changes(hold, socket);
        if (answer.is_of_gap != 0 && (is_running || file.was_closed)) {
          ::send(socket, &answer, sizeof answer, MSG_NOSIGNAL);
        }
        unanswered_--;
      }
      if (unanswered_ == 0 || hold.milliseconds_left() == 0) hold.release();
    }
  }

 private:
  struct File {
    std::string path;
    std::string name;
    int folder_watch = -1;
    int own_watch = -1;
    bool was_closed = false;  // By a reader, since its update.
  };

  void read_changes(Hold& hold, int socket) {
    char bytes[4096];
    for (ssize_t size = 0; (size = ::read(changes_.get(), bytes, sizeof bytes)) > 0;) {
      inotify_event event;
      for (const char* at = bytes; at < bytes + size; at += sizeof event + event.len) {
        std::memcpy(&event, at, sizeof event);
        for (uint32_t i = 0; i < files_.size(); i++) {
          File& file = files_[i];
          file.was_closed |= event.wd == file.own_watch && (event.mask & IN_CLOSE_NOWRITE) != 0;
          if (event.wd != file.folder_watch || event.len == 0 || file.name != at + sizeof event) {
            continue;
          }
          hold.add(file.path);
          file.own_watch =
              ::inotify_add_watch(changes_.get(), file.path.c_str(), IN_CLOSE_NOWRITE | IN_ONESHOT);
          file.was_closed = false;
          const Message update{i};
          if (::send(socket, &update, sizeof update, MSG_NOSIGNAL | MSG_DONTWAIT) > 0)
            unanswered_++;
        }
      }
    }
  }

  Fd changes_{::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
  std::vector<File> files_;
  uint32_t unanswered_ = 0;
};

}  // namespace

UpdateWatch::~UpdateWatch() {
  if (pid_ > 0) kill_child(pid_);
}

void UpdateWatch::start(const std::vector<std::string>& paths) {
  Watcher watcher(paths);
  int ends[2];
  if (watcher.descriptor() < 0 ||
      ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    return;
  }
  socket_.reset(ends[0]);
  const Fd other(ends[1]);
  const pid_t agent = ::getpid();
  pid_ = ::fork();
  if (pid_ != 0) return;
  ::prctl(PR_SET_NAME, "boardtap-files");
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::setpriority(PRIO_PROCESS, 0, kNiceness);
  // It must not keep the agent's probes or its link open.
  for (const uint32_t each : capture::ids_in_proc("self/fd")) {
    const auto fd = static_cast<int>(each);
    if (fd != other.get() && fd != watcher.descriptor()) ::close(fd);
  }
  ::close(STDIN_FILENO);  // It is no id.
  watcher.run(other.get(), agent);
  ::_exit(0);
}

std::optional<UpdateWatch::Message> UpdateWatch::next() {
  Message message;
  const ssize_t size = socket_ ? ::recv(socket_.get(), &message, sizeof message, MSG_DONTWAIT) : -1;
  if (size == 0) socket_.reset();
  return size == sizeof message ? std::optional(message) : std::nullopt;
}

void UpdateWatch::answer(Message message) const {
  ::send(socket_.get(), &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

}  // namespace boardtap::agent::user
