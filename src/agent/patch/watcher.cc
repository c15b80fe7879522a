#include "agent/patch/watcher.h"

#include <poll.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <string_view>
#include <utility>

#include "agent/capture/threads.h"
#include "agent/liveness.h"
#include "agent/patch/gate.h"
#include "agent/patch/install.h"
#include "agent/patch/opens.h"
#include "base/clock.h"

namespace boardtap::agent::patch {
namespace {

using process::Mapping;
using wire::StubImage;

constexpr int kCallStop = SIGTRAP | 0x80;
constexpr uint32_t kMunmap = 91;
constexpr uint32_t kMmap2 = 192;
constexpr uint32_t kExitGroup = 248;
// A loader maps a file within a few system calls of opening it.
constexpr int kStepsAfterOpen = 64;
constexpr int kStepsToGuard = 4000;
// A library may be unloaded at once. Each hit takes two steps as well, so they cannot go on for
// good.
constexpr int kStepsAfterLoad = 200;
constexpr int64_t kSearchPeriod = 100 * kMillisecond;
constexpr int64_t kRetryPeriod = 2 * kMillisecond;
constexpr int kMostTries = 100;
constexpr int kMostSearches = 8;
constexpr int kMostOpensAtOnce = 16;
// New processes can bring troubles as fast as old ones are settled.
constexpr int64_t kLongestSettling = 30 * kSecond;
constexpr int kMostWarnings = 5;
constexpr const char* kLate = "was probed late, and may have made calls unseen";
constexpr std::string_view kLibraryNames[] = {"/libc.so", "/libc-", "/ld-musl", "/libuClibc"};

// What a process lacks.
struct Needs {
  struct Install {
    const StubImage* image;
    uint32_t bias;
  };
  std::vector<Install> installs;  // A guard comes before what it guards.
  bool is_loading = false;        // The loader has yet to map something that is sure to come.
  bool lacks_library = false;
  bool has_unloaded = false;  // It has had a library that it lacks.
  std::string unguarded;      // Why it would not be seen to ask for seccomp.
  std::string obstacle;
};

struct Trouble {
  pid_t pid = 0;
  int tries = 0;  // At kMostTries it has been refused.
  std::string reason;
};

class Watcher {
 public:
  Watcher(const Job& job, int life, int news)
      : job_(job), images_(job.plan.images), life_(life), news_(news) {}

  void run() {
    sweep(tracer_);
    start_watching();
    // A process may fork after it has been listed, and before it is patched.
    for (int round = 0; round < kMostSearches && search(); round++) {
    }
    ready_by_ = monotonic_ns() + kLongestSettling;
    while (serve()) {
    }
    if (tracer_.sees_exits) look_for_reloads(false);
    for (Trouble& trouble : troubles_) {
      if (trouble.tries < kMostTries) refuse(trouble);
    }
    gate_.close();
    tracer_.follows = tracer_.sees_exits = false;
    for (Tracer::Thread& thread : tracer_.threads()) thread.steps = 0;
    sweep(tracer_);
    if (warnings_ > kMostWarnings) {
      tell(News::Warning, std::to_string(warnings_ - kMostWarnings) +
                              " more processes were not probed, or not from their start");
    }
  }

 private:
  void tell(News kind, const std::string& text) const {
    const std::string line = static_cast<char>(kind) + text + "\n";
    [[maybe_unused]] const ssize_t put = ::write(news_, line.data(), line.size());
  }

  void warn(pid_t pid, const std::string& what, bool is_failure) {
    if (!is_failure && ++warnings_ > kMostWarnings) return;
    const std::string name = status_of(pid, "Name");
    tell(is_failure ? News::Failure : News::Warning,
         "process " + std::to_string(pid) + (name.empty() ? " " : " (" + name + ") ") + what);
  }

  static bool is_guard(const StubImage& image) { return header_of(image).is_guard != 0; }

  const Identity& file_of(const StubImage& image, size_t which = 0) const {
    return job_.files[2 * static_cast<size_t>(&image - images_.data()) + which];
  }

  // A target and its descendants are traced throughout. Other processes can be caught in time only
  // by the gate, which is not used where it can be spared: Debian's kernels count it as a taint.
  void start_watching() {
    std::vector<std::string> paths;
    for (const StubImage& image : images_) {
      if (is_guard(image)) continue;
      is_everywhere_ |= job_.target == 0 && !image.is_only_for_pids;
      has_libraries_ |= image.is_library;
      paths.push_back(file_of(image).path);
    }
    tracer_.follows = !is_everywhere_;
    tracer_.sees_exits = tracer_.follows && has_libraries_;
    for (const StubImage& image : images_) {
      if (tracer_.follows && image.is_library) opens_.watch(file_of(image).path);
    }
    if (!is_everywhere_ || gate_.open(paths)) return;
    tell(News::Warning,
         "this kernel lacks CONFIG_FANOTIFY_ACCESS_PERMISSIONS, so a 32-bit program that starts "
         "or loads a probed library from now on is probed only after about 100 ms. With -c or -x "
         "it is probed from the start");
  }

