// The places where a kernel's modules and their debug files are usually kept.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace boardtap::symbols {

// By name, as /proc/modules spells it. The best files come first.
using ModulePaths = std::map<std::string, std::vector<std::string>>;

// "virtio_net" for "a/virtio-net.ko.xz". None if that is not the name of a module's file.
std::optional<std::string> module_name_of(const std::string& path);

// Those of the build tree or the package that `vmlinux` is in, and those installed for `release`
// under `sysroot` and on this machine. Any may be empty, and `release` is not trusted.
ModulePaths find_modules(const std::string& vmlinux, const std::string& release,
                         const std::string& sysroot);

void add_modules_under(const std::string& folder, ModulePaths& paths);

}  // namespace boardtap::symbols
