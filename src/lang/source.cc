#include "lang/source.h"

namespace boardtap::lang {

Location Location::written() const {
  Location location = *this;
  while (location.expansion != nullptr) location = location.expansion->call;
  return location;
}

Location span(const Location& first, const Location& last) {
  if (first.source != last.source || first.expansion != last.expansion) return first;
  if (last.offset + last.length < first.offset + first.length) return first;
  Location both = first;
  both.length = last.offset + last.length - first.offset;
  return both;
}

}  // namespace boardtap::lang
