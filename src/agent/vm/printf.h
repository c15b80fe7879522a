// Renders values by a printf format.
#pragma once

#include <string>

#include "agent/vm/value.h"
#include "wire/runtime/format.h"

namespace boardtap::agent {

// `arguments` points at one value for each of the format's.
std::string render(const wire::Format& format, const Value* arguments);

}  // namespace boardtap::agent
