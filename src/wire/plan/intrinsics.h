// The operations that the library is built on. Only library files can call them.
#pragma once

#include <cstdint>
#include <string_view>

namespace boardtap::wire {

enum class Purity : uint8_t {
  Pure,     // Depends on its arguments alone, and cannot fail.
  Startup,  // Fixed for the run, and known to the agent.
  Site,     // Fixed for the probe site.
  Context,  // Fixed for one hit of a probe.
  Probe,    // Reads registers or memory. It has an IR operation of its own.
  Lowered,  // The compiler answers it, so it is in no IR.
  State,    // Reads state of the VM or the host, or can fail. A call whose value is unused can go.
  Effect,   // Changes something.
};

// X(enumerator, name in the library, result and parameters as l(ong), s(tring) or v(oid), purity)
#define BOARDTAP_INTRINSICS(X)                        \
  X(Exit, "__exit", "v", Effect)                      \
  X(Abort, "__abort", "v", Effect)                    \
  X(Error, "__error", "vs", Effect)                   \
  X(Warn, "__warn", "vs", Effect)                     \
  X(Target, "__target", "l", Startup)                 \
  X(AgentPid, "__agent_pid", "l", Startup)            \
  X(BootTime, "__boot_time", "l", Startup)            \
  X(ProbePoint, "__probe_point", "s", Site)           \
  X(ProbeName, "__probe_name", "s", Site)             \
  X(ProbeFunction, "__probe_function", "s", Site)     \
  X(AtEntry, "__at_entry", "l", Site)                 \
  X(AtReturn, "__at_return", "l", Site)               \
  X(AtProfile, "__at_profile", "l", Site)             \
  X(AtUser, "__at_user", "l", Site)                   \
  X(NamedProcess, "__named_process", "s", Lowered)    \
  X(InKernel, "__in_kernel", "l", Lowered)            \
  X(ResultForm, "__result_form", "l", Lowered)        \
  X(AtCall, "__at_call", "l", Site)                   \
  X(Pid, "__pid", "l", Context)                       \
  X(Tid, "__tid", "l", Context)                       \
  X(Uid, "__uid", "l", Context)                       \
  X(Gid, "__gid", "l", Context)                       \
  X(Cpu, "__cpu", "l", Context)                       \
  X(Execname, "__execname", "s", Context)             \
  X(Now, "__now", "l", Context)                       \
  X(Register, "__register", "ll", Probe)              \
  X(CurrentTask, "__current_task", "l", Probe)        \
  X(KernelNumber, "__kernel_number", "llll", Probe)   \
  X(UserNumber, "__user_number", "llll", Probe)       \
  X(KernelString, "__kernel_string", "sll", Probe)    \
  X(UserString, "__user_string", "sll", Probe)        \
  X(Refuse, "__refuse", "vss", Lowered)               \
  X(LongestString, "__longest", "l", Lowered)         \
  X(ZoneOffset, "__zone_offset", "l", Lowered)        \
  X(ZoneName, "__zone_name", "s", Lowered)            \
  X(Anchor, "__anchor", "ll", State)                  \
  X(Symbol, "__symbol", "sll", State)                 \
  X(UserSymbol, "__user_symbol", "slll", State)       \
  X(KeepAddress, "__keep_address", "sll", State)      \
  X(KeptSymbol, "__kept_symbol", "slsl", State)       \
  X(IsProgram, "__is_program", "llss", State)         \
  X(TargetThread, "__target_thread", "ll", State)     \
  X(Stack, "__stack", "s", Context)                   \
  X(StackFrame, "__stack_frame", "ll", State)         \
  X(UserFrame, "__user_frame", "lllllllll", State)    \
  X(ProcessName, "__process_name", "sl", State)       \
  X(System, "__system", "vs", Effect)                 \
  X(SwitchFile, "__switch_file", "v", Effect)         \
  X(FileText, "__file_text", "s", State)              \
  X(SetFileText, "__set_file_text", "vsl", Effect)    \
  X(SaveRecording, "__save_recording", "v", Effect)   \
  X(TickRate, "__tick_rate", "l", State)              \
  X(PageSize, "__page_size", "l", State)              \
  X(Strlen, "__strlen", "ls", Pure)                   \
  X(Substr, "__substr", "ssll", Pure)                 \
  X(Strpos, "__strpos", "lss", Pure)                  \
  X(CharAt, "__char_at", "lsl", Pure)                 \
  X(Strtol, "__strtol", "lsl", Pure)                  \
  X(Replace, "__replace", "ssss", Pure)               \
  X(Escape, "__escape", "ssll", Pure)                 \
  X(ErrnoName, "__errno_name", "sl", Pure)            \
  X(CallName, "__call_name", "sl", Pure)              \
  X(CallNumber, "__call_number", "ls", Pure)          \
  X(CallText, "__call_text", "slllllllllsssss", Pure) \
  X(Tokenize, "__tokenize", "sss", Effect)            \
  X(Matched, "__matched", "sl", State)                \
  X(MatchGroups, "__match_groups", "l", State)        \
  X(Random, "__random", "ll", Effect)

// Abort is an Exit that also ends the handler at once, which is no error and cannot be caught.
// Now is CLOCK_MONOTONIC in nanoseconds, and BootTime + Now is the time of day.
// The Number reads take an address, then literals for the size in bytes and whether it is signed.
// The String reads take an address and the most characters to read.
// Substr takes a string, a start and a length. Strpos gives -1 for no match, and CharAt gives 0
// outside the string. Escape takes a string, the longest result (0 for the limit) and whether to
// quote it. ErrnoName gives "" for a number that has no name. Random(n) is in [0, n), or 0.
//
// The VM makes kernel reads only for handlers that have no probe to read at: begin, end and timers.
// Refuse is a compile error, with a message and a note. Anchor takes an index in Plan::anchors.
// Symbol takes an address and a SymbolTopic. Stack is the bytes of a wire::StackCopy, and is only
// for StackFrame(n): the address in frame n, 0 where frames are missing, and -1 after the last.
// UserFrame is StackFrame for the thread's program. After n it takes the hit's thread and time,
// then the pc, sp, lr, r11 and r7 to start from, or zeros for those with which it entered the
// kernel.
// FileText is a procfs probe's $value. SetFileText replaces it, or with 1 adds to it.
//
// AtUser is Site::user_word_size(). UserSymbol takes a process, an address in it and a SymbolTopic.
// KeepAddress gives such an address as a word of a backtrace, and remembers whose code it is.
// KeptSymbol is UserSymbol for such a word. ResultForm is the probed function's probes::ResultForm.
// NamedProcess is the argument of process(...).begin and its kin: a path on the board, or a pid.
// IsProgram takes a process, the name that it gave to execve or "" to look, and such a path.
// TargetThread(n) is a thread that the target or a descendant had at the start, with its creator's
// process in the upper half. It is 0 after the last.
//
// AtCall is 1 in a probe of system calls. CallName takes a key of Plan::calls, and CallNumber gives
// one, or -1. CallText takes a key, an argument's number or -1 for all, and a wire::CallValues.
//
// Tokenize remembers the rest of its string, and Matched and MatchGroups read what the latest `=~`
// found. Both memories are shared by a handler and the functions it calls, and are emptied before
// each run of a handler. So a Match must stay, in order, even where its own value is unused.

enum class Intrinsic : uint8_t {
#define BOARDTAP_ENUMERATOR(id, name, signature, purity) id,
  BOARDTAP_INTRINSICS(BOARDTAP_ENUMERATOR)
#undef BOARDTAP_ENUMERATOR
};

struct IntrinsicInfo {
  Intrinsic id;
  std::string_view name;
  std::string_view signature;
  Purity purity;
};

inline constexpr IntrinsicInfo kIntrinsics[] = {
#define BOARDTAP_ROW(id, name, signature, purity) {Intrinsic::id, name, signature, Purity::purity},
    BOARDTAP_INTRINSICS(BOARDTAP_ROW)
#undef BOARDTAP_ROW
};

constexpr const IntrinsicInfo& info(Intrinsic id) { return kIntrinsics[static_cast<uint8_t>(id)]; }

}  // namespace boardtap::wire
