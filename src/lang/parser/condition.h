// Decides the condition of a %( ... %? conditional.
#pragma once

#include <span>

#include "lang/front_end.h"
#include "lang/parser/token.h"

namespace boardtap::lang::parser {

// `tokens` come after the %( and end with the %?. The board is asked only what decides the result.
bool evaluate_condition(std::span<const Token> tokens, const Options& options);

}  // namespace boardtap::lang::parser
