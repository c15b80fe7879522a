#include "recording/contents.h"

#include <algorithm>
#include <iterator>

namespace boardtap::recording {
namespace {

struct Words {
  std::string_view keyword;
  std::string_view explanation;
  std::string_view remedy;
};

// In the order of Cause. The last is for a cause that a later release wrote.
constexpr Words kCauses[] = {
    {"small-buffer", "the buffer was too small", "raise it with -s, or record fewer events"},
    {"slow-link", "the link was too slow",
     "record fewer events with -e or -f, hold a longer burst with -s, or use --flight"},
    {"overwritten", "the flight recorder kept only later events", "keep more with -s"},
    {"clock-backwards", "the clock went backwards", "record with --clock global"},
    {"damage", "the file is damaged there", "use another copy of the recording"},
    {"unknown", "the cause is unknown to this version of boardtap", "use a later boardtap"},
};

const Words& words(Cause cause) {
  return kCauses[std::min(static_cast<size_t>(cause), std::size(kCauses) - 1)];
}

}  // namespace

std::string_view explain(Cause cause) { return words(cause).explanation; }
std::string_view remedy(Cause cause) { return words(cause).remedy; }
std::string_view keyword(Cause cause) { return words(cause).keyword; }

}  // namespace boardtap::recording
