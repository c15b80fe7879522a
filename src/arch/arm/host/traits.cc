// The host's descriptor of 32-bit ARM. Its calling convention is AAPCS, with or without VFP.
#include <capstone/capstone.h>

#include <algorithm>

#include "arch/arm/cpu.h"
#include "arch/arm/decode.h"
#include "arch/host/cpu.h"

// A descriptor that leaves out a field does not compile.
#pragma GCC diagnostic error "-Wmissing-field-initializers"

namespace boardtap::arch::arm {
namespace {

using enum RelocationType::Kind;

constexpr RelocationType kRelocations[] = {{R_ARM_ABS32, Absolute, 4},
                                           {R_ARM_TARGET1, Absolute, 4},
                                           {R_ARM_REL32, PcRelative, 4},
                                           {R_ARM_GLOB_DAT, GotSlot, 4},
                                           {R_ARM_JUMP_SLOT, JumpSlot, 4}};
// ARMv8's mode adds instructions to 32-bit code, and takes others away.
constexpr int kArmModes[] = {CS_MODE_ARM, CS_MODE_ARM | CS_MODE_V8};
constexpr int kThumbModes[] = {CS_MODE_THUMB, CS_MODE_THUMB | CS_MODE_V8};
constexpr CodeKind kCodeKinds[] = {{"$a", &kArmCode, CS_ARCH_ARM, kArmModes},
                                   {"$t", &kThumbCode, CS_ARCH_ARM, kThumbModes}};
constexpr const char* kMultiarchFolders[] = {"arm-linux-gnueabihf", "arm-linux-gnueabi"};
constexpr const char* kCLibraries[] = {"/lib/arm-linux-gnueabihf/libc.so.6",
                                       "/lib/arm-linux-gnueabi/libc.so.6", "/lib/libc.so.6",
                                       "/lib/ld-musl-armhf.so.1", "/lib/ld-musl-arm.so.1"};
constexpr std::string_view kOutermost[] = {"__ret_fast_syscall*", "vector_swi*", "local_restart*",
                                           "slow_work_pending*",  "__irq_usr*",  "__dabt_usr*",
                                           "__pabt_usr*",         "__und_usr*"};
constexpr std::string_view kInterrupts[] = {"__irq_svc", "__dabt_svc", "__und_svc"};
constexpr AgentBuild kAgents[] = {{"armv7", "armv7l", "vfpv[34]"},
                                  {"armv5", "armv[56]*l|armv7l", ""}};

constexpr std::string_view kSystemCallNumbers = R"(
restart_syscall=0 exit fork read write open close creat=8 link unlink execve chdir mknod=14 chmod
lchown=16 lseek=19 getpid mount setuid=23 getuid ptrace=26 pause=29 access=33 nice sync=36 kill
rename=38 mkdir rmdir dup pipe times brk=45 setgid getgid geteuid=49 getegid acct umount2 ioctl=54
fcntl=55 setpgid=57 umask=60 chroot ustat dup2 getppid getpgrp setsid sigaction setreuid=70 setregid
sigsuspend=72 sigpending sethostname setrlimit getrusage=77 gettimeofday settimeofday getgroups
setgroups=81 symlink=83 readlink=85 uselib swapon reboot munmap=91 truncate ftruncate fchmod
fchown@old=95 getpriority setpriority statfs=99 fstatfs syslog=103 setitimer getitimer stat lstat
fstat@old=108 vhangup=111 wait4=114 swapoff sysinfo fsync=118 sigreturn clone setdomainname uname
adjtimex=124 mprotect sigprocmask init_module=128 delete_module quotactl=131 getpgid fchdir bdflush
sysfs=135 personality setfsuid=138 setfsgid _llseek getdents _newselect flock msync readv writev
getsid=147 fdatasync _sysctl mlock munlock mlockall munlockall sched_setparam sched_getparam
sched_setscheduler=156 sched_getscheduler sched_yield sched_get_priority_max sched_get_priority_min
sched_rr_get_interval=161 nanosleep mremap setresuid getresuid poll=168 nfsservctl setresgid
getresgid=171 prctl rt_sigreturn rt_sigaction rt_sigprocmask rt_sigpending rt_sigtimedwait
rt_sigqueueinfo=178 rt_sigsuspend pread64 pwrite64 chown getcwd capget capset sigaltstack sendfile
vfork=190 ugetrlimit mmap2 truncate64 ftruncate64 stat64 lstat64 fstat64 lchown32 getuid32 getgid32
geteuid32=201 getegid32 setreuid32 setregid32 getgroups32 setgroups32 fchown32 setresuid32
getresuid32=209 setresgid32 getresgid32 chown32 setuid32 setgid32 setfsuid32 setfsgid32 getdents64
pivot_root=218 mincore madvise fcntl64 gettid=224 readahead setxattr lsetxattr fsetxattr getxattr
lgetxattr=230 fgetxattr listxattr llistxattr flistxattr removexattr lremovexattr fremovexattr tkill
sendfile64=239 futex sched_setaffinity sched_getaffinity io_setup io_destroy io_getevents io_submit
io_cancel=247 exit_group lookup_dcookie epoll_create epoll_ctl epoll_wait remap_file_pages
set_tid_address=256 timer_create timer_settime timer_gettime timer_getoverrun timer_delete
clock_settime=262 clock_gettime clock_getres clock_nanosleep statfs64 fstatfs64 tgkill utimes
arm_fadvise64_64=270 pciconfig_iobase pciconfig_read pciconfig_write mq_open mq_unlink mq_timedsend
mq_timedreceive=277 mq_notify mq_getsetattr waitid socket bind connect listen accept getsockname
getpeername=287 socketpair send sendto recv recvfrom shutdown setsockopt getsockopt sendmsg recvmsg
semop=298 semget semctl msgsnd msgrcv msgget msgctl shmat shmdt shmget shmctl add_key request_key
keyctl=311 semtimedop vserver ioprio_set ioprio_get inotify_init inotify_add_watch inotify_rm_watch
mbind=319 get_mempolicy set_mempolicy openat mkdirat mknodat fchownat futimesat fstatat64 unlinkat
renameat=329 linkat symlinkat readlinkat fchmodat faccessat pselect6 ppoll unshare set_robust_list
get_robust_list=339 splice sync_file_range2 tee vmsplice move_pages getcpu epoll_pwait kexec_load
utimensat=348 signalfd timerfd_create eventfd fallocate timerfd_settime timerfd_gettime signalfd4
eventfd2=356 epoll_create1 dup3 pipe2 inotify_init1 preadv pwritev rt_tgsigqueueinfo perf_event_open
recvmmsg=365 accept4 fanotify_init fanotify_mark prlimit64 name_to_handle_at open_by_handle_at
clock_adjtime=372 syncfs sendmmsg setns process_vm_readv process_vm_writev kcmp finit_module
sched_setattr=380 sched_getattr renameat2 seccomp getrandom memfd_create bpf execveat userfaultfd
membarrier=389 mlock2 copy_file_range preadv2 pwritev2 pkey_mprotect pkey_alloc pkey_free statx rseq
io_pgetevents=399 migrate_pages kexec_file_load clock_gettime64=403 clock_settime64 clock_adjtime64
clock_getres_time64=406 clock_nanosleep_time64 timer_gettime64 timer_settime64 timerfd_gettime64
timerfd_settime64=411 utimensat_time64 pselect6_time64 ppoll_time64 io_pgetevents_time64=416
recvmmsg_time64=417 mq_timedsend_time64 mq_timedreceive_time64 semtimedop_time64
rt_sigtimedwait_time64=421 futex_time64 sched_rr_get_interval_time64 pidfd_send_signal
io_uring_setup=425 io_uring_enter io_uring_register open_tree move_mount fsopen fsconfig fsmount
fspick=433 pidfd_open clone3 close_range openat2 pidfd_getfd faccessat2 process_madvise epoll_pwait2
mount_setattr=442 quotactl_fd landlock_create_ruleset landlock_add_rule landlock_restrict_self
process_mrelease=448 futex_waitv set_mempolicy_home_node cachestat fchmodat2 map_shadow_stack
futex_wake=454 futex_wait futex_requeue statmount listmount lsm_get_self_attr lsm_set_self_attr
lsm_list_modules=461 mseal setxattrat getxattrat listxattrat removexattrat open_tree_attr
file_getattr=468 file_setattr listns rseq_slice_yield breakpoint=0xf0001 cacheflush usr26 usr32
set_tls=0xf0005 get_tls)";

// A later float fills a gap that a double has left, until one has gone to the stack.
bool take_vfp_registers(uint32_t& taken, const Shape& shape) {
  constexpr uint64_t kSingles = 16;
  const uint64_t singles = std::clamp<uint64_t>(shape.size / 4, 1, kSingles);
  for (uint64_t first = 0; first + singles <= kSingles; first += shape.alignment >= 8 ? 2 : 1) {
    const uint32_t wanted = ((1U << singles) - 1) << first;
    if ((taken & wanted) != 0) continue;
    taken |= wanted;
    return true;
  }
  taken = UINT32_MAX;
  return false;
}

Passing pass(Allocator& allocator, Shape shape, Floats floats) {
  Passing passing;
  const bool double_aligned = shape.alignment >= 8;
  if (floats == Floats::Hard && shape.floats > 0) {
    if (!take_vfp_registers(allocator.used_floats, shape))
      allocator.take_stack(shape.size, double_aligned, passing);
    return passing;
  }
  if (double_aligned) allocator.skip_to_even_register();
  if (allocator.next_stack != 0 && shape.size > allocator.register_bytes_left()) {
    allocator.close_registers();
  }
  // What does not fit is split between the last registers and the stack.
  const uint64_t in_registers = std::min(shape.size, allocator.register_bytes_left());
  allocator.take_registers(in_registers, passing);
  if (in_registers < shape.size) {
    allocator.take_stack(shape.size - in_registers, double_aligned, passing);
  }
  return passing;
}

ResultPlace place_result(const Shape& result, Floats floats) {
  if (floats == Floats::Hard && result.floats > 0) return ResultPlace::FloatRegisters;
  return result.is_composite && result.size > 4 ? ResultPlace::Memory : ResultPlace::Registers;
}

bool has_old_abi(uint32_t flags) { return EF_ARM_EABI_VERSION(flags) == 0; }

Floats floats(uint32_t flags) {
  return (flags & EF_ARM_ABI_FLOAT_HARD) != 0 ? Floats::Hard : Floats::Soft;
}

std::optional<uint32_t> register_named(std::string_view name) {
  constexpr std::string_view kFromR9[] = {"sb", "sl", "fp", "ip", "sp", "lr"};
  const auto* found = std::ranges::find(kFromR9, name);
  if (found != std::end(kFromR9)) return 9 + (found - kFromR9);
  return numbered_register(name, "r", kCpu.registers.sp);
}

// The ARMv7 build needs VFPv3.
const char* standalone_agent(const BoardClues& board) {
  bool is_v7 = board.asked == "armhf" || board.asked.starts_with("armv7");
  if (!board.asked.empty() && board.asked != "arm") return is_v7 ? "armv7" : "armv5";
  if (board.cpuinfo) {
    is_v7 =
        board.machine.starts_with("armv7") && board.cpuinfo().find("vfpv3") != std::string::npos;
  } else if (board.has_option) {
    is_v7 = board.has_option("CONFIG_CPU_V7") && board.has_option("CONFIG_VFPv3") &&
            !board.has_option("CONFIG_CPU_V6") && !board.has_option("CONFIG_CPU_V6K");
  } else {
    is_v7 = board.has_symbol("cpu_v7_proc_init") && !board.has_symbol("cpu_v6_proc_init") &&
            board.has_symbol("vfp_save_state");
  }
  return is_v7 ? "armv7" : "armv5";
}

}  // namespace

