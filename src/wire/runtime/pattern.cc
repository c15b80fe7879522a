#include "wire/runtime/pattern.h"

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

namespace boardtap::wire {
namespace {

constexpr uint32_t kMaxParts = 2000;
constexpr uint32_t kMaxStalls = 8;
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

struct Repetition {
  uint32_t copies = 1;  // The most that libc makes.
  bool optional = true;
};

// Takes the rest of the repetition that starts with `first`: one of * ? + {N} {N,} {N,M}.
Repetition take_repetition(char first, std::string_view& rest) {
  if (first != '{') return first == '+' ? Repetition{2, false} : Repetition{};
  Repetition repetition;
  bool in_lower_bound = true;
  uint32_t number = 0;
  for (; !rest.empty() && rest[0] != '}'; rest.remove_prefix(1)) {
    if (rest[0] == ',') {
      in_lower_bound = false;
      number = 0;
    } else if (rest[0] >= '0' && rest[0] <= '9') {
      number = std::min(number * 10 + static_cast<uint32_t>(rest[0] - '0'), kMaxParts);
      if (in_lower_bound && number > 0) repetition.optional = false;
      repetition.copies = std::max(repetition.copies, number + 1);
    }
  }
  if (!rest.empty()) rest.remove_prefix(1);
  return repetition;
}

// What a piece of an expression costs libc. It writes repetitions out, so a short expression can be
// a huge one. Its work doubles with each stall on a path: an anchor, or a repetition of what can be
// empty.
struct Cost {
  uint32_t parts = 0;
  uint32_t stalls = 0;
  bool can_be_empty = true;
};

Cost in_sequence(const Cost& a, const Cost& b) {
  return {a.parts + b.parts, a.stalls + b.stalls, a.can_be_empty && b.can_be_empty};
}

Cost either(const Cost& a, const Cost& b) {
  return {a.parts + b.parts + 1, std::max(a.stalls, b.stalls), a.can_be_empty || b.can_be_empty};
}

Cost repeated(const Cost& piece, Repetition repetition) {
  return {piece.parts * repetition.copies + 1,
          (piece.stalls + (piece.can_be_empty ? 1 : 0)) * repetition.copies,
          piece.can_be_empty || repetition.optional};
}

// A group that is being read.
struct Group {
  Cost earlier_branches{.can_be_empty = false};
  Cost branch;  // Up to the latest piece.
  Cost latest;  // What a repetition would repeat.

  void add(const Cost& piece) { branch = in_sequence(branch, std::exchange(latest, piece)); }
  Cost cost() const { return either(earlier_branches, in_sequence(branch, latest)); }
};

// Takes the rest of the piece that starts with `first`, which is no operator.
Result<Cost> take_atom(char first, std::string_view& rest) {
  constexpr Cost kAnchor{1, 1, true};
  constexpr Cost kCharacter{1, 0, false};
  if (first == '[') skip_brackets(rest);
  if (first != '\\' || rest.empty()) return first == '^' || first == '$' ? kAnchor : kCharacter;
  const char escaped = rest[0];
  rest.remove_prefix(1);
  if (escaped >= '1' && escaped <= '9') {
    return Error{"the language has no back-references", "compare what matched() gives"};
  }
  return std::string_view("bB<>`'").find(escaped) != std::string_view::npos ? kAnchor : kCharacter;
}

Error too_large() {
  return {"it is too large",
          "with its repetitions written out it may have " + std::to_string(kMaxParts) + " parts, " +
              std::to_string(kMaxStalls) +
              " anchors or repeats of what can be empty in one alternative, and " +
              std::to_string(kMaxDepth) + " nested groups"};
}

Status check_size(std::string_view rest) {
  std::vector<Group> open(1);
  while (!rest.empty()) {
    const char character = rest[0];
    rest.remove_prefix(1);
    if (character == '(') {
      open.emplace_back();
    } else if (character == ')' && open.size() > 1) {
      const Cost group = open.back().cost();
      open.pop_back();
      open.back().add(group);
    } else if (character == '|') {
      open.back() = {open.back().cost()};
    } else if (character == '*' || character == '?' || character == '+' || character == '{') {
      open.back().latest = repeated(open.back().latest, take_repetition(character, rest));
    } else {
      const Result<Cost> atom = take_atom(character, rest);
      if (!atom) return atom.error();
      open.back().add(*atom);
    }
    const Cost cost = open.back().cost();
    if (cost.parts > kMaxParts || cost.stalls > kMaxStalls || open.size() > kMaxDepth) {
      return too_large();
    }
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
