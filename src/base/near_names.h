// Finds the names that a misspelt one may have been meant as.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace boardtap {

// Keeps the best few of the candidates that it is shown, and is quick enough for all of a kernel's
// symbols. A name is near if a few edits or a change of case give it, or if one holds the other.
class NearNames {
 public:
  explicit NearNames(std::string_view wanted, size_t most = 4);

  void consider(std::string_view candidate);
  // Nearest first, without repeats and without the wanted name itself.
  std::vector<std::string> best() const;

 private:
  size_t edits_to(std::string_view candidate);

  std::string wanted_;  // As given.
  std::string folded_;  // In lower case.
  size_t most_;
  size_t most_edits_;
  std::string candidate_;
  std::vector<size_t> rows_;
  std::vector<std::pair<size_t, std::string>> best_;
};

template <class Names>
std::vector<std::string> near_names(std::string_view wanted, const Names& candidates,
                                    size_t most = 4) {
  NearNames near(wanted, most);
  for (const auto& candidate : candidates) near.consider(candidate);
  return near.best();
}

// The notes for an error: {"did you mean 'a', 'b' or 'c'?"}, or none if there are no names.
std::vector<std::string> did_you_mean(const std::vector<std::string>& names);

}  // namespace boardtap
