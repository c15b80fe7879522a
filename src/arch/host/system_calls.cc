#include "arch/host/system_calls.h"

namespace boardtap::arch {
namespace {

struct Replacement {
  std::string_view old_call;
  std::string_view new_call;
};

// By the names of the kernel's functions, which for the stat family are not those of the calls.
constexpr Replacement kNotOnArm64[] = {
    {"access", "faccessat"},
    {"alarm", "setitimer"},
    {"chmod", "fchmodat"},
    {"chown", "fchownat"},
    {"creat", "openat"},
    {"dup2", "dup3"},
    {"epoll_create", "epoll_create1"},
    {"epoll_wait", "epoll_pwait"},
    {"eventfd", "eventfd2"},
    {"fork", "clone"},
    {"futimesat", "utimensat"},
    {"getdents", "getdents64"},
    {"getpgrp", "getpgid"},
    {"inotify_init", "inotify_init1"},
    {"lchown", "fchownat"},
    {"link", "linkat"},
    {"llseek", "lseek"},
    {"lstat", "newfstatat"},
    {"lstat64", "newfstatat"},
    {"mkdir", "mkdirat"},
    {"mknod", "mknodat"},
    {"mmap2", "mmap"},
    {"mmap_pgoff", "mmap"},
    {"newlstat", "newfstatat"},
    {"newstat", "newfstatat"},
    {"nice", "setpriority"},
    {"open", "openat"},
    {"pause", "ppoll"},
    {"pipe", "pipe2"},
    {"poll", "ppoll"},
    {"readlink", "readlinkat"},
    {"recv", "recvfrom"},
    {"rename", "renameat"},
    {"rmdir", "unlinkat"},
    {"select", "pselect6"},
    {"send", "sendto"},
    {"sigaction", "rt_sigaction"},
    {"signalfd", "signalfd4"},
    {"sigprocmask", "rt_sigprocmask"},
    {"stat", "newfstatat"},
    {"stat64", "newfstatat"},
    {"symlink", "symlinkat"},
    {"unlink", "unlinkat"},
    {"utime", "utimensat"},
    {"utimes", "utimensat"},
    {"vfork", "clone"},
    {"waitpid", "wait4"},
};

}  // namespace

std::optional<std::string_view> replacement_system_call(Cpu cpu, std::string_view call) {
  if (cpu != Cpu::Arm64) return std::nullopt;
  for (const Replacement& replacement : kNotOnArm64) {
    if (replacement.old_call == call) return replacement.new_call;
  }
  return std::nullopt;
}

}  // namespace boardtap::arch
