// Keeps the value of a Result, or passes its error on.
#pragma once

#include "base/result.h"

namespace boardtap::agent {

template <class T>
Status assign(T& to, Result<T> from) {
  BOARDTAP_TRY(from);
  to = std::move(*from);
  return ok();
}

}  // namespace boardtap::agent
