#include "report/profile/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "base/failure.h"
#include "base/near_names.h"
#include "report/profile/function_name.h"
#include "report/text.h"

namespace boardtap::report {
namespace {

// Far more than a board copies. A made-up chain of frames could take for ever.
constexpr size_t kDeepest = 4096;

recording::Profile read_profile(const Source& source) {
  const recording::Reader& reader = source.trace.reader();
  if (!reader.sampling()) {
    throw Failure("the recording has no samples", {"'boardtap profile' takes them"});
  }
  if (source.profile.off_cpu && !reader.sampling()->has_off_cpu) {
    throw Failure("the recording has no off-CPU samples", {"record them with 'profile --off-cpu'"});
  }
  return reader.profile();
}

}  // namespace

bool NamedImage::is_kernel() const {
  return recorded.kind == recording::Image::Kind::Kernel ||
         recorded.kind == recording::Image::Kind::Module;
}

Profile::Profile(const Source& source, bool needs_lines, bool warns_of_missing)
    : source_(source), recorded_(read_profile(source)) {
  for (const recording::Task& task : tasks()) has_task_.push_back(source.selection.has_task(task));
  add_up();
  name_frames(needs_lines);
  if (warns_of_missing) warn_of_missing();
  for (Measure& measure : measures) {
    for (const Tally& tally : measure.tallies) {
      if (frames_[tally.stack].is_cut) measure.cut += tally.cost;
    }
  }
}

std::vector<Loss> Profile::each_sample(const recording::SampleVisitor& visit) const {
  const Selection& selection = source_.selection;
  std::vector<Loss> losses =
      source_.trace.reader().samples(recorded_, [&](const recording::Sample& sample) {
        if (!has_task_[sample.task] || !selection.has_cpu(sample.cpu)) return;
        if (!sample.is_off_cpu) {
          if (selection.has_time(sample.time) && !source_.profile.off_cpu) visit(sample);
          return;
        }
        // Only the part of a wait that lies within the chosen times counts.
        recording::Sample part = sample;
        part.time = std::max(sample.time, selection.from());
        const uint64_t end = std::min(sample.time + sample.weight, selection.to());
        part.weight = end - part.time;
        if (sampling().has_off_cpu && end >= part.time) visit(part);
      });
  std::erase_if(losses, [&](const Loss& loss) { return !selection.has(loss); });
  return losses;
}

void Profile::add_up() {
  measures = {{.is_time = !sampling().uses_pmu, .name = sampling().event},
              {.is_off_cpu = true, .name = "off-cpu"}};
  std::unordered_map<uint64_t, uint32_t> known[2];
  const std::vector<Loss> losses = each_sample([&](const recording::Sample& sample) {
    const size_t kind = sample.is_off_cpu ? 1 : 0;
    Measure& measure = measures[kind];
    const auto [entry, is_new] =
        known[kind].try_emplace(uint64_t{sample.task} << 32 | sample.stack, measure.tallies.size());
    if (is_new) measure.tallies.push_back({sample.task, sample.stack});
    measure.tallies[entry->second].cost += {1, sample.weight};
    measure.total += {1, sample.weight};
  });
  if (known[0].empty() && known[1].empty()) {
    source_.gaps.add(
        {"there are no samples to show",
         {"a filter may exclude them all, or the profiled program used almost no CPU time"}});
  }
  if (!sampling().has_off_cpu) measures.pop_back();
  if (source_.profile.off_cpu) measures.erase(measures.begin());

  std::map<recording::Cause, uint64_t> by_cause;
  for (const Loss& loss : losses) {
    if (drops_events(loss)) by_cause[loss.cause] += loss.count;
  }
  for (const auto& [cause, count] : by_cause) {
    lost += count;
    source_.gaps.add({fmt::format("{} samples were lost: {}",
                                  count != 0 ? std::to_string(count) : "some", explain(cause)),
                      {cause == recording::Cause::Damage ? std::string(remedy(cause))
                                                         : "lower the sampling rate with -F"}});
  }
}

void Profile::lines_of(uint32_t stack, std::vector<uint32_t>& found) const {
  found.clear();
  for (uint32_t at = stack; at != kNone && found.size() < kDeepest; at = frames_[at].caller) {
    const Place& place = places[frames_[at].place];
    for (uint32_t i = 0; i < place.lines; ++i) found.push_back(place.first_line + i);
  }
}

std::string_view Profile::image_name(const Function& function) const {
  return function.image != kNone ? images[function.image].name : std::string_view();
}

std::string Profile::label(const Function& function) const {
  if (function.name != kUnknownName) return function.name;
  const std::string_view image = image_name(function);
  return image.starts_with('[') ? std::string(image) : fmt::format("[{}]", image);
}

std::string Profile::describe(const Measure& measure) const {
  const Cost& total = measure.total;
  const std::string time = fmt::format("{:.3f} s", static_cast<double>(total.weight) / 1e9);
  const char* plural = total.samples == 1 ? "" : "s";
  std::string text = fmt::format("Off the CPU: {} wait{}, {}", total.samples, plural, time);
  if (!measure.is_off_cpu) {
    const uint32_t rate = sampling().frequency;
    text = fmt::format("{} sample{} of {}, by the {}{}: {}", total.samples, plural,
                       printable(measure.name), sampling().uses_pmu ? "PMU" : "timer",
                       rate != 0 ? fmt::format(" at {} Hz", rate) : "",
                       measure.is_time ? time : fmt::format("{} events", total.weight));
  }
  if (measure.cut.samples == 0) return text;
  return fmt::format("{}; {} with a cut stack", text, measure.cut.samples);
}

void Profile::need_stacks(std::string_view purpose) const {
  if (sampling().has_stacks) return;
  throw Failure(fmt::format("{} needs stacks, which the recording lacks", purpose),
                {"record them with 'profile -g'"});
}

std::vector<bool> Profile::functions_named(const std::string& name) const {
  const std::string wanted = symbols::demangle(name);
  std::vector<int> scores;
  scores.reserve(functions.size());
  for (const Function& function : functions) {
    const bool is_bracketed = function.name.starts_with('[') || wanted.starts_with('[');
    scores.push_back(is_bracketed ? 3 * (function.name == wanted || label(function) == wanted)
                                  : likeness(function.name, wanted));
  }
  const int best = scores.empty() ? 0 : std::ranges::max(scores);
  if (best == 0) {
    NearNames near(wanted);
    for (const Function& function : functions) near.consider(stem_of(function.name));
    std::vector<std::string> notes = did_you_mean(near.best());
    notes.emplace_back("'boardtap report --threshold 0' lists those that have samples");
    throw Failure(fmt::format("no sample is in a function called '{}'", name), notes);
  }
  std::vector<bool> chosen;
  chosen.reserve(scores.size());
  for (const int score : scores) chosen.push_back(score == best);
  return chosen;
}

}  // namespace boardtap::report
