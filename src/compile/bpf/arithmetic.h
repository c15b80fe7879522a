// Arithmetic that BPF has no single instruction for. Each works on R0 and may use R1 to R5.
#pragma once

#include <cstdint>
#include <optional>

#include "compile/bpf/assembler.h"
#include "wire/plan/globals.h"
#include "wire/protocol/facts.h"

namespace boardtap::compile::bpf {

// R0 /= R1, signed and truncating. R1 is not 0. Give its value if it is a constant.
void divide(Assembler& code, const wire::Facts& facts, std::optional<int64_t> divisor);

// R0 = bucket_of(histogram, R0)
void find_bucket(Assembler& code, const wire::Facts& facts, const wire::Histogram& histogram);

}  // namespace boardtap::compile::bpf
