#include "base/result.h"

#include <cerrno>
#include <cstring>

namespace boardtap {

Error system_error(const std::string& what) {
  const char* reason = std::strerror(errno);
  return {what + ": " + reason};
}

}  // namespace boardtap
