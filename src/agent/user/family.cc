#include "agent/user/family.h"

namespace boardtap::agent::user {
namespace {

constexpr uint32_t kMaxThreads = 16384;
constexpr bpf_insn kExit{BPF_JMP | BPF_EXIT, 0, 0, 0, 0};

constexpr bpf_insn copy(uint8_t to, uint8_t from) {
  return {BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0};
}

constexpr bpf_insn clear(uint8_t to) { return {BPF_ALU64 | BPF_MOV, to, 0, 0, 0}; }

}  // namespace

Result<Family> Family::of(const std::vector<uint32_t>& threads) {
  Result<Map> members = Map::create({wire::BpfMap::Kind::Hash, 4, 4, kMaxThreads}, 1);
  BOARDTAP_TRY(members);
  for (const uint32_t tid : threads) BOARDTAP_TRY(members->set(tid, std::string(4, '\0')));
  return Family(std::move(*members));
}

void Family::add_call(bpf_func_id helper, std::vector<bpf_insn>& code) const {
  code.insert(code.end(), {{BPF_STX | BPF_MEM | BPF_W, 10, 0, -8, 0},
                           {BPF_LD | BPF_DW, 1, BPF_PSEUDO_MAP_FD, 0, members_.fd()},
                           {},
                           copy(2, 10),
                           {BPF_ALU64, 2, 0, 0, -8},  // BPF_ADD is 0.
                           copy(3, 2),
                           clear(4),
                           {BPF_JMP | BPF_CALL, 0, 0, 0, helper}});
}

std::vector<bpf_insn> Family::guard() const {
  std::vector<bpf_insn> code{copy(6, 1),
                             {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_get_current_pid_tgid},
                             {BPF_ALU64 | BPF_RSH, 0, 0, 0, 32}};
  add_call(BPF_FUNC_map_lookup_elem, code);
  code.insert(code.end(), {{BPF_JMP | BPF_JNE, 0, 0, 2, 0}, clear(0), kExit, copy(1, 6)});
  return code;
}

std::vector<bpf_insn> Family::on_fork(int16_t child_at) const {
  std::vector<bpf_insn> code = guard();
  code.push_back({BPF_LDX | BPF_MEM | BPF_W, 0, 1, child_at, 0});
  add_call(BPF_FUNC_map_update_elem, code);
  code.insert(code.end(), {clear(0), kExit});
  return code;
}

std::vector<bpf_insn> Family::on_free(int16_t thread_at) const {
  std::vector<bpf_insn> code{{BPF_LDX | BPF_MEM | BPF_W, 0, 1, thread_at, 0}};
  add_call(BPF_FUNC_map_delete_elem, code);
  code.insert(code.end(), {clear(0), kExit});
  return code;
}

}  // namespace boardtap::agent::user
