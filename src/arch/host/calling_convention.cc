#include "arch/host/calling_convention.h"

#include <algorithm>

#include "arch/host/cpu.h"

namespace boardtap::arch {
namespace {

uint64_t round_up(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }

}  // namespace

void Allocator::take_registers(uint64_t size, Passing& passing) {
  for (uint64_t done = 0; done < size; done += cpu.word_size) {
    const uint64_t part = std::min<uint64_t>(cpu.word_size, size - done);
    passing.slots.push_back({Slot::Kind::Register, next_register++, part});
  }
}

void Allocator::take_stack(uint64_t size, bool double_aligned, Passing& passing) {
  if (double_aligned) next_stack = round_up(next_stack, uint64_t{2} * cpu.word_size);
  passing.slots.push_back({Slot::Kind::Stack, next_stack, size});
  next_stack += round_up(size, cpu.word_size);
}

std::vector<Passing> pass_arguments(const Architecture& cpu, const Shape& result,
                                    std::span<const Shape> arguments, Floats floats) {
  const CallingConvention& convention = host_traits(cpu).convention;
  const Shape pointer{cpu.word_size, cpu.word_size};
  Allocator allocator{cpu};
  if (convention.result_address_is_argument &&
      (result.is_by_address || convention.place_result(result, floats) == ResultPlace::Memory)) {
    convention.pass(allocator, pointer, floats);
  }
  std::vector<Passing> passings;
  passings.reserve(arguments.size());
  for (const Shape& argument : arguments) {
    passings.push_back(
        convention.pass(allocator, argument.is_by_address ? pointer : argument, floats));
    passings.back().by_reference |= argument.is_by_address;
  }
  return passings;
}

Passing pass_result(const Architecture& cpu, const Shape& result, Floats floats) {
  Passing passing;
  if (!result.is_by_address && result.size <= 16 &&
      host_traits(cpu).convention.place_result(result, floats) == ResultPlace::Registers) {
    Allocator{cpu}.take_registers(result.size, passing);
  }
  return passing;
}

}  // namespace boardtap::arch