extern constexpr HostTraits kHostTraits{
    .machine = "",
    .compat_machine = "",
    .config_option = "CONFIG_ARM",
    .default_string_size = 256,
    .elf_flags = EF_ARM_EABI_VER5,
    .has_old_abi = has_old_abi,
    .floats = floats,
    .relocations = kRelocations,
    .unwind_segment = PT_ARM_EXIDX,
    .code_kinds = kCodeKinds,
    .multiarch_folders = kMultiarchFolders,
    .c_libraries = kCLibraries,
    .convention = {pass, place_result, true},
    .has_frame_base_bug = true,
    .register_named = register_named,
    .zero_registers = {},
    .system_call_numbers = kSystemCallNumbers,
    .replaced_calls = {},
    .entry_code = {kOutermost, {}, kInterrupts},
    .agents = kAgents,
    .standalone_agent = standalone_agent,
    .emulation = {.program = "qemu-system-arm",
                  .magic_offset = 0x24,
                  .magic = "\x18\x28\x6f\x01",
                  .image_paths = "arch/arm/boot/zImage",
                  .takes_gzip = false,
                  .virt_options = "ARCH_VIRT, AEABI, ARM_THUMB, VFP, ",
                  // Its kernel stops the other CPUs to patch code, and can hang if they take turns.
                  .needs_one_thread = false}};

}  // namespace boardtap::arch::arm
