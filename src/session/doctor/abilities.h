// The table of what boardtap can use in a kernel, and how a configuration shows each.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "session/board/kernel_config.h"
#include "session/doctor/doctor.h"
#include "wire/protocol/remedies.h"

namespace boardtap::session {

// A finding for every ability, each unknown until it is judged.
class Findings {
 public:
  explicit Findings(std::optional<KernelConfig> config);

  // `remedy` replaces the ability's usual one.
  void judge(std::string_view name, bool works, const std::string& detail = "",
             const wire::Remedy* remedy = nullptr);
  void leave_unknown(std::string_view name, const std::string& why);
  // Judges all that the configuration shows, and leaves out those that only a board can.
  void judge_by_config();

  std::vector<Finding> take() && { return std::move(all_); }

 private:
  bool holds(std::string_view line) const;
  Finding& find(std::string_view name);

  std::optional<KernelConfig> config_;
  std::vector<Finding> all_;
};

}  // namespace boardtap::session
