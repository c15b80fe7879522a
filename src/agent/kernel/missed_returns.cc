#include "agent/kernel/missed_returns.h"

#include <algorithm>
#include <utility>

#include "agent/facts.h"
#include "agent/kernel/probes.h"
#include "agent/kernel/read_fault.h"

namespace boardtap::agent {
namespace {

constexpr uint64_t kBufferSize = 16 << 10;
constexpr const char* kLinkRegister = sizeof(void*) == 4 ? " link=%lr:u32" : " link=%x30:u64";

}  // namespace

MissedReturns::MissedReturns(const Tracefs& tracefs, std::string prefix)
    : tracefs_(tracefs), prefix_(std::move(prefix)), instance_(tracefs, "returns") {}

MissedReturns::~MissedReturns() {
  instance_.remove();
  for (size_t i = 0; i < event_at_.size(); i++) {
    (void)tracefs_.append("kprobe_events", "-:" + prefix_ + std::to_string(i));
  }
}

Status MissedReturns::create(int64_t trampoline) {
  const Result<uint64_t> text = kernel_text_address();
  BOARDTAP_TRY(text);
  // Bit 0 marks Thumb code.
  const uint64_t address = (*text + trampoline) | 1;
  filter_ = "link != " + hexadecimal(address) + " && link != " + hexadecimal(address - 1);
  BOARDTAP_TRY(undo_.arm({{record::UndoStep::Action::RemoveFolder, instance_.folder()}}));
  BOARDTAP_TRY(instance_.create(gather_facts().cpus, kBufferSize));
  return instance_.record(true);
}

// At one address, the kprobe that was defined last runs first.
Status MissedReturns::watch(const std::string& place) {
  if (event_at_.contains(place)) return ok();
  const std::string event = prefix_ + std::to_string(event_at_.size());
  BOARDTAP_TRY(tracefs_.append("kprobe_events", "p:" + event + " " + place + kLinkRegister));
  uint32_t& id = event_at_[place];
  const Result<capture::EventFormat> format = instance_.format(event);
  BOARDTAP_TRY(format);
  id = format->id;
  BOARDTAP_TRY(instance_.set_event(event, "filter", filter_));
  return instance_.enable(event);
}

Result<std::map<std::string, uint64_t>> MissedReturns::counts() {
  BOARDTAP_TRY(instance_.record(false));
  for (capture::Stream& stream : instance_.streams()) {
    do {
      BOARDTAP_TRY(stream.advance());
      if (stream.front() != nullptr) recorded_[stream.front()->event()]++;
    } while (stream.front() != nullptr);
  }
  const Result<uint64_t> overwritten = instance_.overruns();
  BOARDTAP_TRY(overwritten);
  BOARDTAP_TRY(instance_.record(true));

  std::map<std::string, uint64_t> missed;
  for (const auto& [place, event] : event_at_) missed[place] = recorded_[event];
  // The total is exact. Where records were overwritten, the worst place is given their number.
  const auto worst =
      std::ranges::max_element(missed, {}, [](const auto& each) { return each.second; });
  if (worst != missed.end()) worst->second += *overwritten;
  return missed;
}

}  // namespace boardtap::agent
