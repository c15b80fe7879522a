#include "wire/pattern.h"

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

namespace boardtap::wire {
namespace {

constexpr uint32_t kMaxParts = 2000;
constexpr size_t kMaxDepth = 50;

// Skips the rest of a bracket expression, whose `[` has been taken.
void skip_brackets(std::string_view& rest) {
  size_t at = rest.starts_with('^') ? 1 : 0;
  if (at < rest.size() && rest[at] == ']') ++at;
  for (; at < rest.size() && rest[at] != ']'; ++at) {
    if (rest[at] != '[' || at + 1 == rest.size()) continue;
    const char mark = rest[at + 1];
    if (mark != ':' && mark != '.' && mark != '=') continue;
    const char closing[] = {mark, ']', '\0'};
    at = std::min(rest.find(closing, at + 2), rest.size()) + 1;
  }
  rest.remove_prefix(std::min(at + 1, rest.size()));
}

// Takes the rest of {N}, {N,} or {N,M}, and says how many copies libc makes for it at most.
uint32_t take_copies(std::string_view& rest) {
  uint32_t largest = 0;
  uint32_t number = 0;
  for (; !rest.empty() && rest[0] != '}'; rest.remove_prefix(1)) {
    const bool digit = rest[0] >= '0' && rest[0] <= '9';
    if (rest[0] == '\\') continue;
    number = digit ? std::min(number * 10 + static_cast<uint32_t>(rest[0] - '0'), kMaxParts) : 0;
    largest = std::max(largest, number);
  }
  if (!rest.empty()) rest.remove_prefix(1);
  return largest + 1;
}

// libc writes repetitions out, so a short expression can be a huge one. This counts the result.
Status check_size(std::string_view rest) {
  const Error too_large{"it is too large", "it may have " + std::to_string(kMaxParts) +
                                               " parts with its repetitions written out, and " +
                                               std::to_string(kMaxDepth) + " nested groups"};
  std::vector<uint32_t> group_starts;
  uint32_t parts = 0;
  uint32_t latest_start = 0;  // Of what a repetition here would repeat.
  while (!rest.empty()) {
    const char character = rest[0];
    rest.remove_prefix(1);
    if (character == '+' || character == '{') {
      const uint32_t copies = character == '+' ? 2 : take_copies(rest);
      parts = latest_start + (parts - latest_start) * copies;
    } else if (character == '(') {
      group_starts.push_back(parts);
    } else if (character == ')' && !group_starts.empty()) {
      latest_start = group_starts.back();
      group_starts.pop_back();
    } else if (character != '*' && character != '?') {
      latest_start = parts;
    }
    if (character == '[') skip_brackets(rest);
    if (character == '\\' && !rest.empty()) {
      if (rest[0] >= '1' && rest[0] <= '9') {
        return Error{"the language has no back-references", "compare what matched() gives"};
      }
      rest.remove_prefix(1);
    }
    if (++parts > kMaxParts || group_starts.size() > kMaxDepth) return too_large;
  }
  return ok();
}

Error bad_pattern(const std::string& reason, const std::string& advice) {
  return {"bad regular expression: " + reason, advice};
}

}  // namespace

Result<Pattern> Pattern::compile(const std::string& text) {
  if (const Status size = check_size(text); !size) {
    return bad_pattern(size.error().message, size.error().advice);
  }
  auto compiled = std::make_unique<regex_t>();
  if (const int code = regcomp(compiled.get(), text.c_str(), REG_EXTENDED); code != 0) {
    char reason[100];
    regerror(code, compiled.get(), reason, sizeof reason);
    return bad_pattern(reason, "the syntax is that of grep -E");
  }
  return Pattern(std::unique_ptr<regex_t, Free>(compiled.release()));
}

bool Pattern::matches(const std::string& subject) const {
  return regexec(compiled_.get(), subject.c_str(), 0, nullptr, 0) == 0;
}

std::string Pattern::group(const std::string& subject, size_t index) const {
  std::vector<regmatch_t> groups(group_count());
  if (regexec(compiled_.get(), subject.c_str(), groups.size(), groups.data(), 0) != 0) return "";
  const regmatch_t& found = groups[index];
  if (found.rm_so < 0 || found.rm_eo < found.rm_so) return "";
  return subject.substr(found.rm_so, found.rm_eo - found.rm_so);
}

void Pattern::Free::operator()(regex_t* compiled) const {
  regfree(compiled);
  delete compiled;
}

}  // namespace boardtap::wire
