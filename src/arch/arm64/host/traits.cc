// The host's descriptor of AArch64. Its calling convention is AAPCS64.
#include <capstone/capstone.h>

#include "arch/arm64/cpu.h"
#include "arch/arm64/decode.h"
#include "arch/host/cpu.h"

// A descriptor that leaves out a field does not compile.
#pragma GCC diagnostic error "-Wmissing-field-initializers"

namespace boardtap::arch::arm64 {
namespace {

using enum RelocationType::Kind;

constexpr RelocationType kRelocations[] = {
    {R_AARCH64_ABS32, Absolute, 4},    {R_AARCH64_ABS64, Absolute, 8},
    {R_AARCH64_PREL32, PcRelative, 4}, {R_AARCH64_PREL64, PcRelative, 8},
    {R_AARCH64_GLOB_DAT, GotSlot, 8},  {R_AARCH64_JUMP_SLOT, JumpSlot, 8},
    {R_AARCH64_RELATIVE, LoadBias, 8}};
constexpr int kModes[] = {CS_MODE_ARM};
constexpr CodeKind kCodeKinds[] = {{"$x", &kCode, CS_ARCH_ARM64, kModes}};
constexpr const char* kMultiarchFolders[] = {"aarch64-linux-gnu"};
constexpr const char* kCLibraries[] = {"/lib/libc.so.6", "/lib/aarch64-linux-gnu/libc.so.6",
                                       "/lib64/libc.so.6", "/lib/ld-musl-aarch64.so.1"};
constexpr std::string_view kZeroRegisters[] = {"xzr", "wzr"};
constexpr std::string_view kOutermost[] = {"el0t_*",
                                           "el0_sync*",
                                           "el0_irq*",
                                           "__primary_switched*",
                                           "__secondary_switched*",
                                           "work_resched*",
                                           "fast_work_pending*",
                                           "finish_ret_to_user*",
                                           "ni_sys*",
                                           "__ni_sys_trace*",
                                           "el0_svc_naked*",
                                           "el0_error*"};
// Before Linux 5.5 these are assembler, and no frame follows. Since then, two do.
constexpr std::string_view kOnceOutermost[] = {
    "el0_svc",        "el0_svc_compat", "el0_da",    "el0_ia",    "el0_fpsimd_acc",
    "el0_fpsimd_exc", "el0_sve_acc",    "el0_sp_pc", "el0_undef", "el0_sys",
    "el0_cp15",       "el0_dbg",        "el0_inv"};
constexpr std::string_view kInterrupts[] = {"el1h_64_*", "el1_irq*", "el1_sync*"};
constexpr AgentBuild kAgents[] = {{"arm64", "aarch64|arm64|armv8l", ""}};

constexpr std::string_view kSystemCallNumbers = R"(
io_setup=0 io_destroy io_submit io_cancel io_getevents setxattr lsetxattr fsetxattr getxattr
lgetxattr=9 fgetxattr listxattr llistxattr flistxattr removexattr lremovexattr fremovexattr getcwd
lookup_dcookie=18 eventfd2 epoll_create1 epoll_ctl epoll_pwait dup dup3 fcntl inotify_init1
inotify_add_watch=27 inotify_rm_watch ioctl ioprio_set ioprio_get flock mknodat mkdirat unlinkat
symlinkat=36 linkat renameat umount2 mount pivot_root nfsservctl statfs fstatfs truncate ftruncate
fallocate=47 faccessat chdir fchdir chroot fchmod fchmodat fchownat fchown openat close vhangup
pipe2=59 quotactl getdents64 lseek read write readv writev pread64 pwrite64 preadv pwritev sendfile
pselect6=72 ppoll signalfd4 vmsplice splice tee readlinkat newfstatat fstat sync fsync fdatasync
sync_file_range=84 timerfd_create timerfd_settime timerfd_gettime utimensat acct capget capset
personality=92 exit exit_group waitid set_tid_address unshare futex set_robust_list get_robust_list
nanosleep=101 getitimer setitimer kexec_load init_module delete_module timer_create timer_gettime
timer_getoverrun=109 timer_settime timer_delete clock_settime clock_gettime clock_getres
clock_nanosleep=115 syslog ptrace sched_setparam sched_setscheduler sched_getscheduler
sched_getparam=121 sched_setaffinity sched_getaffinity sched_yield sched_get_priority_max
sched_get_priority_min=126 sched_rr_get_interval restart_syscall kill tkill tgkill sigaltstack
rt_sigsuspend=133 rt_sigaction rt_sigprocmask rt_sigpending rt_sigtimedwait rt_sigqueueinfo
rt_sigreturn=139 setpriority getpriority reboot setregid setgid setreuid setuid setresuid getresuid
setresgid=149 getresgid setfsuid setfsgid times setpgid getpgid getsid setsid getgroups setgroups
uname=160 sethostname setdomainname getrlimit setrlimit getrusage umask prctl getcpu gettimeofday
settimeofday=170 adjtimex getpid getppid getuid geteuid getgid getegid gettid sysinfo mq_open
mq_unlink=181 mq_timedsend mq_timedreceive mq_notify mq_getsetattr msgget msgctl msgrcv msgsnd
semget=190 semctl semtimedop semop shmget shmctl shmat shmdt socket socketpair bind listen accept
connect=203 getsockname getpeername sendto recvfrom setsockopt getsockopt shutdown sendmsg recvmsg
readahead=213 brk munmap mremap add_key request_key keyctl clone execve mmap fadvise64 swapon
swapoff=225 mprotect msync mlock munlock mlockall munlockall mincore madvise remap_file_pages mbind
get_mempolicy=236 set_mempolicy migrate_pages move_pages rt_tgsigqueueinfo perf_event_open accept4
recvmmsg=243 wait4=260 prlimit64 fanotify_init fanotify_mark name_to_handle_at open_by_handle_at
clock_adjtime=266 syncfs setns sendmmsg process_vm_readv process_vm_writev kcmp finit_module
sched_setattr=274 sched_getattr renameat2 seccomp getrandom memfd_create bpf execveat userfaultfd
membarrier=283 mlock2 copy_file_range preadv2 pwritev2 pkey_mprotect pkey_alloc pkey_free statx
io_pgetevents=292 rseq kexec_file_load pidfd_send_signal=424 io_uring_setup io_uring_enter
io_uring_register=427 open_tree move_mount fsopen fsconfig fsmount fspick pidfd_open clone3
close_range=436 openat2 pidfd_getfd faccessat2 process_madvise epoll_pwait2 mount_setattr
quotactl_fd=443 landlock_create_ruleset landlock_add_rule landlock_restrict_self memfd_secret
process_mrelease=448 futex_waitv set_mempolicy_home_node cachestat fchmodat2 map_shadow_stack
futex_wake=454 futex_wait futex_requeue statmount listmount lsm_get_self_attr lsm_set_self_attr
lsm_list_modules=461 mseal setxattrat getxattrat listxattrat removexattrat open_tree_attr
file_getattr=468 file_setattr listns rseq_slice_yield)";

// By the names of the kernel's functions, which for the stat family are not those of the calls.
constexpr std::string_view kReplacedCalls = R"(
access=faccessat alarm=setitimer chmod=fchmodat chown=fchownat creat=openat dup2=dup3
epoll_create=epoll_create1 epoll_wait=epoll_pwait eventfd=eventfd2 fork=clone futimesat=utimensat
getdents=getdents64 getpgrp=getpgid inotify_init=inotify_init1 lchown=fchownat link=linkat
llseek=lseek lstat=newfstatat lstat64=newfstatat mkdir=mkdirat mknod=mknodat mmap2=mmap
mmap_pgoff=mmap newlstat=newfstatat newstat=newfstatat nice=setpriority open=openat pause=ppoll
pipe=pipe2 poll=ppoll readlink=readlinkat recv=recvfrom rename=renameat rmdir=unlinkat
select=pselect6 send=sendto sigaction=rt_sigaction signalfd=signalfd4 sigprocmask=rt_sigprocmask
stat=newfstatat stat64=newfstatat symlink=symlinkat unlink=unlinkat utime=utimensat utimes=utimensat
vfork=clone waitpid=wait4)";