  // A traced process may unload a library, and load it again.
  bool searches() const { return is_everywhere_ ? gate_.descriptor() < 0 : has_libraries_; }

  static bool descends(pid_t pid, uint32_t from) {
    if (static_cast<uint32_t>(::getsid(pid)) == from) return true;
    for (auto each = static_cast<uint32_t>(pid); each != 0;) {
      if (each == from) return true;
      each = status_number(static_cast<pid_t>(each), "PPid");
    }
    return false;
  }

  static bool is_named(const StubImage& image, pid_t pid) {
    return std::ranges::count(image.pids, static_cast<uint32_t>(pid)) > 0;
  }

  bool is_named(pid_t pid) const {
    return std::ranges::any_of(images_,
                               [&](const StubImage& image) { return is_named(image, pid); });
  }

  bool is_outsider(pid_t pid) const {
    return std::ranges::count(outsiders_, static_cast<uint32_t>(pid)) > 0;
  }

  void add_outsider(pid_t pid) {
    std::erase_if(outsiders_, [&](uint32_t each) {
      return static_cast<pid_t>(each) == pid || ::kill(static_cast<pid_t>(each), 0) != 0;
    });
    outsiders_.push_back(static_cast<uint32_t>(pid));
  }

  // A daemon leaves its parent and its session, but not its tracer. That also follows the family of
  // a process(PID), which need not be the target's.
  bool is_in_target(pid_t pid) {
    if (job_.target == 0) return true;
    const bool is_followed = tracer_.follows && tracer_.find(pid) != nullptr;
    if (is_followed && outsiders_.empty() && !is_named(pid)) return true;
    if (descends(pid, static_cast<uint32_t>(job_.target))) return true;
    if (is_named(pid) ||
        (is_followed && is_outsider(static_cast<pid_t>(status_number(pid, "PPid"))))) {
      add_outsider(pid);
    }
    return is_followed && !is_outsider(pid);
  }

  // For each image, whether the process is within its scope. Empty if it is within none.
  std::string scopes_of(pid_t pid) {
    if (pid == ::getpid() || pid == ::getppid()) return "";
    const bool in_target = is_in_target(pid);
    std::string scopes;
    for (const StubImage& image : images_) {
      scopes += static_cast<char>(!is_guard(image) &&
                                  (is_named(image, pid) || (in_target && !image.is_only_for_pids)));
    }
    return scopes.find('\1') != std::string::npos ? scopes : "";
  }

  bool runs_program(pid_t pid, const StubImage& image) const {
    struct stat program {};
    return image.program.empty() ||
           (::stat(("/proc/" + std::to_string(pid) + "/exe").c_str(), &program) == 0 &&
            program.st_ino == file_of(image, 1).inode);
  }

  // Gives whether the process has the image's file. On an overlay, a mapping may show the inode of
  // a lower layer. A guard serves any copy of its library, as in a chroot.
  bool note_copies(Process& process, const StubImage& image, Needs& needs) const {
    const Identity& file = file_of(image);
    bool has_any = false;
    for (const Mapping& mapping : process.mappings()) {
      const uint64_t into = image.first_offset - mapping.offset;
      if (!mapping.is_executable || mapping.inode == 0 || into >= mapping.end - mapping.start) {
        continue;
      }
      const bool may_be = mapping.path == file.path || is_guard(image);
      if (mapping.inode != file.inode && (!may_be || image.build_id.empty())) continue;
      const auto bias =
          static_cast<uint32_t>(mapping.start + into) - (patch_of(image, 0).address & ~1U);
      const auto elf = process.elf_at(bias + image.header_address);
      if (!elf || elf->build_id() != image.build_id) continue;
      has_any = true;
      const Stub* stub = find_stub(process, image, bias);
      const auto is_listed = [&](const Needs::Install& other) {
        return other.image == &image && other.bias == bias;
      };
      if (!has_semaphores_mapped(process, image, bias)) {
        needs.is_loading = true;
      } else if ((stub == nullptr || !process.is_patched(*stub) ||
                  (!is_guard(image) && stub->state.owner != static_cast<uint32_t>(::getpid()))) &&
                 std::ranges::none_of(needs.installs, is_listed)) {
        needs.installs.insert(is_guard(image) ? needs.installs.begin() : needs.installs.end(),
                              {&image, bias});
      }
    }
    return has_any;
  }

