#include "base/near_names.h"

#include <algorithm>

namespace boardtap {
namespace {

constexpr size_t kMaxNameLength = 256;
constexpr size_t kShortestPart = 4;  // A shorter name lies inside too many others by chance.
constexpr size_t kPerEdit = 4;       // An edit weighs as much as this many added characters.

void fold(std::string_view name, std::string& folded) {
  folded.assign(name);
  for (char& c : folded) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
}

bool holds(std::string_view whole, std::string_view part) {
  return part.size() >= kShortestPart && whole.find(part) != std::string_view::npos;
}

}  // namespace

NearNames::NearNames(std::string_view wanted, size_t most)
    : wanted_(wanted), most_(most), most_edits_(std::min<size_t>((wanted.size() + 1) / 3, 3)) {
  fold(wanted, folded_);
}

// Counts insertions, deletions, replacements and swaps of neighbours, giving up past the limit.
size_t NearNames::edits_to(std::string_view candidate) {
  const size_t width = folded_.size() + 1;
  rows_.resize(3 * width);
  size_t* older = rows_.data();
  size_t* above = older + width;
  size_t* row = above + width;
  for (size_t j = 0; j < width; ++j) above[j] = j;
  for (size_t i = 1; i <= candidate.size(); ++i) {
    size_t least = row[0] = i;
    for (size_t j = 1; j < width; ++j) {
      const size_t replace = above[j - 1] + (candidate[i - 1] == folded_[j - 1] ? 0 : 1);
      row[j] = std::min(replace, std::min(above[j], row[j - 1]) + 1);
      if (i > 1 && j > 1 && candidate[i - 1] == folded_[j - 2] &&
          candidate[i - 2] == folded_[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
      least = std::min(least, row[j]);
    }
    if (least > most_edits_) return least;
    std::swap(older, above);
    std::swap(above, row);
  }
  return above[width - 1];
}

void NearNames::consider(std::string_view candidate) {
  if (candidate == wanted_ || std::max(candidate.size(), wanted_.size()) > kMaxNameLength) return;
  fold(candidate, candidate_);
  const size_t longer = std::max(candidate.size(), wanted_.size());
  const size_t difference = longer - std::min(candidate.size(), wanted_.size());

  size_t score = std::string::npos;
  if (holds(candidate_, folded_) || (holds(folded_, candidate_) && 2 * difference <= longer)) {
    score = kPerEdit + difference;
  }
  if (difference <= most_edits_) {
    const size_t edits = edits_to(candidate_);
    if (edits <= most_edits_) score = std::min(score, edits * kPerEdit);
  }
  if (score == std::string::npos) return;

  std::pair<size_t, std::string> entry(score, candidate);
  const auto at = std::lower_bound(best_.begin(), best_.end(), entry);
  if (at != best_.end() && *at == entry) return;
  best_.insert(at, std::move(entry));
  if (best_.size() > most_) best_.pop_back();
}

std::vector<std::string> NearNames::best() const {
  std::vector<std::string> names;
  names.reserve(best_.size());
  for (const auto& entry : best_) names.push_back(entry.second);
  return names;
}

std::vector<std::string> did_you_mean(const std::vector<std::string>& names) {
  if (names.empty()) return {};
  std::string note = "did you mean ";
  for (size_t i = 0; i < names.size(); ++i) {
    if (i > 0) note += i + 1 == names.size() ? " or " : ", ";
    note += "'" + names[i] + "'";
  }
  return {note + "?"};
}

}  // namespace boardtap
