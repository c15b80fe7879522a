// A board that is only a set of files.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "symbols/kernel/kernel.h"

namespace boardtap::symbols::test {

struct FakeBoard : BoardQueries {
  std::optional<std::string> read_tracefs(const std::string& name) override {
    const auto found = tracefs.find(name);
    return found != tracefs.end() ? std::optional(found->second) : std::nullopt;
  }

  KernelSources sources() {
    KernelSources result{.board = wire::Facts{.cpu = cpu, .release = "6.1.0-fake"}};
    result.read_board_file = [this](const std::string& path) {
      const auto found = files.find(path);
      return found != files.end() ? std::optional(found->second) : std::nullopt;
    };
    result.warn = [this](const std::string& message) { warnings.push_back(message); };
    result.queries = this;
    return result;
  }

  arch::Cpu cpu = arch::Cpu::Arm;
  std::map<std::string, std::string> files;
  std::map<std::string, std::string> tracefs;
  std::vector<std::string> warnings;
};

}  // namespace boardtap::symbols::test