  void note_guard(Process& process, const StubImage& image, Needs& needs) const {
    for (const Mapping& mapping : process.mappings()) {
      if (header_of(image).thunks != 0 &&
          mapping.path.find("/libunwind.so.1") != std::string::npos) {
        needs.obstacle =
            "an exception could not pass a return probe, since it has LLVM's libunwind";
      }
    }
    if (image.guard == wire::kNoGuard || note_copies(process, images_[image.guard], needs)) return;
    for (const Mapping& mapping : process.mappings()) {
      const auto is_part = [&](std::string_view name) {
        return mapping.path.find(name) != std::string::npos;
      };
      if (!mapping.is_executable || std::ranges::none_of(kLibraryNames, is_part)) continue;
      needs.unguarded =
          "its C library is " + mapping.path + " and not " + images_[image.guard].path;
      if (header_of(image).thunks != 0) {
        needs.obstacle = "an exception could not pass a return probe, since " + needs.unguarded;
      }
      return;
    }
    needs.is_loading = true;
  }

  Needs needs_of(Process& process, const std::string& scopes) const {
    Needs needs;
    const std::string* served = nullptr;
    for (size_t i = 0; i < scopes.size() && !process.mappings().empty(); i++) {
      const StubImage& image = images_[i];
      if (scopes[i] == 0 || (served != nullptr && *served == image.path) ||
          !runs_program(process.pid(), image)) {
        continue;
      }
      served = &image.path;
      if (note_copies(process, image, needs)) {
        note_guard(process, image, needs);
      } else {
        needs.lacks_library |= image.is_library && process.mappings().back().start <= UINT32_MAX;
        for (const Stub& stub : process.stubs()) {
          needs.has_unloaded |= stub.state.owner == static_cast<uint32_t>(::getpid()) &&
                                std::ranges::equal(stub.header.hash, header_of(image).hash);
        }
      }
    }
    return needs;
  }

  // A failure with `needs.obstacle` is for good.
  Status patch(pid_t pid, const std::string& scopes, Needs& needs) {
    BOARDTAP_TRY(tracer_.hold(pid));
    Process process(pid);
    take_out(process, false);
    needs = needs_of(process, scopes);
    for (const Tracer::Thread& thread : tracer_.threads()) {
      if (thread.is_held && !needs.installs.empty() && status_number(thread.tid, "Seccomp") != 0) {
        needs.obstacle =
            "it is under seccomp, whose filter could kill it for a probe's system call";
      }
    }
    Status status = needs.obstacle.empty() ? ok() : Error{needs.obstacle};
    for (size_t i = 0; i < needs.installs.size() && status; i++) {
      status =
          install(tracer_, process, *needs.installs[i].image, needs.installs[i].bias, job_.token);
    }
    if (!needs.obstacle.empty()) take_out(process, true);
    return status;
  }

  Trouble* trouble_of(pid_t pid) {
    const auto found = std::ranges::find(troubles_, pid, &Trouble::pid);
    return found != troubles_.end() ? &*found : nullptr;
  }

  void forget_trouble(pid_t pid) {
    std::erase_if(troubles_, [&](const Trouble& trouble) { return trouble.pid == pid; });
  }

  void note_failure(pid_t pid, const Error& error, bool is_final) {
    Trouble* trouble = trouble_of(pid);
    if (trouble == nullptr) trouble = &troubles_.emplace_back(Trouble{pid});
    trouble->reason = error.message;
    if (is_final || error.message == kDoesNotStop || ++trouble->tries == kMostTries)
      refuse(*trouble);
  }

  void refuse(Trouble& trouble) {
    const pid_t pid = trouble.pid;
    trouble.tries = kMostTries;
    warn(pid, "cannot be probed: " + trouble.reason, pid == job_.target || is_named(pid));
  }

