// The values that ftrace records at one site, within what a kprobe event can hold.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compile/capture/value_set.h"
#include "compile/ir/ir.h"
#include "wire/plan/capture_plan.h"

namespace boardtap::compile::capture {

class Fetches {
 public:
  Fetches(uint32_t word_size, uint32_t string_size, bool is_uprobe = false)
      : word_size_(word_size), string_size_(string_size), is_uprobe_(is_uprobe) {}

  uint32_t word_bits() const { return word_size_ * 8; }
  const std::vector<wire::Fetch>& all() const { return fetches_; }

  // Each gives the fetch's number, and throws PlacedFailure if ftrace cannot make it.

  // For a Register, KernelAddress, Field or FieldText.
  uint32_t of_value(const Node& node);
  // For a ReadNumber or ReadString. None for an address that is never mapped.
  std::optional<uint32_t> of_read(const Node& node, const Term& address,
                                  std::optional<int64_t> length);

  Term term(uint32_t fetch) const;

 private:
  uint32_t add(const wire::Fetch& fetch, wire::Place place);
  uint32_t arguments(const wire::Fetch& fetch) const;
  size_t spelled_length(const wire::Fetch& fetch) const;

  uint32_t word_size_;
  uint32_t string_size_;
  bool is_uprobe_;  // Its strings are read as bytes: a long one can overrun the kernel's buffer.
  std::vector<wire::Fetch> fetches_;
  uint32_t arguments_ = 0;
};

// Throws the PlacedFailure for something that needs BPF.
[[noreturn]] void refuse(wire::Place place, const std::string& what,
                         std::vector<std::string> notes);
// `why` completes "the address ...".
[[noreturn]] void refuse_read(wire::Place place, const std::string& why);

}  // namespace boardtap::compile::capture
