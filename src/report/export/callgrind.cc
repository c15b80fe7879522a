// Callgrind's format, as the Valgrind manual specifies it.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "report/profile/profile.h"
#include "report/text.h"

namespace boardtap::report {
namespace {

using Amounts = std::array<Cost, 2>;  // For each measure.

// A function, or after the last of those, a process.
struct Caller {
  std::string object;
  std::string name;
  uint32_t file = 0;
  uint32_t line = 0;
  // By file and line, and then by the callee, which is kNone for the caller's own cost.
  std::map<std::tuple<uint32_t, uint32_t, uint32_t>, Amounts> costs;
};

// A name is written once, with a number that then stands for it.
using Names = std::map<std::string, size_t>;
std::string numbered(Names& names, const std::string& name) {
  const auto [entry, is_new] = names.try_emplace(name, names.size() + 1);
  if (!is_new) return fmt::format("({})", entry->second);
  return fmt::format("({}) {}", entry->second, name.empty() ? "???" : printable(name));
}

// Readers take a function's total from the calls to it. So every stack hangs from its process, and
// under recursion only the outermost call counts.
std::vector<Caller> gather(const Profile& profile) {
  std::vector<Caller> callers;
  callers.reserve(profile.functions.size());
  for (const Function& function : profile.functions) {
    callers.push_back({std::string(profile.image_name(function)),
                       profile.label(function) + (function.is_inlined ? " (inlined)" : ""),
                       function.file, function.line});
  }
  std::map<std::string, uint32_t> processes;
  std::vector<uint32_t> stack;
  std::vector<const Tally*> last_seen(callers.size());
  for (size_t which = 0; which < profile.measures.size(); ++which) {
    for (const Tally& tally : profile.measures[which].tallies) {
      const std::string& process = profile.tasks()[tally.task].process_name;
      const auto [root, is_new] = processes.try_emplace(process, callers.size());
      if (is_new) callers.push_back({"", "process " + process});
      Line from{.function = root->second};
      const auto charge = [&](uint32_t callee) {
        Caller& caller = callers[from.function];
        const uint32_t file = from.line != 0 ? from.file : caller.file;
        caller.costs[{file, from.line, callee}][which] += tally.cost;
      };
      profile.lines_of(tally.stack, stack);
      for (size_t at = stack.size(); at-- > 0;) {
        const Line& to = profile.lines[stack[at]];
        if (std::exchange(last_seen[to.function], &tally) != &tally) charge(to.function);
        from = to;
      }
      charge(kNone);
    }
  }
  return callers;
}

std::string event_name(const Measure& measure) {
  if (measure.is_time) return measure.is_off_cpu ? "OffCpuNs" : "CpuNs";
  std::string name = "Pmu_" + measure.name;
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

}  // namespace

void write_callgrind(const Source& source, Destination& destination) {
  const Profile profile(source, true);
  const std::vector<Caller> callers = gather(profile);
  const auto numbers = [&](const Amounts& amounts) {
    std::string text;
    for (size_t at = 0; at < profile.measures.size(); ++at) {
      text += fmt::format(" {} {}", amounts[at].samples, amounts[at].weight);
    }
    return text;
  };

  Output out = destination.file();
  std::string events;
  Amounts totals;
  out.bytes += fmt::format("# callgrind format\nversion: 1\ncreator: boardtap\ncmd: {}\n",
                           printable(source.trace.description().command_line));
  for (size_t at = 0; at < profile.measures.size(); ++at) {
    const Measure& measure = profile.measures[at];
    out.bytes += fmt::format("desc: Sampled: {}\n", profile.describe(measure));
    events += fmt::format(" {} {}", measure.is_off_cpu ? "Waits" : "Samples", event_name(measure));
    totals[at] = measure.total;
  }
  out.bytes += fmt::format("positions: line\nevents:{}\nsummary:{}\n", events, numbers(totals));

  Names objects;
  Names files;
  const auto file_name = [&](uint32_t file) { return numbered(files, profile.files[file]); };
  // KCachegrind binds a number to a name, a file and an object, so namesakes cannot share one.
  std::vector<bool> is_named(callers.size());
  const auto function = [&](const Caller& each) {
    const size_t index = &each - callers.data();
    const std::string name = is_named[index] ? "" : " " + printable(each.name);
    is_named[index] = true;
    return fmt::format("({}){}", index + 1, name);
  };
  for (const Caller& caller : callers) {
    out.bytes += fmt::format("\nob={}\nfl={}\nfn={}\n", numbered(objects, caller.object),
                             file_name(caller.file), function(caller));
    if (caller.costs.empty()) out.bytes += fmt::format("{} 0\n", caller.line);
    uint32_t current_file = caller.file;
    for (const auto& [key, amounts] : caller.costs) {
      const auto [file, line, called] = key;
      if (std::exchange(current_file, file) != file) {
        out.bytes += fmt::format("fi={}\n", file_name(file));
      }
      if (called != kNone) {
        const Caller& callee = callers[called];
        out.bytes +=
            fmt::format("cob={}\ncfi={}\ncfn={}\ncalls={} {}\n", numbered(objects, callee.object),
                        file_name(callee.file), function(callee),
                        amounts[0].samples + amounts[1].samples, callee.line);
      }
      out.bytes += fmt::format("{}{}\n", line, numbers(amounts));
      out.drain();
    }
  }
  out.bytes += fmt::format("\ntotals:{}\n", numbers(totals));
  out.flush();
}

}  // namespace boardtap::report
