#include "client/silence.h"

#include <algorithm>
#include <utility>

namespace boardtap::client {
namespace {

constexpr int64_t kPingsInLimit = 6;

}  // namespace

// After the ping the waits are short, so that a leap of the clock adds little.
int64_t Silence::next_wait() const {
  const int64_t to_ping = limit_ / kPingsInLimit - length_;
  return to_ping > 0 ? to_ping : std::min(kSecond, limit_ / kPingsInLimit);
}

void Silence::add(int64_t waited) { length_ += std::min(waited, next_wait()); }

bool Silence::take_ping() {
  return length_ >= limit_ / kPingsInLimit && !std::exchange(has_pinged_, true);
}

void Activity::note(const wire::ToAgent& message) {
  if (const auto* question = std::get_if<wire::AskFacts>(&message)) {
    text_ = question->features ? "trying the kernel's features" : "starting";
  } else if (const auto* chunk = std::get_if<wire::PushChunk>(&message)) {
    text_ = "storing " + chunk->name;
  } else if (std::holds_alternative<wire::Start>(message)) {
    text_ = "loading the probes or running the begin probes";
  } else if (std::holds_alternative<wire::Clean>(message)) {
    text_ = "removing what runs have left";
  }
}

void Activity::note(const wire::ToHost& message) {
  if (std::holds_alternative<wire::Live>(message)) text_ = "tracing";
  if (std::holds_alternative<wire::Ending>(message)) text_ = "ending the run";
  if (const auto* progress = std::get_if<wire::Progress>(&message)) {
    text_ = (progress->removing ? "removing probes (" : "attaching probes (") +
            std::to_string(progress->done) + " of " + std::to_string(progress->total) + ")";
  }
}

Error no_answer(const std::string& who, const std::string& activity, const Silence& silence) {
  return {who + " stopped answering while " + activity,
          "nothing came for " + std::to_string(silence.limit() / kSecond) +
              " s: it is stopped, stuck or starved of CPU time, or the board has hung\n"
              "BOARDTAP_LINK_TIMEOUT=SECONDS sets this timeout to twice SECONDS"};
}

}  // namespace boardtap::client
