#include "report/output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "base/failure.h"

namespace boardtap::report {
namespace {

namespace fs = std::filesystem;

// A signal to end is put off until the next write, so that what is half written can be removed.
constexpr int kEndingSignals[] = {SIGHUP, SIGINT, SIGTERM};
volatile std::sig_atomic_t put_off = 0;

void put_off_signal(int number) {
  put_off = number;
  std::signal(number, SIG_DFL);  // A second one ends it at once.
}

void handle_ending_signals(void (*handler)(int)) {
  for (const int number : kEndingSignals) {
    if (std::signal(number, handler) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

Failure cannot_write(const std::string& name) {
  return Failure(system_error("cannot write " + name));
}

Output open_output(const std::string& path, int flags, const std::string& name) {
  Fd file(::open(path.c_str(), flags | O_WRONLY | O_CLOEXEC | O_NOCTTY, 0666));
  if (!file) throw cannot_write(name);
  return {std::move(file), name};
}

Failure exists(const std::string& name) {
  return Failure(name + " exists already", {"name another with -o, or replace it with --force"});
}

}  // namespace

Output Output::standard() { return {Fd(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)), "the output"}; }

void Output::flush() {
  if (put_off != 0) throw Failure("interrupted");
  if (!write_all(file_.get(), bytes)) throw cannot_write(name_);
  written_ += bytes.size();
  bytes.clear();
}

void Output::append(Output& scratch) {
  scratch.flush();
  flush();
  for (uint64_t at = 0; at < scratch.written_;) {
    bytes.resize(kEnough);
    const ssize_t got = ::pread(scratch.file_.get(), bytes.data(), kEnough, static_cast<off_t>(at));
    if (got <= 0) throw Failure(system_error("cannot read back " + scratch.name_));
    bytes.resize(static_cast<size_t>(got));
    at += bytes.size();
    flush();
  }
}

Destination::Destination(std::string path, IsOwnEntry is_own, bool replace, bool is_text)
    : name_("'" + path + "'"), path_(std::move(path)), is_own_(is_own), replace_(replace) {
  if (path_.empty()) throw Failure("-o needs a name");
  if (path_ == "-") {
    if (is_own_ != nullptr) throw Failure("this format is a folder, so -o cannot be '-'");
    if (!is_text && ::isatty(STDOUT_FILENO) != 0)
      throw Failure("an export is binary, and cannot go to a terminal");
    return;
  }
  struct stat status {};
  if (::stat(path_.c_str(), &status) == 0) {
    if (is_own_ == nullptr && (S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode))) return;
    check_existing();
  }
  while (is_own_ != nullptr && path_.size() > 1 && path_.ends_with('/')) path_.pop_back();
  partial_ = path_ + ".partial-" + std::to_string(::getpid());
  if (is_own_ != nullptr && ::mkdir(partial_.c_str(), 0777) != 0) throw cannot_write(name_);
  handle_ending_signals(put_off_signal);
}

void Destination::check_existing() {
  path_ = fs::canonical(path_);  // So that a link stays, and what it names is replaced.
  if (is_own_ == nullptr ? !fs::is_regular_file(path_) : !fs::is_directory(path_)) {
    throw Failure(name_ + " exists, and is not " + (is_own_ == nullptr ? "a file" : "a folder"),
                  {"name another with -o"});
  }
  if (is_own_ == nullptr) {
    if (!replace_) throw exists(name_);
    return;
  }
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    const std::string name = entry.path().filename();
    if (!is_own_(name) || !entry.is_regular_file()) {
      throw Failure(name_ + " holds '" + name + "', which is not part of an export",
                    {"name a new folder with -o"});
    }
  }
  if (!replace_ && !fs::is_empty(path_)) throw exists(name_);
}

Destination::~Destination() {
  std::error_code ignored;
  if (!partial_.empty()) fs::remove_all(partial_, ignored);
  handle_ending_signals(SIG_DFL);
  if (put_off != 0) std::raise(put_off);
}

Output Destination::file() {
  if (path_ == "-") return Output::standard();
  if (partial_.empty()) return open_output(path_, 0, name_);
  // Until it is made, the name may be someone else's.
  std::string partial = std::exchange(partial_, "");
  Output output = open_output(partial, O_CREAT | O_EXCL, name_);
  partial_ = std::move(partial);
  return output;
}

Output Destination::entry(const std::string& name) const {
  return open_output(partial_ + "/" + name, O_CREAT | O_EXCL, name_);
}

Output Destination::scratch() const {
  std::string path =
      partial_.empty() ? (fs::temp_directory_path() / "boardtap").string() : partial_;
  path += "-XXXXXX";
  Fd file(::mkostemp(path.data(), O_CLOEXEC));
  if (!file) throw cannot_write(partial_.empty() ? "'" + path + "'" : name_);
  ::unlink(path.c_str());
  return {std::move(file), "a temporary file for " + name_};
}

void Destination::commit() {
  if (partial_.empty()) return;
  if (is_own_ != nullptr && fs::is_directory(path_)) {
    // The folder itself stays: it may be someone's working directory.
    check_existing();
    for (const auto& entry : fs::directory_iterator(path_)) fs::remove(entry.path());
    for (const auto& entry : fs::directory_iterator(partial_)) {
      fs::rename(entry.path(), path_ / entry.path().filename());
    }
    return;
  }
  const char* from = partial_.c_str();
  int result =
      ::renameat2(AT_FDCWD, from, AT_FDCWD, path_.c_str(), replace_ ? 0 : RENAME_NOREPLACE);
  if (result != 0 && errno == EINVAL) {  // NFS has no RENAME_NOREPLACE.
    if (fs::exists(fs::symlink_status(path_))) throw exists(name_);
    result = ::rename(from, path_.c_str());
  }
  if (result != 0) throw errno == EEXIST ? exists(name_) : cannot_write(name_);
}

}  // namespace boardtap::report
