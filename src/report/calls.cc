#include "report/calls.h"

#include "arch/host/cpu.h"

namespace boardtap::report {

Calls::Calls(const Trace& trace)
    : word_size_(trace.description().word_size), roles_(trace.types().size()) {
  for (const EventType& type : trace.types()) {
    const bool is_raw = type.system == "raw_syscalls";
    const bool is_entry = type.name.starts_with("sys_enter");
    if (!is_raw && type.system != "syscalls") continue;
    if (!is_entry && (!type.name.starts_with("sys_exit") || type.field("ret") == nullptr)) continue;
    Role& role = roles_[type.index];
    role.number = type.field(is_raw ? "id" : "__syscall_nr");
    if (role.number == nullptr) role.number = type.field("nr");  // Before Linux 4.6.
    if (!is_entry) role.result = type.field("ret");
    const size_t prefix = std::string_view(is_entry ? "sys_enter_" : "sys_exit_").size();
    if (!is_raw && type.name.size() > prefix)
      role.name = std::string_view(type.name).substr(prefix);
    if (is_entry) (is_raw ? has_raw_ : has_own_) = true;
  }
  const arch::Cpu cpu = arch::cpu_of_kernel(trace.description().machine, word_size_);
  for (const auto& call : arch::system_calls(cpu)) by_key_[call.key] = &call;
}

void Calls::identify(const Event& event) {
  const uint32_t word_size = event.thread != nullptr ? event.thread->word_size : 0;
  // Only a 64-bit kernel has programs of two word sizes.
  const bool is_unknown = word_size == 0 && word_size_ == sizeof(uint64_t);
  call_.is_compat = word_size != 0 && word_size < word_size_;
  if (is_unknown || call_.number >= wire::kCompatCall || call_.number < 0) return;
  const auto found = by_key_.find(call_.number + (call_.is_compat ? wire::kCompatCall : 0));
  if (found == by_key_.end()) return;
  call_.known = found->second;
  call_.name = call_.known->name;
}

const Call& Calls::step(const Event& event, const Role& role) {
  call_ = {role.result == nullptr, role.name.empty(), false, role.number->number(event.record),
           role.name};
  Call& entry = entries_[uint64_t{event.tid} << 1 | (call_.is_raw ? 1 : 0)];
  // At the return of execve or sigreturn the number is lost, and the ABI may be another.
  const bool is_pair =
      !call_.is_entry && entry.entered &&
      (entry.number == call_.number || (entry.known != nullptr && entry.known->replaces_registers));
  if (is_pair) {
    call_ = entry;
    call_.is_entry = false;
  } else if (call_.is_raw) {
    identify(event);
  }
  if (call_.is_entry) {
    entry = call_;
    entry.entered = event.time;
  } else {
    entry.entered.reset();
    call_.result = Integer{call_.is_compat ? 4U : 8U, true}.wrap(role.result->number(event.record));
  }
  return call_;
}

}  // namespace boardtap::report
