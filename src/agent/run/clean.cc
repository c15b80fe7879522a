#include "agent/run/clean.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "agent/core/workspace.h"
#include "agent/kprobes/kprobe_events.h"
#include "agent/sources/patcher/patcher.h"
#include "base/file.h"
#include "wire/protocol/places.h"

namespace boardtap::agent {
namespace {

constexpr std::string_view kPrefix = "boardtap-";  // Of a user's folder, and of all that it holds.

class Cleaner {
 public:
  explicit Cleaner(Host& host) : host_(host) {}

  wire::Outcome run() {
    const wire::Facts& facts = host_.facts(false);
    if (facts.cpu != arch::Cpu::Other) clean_kernel(facts.uid);
    host_.workspace().let_go_of_parent();
    for (const char* place : wire::kPlaces)
      clean_place(*place == '$' ? std::getenv(place + 1) : place);
    if (const char* user = std::getenv("SUDO_USER"))
      clean_place(("/home/" + std::string(user)).c_str());
    return failed_ ? wire::Outcome::Failed : wire::Outcome::Succeeded;
  }

 private:
  void clean_kernel(uint32_t uid) {
    if (uid != 0) {
      return host_.post(
          {wire::Severity::Warning, "did not look for kernel probes: that needs root"});
    }
    if (patcher::remove_leftovers())
      note("restored the code of programs that killed agents had probed");
    const std::optional<linux::Tracefs> tracefs = linux::Tracefs::open();
    const size_t count = tracefs ? sweep_tracefs(*tracefs) : 0;
    if (count == 0) return;
    note("removed the probes and trace buffers of killed agents: " + std::to_string(count));
  }

  void clean_place(const char* place) {
    if (place == nullptr || *place != '/') return;
    const Fd parent(::open(place, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    for (const std::string& name : list_directory(parent.get())) {
      if (!name.starts_with(kPrefix)) continue;
      // Another user may swap the name for something else, so the folder is judged once it is open.
      const Fd folder = open_directory(parent.get(), name);
      struct stat status {};
      if (::fstat(folder.get(), &status) != 0 ||
          name != std::string(kPrefix) + std::to_string(status.st_uid)) {
        continue;
      }
      const std::string path = place + ("/" + name);
      if (std::ranges::count(seen_, path) != 0) continue;
      seen_.push_back(path);
      if (::flock(folder.get(), LOCK_EX | LOCK_NB) != 0) {
        host_.post({wire::Severity::Warning, "left " + path + ", which a run is using"});
        continue;
      }
      for (const std::string& entry : list_directory(folder.get())) {
        if (entry.starts_with(kPrefix)) remove_tree(folder.get(), entry);
      }
      if (::unlinkat(parent.get(), name.c_str(), AT_REMOVEDIR) == 0) {
        note("removed " + path);
      } else {
        host_.post({wire::Severity::Error, system_error("cannot remove " + path).message,
                    "boardtap removes only the files whose names start with 'boardtap-'"});
        failed_ = true;
      }
    }
  }

  void note(const std::string& text) { host_.post({wire::Severity::Note, text}); }

  Host& host_;
  std::vector<std::string> seen_;
  bool failed_ = false;
};

}  // namespace

wire::Outcome clean(Host& host) { return Cleaner(host).run(); }

}  // namespace boardtap::agent
