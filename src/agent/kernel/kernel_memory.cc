#include "agent/kernel/kernel_memory.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "agent/vm/errors.h"
#include "linux/event_format.h"

namespace boardtap::agent {
namespace {

// It divides every page size, so an aligned piece is on one page.
constexpr uint32_t kPiece = 256;
constexpr uint32_t kTaskSize = 8;

Error fault_at(uint64_t address) {
  HandlerError fault = read_fault(false, address);
  return {std::move(fault.message), std::move(fault.advice)};
}

}  // namespace

Result<KernelMemory> KernelMemory::create() {
  const Error unable{"outside a kernel probe that needs Linux 5.10"};
  Result<Map> map = Map::create({.value_size = kTaskSize + kPiece}, 1);
  if (!map) return Error{unable.message + " and CONFIG_BPF_SYSCALL"};
  // Its arguments are the address and the size.
  // NOLINTBEGIN(misc-redundant-expression): several of the kernel's opcode parts are 0.
  const bpf_insn code[] = {
      {BPF_ALU64 | BPF_MOV | BPF_X, 6, 1, 0, 0},
      {BPF_LD | BPF_DW | BPF_IMM, 7, BPF_PSEUDO_MAP_VALUE, 0, map->fd()},
      {},
      {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_get_current_task},
      {BPF_STX | BPF_MEM | BPF_DW, 7, 0, 0, 0},
      {BPF_LDX | BPF_MEM | BPF_DW, 3, 6, 0, 0},
      {BPF_LDX | BPF_MEM | BPF_DW, 2, 6, 8, 0},
      {BPF_JMP | BPF_JGT | BPF_K, 2, 0, 3, kPiece},
      {BPF_ALU64 | BPF_MOV | BPF_X, 1, 7, 0, 0},
      {BPF_ALU64 | BPF_ADD | BPF_K, 1, 0, 0, kTaskSize},
      {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_probe_read_kernel},
      {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
  };
  // NOLINTEND(misc-redundant-expression)
  Result<Fd> program = load_program(BPF_PROG_TYPE_RAW_TRACEPOINT, code, false);
  if (!program) return unable;
  KernelMemory memory;
  memory.map_ = std::move(*map);
  memory.program_ = std::move(*program);
  // Whether the read fails or not, a program that runs leaves the task.
  (void)memory.read(0, 0);
  const Result<std::string> task = memory.map_.get(0);
  if (task) std::memcpy(&memory.own_task_, task->data(), kTaskSize);
  if (memory.own_task_ == 0) return unable;
  return memory;
}

Result<std::string> KernelMemory::read(uint64_t address, uint32_t size) const {
  const uint64_t arguments[] = {address, size};
  if (!run_once(program_, arguments)) return fault_at(address);
  return map_.get(0);
}

Result<int64_t> KernelMemory::number(uint64_t address, uint32_t size, bool is_signed) const {
  size = std::clamp(size, 1U, 8U);
  const Result<std::string> bytes = read(address, size);
  BOARDTAP_TRY(bytes);
  return linux::number_at(*bytes, kTaskSize, size, is_signed);
}

Result<std::string> KernelMemory::string(uint64_t address, size_t most) const {
  std::string text;
  while (text.size() < most) {
    const uint64_t at = address + text.size();
    const auto size =
        static_cast<uint32_t>(std::min<uint64_t>(kPiece - at % kPiece, most - text.size()));
    const Result<std::string> bytes = read(at, size);
    if (!bytes) return fault_at(address);
    const size_t length = ::strnlen(bytes->data() + kTaskSize, size);
    text.append(*bytes, kTaskSize, length);
    if (length < size) break;
  }
  return text;
}

Result<std::string> KernelMemory::bytes(uint64_t address, size_t size) const {
  std::string all;
  while (all.size() < size) {
    const uint32_t part = std::min<size_t>(kPiece, size - all.size());
    const Result<std::string> piece = read(address + all.size(), part);
    BOARDTAP_TRY(piece);
    all.append(*piece, kTaskSize, part);
  }
  return all;
}

}  // namespace boardtap::agent
