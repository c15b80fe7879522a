// The answer to --version.
#pragma once

namespace boardtap::cli {

inline const char* version() { return "boardtap 0.1.0"; }

}  // namespace boardtap::cli
