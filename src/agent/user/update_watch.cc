#include "agent/user/update_watch.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/fanotify.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <ctime>
#include <map>
#include <utility>

#include "agent/core/liveness.h"
#include "agent/core/signal_timer.h"
#include "agent/kernel/version.h"
#include "base/clock.h"
#include "linux/maps.h"
#include "linux/proc.h"

namespace boardtap::agent::user {
namespace {

using Message = UpdateWatch::Message;
using Kind = Message::Kind;

constexpr int kMaxHoldSeconds = 2;
constexpr int kNiceness = -20;

bool is_executed(FileKey key) {
  return std::ranges::any_of(linux::process_ids(), [&](uint32_t pid) {
    return key_of(linux::proc_path(pid, "exe")) == key;
  });
}

// The maps of a process that is held in execve cannot be opened until it is let go.
bool exec_locks_maps() { return kernel_version() < linux_version(5, 7); }

bool is_mapped(FileKey key, const std::vector<uint32_t>& processes) {
  for (const uint32_t pid : processes) {
    for (const linux::Mapping& mapping : linux::read_mappings(pid)) {
      if (mapping.is_executable && mapping.inode == key.second &&
          key_of(linux::live_path(pid, linux::map_files_name(mapping))) == key) {
        return true;
      }
    }
  }
  return false;
}

// For a file that is overwritten, which no lease can hold across its writer's close. With no
// fanotify permission events in the kernel, it holds nobody. Debian's kernels count them as a
// taint.
class Hold {
 public:
  explicit Hold(pid_t agent) : agent_(agent) {}

  // Gives whether there is a deadline.
  bool begin() {
    if (!is_on()) {
      deadline_ = monotonic_ns() + kMaxHoldSeconds * kSecond;
      if (death_.exists()) death_.set(kMaxHoldSeconds + 1);
    }
    return death_.exists();
  }

  void add(const Fd& file) {
    if (!begin()) return;
    if (!events_) {
      events_.reset(::fanotify_init(FAN_CLASS_CONTENT | FAN_NONBLOCK, O_RDONLY | O_LARGEFILE));
    }
    ::fanotify_mark(events_.get(), FAN_MARK_ADD, FAN_OPEN_PERM, file.get(), nullptr);
  }

  int descriptor() const { return events_.get(); }
  bool is_on() const { return deadline_ != 0; }
  int64_t time_left() const { return std::max<int64_t>(deadline_ - monotonic_ns(), 0); }

  void let_agent_pass() {
    fanotify_event_metadata event;
    while (events_ && ::read(events_.get(), &event, sizeof event) == sizeof event) {
      held_.emplace_back(event.pid, Fd(event.fd));  // The kernel knows an opener by this number.
      const fanotify_response answer{event.fd, FAN_ALLOW};
      if (event.pid == agent_ && ::write(events_.get(), &answer, sizeof answer) > 0)
        held_.pop_back();
    }
  }

  std::vector<uint32_t> free_processes() {
    std::vector<uint32_t> all = linux::process_ids();
    let_agent_pass();
    for (const auto& [pid, file] : held_) std::erase(all, pid);
    return all;
  }

  void release() {
    events_.reset();
    held_.clear();
    deadline_ = 0;
    if (death_.exists()) death_.set(0);
  }

 private:
  pid_t agent_;
  SignalTimer death_{SIGKILL};  // The end of this process lets everyone go too.
  Fd events_;
  std::vector<std::pair<uint32_t, Fd>> held_;
  int64_t deadline_ = 0;
};

// A file that has been at a probed path. Its lease stops a writer in open(), before any byte has
// changed. Where there is no lease, inotify tells of the first write.
struct Inode {
  enum class Lease : uint8_t { None, Held, Breaking, Exclusive };

  void take_lease() {
    if (lease == Lease::None && ::fcntl(file.get(), F_SETLEASE, F_RDLCK) == 0) lease = Lease::Held;
  }
  void let_pass() {
    if (lease != Lease::Breaking && lease != Lease::Exclusive) return;
    ::fcntl(file.get(), F_SETLEASE, F_UNLCK);
    lease = Lease::None;
  }
  bool is_deleted() const {
    struct stat status {};
    return ::fstat(file.get(), &status) != 0 || status.st_nlink == 0;
  }

