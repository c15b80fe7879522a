#include "report/live/call_selection.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>

#include "arch/host/system_call_table.h"
#include "base/failure.h"
#include "base/near_names.h"
#include "base/parse.h"

namespace boardtap::report {
namespace {

using arch::SystemCall;
using Names = std::set<std::string>;

const std::map<std::string, std::string> kClasses{
    {"%file", ""},
    {"%memory",
     "brk,mmap*,munmap,mremap,*mprotect,*madvise,msync,mincore,mlock*,munlock*,shmat,shmdt"},
    {"%network",
     "socket*,bind,connect,listen,accept*,get*name,send,sendto,send*msg,recv*,shutdown,*sockopt"},
    {"%process", "fork,vfork,clone*,execve*,exit*,wait*,*kill,pidfd_send_signal,rt_*sigqueueinfo"},
    {"%signal", "*kill,pause,sig*,rt_*,pidfd_send_signal"}};

std::vector<std::string> items_of(std::string_view list) {
  std::vector<std::string> items;
  while (!list.empty()) items.emplace_back(take_until(list, ','));
  return items;
}

bool takes_path(const SystemCall& call) {
  using Kind = wire::CallArgument::Kind;
  for (const std::string_view other :
       {"f*xattr", "*_module", "*_key", "mq_*", "memfd_*", "kexec_*"}) {
    if (::fnmatch(other.data(), std::string(call.name).c_str(), 0) == 0) return false;
  }
  return std::ranges::any_of(call.parameters, [](const arch::CallParameter& parameter) {
    return parameter.argument.kind == Kind::String || parameter.argument.kind == Kind::StringOut;
  });
}

bool is_named(const SystemCall& call, const std::string& item) {
  if (item == "%file") return takes_path(call);
  if (const auto found = kClasses.find(item); found != kClasses.end()) {
    return std::ranges::any_of(items_of(found->second),
                               [&](const std::string& each) { return is_named(call, each); });
  }
  return item == "all" || ::fnmatch(item.c_str(), std::string(call.name).c_str(), 0) == 0 ||
         item == call.script_name || (!item.empty() && item == call.older_name);
}

Names named_by(const std::string& item) {
  Names names;
  Names all;
  for (const SystemCall& call : arch::all_system_calls()) {
    (is_named(call, item) ? names : all).emplace(call.name);
  }
  if (!names.empty()) return names;
  for (const auto& each : kClasses) all.insert(each.first);
  std::vector<std::string> notes = did_you_mean(near_names(item, all));
  notes.emplace_back("-e takes names, wildcards, %file, %memory, %network, %process and %signal");
  throw Failure(item.starts_with('%') ? fmt::format("unknown class '{}'", item)
                                      : fmt::format("ARM has no system call '{}'", item),
                notes);
}

}  // namespace

std::vector<std::string> select_calls(const std::vector<std::string>& lists) {
  Names taken;
  Names left_out;
  for (std::string list : lists) {
    if (list.starts_with("trace=")) list.erase(0, sizeof "trace=" - 1);
    if (list.empty()) throw Failure("-e is empty", {"name some calls, as in -e openat,read"});
    // As in strace, a ! at the start is for the whole list.
    const bool is_negated = list.starts_with('!');
    for (const std::string& item : items_of(list)) {
      const bool has_mark = item.starts_with('!');
      (is_negated || has_mark ? left_out : taken).merge(named_by(item.substr(has_mark ? 1 : 0)));
    }
  }
  if (taken.empty()) taken = named_by("all");
  std::vector<std::string> names;
  std::ranges::set_difference(taken, left_out, std::back_inserter(names));
  if (names.empty()) throw Failure("-e leaves out every call that it names");
  return names;
}

}  // namespace boardtap::report
