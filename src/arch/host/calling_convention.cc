#include "arch/host/calling_convention.h"

#include <algorithm>

namespace boardtap::arch {
namespace {

constexpr uint32_t kArm64FloatRegisters = 8;
constexpr uint64_t kArmSingles = 16;

uint64_t round_up(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }

// Hands out registers and stack slots in order.
class Allocator {
 public:
  explicit Allocator(const Architecture& cpu) : cpu_(cpu) {}

  uint64_t register_bytes_left() const {
    return uint64_t{cpu_.argument_registers - next_register_} * cpu_.word_size;
  }
  void skip_to_even_register() { next_register_ += next_register_ % 2; }
  void close_registers() { next_register_ = cpu_.argument_registers; }

  bool take_float_registers(uint32_t count) {
    const bool fits = next_float_ + count <= kArm64FloatRegisters;
    next_float_ = fits ? next_float_ + count : kArm64FloatRegisters;
    return fits;
  }

  // A later float fills a gap that a double has left, until one has gone to the stack.
  bool take_vfp_registers(const Shape& shape) {
    const uint64_t singles = std::clamp<uint64_t>(shape.size / 4, 1, kArmSingles);
    for (uint64_t first = 0; first + singles <= kArmSingles;
         first += shape.alignment >= 8 ? 2 : 1) {
      const uint32_t wanted = ((1U << singles) - 1) << first;
      if ((taken_singles_ & wanted) != 0) continue;
      taken_singles_ |= wanted;
      return true;
    }
    taken_singles_ = UINT32_MAX;
    return false;
  }
  bool has_used_stack() const { return next_stack_ != 0; }

  void take_registers(uint64_t size, Passing& passing) {
    for (uint64_t done = 0; done < size; done += cpu_.word_size) {
      const uint64_t part = std::min<uint64_t>(cpu_.word_size, size - done);
      passing.slots.push_back({Slot::Kind::Register, next_register_++, part});
    }
  }

  void take_stack(uint64_t size, bool double_aligned, Passing& passing) {
    if (double_aligned) next_stack_ = round_up(next_stack_, uint64_t{2} * cpu_.word_size);
    passing.slots.push_back({Slot::Kind::Stack, next_stack_, size});
    next_stack_ += round_up(size, cpu_.word_size);
  }

 private:
  const Architecture& cpu_;
  uint32_t next_register_ = 0;
  uint32_t next_float_ = 0;
  uint32_t taken_singles_ = 0;
  uint64_t next_stack_ = 0;
};

Passing pass_on_arm(Allocator& allocator, const Shape& shape, Floats floats) {
  Passing passing;
  const bool double_aligned = shape.alignment >= 8;
  if (floats == Floats::Hard && shape.floats > 0) {
    if (!allocator.take_vfp_registers(shape))
      allocator.take_stack(shape.size, double_aligned, passing);
    return passing;
  }
  if (double_aligned) allocator.skip_to_even_register();
  if (allocator.has_used_stack() && shape.size > allocator.register_bytes_left()) {
    allocator.close_registers();
  }
  // What does not fit is split between the last registers and the stack.
  const uint64_t in_registers = std::min(shape.size, allocator.register_bytes_left());
  allocator.take_registers(in_registers, passing);
  if (in_registers < shape.size) {
    allocator.take_stack(shape.size - in_registers, double_aligned, passing);
  }
  return passing;
}

Passing pass_on_arm64(Allocator& allocator, Shape shape) {
  Passing passing;
  if (shape.floats > 0) {
    if (!allocator.take_float_registers(shape.floats)) {
      allocator.take_stack(shape.size, shape.alignment >= 16, passing);
    }
    return passing;
  }
  if (shape.is_composite && shape.size > 16) {
    passing.by_reference = true;
    shape = {.size = 8, .alignment = 8};
  }
  const bool double_aligned = shape.alignment >= 16;
  if (double_aligned && shape.size > 8) allocator.skip_to_even_register();
  if (shape.size <= allocator.register_bytes_left()) {
    allocator.take_registers(shape.size, passing);
  } else {
    allocator.close_registers();
    allocator.take_stack(shape.size, double_aligned, passing);
  }
  return passing;
}

bool returns_through_memory(const Architecture& cpu, const Shape& result, Floats floats) {
  if (result.is_by_address) return true;
  if (floats == Floats::Hard && result.floats > 0) return false;
  return result.is_composite && result.size > (cpu.cpu == Cpu::Arm ? 4 : 16);
}

}  // namespace

std::vector<Passing> pass_arguments(const Architecture& cpu, const Shape& result,
                                    std::span<const Shape> arguments, Floats floats) {
  const bool is_arm = cpu.cpu == Cpu::Arm;
  Allocator allocator(cpu);
  // The result's address is a hidden first argument on arm. On arm64 it has x8 to itself.
  if (is_arm && returns_through_memory(cpu, result, floats)) pass_on_arm(allocator, {4, 4}, floats);

  std::vector<Passing> passings;
  passings.reserve(arguments.size());
  for (const Shape& argument : arguments) {
    const Shape shape = argument.is_by_address ? Shape{cpu.word_size, cpu.word_size} : argument;
    passings.push_back(is_arm ? pass_on_arm(allocator, shape, floats)
                              : pass_on_arm64(allocator, shape));
    passings.back().by_reference |= argument.is_by_address;
  }
  return passings;
}

Passing pass_result(const Architecture& cpu, const Shape& result, Floats floats) {
  Passing passing;
  const bool in_float_registers =
      (cpu.cpu == Cpu::Arm64 || floats == Floats::Hard) && result.floats > 0;
  if (in_float_registers || returns_through_memory(cpu, result, floats) || result.size > 16)
    return passing;
  Allocator(cpu).take_registers(result.size, passing);
  return passing;
}

}  // namespace boardtap::arch
