// What was appended to this program.
#pragma once

#include <cstdint>
#include <string>

#include "base/file.h"
#include "base/result.h"
#include "wire/protocol/standalone.h"

namespace boardtap::standalone {

class Payload {
 public:
  static Result<Payload> open(const std::string& path);

  Result<std::string> read(const wire::Piece& piece) const;

  wire::Standalone contents;

 private:
  Fd file_;
  uint64_t store_ = 0;
};

// Fails unless this board's kernel and modules are those that the plan was made for.
Status check_board(const wire::Standalone& built, const wire::Facts& board);

}  // namespace boardtap::standalone
