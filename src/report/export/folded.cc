// Folded stacks: "process;outermost;innermost COUNT" on each line.
#include <algorithm>

#include "base/clock.h"
#include "report/profile/profile.h"
#include "report/text.h"

namespace boardtap::report {
namespace {

// The format has no way to quote.
std::string as_frame(std::string_view name) {
  std::string text = name.empty() ? "?" : printable(name);
  std::ranges::replace(text, ';', ':');
  return text;
}

// What a sample of the timer weighs, unless it stands for an idle CPU's pause.
uint64_t timer_period(const Profile& profile) {
  if (const uint32_t rate = profile.sampling().frequency) return kSecond / rate;
  std::map<uint64_t, uint64_t> counts{{1, 0}};
  profile.each_sample([&](const recording::Sample& sample) {
    if (!sample.is_off_cpu) ++counts[sample.weight];
  });
  return std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })->first;
}

}  // namespace

void write_folded(const Source& source, Destination& destination) {
  const Profile profile(source, false);
  const Measure& measure = profile.measures.front();
  if (profile.measures.size() > 1) {
    source.gaps.add({"folded stacks have only one count each, so off-CPU time is left out",
                     {"export that with --off-cpu"}});
  }
  std::vector<std::string> names;
  names.reserve(profile.functions.size());
  for (const Function& each : profile.functions) names.push_back(as_frame(profile.label(each)));

  std::map<std::string, uint64_t> stacks;
  std::vector<uint32_t> lines;
  for (const Tally& tally : measure.tallies) {
    std::string text = as_frame(profile.tasks()[tally.task].process_name);
    profile.lines_of(tally.stack, lines);
    for (size_t at = lines.size(); at-- > 0;) {
      text.append(";").append(names[profile.lines[lines[at]].function]);
    }
    stacks[std::move(text)] += tally.cost.weight;
  }
  const bool is_timer = measure.is_time && !measure.is_off_cpu;
  const uint64_t unit = is_timer ? std::max<uint64_t>(timer_period(profile), 1) : 1;
  Output out = destination.file();
  for (const auto& [text, weight] : stacks) {
    const uint64_t count = std::max<uint64_t>((weight + unit / 2) / unit, 1);
    append_number(out.bytes.append(text).append(" "), count);
    out.bytes += '\n';
    out.drain();
  }
  out.flush();
}

}  // namespace boardtap::report
