// Answers the agent's questions about addresses in programs.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "symbols/elf/code_names.h"
#include "symbols/store/user_files.h"
#include "wire/protocol/messages.h"

namespace boardtap::session {

class UserNames {
 public:
  explicit UserNames(symbols::UserFiles& files) : files_(files) {}

  // Empty where nothing is known, since only the agent has the address to show instead.
  std::string answer(const wire::AskSymbol& question);

 private:
  const symbols::CodeNames* names_of(const wire::AskSymbol& question);

  symbols::UserFiles& files_;
  std::map<std::string, std::optional<symbols::CodeNames>> opened_;
};

}  // namespace boardtap::session
