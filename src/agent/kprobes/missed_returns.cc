#include "agent/kprobes/missed_returns.h"

#include <algorithm>
#include <utility>

#include "agent/kernel/facts.h"
#include "agent/kernel/symbols.h"
#include "arch/native.h"
#include "base/parse.h"

namespace boardtap::agent {

MissedReturns::MissedReturns(const linux::Tracefs& tracefs, std::string prefix)
    : tracefs_(tracefs), prefix_(std::move(prefix)), instance_(tracefs, "returns") {}

MissedReturns::~MissedReturns() {
  instance_.remove();
  for (const auto& each : watch_at_)
    (void)tracefs_.append("kprobe_events", "-:" + each.second.event);
}

Status MissedReturns::create(int64_t trampoline) {
  constexpr uint64_t kBufferSize = 16 << 10;
  const Result<uint64_t> text = kernel_text_address();
  BOARDTAP_TRY(text);
  // Bit 0 marks Thumb code.
  const uint64_t address = (*text + trampoline) | 1;
  filter_ = "link != " + hexadecimal(address) + " && link != " + hexadecimal(address - 1);
  BOARDTAP_TRY(undo_.arm({{UndoStep::Action::RemoveFolder, instance_.folder()}}));
  BOARDTAP_TRY(instance_.create(gather_facts().cpus, kBufferSize));
  return instance_.record(true);
}

// At one address, the kprobe that was defined last runs first.
Status MissedReturns::watch(const std::string& place) {
  if (watch_at_.contains(place)) return ok();
  const std::string event = prefix_ + std::to_string(watch_at_.size());
  const std::string link = arch::ftrace_register(arch::kNative, arch::kNative.registers.lr) + ":u" +
                           std::to_string(8 * sizeof(void*));
  BOARDTAP_TRY(tracefs_.append("kprobe_events", "p:" + event + " " + place + " link=" + link));
  Watch& added = watch_at_[place] = {event};
  const Result<linux::EventFormat> format = instance_.format(event);
  BOARDTAP_TRY(format);
  added.id = format->id;
  return instance_.enable(event, filter_);
}

void MissedReturns::unwatch(const std::string& place) {
  (void)instance_.set_event(watch_at_[place].event, "enable", "0");
}

Result<std::map<std::string, uint64_t>> MissedReturns::counts() {
  BOARDTAP_TRY(instance_.record(false));
  std::map<uint32_t, uint64_t> recorded;  // By event.
  BOARDTAP_TRY(instance_.drain([&](const linux::TraceRecord& each) { recorded[each.event()]++; }));
  const Result<uint64_t> overwritten = instance_.overruns();
  BOARDTAP_TRY(overwritten);
  BOARDTAP_TRY(instance_.record(true));

  const std::optional<uint64_t> before = std::exchange(overwritten_, *overwritten);
  if (!before) recorded.clear();
  // The total is exact. Where records were overwritten, the worst place is given their number.
  const auto worst =
      std::ranges::max_element(recorded, {}, [](const auto& each) { return each.second; });
  if (before && worst != recorded.end()) worst->second += *overwritten - *before;
  std::map<std::string, uint64_t> missed;
  for (auto& [place, watch] : watch_at_) missed[place] = watch.missed += recorded[watch.id];
  return missed;
}

}  // namespace boardtap::agent
