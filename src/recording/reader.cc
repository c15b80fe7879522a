#include "recording/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "recording/survey.h"

namespace boardtap::recording {
namespace {

constexpr size_t kMaxDamageNamed = 5;

}  // namespace

Reader::Reader(const std::string& path, Fd file)
    : survey_(std::make_unique<Survey>(path, std::move(file))) {}
Reader::~Reader() = default;

const Description& Reader::description() const {
  static const Description kBlank;
  return survey_->description ? *survey_->description : kBlank;
}

const State& Reader::state() const { return survey_->state; }
const std::vector<ClockStep>& Reader::clock_steps() const { return survey_->clock_steps; }
Items Reader::items() const { return Items(*survey_); }
const std::optional<Ending>& Reader::ending() const { return survey_->ending; }
const std::vector<Damage>& Reader::damage() const { return survey_->damage; }

std::vector<KernelSymbol> Reader::symbols() const {
  std::vector<KernelSymbol> all;
  const auto stream = survey_->streams.find({Kind::Symbols, 0});
  if (stream == survey_->streams.end()) return all;
  Survey::Span span = stream->second;
  while (const std::optional<Chunk> chunk = survey_->take(stream->first, span)) {
    if (auto part = survey_->load<std::vector<KernelSymbol>>(*chunk)) {
      std::ranges::move(*part, std::back_inserter(all));
    }
  }
  if (!std::ranges::is_sorted(all, {}, &KernelSymbol::address)) {
    std::ranges::stable_sort(all, {}, &KernelSymbol::address);
  }
  return all;
}

std::vector<std::string> Reader::problems() const {
  const Survey& survey = *survey_;
  std::vector<std::string> all;
  for (const Damage& hole : survey.damage) {
    if (all.size() == kMaxDamageNamed) {
      all.push_back(
          fmt::format("'{}' is damaged in {} places in all", survey.path, survey.damage.size()));
      break;
    }
    all.push_back(fmt::format("'{}' is damaged from byte {} to byte {}, and that part is left out",
                              survey.path, hole.offset, hole.offset + hole.size));
  }
  if (!survey.ending) {
    all.push_back(fmt::format(
        "'{}' stops at byte {} of {} with no ending: it is cut short, or is still being recorded",
        survey.path, survey.readable_end, survey.size));
  } else if (!survey.ending->failure.empty()) {
    all.push_back(fmt::format("'{}' ended early: {}", survey.path, survey.ending->failure));
  }
  for (const std::string& warning : survey.warnings) {
    all.push_back(fmt::format("while '{}' was recorded: {}", survey.path, warning));
  }
  if (!survey.description) {
    all.push_back(fmt::format("'{}' has no readable description of its events", survey.path));
  }
  if (survey.unknown_chunks > 0) {
    all.push_back(
        fmt::format("'{}' also holds data that only a later boardtap can read", survey.path));
  }
  return all;
}

}  // namespace boardtap::recording
