// The ways to reach a board. Each takes what follows its prefix in the target.
#pragma once

#include <memory>
#include <string>

#include "link/link.h"

namespace boardtap::link {

std::unique_ptr<Link> connect_local(const Options& options);
std::unique_ptr<Link> connect_exec(const std::string& command, const Options& options);
std::unique_ptr<Link> connect_qemu(const std::string& board, const Options& options);
std::unique_ptr<Link> connect_serial(const std::string& address, const Options& options);
std::unique_ptr<Link> connect_ssh_url(const std::string& address, const Options& options);
std::unique_ptr<Link> connect_ssh(const std::string& destination, const Options& options);

// The Failure for a target that is not well formed. It lists the forms.
[[noreturn]] void refuse_target(const std::string& target, const std::string& reason);

}  // namespace boardtap::link