Passing pass(Allocator& allocator, Shape shape, Floats /*floats*/) {
  constexpr uint32_t kFloatRegisters = 8;
  Passing passing;
  if (shape.floats > 0) {
    // Once one has gone to the stack, the rest do.
    allocator.used_floats += shape.floats;
    if (allocator.used_floats > kFloatRegisters)
      allocator.take_stack(shape.size, shape.alignment >= 16, passing);
    return passing;
  }
  if (shape.is_composite && shape.size > 16) {
    passing.by_reference = true;
    shape = {.size = 8, .alignment = 8};
  }
  const bool double_aligned = shape.alignment >= 16;
  if (double_aligned && shape.size > 8) allocator.skip_to_even_register();
  if (shape.size <= allocator.register_bytes_left()) {
    allocator.take_registers(shape.size, passing);
  } else {
    allocator.close_registers();
    allocator.take_stack(shape.size, double_aligned, passing);
  }
  return passing;
}

ResultPlace place_result(const Shape& result, Floats /*floats*/) {
  if (result.floats > 0) return ResultPlace::FloatRegisters;
  return result.is_composite && result.size > 16 ? ResultPlace::Memory : ResultPlace::Registers;
}

std::optional<uint32_t> register_named(std::string_view name) {
  return name == "sp" ? kCpu.registers.sp : numbered_register(name, "xw", kCpu.registers.sp);
}

}  // namespace

extern constexpr HostTraits kHostTraits{
    .machine = "aarch64",
    .compat_machine = "armv8l",
    .config_option = "CONFIG_ARM64",
    .default_string_size = 512,
    .elf_flags = 0,
    .has_old_abi = [](uint32_t) { return false; },
    .floats = [](uint32_t) { return Floats::Hard; },
    .relocations = kRelocations,
    .unwind_segment = PT_NULL,
    .code_kinds = kCodeKinds,
    .multiarch_folders = kMultiarchFolders,
    .c_libraries = kCLibraries,
    .convention = {pass, place_result, false},
    .has_frame_base_bug = false,
    .register_named = register_named,
    .zero_registers = kZeroRegisters,
    .system_call_numbers = kSystemCallNumbers,
    .replaced_calls = kReplacedCalls,
    .entry_code = {kOutermost, kOnceOutermost, kInterrupts},
    .agents = kAgents,
    .standalone_agent = [](const BoardClues&) { return "arm64"; },
    .emulation = {.program = "qemu-system-aarch64",
                  .magic_offset = 0x38,
                  .magic = "ARM\x64",
                  .image_paths = "arch/arm64/boot/Image or Image.gz",
                  .takes_gzip = true,
                  .virt_options = "",
                  // Linux turns a tracepoint on while other CPUs run. If one of them has a thread
                  // of its own, QEMU can keep its translation of the old code.
                  .needs_one_thread = true}};

}  // namespace boardtap::arch::arm64
