// What symbol lookup asks a connected board, besides the contents of its files.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "wire/protocol/queries.h"

namespace boardtap::symbols {

// Each gives nothing if the board refuses, as this class itself does to every question.
class BoardQueries {
 public:
  virtual ~BoardQueries() = default;

  virtual std::optional<std::string> read_tracefs(const std::string& /*name*/) { return {}; }
  virtual std::string kernel_code(const wire::AskKernelCode& /*range*/) { return {}; }
  virtual std::optional<wire::FileIdentity> identify(const std::string& /*name*/) { return {}; }
  virtual std::vector<wire::FileIdentity> other_copies(const wire::AskOtherCopies& /*of*/) {
    return {};
  }
  virtual std::vector<std::string> list_directory(const std::string& /*path*/) { return {}; }
};

inline BoardQueries no_board;

}  // namespace boardtap::symbols