  // Gives whether it changed the process.
  bool examine(pid_t pid, bool has_execed = false) {
    keep_alive();
    if (has_execed) forget_trouble(pid);
    Trouble* trouble = trouble_of(pid);
    const bool is_retry = trouble != nullptr;
    if (is_retry && trouble->tries == kMostTries) return false;
    const std::string scopes = scopes_of(pid);
    if (scopes.empty() && !is_retry) return false;
    Process process(pid);
    if (is_retry && is_ready_ && process.mappings().empty()) {
      refuse(*trouble);  // It has run to its end unprobed.
      return false;
    }
    Needs needs = needs_of(process, scopes);
    const bool is_traced = std::ranges::count(tracer_.threads(), pid, &Tracer::Thread::pid) > 0;
    const bool has_work = !needs.installs.empty() || !needs.obstacle.empty() ||
                          (tracer_.follows && (!is_traced || is_retry));
    const Status status =
        has_work && !process.mappings().empty() ? patch(pid, scopes, needs) : ok();
    if (!status) {
      note_failure(pid, status.error(), !needs.obstacle.empty());
    } else if (is_retry) {
      if (is_ready_ && has_work) warn(pid, kLate, false);
      forget_trouble(pid);
    }
    if (status && !needs.unguarded.empty() && !std::exchange(has_told_of_guard_, true)) {
      warn(pid, "may be killed for a probe if it asks for seccomp, since " + needs.unguarded,
           false);
    }
    const bool has_loaded = tracer_.sees_exits && is_ready_ && !needs.installs.empty();
    const int steps = tracer_.follows && needs.lacks_library ? INT_MAX
                      : needs.is_loading                     ? kStepsToGuard
                      : has_loaded                           ? kStepsAfterLoad
                                                             : 0;
    for (Tracer::Thread& thread : tracer_.threads()) {
      if (thread.pid != pid) continue;
      if (steps == INT_MAX && thread.steps <= 0 && thread.stop == 0) {
        tracer_.interrupt(pid, thread.tid);
        thread.is_new = true;
      }
      if (steps > 0 || has_work || has_execed) thread.steps = steps;
      thread.opens = opens_.count();
    }
    tracer_.release();
    return has_work && status && !process.mappings().empty();
  }

  bool search() {
    bool has_changed = false;
    for (const uint32_t pid : capture::ids_in_proc(""))
      has_changed |= examine(static_cast<pid_t>(pid));
    std::erase_if(troubles_, [](const Trouble& trouble) {
      return trouble.tries == kMostTries && ::kill(trouble.pid, 0) != 0;
    });
    return has_changed;
  }

  // For a process with a thread that no longer stops at system calls. With `goes_on`, it is
  // patched.
  void look_for_reload(pid_t pid, bool goes_on) {
    if (trouble_of(pid) != nullptr) return;
    const uint32_t before = opens_.count();
    Process process(pid);
    const Needs needs = needs_of(process, scopes_of(pid));
    const uint32_t after = opens_.count();
    bool is_unwatched = false;
    bool may_have_opened = false;
    for (Tracer::Thread& thread : tracer_.threads()) {
      if (thread.pid != pid || thread.steps > 0) continue;
      is_unwatched = true;
      may_have_opened |= std::exchange(thread.opens, before) != after;
    }
    if (!is_unwatched) return;
    const bool is_late = std::ranges::any_of(
        needs.installs, [](const Needs::Install& install) { return install.image->is_library; });
    if (!is_late && !needs.lacks_library) return;
    if (Process(pid).mappings().empty()) return;  // It ended while it was read.
    if (goes_on) examine(pid);
    if (is_late) {
      warn(pid, kLate, false);
    } else if (needs.has_unloaded && may_have_opened) {
      warn(pid, "unloaded a probed library, and may have loaded it again and made calls unseen",
           false);
    }
  }

  void look_for_reloads(bool goes_on) {
    std::vector<uint32_t> pids;
    for (const Tracer::Thread& thread : tracer_.threads()) {
      const auto pid = static_cast<uint32_t>(thread.pid);
      if (thread.steps <= 0 && std::ranges::count(pids, pid) == 0) pids.push_back(pid);
    }
    for (const uint32_t pid : pids) look_for_reload(static_cast<pid_t>(pid), goes_on);
  }

  void serve_opens() {
    for (int served = 0; served < kMostOpensAtOnce; served++) {
      const pid_t opener = gate_.next_opener();
      if (opener == 0) return;
      const auto pid = static_cast<pid_t>(status_number(opener, "Tgid"));
      std::vector<uint32_t> threads{static_cast<uint32_t>(opener)};
      if (!gate_.names_threads()) threads = capture::ids_in_proc(std::to_string(pid) + "/task");
      if (pid == 0 || scopes_of(pid).empty()) threads.clear();
      for (const uint32_t tid : threads) {
        if (Tracer::Thread* thread = tracer_.interrupt(pid, static_cast<pid_t>(tid))) {
          thread->is_new |= thread->steps <= 0;
          thread->steps = std::max(thread->steps, kStepsAfterOpen);
        } else if (const uint32_t other = status_number(static_cast<pid_t>(tid), "TracerPid")) {
          warn(pid, "cannot be probed: process " + std::to_string(other) + " is tracing it", false);
        }
      }
      gate_.let_pass(opener);
    }
  }

