// The fields that exports give twice: as an address, and as the name of the function there.
#pragma once

#include "report/format/event_type.h"

namespace boardtap::report {

// A viewer has no symbols of its own, and a function trace says nothing without names.
inline bool names_function(const EventType& type, const Field& field) {
  return type.system == "ftrace" && type.name.starts_with("func") && !field.is_array() &&
         (field.name == "func" || field.name == "ip" || field.name == "parent_ip");
}

}  // namespace boardtap::report
