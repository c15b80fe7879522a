#include "recording/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "recording/chunk_index.h"

namespace boardtap::recording {
namespace {

constexpr size_t kMaxDamageNamed = 5;

}  // namespace

Reader::Reader(const std::string& path, Fd file)
    : index_(std::make_unique<ChunkIndex>(path, std::move(file))) {}
Reader::~Reader() = default;

const Description& Reader::description() const {
  static const Description kBlank;
  return index_->description ? *index_->description : kBlank;
}

const State& Reader::state() const { return index_->state; }
const std::vector<ClockStep>& Reader::clock_steps() const { return index_->clock_steps; }
Items Reader::items() const { return Items(*index_); }
const std::optional<Ending>& Reader::ending() const { return index_->ending; }
const std::vector<Damage>& Reader::damage() const { return index_->damage; }

std::vector<KernelSymbol> Reader::symbols() const {
  std::vector<KernelSymbol> all;
  index_->for_each<decltype(all)>(ChunkKind::Symbols, [&](const ChunkHeader&, auto& part) {
    if (part) std::ranges::move(*part, std::back_inserter(all));
  });
  if (!std::ranges::is_sorted(all, {}, &KernelSymbol::address)) {
    std::ranges::stable_sort(all, {}, &KernelSymbol::address);
  }
  return all;
}

std::vector<std::string> Reader::problems() const {
  const ChunkIndex& index = *index_;
  std::vector<std::string> all;
  for (const Damage& hole : index.damage) {
    if (all.size() == kMaxDamageNamed) {
      all.push_back(
          fmt::format("'{}' is damaged in {} places in all", index.path, index.damage.size()));
      break;
    }
    all.push_back(fmt::format("'{}' is damaged from byte {} to byte {}, and that part is left out",
                              index.path, hole.offset, hole.offset + hole.size));
  }
  if (!index.ending) {
    all.push_back(fmt::format(
        "'{}' stops at byte {} of {} with no ending: it is cut short, or is still being recorded",
        index.path, index.readable_end, index.size));
  } else if (!index.ending->failure.empty()) {
    all.push_back(fmt::format("'{}' ended early: {}", index.path, index.ending->failure));
  }
  for (const std::string& warning : index.warnings) {
    all.push_back(fmt::format("while '{}' was recorded: {}", index.path, warning));
  }
  if (!index.description) {
    all.push_back(fmt::format("'{}' has no readable description of its events", index.path));
  }
  if (index.unknown_chunks > 0) {
    all.push_back(
        fmt::format("'{}' also holds data that only a later boardtap can read", index.path));
  }
  return all;
}

}  // namespace boardtap::recording