  Fd file;
  int watch = -1;
  Lease lease = Lease::None;
  bool awaits_close = false;  // Of the writer that broke the lease.
  bool is_write_told = false;
  bool was_closed = false;  // By a reader, since its update.
};

class WatchProcess {
 public:
  WatchProcess(const std::vector<std::string>& paths, int socket, pid_t agent)
      : socket_(socket), hold_(agent) {
    // A lease that is being broken sends this signal, which only has to end a ppoll.
    sigset_t blocked;
    ::sigemptyset(&blocked);
    ::sigaddset(&blocked, SIGIO);
    ::sigprocmask(SIG_BLOCK, &blocked, &while_waiting_);
    ::sigdelset(&while_waiting_, SIGIO);
    ::signal(SIGIO, [](int) {});
    for (const std::string& path : paths) {
      const size_t name = path.rfind('/') + 1;
      const int folder = ::inotify_add_watch(changes_.get(), path.substr(0, name).c_str(),
                                             IN_MOVED_TO | IN_CLOSE_WRITE);
      paths_.push_back({path, path.substr(name), folder});
      const FileKey key = key_of(path);
      if (Inode* inode = inode_at(path, key)) watch(*inode, 0);
    }
  }

  void run() {
    if (!changes_) return;
    for (auto& [key, inode] : inodes_) inode.take_lease();
    send({Kind::Ready});
    while (true) {
      pollfd watched[] = {
          {changes_.get(), POLLIN, 0}, {hold_.descriptor(), POLLIN, 0}, {socket_, POLLIN, 0}};
      const int64_t time = hold_.time_left();
      const timespec left{static_cast<time_t>(time / kSecond), static_cast<long>(time % kSecond)};
      ::ppoll(watched, 3, hold_.is_on() ? &left : nullptr, &while_waiting_);
      read_changes();
      hold_.let_agent_pass();
      if (watched[2].revents != 0) {
        Message answer;
        if (::read(socket_, &answer, sizeof answer) != sizeof answer) return;
        take(answer);
      }
      bool is_waiting = unanswered_ != 0;
      for (auto& [key, inode] : inodes_) {
        look_at_lease(key, inode);
        is_waiting |= inode.awaits_close;
      }
      if (hold_.is_on() && (!is_waiting || hold_.time_left() == 0)) release();
    }
  }

 private:
  struct Path {
    std::string path;
    std::string name;
    int folder_watch = -1;
  };

