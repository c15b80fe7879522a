// One self-contained page: page.html, with the profile as JSON and page.js to draw it.
#include <fmt/core.h>

#include "report/profile/call_tree.h"
#include "report/text.h"

namespace boardtap::report {
namespace {

constexpr std::string_view kPage =
#include "profile/page.html.inc"
    ;
constexpr std::string_view kScript =
#include "profile/page.js.inc"
    ;

std::string quote(std::string_view text) { return json_string(printable(text)); }

template <class Items, class Show>
std::string list(const Items& items, Show show) {
  std::string json = "[";
  for (const auto& item : items) json.append(json.size() == 1 ? "" : ",").append(show(item));
  return json + "]";
}

std::string as_json(const Profile& profile, const Source& source) {
  CallTree tree;
  std::vector<uint32_t> stack;
  std::map<std::pair<uint32_t, std::string>, size_t> numbers;
  std::vector<const recording::Task*> processes;
  const std::string measures = list(profile.measures, [&](const Measure& measure) {
    std::map<std::pair<size_t, uint32_t>, Cost> costs;  // By process and node.
    for (const Tally& tally : measure.tallies) {
      const recording::Task& task = profile.tasks()[tally.task];
      const auto [entry, is_new] =
          numbers.try_emplace({task.pid, task.process_name}, numbers.size());
      if (is_new) processes.push_back(&task);
      profile.lines_of(tally.stack, stack);
      uint32_t node = kNone;
      for (size_t at = stack.size(); at-- > 0;)
        node = tree.child(node, profile.lines[stack[at]].function);
      costs[{entry->second, node}] += tally.cost;
    }
    return fmt::format(R"({{"offCpu":{},"summary":{},"stacks":{}}})", measure.is_off_cpu,
                       quote(profile.describe(measure)), list(costs, [](const auto& each) {
                         return fmt::format("{},{},{},{}", each.first.first, each.first.second,
                                            each.second.samples, each.second.weight);
                       }));
  });
  const recording::Description& about = source.trace.description();
  return fmt::format(
      R"({{"command":{},"board":{},"measures":{},"processes":{},"nodes":{},"functions":{},"warnings":{}}})",
      quote(about.command_line),
      quote(fmt::format("{}, {}, Linux {}", about.hostname, about.machine, about.release)),
      measures,
      list(processes,
           [](const recording::Task* task) {
             return fmt::format(R"({{"pid":{},"name":{}}})", task->pid, quote(task->process_name));
           }),
      list(tree.nodes,
           [](const CallTree::Node& node) {
             return fmt::format("{},{}", static_cast<int32_t>(node.parent), node.function);
           }),
      list(profile.functions,
           [&](const Function& each) {
             const bool is_cut = each.image == kNone;
             const char* kind = is_cut || each.name == kUnknownName      ? "unknown"
                                : profile.images[each.image].is_kernel() ? "kernel"
                                                                         : "user";
             return fmt::format(R"({{"name":{},"brief":{},"image":{},"kind":"{}","inlined":{}}})",
                                quote(profile.label(each)), quote(brief(profile.label(each), 24)),
                                quote(profile.image_name(each)), kind, each.is_inlined);
           }),
      list(source.gaps.warnings(), [](const Warning& warning) {
        return fmt::format(R"({{"message":{},"notes":{}}})", quote(warning.message),
                           list(warning.notes, quote));
      }));
}

}  // namespace

void write_page(const Source& source, const Style& /*style*/, Output& out) {
  const Profile profile(source, false);
  out.bytes.append(kPage).append(R"(<script id="profile" type="application/json">)");
  // A "<" is only ever within a string, and without one no name can end the element.
  for (const char c : as_json(profile, source)) {
    out.bytes += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
    out.drain();
  }
  out.bytes.append("</script>\n<script>\n").append(kScript).append("</script>\n");
}

}  // namespace boardtap::report
