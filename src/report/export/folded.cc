// Folded stacks: "process;outermost;innermost COUNT" on each line.
#include <algorithm>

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

}  // namespace

void write_folded(const Source& source, Destination& destination) {
  const Profile profile(source, false);
  const Measure& measure = profile.measures.front();
  if (profile.measures.size() > 1) {
    source.gaps.add({"folded stacks have one number each, so the time off the CPU is left out",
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
    // The PMU's samples, like waits, are of unequal weights.
    const bool is_weighted = measure.is_off_cpu || !measure.is_time;
    stacks[std::move(text)] += is_weighted ? tally.cost.weight : tally.cost.samples;
  }
  Output out = destination.file();
  for (const auto& [text, count] : stacks) {
    append_number(out.bytes.append(text).append(" "), count);
    out.bytes += '\n';
    out.drain();
  }
  out.flush();
}

}  // namespace boardtap::report
