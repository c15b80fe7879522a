// What a kernel's vmlinux and configuration tell of a board that is not at hand.
#pragma once

#include <optional>
#include <string>

#include "session/board/kernel_config.h"
#include "symbols/kernel/kernel.h"
#include "wire/protocol/facts.h"

namespace boardtap::session {

// The text of the configuration that CONFIG_IKCONFIG has put in a vmlinux.
std::optional<std::string> config_inside(const std::string& vmlinux);

// Vendors backport, so it goes by the functions that the kernel has. `config` may be null.
wire::Features features_in(symbols::Kernel& kernel, const KernelConfig* config);

}  // namespace boardtap::session
