// A kernel's configuration, for conditionals on CONFIG_ options.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace boardtap::session {

inline constexpr size_t kMaxConfigSize = 4 << 20;  // A distribution's is 300 KB.

class KernelConfig {
 public:
  // From the text of a .config file.
  explicit KernelConfig(std::string_view text);
  // Without quotes. Empty for an option that is not set.
  std::string value(const std::string& option) const;

 private:
  std::map<std::string, std::string> values_;
};

// The text of the .config that goes with -r: a build tree, a vmlinux or a release name.
std::optional<std::string> read_config_near(const std::string& kernel, const std::string& sysroot);

// For /proc/config.gz, or any file of at most `largest` bytes. None if it is damaged or too large.
std::optional<std::string> gunzip(std::string_view bytes, size_t largest = kMaxConfigSize);

}  // namespace boardtap::session
