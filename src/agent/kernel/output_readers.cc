#include "agent/kernel/output_readers.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <string>

#include "base/file.h"
#include "linux/proc.h"

namespace boardtap::agent {
namespace {

constexpr size_t kMaxChainLength = 16;

bool is_standalone = false;
bool parent_prints = false;
uint32_t inherited_peer = 0;

// Who made the other end of standard output, if that is a local socket.
uint32_t socket_peer() {
  ucred peer{};
  socklen_t size = sizeof peer;
  ::getsockopt(STDOUT_FILENO, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return static_cast<uint32_t>(peer.pid);
}

std::string descriptor_path(uint32_t pid, uint32_t descriptor) {
  return linux::proc_path(pid, "fd/" + std::to_string(descriptor));
}

// Both ends of a pipe have one name, and the link's mode tells them apart.
bool reads(uint32_t pid, uint32_t descriptor, const std::string& stream) {
  const std::string path = descriptor_path(pid, descriptor);
  const std::string name = link_target(path);
  if (stream.starts_with("/dev/pts/")) return name.ends_with("/ptmx");
  struct stat link {};
  return name == stream && ::lstat(path.c_str(), &link) == 0 && (link.st_mode & S_IRUSR) != 0;
}

// The next process on the way from `writer`, or 0. A server holds the other end of its child's pipe
// or terminal. With `in_pipeline`, it may also be any process that has the pipe for its input.
uint32_t reader_of(uint32_t writer, bool& in_pipeline) {
  const std::string output = descriptor_path(writer, STDOUT_FILENO);
  const std::string stream = link_target(output);
  struct stat status {};
  const bool is_pipe = ::stat(output.c_str(), &status) == 0 && S_ISFIFO(status.st_mode);
  if (!is_pipe && !stream.starts_with("/dev/pts/")) return 0;
  for (uint32_t pid = linux::read_stat(writer).parent; pid > 1;
       pid = linux::read_stat(pid).parent) {
    for (const uint32_t descriptor : linux::open_descriptors(pid)) {
      if (descriptor == STDIN_FILENO || !reads(pid, descriptor, stream)) continue;
      in_pipeline = false;
      return pid;
    }
  }
  if (!is_pipe || !in_pipeline) return 0;
  for (const uint32_t pid : linux::process_ids()) {
    if (reads(pid, STDIN_FILENO, stream)) return pid;
  }
  return 0;
}

}  // namespace

void note_standalone_parent(bool prints) {
  is_standalone = true;
  parent_prints = prints;
  inherited_peer = socket_peer();
}

// A server's own standard output is its log, whose reader carries nothing of ours. So after one,
// only another of our ancestors counts, as where sudo passes the output on.
std::vector<uint32_t> output_readers() {
  std::vector<uint32_t> readers;
  auto writer = static_cast<uint32_t>(::getpid());
  if (is_standalone) {
    readers.push_back(writer = static_cast<uint32_t>(::getppid()));
    if (!parent_prints) return readers;
  }
  if (const uint32_t peer = is_standalone ? inherited_peer : socket_peer(); peer > 1) {
    readers.push_back(peer);
    return readers;
  }
  for (bool in_pipeline = true;
       readers.size() < kMaxChainLength && (writer = reader_of(writer, in_pipeline)) > 1;) {
    readers.push_back(writer);
  }
  return readers;
}

}  // namespace boardtap::agent
