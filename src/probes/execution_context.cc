#include "probes/execution_context.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "arch/host/system_call_table.h"

namespace boardtap::probes {
namespace {

using wire::ExecutionContext;

// The vfs_ functions of Linux 4.4 to 6.12.
constexpr std::string_view kVfsFunctions =
    " caches_init caches_init_early cancel_lock clean_context cleanup_quota_inode"
    " clone_file_prep_inodes clone_file_range cmd_create copy_file_range create create_mount"
    " dedupe_file_range dedupe_file_range_compare dedupe_file_range_one dedupe_get_page"
    " dentry_acceptable dup_fs_context fadvise fallocate fchmod fchown fileattr_get fileattr_set"
    " fstat fstatat fsync fsync_range get_acl get_fsid get_link get_super get_tree getattr"
    " getattr_nosec getxattr getxattr_alloc inode_has_locks ioc_fssetxattr_check"
    " ioc_setflags_prepare iocb_iter_read iocb_iter_write ioctl iter_read iter_write kern_mount"
    " link listxattr llseek lock_file lstat mkdir mknod mkobj open parse_comma_sep"
    " parse_fs_param parse_fs_param_source parse_fs_string parse_monolithic_sep path_lookup"
    " path_parent_lookup read readlink readv remove_acl removexattr rename rmdir set_acl"
    " set_acl_prepare set_acl_prepare_kgid set_acl_prepare_kuid setlease setpos"
    " setup_quota_inode setxattr splice_read stat statfs statx statx_fd statx_path submount"
    " symlink test_lock tmpfile tmpfile_open truncate unlink ustat utimes whiteout write writev"
    " xattr_cmp ";

constexpr std::string_view kProcessTracepoints[] = {
    "task/task_newtask", "task/task_rename", "sched/sched_process_fork", "sched/sched_process_exec",
    "sched/sched_process_exit"};

bool is_vfs_function(std::string_view name) {
  return name.starts_with("vfs_") &&
         kVfsFunctions.find(fmt::format(" {} ", name.substr(4))) != std::string_view::npos;
}

// sys_read, or a function that SYSCALL_DEFINE makes beside it or that does its work. A name such as
// sys_imageblit is no call's.
bool serves_system_call(std::string_view name, symbols::Kernel& kernel) {
  const arch::Cpu cpu = kernel.identity().cpu;
  const char* const wrapper = arch::traits(cpu).system_call.wrapper_prefix;
  const auto take = [&](std::initializer_list<std::string_view> prefixes) {
    const auto* found = std::ranges::find_if(
        prefixes, [&](std::string_view each) { return name.starts_with(each); });
    if (found != prefixes.end()) name.remove_prefix(found->size());
    return found != prefixes.end();
  };
  take({"__se_", "__do_", "do_", *wrapper != '\0' ? wrapper : "__", "__"});
  const char* const compat = take({"compat_"}) ? "compat_" : "";
  if (!take({"sys_", "SyS_"})) return false;
  // The kernel has other names for some calls, such as newuname.
  return std::ranges::count(arch::system_calls(cpu), name, &arch::SystemCall::name) > 0 ||
         std::ranges::any_of(
             std::array{
                 fmt::format("__se_{}sys_{}", compat, name), fmt::format("{}SyS_{}", compat, name),
                 fmt::format("{}{}sys_{}", *wrapper != '\0' ? wrapper : "__do_", compat, name)},
             [&](const std::string& made) { return kernel.symbols().find(made) != nullptr; });
}

}  // namespace

ExecutionContext execution_context(const wire::Site& site, symbols::Kernel& kernel) {
  if (const std::string_view event = site.tracepoint(); !event.empty()) {
    const std::string_view system = event.substr(0, event.find('/'));
    if (system == "syscalls" || system == "raw_syscalls") return ExecutionContext::SystemCall;
    return std::ranges::count(kProcessTracepoints, event) > 0 ? ExecutionContext::Process
                                                              : ExecutionContext::Any;
  }
  const bool is_listed =
      site.kprobe() != nullptr &&
      (is_vfs_function(site.function) || serves_system_call(site.function, kernel)) &&
      &kernel.image_at({site.kprobe()->offset}) == &kernel;
  return is_listed ? ExecutionContext::SystemCall : ExecutionContext::Any;
}

}  // namespace boardtap::probes