  // An execve cannot be held up until it is traced, so it may have got ahead.
  static bool has_left_loader(pid_t pid, pid_t tid) {
    Registers now;
    const Process process(pid);
    const Mapping* code = get_registers(tid, now) ? process.mapping_at(now.pc) : nullptr;
    // The kernel starts a program with 0 in lr.
    return code != nullptr && code->path.find("/ld-") == std::string::npos && now.lr != 0;
  }

  // Gives whether there was one.
  bool serve_stop() {
    Tracer::Thread* thread = tracer_.next_stopped();
    if (thread == nullptr) return false;
    const pid_t tid = thread->tid;
    const bool has_execed = thread->stop >> 8 == PTRACE_EVENT_EXEC;
    const pid_t pid = thread->pid;
    const bool is_new = std::exchange(thread->is_new, false);
    const bool is_late = is_new && is_everywhere_ && !has_execed && has_left_loader(pid, tid);
    bool may_have_more = has_execed || is_new;
    Registers now;
    const int event = thread->stop >> 8;
    if (thread->stop == kCallStop) {
      if (--thread->steps == 0) thread->opens = opens_.count();
      const bool may_unload = tracer_.sees_exits && thread->steps < kStepsToGuard;
      // At such a stop, ip tells an exit from an entry. r4 is the file that mmap2 maps.
      may_have_more |=
          get_registers(tid, now) && now.r[12] == 1 &&
          ((now.r[7] == kMmap2 && now.r[4] != UINT32_MAX) || (now.r[7] == kMunmap && may_unload));
    } else if (event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK) {
      if (is_outsider(pid)) add_outsider(new_child_of(tid));
    } else if (event == PTRACE_EVENT_EXIT) {
      // A thread that another's execve has ended must not wait: that call may have /proc locked.
      may_have_more = false;
      if (get_registers(tid, now) && now.r[7] == kExitGroup) look_for_reload(pid, false);
    }
    if (may_have_more && examine(pid, has_execed) && is_late) warn(pid, kLate, false);
    tracer_.resume(tid);
    return true;
  }

  // Gives false at the end of the run.
  bool serve() {
    serve_opens();
    const bool is_busy = serve_stop();
    int64_t now = monotonic_ns();
    std::vector<uint32_t> unsettled;
    for (const Trouble& trouble : troubles_) {
      if (trouble.tries < kMostTries) unsettled.push_back(static_cast<uint32_t>(trouble.pid));
    }
    if ((unsettled.empty() || now >= ready_by_) && !std::exchange(is_ready_, true))
      tell(News::Ready, "");
    if (now >= next_look_ && (searches() || !unsettled.empty())) {
      for (const uint32_t pid : unsettled) examine(static_cast<pid_t>(pid));
      if (unsettled.empty()) is_everywhere_ ? static_cast<void>(search()) : look_for_reloads(true);
      now = monotonic_ns();
      next_look_ = now + (unsettled.empty() ? kSearchPeriod : kRetryPeriod);
      // It must not sleep: waiting for a thread may have used up the signal of another's stop.
      pollfd ended{life_, POLLIN, 0};
      return ::poll(&ended, 1, 0) <= 0;
    }
    const bool is_timed = is_busy || searches() || !unsettled.empty();
    const timespec pause{0,
                         static_cast<long>(is_busy ? 0 : std::max<int64_t>(next_look_ - now, 0))};
    pollfd sources[] = {{life_, POLLIN, 0}, {gate_.descriptor(), POLLIN, 0}};
    sigset_t none;
    ::sigemptyset(&none);
    return ::ppoll(sources, 2, is_timed ? &pause : nullptr, &none) <= 0 || sources[0].revents == 0;
  }

  const Job& job_;
  const std::vector<StubImage>& images_;
  const int life_;
  const int news_;
  Tracer tracer_;
  Gate gate_;
  Opens opens_;
  std::vector<uint32_t> outsiders_;  // Processes that are followed, and are not the target's.
  std::vector<Trouble> troubles_;
  int64_t next_look_ = 0;
  int64_t ready_by_ = 0;
  int warnings_ = 0;
  bool is_everywhere_ = false;
  bool has_libraries_ = false;
  bool is_ready_ = false;
  bool has_told_of_guard_ = false;
};

}  // namespace

void watch(const Job& job, int life, int news) { Watcher(job, life, news).run(); }

}  // namespace boardtap::agent::patch
