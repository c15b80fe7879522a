#include "wire/plan/site.h"

#include "wire/protocol/codec.h"

namespace boardtap::wire {

Trigger Site::trigger() const {
  if (kprobe()) return is_return() ? Trigger::KernelReturn : Trigger::KernelEntry;
  if (user()) return is_return() ? Trigger::UserReturn : Trigger::UserEntry;
  if (const auto* on = as<Tracepoint>()) return on->is_raw ? Trigger::Tracepoint : Trigger::Event;
  if (as<Profile>()) return Trigger::Profile;
  if (as<Timer>()) return Trigger::Timer;
  if (as<ProcfsFile>()) return Trigger::ProcfsFile;
  if (as<StandardInput>()) return Trigger::StandardInput;
  static_assert(std::variant_size_v<decltype(kind)> == 8, "each kind needs a trigger");
  const Lifetime::Phase phase = as<Lifetime>()->phase;
  return phase == Lifetime::Phase::Begin ? Trigger::Begin
         : phase == Lifetime::Phase::End ? Trigger::End
                                         : Trigger::Error;
}

std::string_view Site::tracepoint() const {
  if (kprobe()) return kprobe()->tracepoint;
  return as<Tracepoint>() ? as<Tracepoint>()->name : std::string_view();
}

uint32_t Site::user_word_size() const { return user() ? arch::traits(user()->cpu).word_size : 0; }

std::string Site::probe_key() const {
  Encoder key;
  const auto put = [&](const auto&... parts) { (key.put(parts), ...); };
  put(trigger());
  // A kprobe is one probe, whichever tracepoint it stands in for.
  if (const Kprobe* at = kprobe()) put(at->anchor, at->offset);
  if (const auto* on = as<Tracepoint>()) put(on->name);
  if (const auto* every = as<Profile>()) put(every->period_ns);
  if (const UserProbe* at = user()) {
    put(at->path, at->offset, at->pid, at->program, at->semaphore_offset, at->exits,
        at->selector_register);
  }
  return key.take();
}

bool Site::is_well_formed() const {
  if (is_stub_trigger && !kprobe() && !uses(Mechanism::Uprobe)) return false;
  if (kprobe()) return kprobe()->position <= Position::Return;
  if (user()) {
    return user()->position <= Position::Return && user()->mechanism <= Mechanism::UprobeStub &&
           arch::architecture(user()->cpu) != nullptr;
  }
  return !as<Lifetime>() || as<Lifetime>()->phase <= Lifetime::Phase::Error;
}

}  // namespace boardtap::wire
