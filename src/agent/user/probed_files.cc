#include "agent/user/probed_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "base/clock.h"

namespace boardtap::agent::user {
namespace {

// For the updates that the watch cannot see, such as that of a whole folder.
constexpr int64_t kLookPeriod = 500 * kMillisecond;
// Each keeps its room on the disk until the run ends.
constexpr size_t kMaxVersions = 64;

FileKey key_in(const Fd& file) { return key_of("/proc/self/fd/" + std::to_string(file.get())); }

}  // namespace

ProbedFiles::Stamp ProbedFiles::stamp_of(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return {};
  return {{status.st_dev, status.st_ino},
          status.st_size,
          status.st_mtim.tv_sec,
          status.st_mtim.tv_nsec};
}

bool ProbedFiles::leaves_out(const std::string& name) {
  if (std::ranges::count(paths_, name, &Path::name) != 0 || !is_gone_copy(name)) return false;
  if (gone_.insert(name).second) run_.warn(gone_copy_warning(name));
  return true;
}

Result<int> ProbedFiles::open(const wire::UserProbe& site, size_t first, size_t count) {
  auto path = std::ranges::find(paths_, site.path, &Path::name);
  if (path == paths_.end()) {
    const Stamp stamp = stamp_of(site.path);
    Result<Fd> file = open_probed_file(site.path, site.build_id);
    BOARDTAP_TRY(file);
    path = paths_.insert(path, {.name = site.path, .fingerprint = site.build_id, .known = stamp});
    path->versions.push_back({key_in(*file), std::move(*file)});
  }
  path->is_for_one_process &= site.pid != 0;
  Version& version = path->versions.back();
  for (size_t event = first; event < first + count; event++) version.events.push_back(event);
  for (const wire::Exit& exit : site.exits) version.offsets[exit.offset] = site.semaphore_offset;
  names_processes_ |= site.pid != 0;
  return version.file.get();
}

void ProbedFiles::start(Actions actions, uint32_t cpus) {
  actions_ = std::move(actions);
  if (!paths_.empty()) drops_ = DroppedPages::watch(run_, cpus, !names_processes_);
  std::vector<std::string> names;
  for (Path& path : paths_) {
    if (path.name.starts_with("/proc/")) continue;  // It has no name to be replaced under.
    followed_.push_back(&path);
    names.push_back(path.name);
  }
  if (names.empty()) return;
  watch_.start(names);
  for (Path* path : followed_) probe_replaced(*path);
}

// A host finds these for itself, and compiles for each. A standalone file cannot.
void ProbedFiles::probe_replaced(Path& path) {
  if (path.is_for_one_process) return;
  for (const std::string& link : replaced_at(path.name, run_.target())) {
    const FileKey key = key_of(link);
    const auto has_it = [&](const Path& any) { return any.versions.front().key == key; };
    Fd file = open_regular(link);
    if (!file || std::ranges::any_of(paths_, has_it)) continue;
    if (fingerprint_of(file) == path.fingerprint) {
      attach(path, std::move(file));
    } else {
      run_.missed("a process still runs an earlier build of " + path.name + ", and is not probed");
    }
  }
}

void ProbedFiles::add_descriptors(std::vector<int>& descriptors) const {
  if (watch_.descriptor() >= 0) descriptors.push_back(watch_.descriptor());
  if (drops_) drops_->add_descriptors(descriptors);
}

void ProbedFiles::follow_drops() {
  if (!drops_) return;
  std::vector<DroppedPages::File> files;
  for (const Path& path : paths_) {
    for (const Version& version : path.versions) {
      files.push_back({path.name, version.file.get(), version.key.second, version.offsets});
    }
  }
  drops_->follow(files);
}

void ProbedFiles::take_messages() {
  using Kind = UpdateWatch::Message::Kind;
  if (watch_.descriptor() < 0) return;
  while (std::optional<UpdateWatch::Message> message = watch_.next()) {
    Path& path = *followed_[message->path];
    if (message->kind == Kind::Gap) {
      tell_of_gap(path);
    } else if (message->kind == Kind::Write) {
      turn_off(message->file);
      watch_.answer(*message);
    } else if (message->kind == Kind::Update) {
      if (update(path, &*message)) message->kind = Kind::Gap;
      watch_.answer(*message);
    }
  }
  if (watch_.descriptor() >= 0) return;
  run_.warn(
      "the process boardtap-files has ended, so an update of a probed file is now noticed up to a "
      "second late; do not overwrite one until the run ends");
}

void ProbedFiles::turn_off(FileKey file) {
  for (Path& path : paths_) {
    const auto probed = std::ranges::find(path.versions, file, &Version::key);
    if (probed == path.versions.end()) continue;
    for (const size_t event : probed->events) actions_.turn_off(event);
    probed->key = {};
    path.known = path.last_seen = {};  // It needs a look even if the writer changes nothing.
  }
}

void ProbedFiles::follow() {
  take_messages();
  follow_drops();
  const int64_t now = monotonic_ns();
  if (now < next_look_) return;
  next_look_ = now + kLookPeriod;
  for (Path* path : followed_) {
    // One that is still changing is being written, or is for the watch to tell of.
    const Stamp stamp = stamp_of(path->name);
    const bool is_steady = std::exchange(path->last_seen, stamp) == stamp;
    if (is_steady && stamp != path->known && update(*path)) tell_of_gap(*path);
  }
}

void ProbedFiles::finish() {
  take_messages();
  follow_drops();
  drops_.reset();
  for (Path* path : followed_) {
    const Stamp stamp = stamp_of(path->name);
    if (stamp != path->known && update(*path)) tell_of_gap(*path);
    if (stamp == Stamp() && path->name.starts_with('/') && !path->is_for_one_process) {
      run_.warn(path->name +
                " was removed during the run; a file that took its place under "
                "another name was not probed");
    }
  }
}

bool ProbedFiles::update(Path& path, const UpdateWatch::Message* news) {
  const Stamp stamp = path.known = stamp_of(path.name);
  const bool is_leased = news != nullptr && news->fingerprint[0] != '\0';
  Fd file = is_leased ? Fd(::open(path.name.c_str(), O_PATH | O_CLOEXEC)) : open_regular(path.name);
  const FileKey key = key_in(file);
  if (!file || (is_leased && key != news->file)) return false;  // A later message tells of that.
  const std::string fingerprint = is_leased ? news->fingerprint + 1 : fingerprint_of(file);
  if (fingerprint == path.fingerprint) {
    return std::ranges::count(path.versions, key, &Version::key) == 0 &&
           attach(path, std::move(file));
  }
  turn_off(key);
  path.known = stamp;
  if (!fingerprint.empty() && !std::exchange(path.has_told_of_build, true)) {
    tell(path, path.name + " was replaced by another build, whose processes are not probed",
         "run the script again to probe that one");
  }
  return false;
}

bool ProbedFiles::attach(Path& path, Fd file) {
  Status attached = Error{"it has been replaced too often"};
  if (path.versions.size() < kMaxVersions) {
    path.versions.push_back({key_in(file), std::move(file)});
    attached = actions_.attach(path.name);
  }
  if (attached) {
    run_.detail("probing another file of the same build as " + path.name);
  } else {
    tell(path, "the new " + path.name + " is not probed: " + attached.error().message, "");
  }
  return static_cast<bool>(attached);
}

void ProbedFiles::tell_of_gap(Path& path) {
  if (std::exchange(path.has_told_of_gap, true)) return;
  tell(path,
       path.name + " was replaced, and may have run for a moment before the new file was probed",
       "");
}

// A process that was named by its id is unaffected, unless it runs the path again.
void ProbedFiles::tell(const Path& path, const std::string& message, const std::string& advice) {
  path.is_for_one_process ? run_.missed(message) : run_.lost(message, advice);
}

}  // namespace boardtap::agent::user
