#include "report/gaps.h"

#include <fmt/core.h>

#include <algorithm>

#include "report/text.h"

namespace boardtap::report {
namespace {

std::string describe_sum(const Loss& loss, bool is_exact, uint64_t times) {
  const std::string often = times > 1 ? fmt::format(", in {} places", times) : "";
  if (!drops_events(loss)) {
    return fmt::format("the times on CPU {} are not exact near {}{}: {}", loss.cpu,
                       seconds(loss.to), often, explain(loss.cause));
  }
  std::string count = loss.count == 1 ? "1 event" : fmt::format("{} events", loss.count);
  if (!is_exact) count = loss.count == 0 ? "an unknown number of events" : "at least " + count;
  return fmt::format("CPU {} lost {} between {} and {}{}: {}", loss.cpu, count, seconds(loss.from),
                     seconds(loss.to), often, explain(loss.cause));
}

}  // namespace

std::string describe(const Loss& loss) { return describe_sum(loss, loss.count != 0, 1); }

Gaps::Gaps(const Trace& trace, const Selection& selection)
    : trace_(trace),
      selection_(selection),
      undecoded_type_(trace.type_named("boardtap:undecoded")) {}

bool Gaps::follow(const Walk& walk) {
  if (const Event* event = walk.event()) {
    ++events_;
    if (event->type == undecoded_type_) ++undecoded_;
    const bool is_selected = selection_.has(walk, *event);
    selected_ += is_selected ? 1 : 0;
    return is_selected;
  }
  const Loss* loss = walk.loss();
  if (loss == nullptr || !selection_.has(*loss)) return false;
  Total& total = totals_[{loss->cpu, loss->cause}];
  const Loss before = total.times++ == 0 ? Loss{loss->from} : total.sum;
  total.sum = *loss;
  total.sum.from = std::min(before.from, loss->from);
  total.sum.count += before.count;
  total.is_exact = total.is_exact && loss->count != 0;
  return true;
}

std::vector<Warning> Gaps::warnings() const {
  std::vector<Warning> all = added_;
  all.reserve(all.size() + totals_.size());
  for (const auto& [key, total] : totals_) {
    all.push_back({describe_sum(total.sum, total.is_exact, total.times),
                   {std::string(remedy(total.sum.cause))}});
  }
  if (undecoded_ != 0) {
    all.push_back({fmt::format("{} of the records cannot be decoded: each has no readable format, "
                               "or is shorter than its format says",
                               undecoded_),
                   {"the event boardtap:undecoded gives their bytes"}});
  }
  if (selected_ == 0 && events_ != 0) {
    all.push_back({fmt::format("none of the {} events passes the filters", events_),
                   {"'boardtap report --summary info' gives the recording's times and events"}});
  }
  for (std::string& problem : trace_.reader().problems()) all.push_back({std::move(problem), {}});
  return all;
}

LossTimes::LossTimes(const Trace& trace) {
  recording::Items items = trace.reader().items();
  while (const recording::Item* item = items.next()) {
    const Loss* loss = std::get_if<Loss>(item);
    if (loss == nullptr || !drops_events(*loss)) continue;
    uint64_t from = std::min(loss->from, loss->to);
    for (; !spans_.empty() && spans_.back().second >= from; spans_.pop_back()) {
      from = std::min(from, spans_.back().first);
    }
    spans_.emplace_back(from, loss->to);
  }
}

bool LossTimes::overlap(uint64_t from, uint64_t to) const {
  const auto next = std::partition_point(spans_.begin(), spans_.end(),
                                         [&](const auto& span) { return span.second <= from; });
  return next != spans_.end() && next->first < to;
}

}  // namespace boardtap::report