  bool send(const Message& message) const {
    return ::send(socket_, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
  }
  void ask(const Message& message) { unanswered_ += send(message) ? 1 : 0; }

  // Each is opened once, before it is held, or this process would wait for itself.
  Inode* inode_at(const std::string& path, FileKey key) {
    if (const auto known = inodes_.find(key); known != inodes_.end()) return &known->second;
    Fd file = open_regular(path);
    return file ? &(inodes_[key] = {std::move(file)}) : nullptr;
  }

  void watch(Inode& inode, uint32_t more_events) const {
    const std::string link = "/proc/self/fd/" + std::to_string(inode.file.get());
    inode.watch = ::inotify_add_watch(changes_.get(), link.c_str(), IN_MODIFY | more_events);
  }

  void look_at_lease(FileKey key, Inode& inode) {
    inode.take_lease();
    if (inode.lease != Inode::Lease::Held || ::fcntl(inode.file.get(), F_GETLEASE) == F_RDLCK)
      return;
    inode.lease = Inode::Lease::Breaking;
    inode.awaits_close = true;
    hold_.add(inode.file);
    ask({Kind::Write, 0, key});
  }

  void take(const Message& answer) {
    unanswered_--;
    const auto found = inodes_.find(answer.file);
    if (found == inodes_.end()) return;
    Inode& inode = found->second;
    if (answer.kind == Kind::Write) {
      inode.is_write_told = false;
      return inode.let_pass();
    }
    if (answer.kind == Kind::Gap && inode.lease != Inode::Lease::Exclusive) {
      // One that has run the file either has it still, or has closed it.
      const bool must_wait = hold_.descriptor() >= 0 && exec_locks_maps();
      const bool is_running =
          must_wait ? is_executed(answer.file) : is_mapped(answer.file, linux::process_ids());
      read_changes();
      if (is_running || inode.was_closed) {
        send(answer);
      } else if (must_wait) {
        unchecked_.push_back(answer);
      }
    }
    if (unanswered_ == 0) watch(inode, 0);
  }

  void release() {
    const auto processes = unchecked_.empty() ? std::vector<uint32_t>() : hold_.free_processes();
    hold_.release();
    for (auto& [key, inode] : inodes_) {
      inode.let_pass();
      inode.awaits_close = false;
    }
    std::erase_if(inodes_, [](const auto& each) { return each.second.is_deleted(); });
    for (const Message& gap : std::exchange(unchecked_, {})) {
      if (is_mapped(gap.file, processes)) send(gap);
    }
  }

  void read_changes() {
    char bytes[4096];
    for (ssize_t size = 0; (size = ::read(changes_.get(), bytes, sizeof bytes)) > 0;) {
      inotify_event event;
      for (const char* at = bytes; at < bytes + size; at += sizeof event + event.len) {
        std::memcpy(&event, at, sizeof event);
        for (auto& [key, inode] : inodes_) {
          if (event.wd == inode.watch) note_use(key, inode, event.mask);
        }
        for (uint32_t i = 0; i < paths_.size() && event.len != 0; i++) {
          if (event.wd == paths_[i].folder_watch && paths_[i].name == at + sizeof event) update(i);
        }
      }
    }
  }

  void note_use(FileKey key, Inode& inode, uint32_t events) {
    inode.was_closed |= (events & IN_CLOSE_NOWRITE) != 0;
    // Under a lease, only its time can have changed.
    if ((events & IN_MODIFY) == 0 || inode.lease != Inode::Lease::None) return;
    if (!std::exchange(inode.is_write_told, true)) ask({Kind::Write, 0, key});
  }

  void update(uint32_t path) {
    const FileKey key = key_of(paths_[path].path);
    const bool is_new = !inodes_.contains(key);
    Inode* inode = inode_at(paths_[path].path, key);
    if (inode == nullptr) return;
    Message message{Kind::Update, path, key};
    // This lease stops every opener. It is refused if anyone has the file open already.
    if (hold_.begin() && is_new && ::fcntl(inode->file.get(), F_SETLEASE, F_WRLCK) == 0) {
      inode->lease = Inode::Lease::Exclusive;
    } else if (!is_new && inode->lease != Inode::Lease::Exclusive) {
      hold_.add(inode->file);
    }
    if (inode->lease == Inode::Lease::Exclusive) {
      ("=" + fingerprint_of(inode->file)).copy(message.fingerprint, sizeof message.fingerprint - 1);
    }
    watch(*inode, IN_CLOSE_NOWRITE);
    inode->was_closed = inode->awaits_close = inode->is_write_told = false;
    ask(message);
  }

  int socket_;
  Hold hold_;
  sigset_t while_waiting_{};
  Fd changes_{::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
  std::vector<Path> paths_;
  std::map<FileKey, Inode> inodes_;
  std::vector<Message> unchecked_;  // Gaps to look for once nobody is held.
  uint32_t unanswered_ = 0;
};

}  // namespace

UpdateWatch::~UpdateWatch() {
  if (pid_ > 0) kill_child(pid_);
}

void UpdateWatch::start(const std::vector<std::string>& paths) {
  int ends[2];
  if (!Fd(::inotify_init1(0)) ||
      ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    return;
  }
  socket_.reset(ends[0]);
  const Fd other(ends[1]);
  const pid_t agent = ::getpid();
  pid_ = ::fork();
  if (pid_ != 0) {
    pollfd ready{socket_.get(), POLLIN, 0};
    if (pid_ > 0) ::poll(&ready, 1, kMaxHoldSeconds * 1000);
    return;
  }
  ::prctl(PR_SET_NAME, "boardtap-files");
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::setpriority(PRIO_PROCESS, 0, kNiceness);
  // It must not keep the agent's probes or its link open.
  linux::close_descriptors_except({other.get()});
  WatchProcess(paths, other.get(), agent).run();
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
