// Writes the code of a stub in a 32-bit file: the ARM routines that all its probes share, and the
// code that the branch of each patch leads to.
#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>

#include "arch/arm/stub/code_file.h"
#include "arch/arm/tracee.h"

namespace boardtap::arch::arm {
namespace {

using namespace stub;
using wire::kThunksOffset;
using wire::StubHeader;
using wire::StubState;

constexpr int64_t kFirstSlot = kState - int64_t{sizeof(StubSlot)};
constexpr int64_t kOwnWords = offsetof(StubFrame, r0);  // What a routine adds to kSaved.
constexpr uint32_t kKernelExchange = 0xffff0fc0;        // A helper that every ARMv5 kernel maps.

// From the ARM exception handling ABI, and the registers as libgcc keeps them.
constexpr int64_t kUnwoundLr = 4 + 4 * Lr;
constexpr int64_t kUnwoundPc = 4 + 4 * Pc;
constexpr uint32_t kActionMask = 3;
constexpr uint32_t kFrameStarting = 1;
constexpr int32_t kContinueUnwind = 8;

constexpr uint32_t kSetSeccomp = 22;
constexpr uint32_t kPrctlCall = 172;
constexpr uint32_t kSeccompCall = 383;
constexpr uint32_t kAdviseCall = 220;
constexpr uint32_t kMapCall = 192;
constexpr uint32_t kUnmapCall = 91;

// A probe pushes these, calls its routine, and pops them.
constexpr uint32_t kSaved = set_of({R0, R7, Ip, Lr});

// It follows the call, unless that is a hook's. The list of the entry's selectors follows it.
struct Record {
  uint32_t address;
  uint32_t to_end;      // From here to the code that goes on, with the Thumb bit.
  uint32_t to_returns;  // From here to the list of the return's selectors. 0 if there is none.
};

class Writer {
 public:
  Writer(StubHeader& header, Assembler& code) : header_(header), code_(code) {}

  // Writes the routines and the thunks after the header, and fills in the header's entry for them.
  void write_routines(bool has_exclusives) {
    if (header_.is_guard != 0) {
      routines_ = {0,
                   write_find(Hook::FindTable),
                   write_find(Hook::SearchTable),
                   write_confine(Hook::Prctl),
                   write_confine(Hook::Syscall),
                   write_advise()};
      return;
    }
    if (header_.thunks != 0) {
      write_exchange(has_exclusives);
      write_count();
      write_personality();
    }
    routines_[0] = write_entry();
    if (header_.thunks == 0) return;
    const uint32_t leave = write_return();
    code_.pad_to_thunks();
    for (uint32_t i = 0; i < header_.thunks; i++) code_.call(leave);
  }

  // Each instruction of an IT block gets a condition of its own, so a thread can be moved to one.
  wire::StubPatch write_patch(const Patch& patch, const std::vector<Placed>& moved) {
    const uint32_t thumb = patch.is_thumb ? 1 : 0;
    wire::StubPatch written{patch.address | thumb, patch.original, code_.here(), 0};
    const auto probe_at = [&](uint32_t address) {
      const auto probe = std::ranges::find(patch.probes, address | thumb, &Probe::address);
      if (probe == patch.probes.end()) return;
      patch.may_be_big_endian ? write_probe_for_either_order(*probe, patch.is_thumb)
                              : write_probe(*probe, patch.is_thumb);
    };
    const Placed* block = nullptr;
    for (const Placed& it : moved) {
      if (it.address == patch.address + 2) written.middle = code_.here();
      probe_at(it.address);
      if (!patch.is_thumb) {
        move_arm(it, code_);
      } else if (it.kind == Placed::Kind::IfThen) {
        block = &it;
      } else if (block == nullptr) {
        move_thumb(it, nullptr, code_);
      } else {
        const uint32_t when = condition_in_block(*block, static_cast<uint32_t>(&it - block - 1));
        move_thumb(it, &when, code_);
      }
    }
    probe_at(patch.end);
    code_.relocate(code_.here(), wire::StubRelocation::Kind::Branch);
    code_.word(patch.end | thumb);
    code_.pool();
    return written;
  }

 private:
  void write_list(const std::vector<uint32_t>& selectors) {
    for (const uint32_t selector : selectors) code_.word(selector);
    code_.word(kEndOfList);
  }

  void write_probe(const Probe& probe, bool is_thumb) {
    const uint32_t routine = routines_.at(static_cast<size_t>(probe.hook));
    code_.align();
    if (is_thumb) {
      code_.wide(0xe92d, kSaved);
      code_.thumb_call(routine);
    } else {
      code_.push(kSaved);
      code_.call(routine);
    }
    if (probe.hook == Hook::None) {
      const uint32_t record = code_.here();
      code_.relocate(record + offsetof(Record, address));
      code_.append(Record{probe.address & ~1U, 0, 0});
      write_list(probe.selectors);
      if (!probe.return_selectors.empty()) {
        code_.add_at(record + offsetof(Record, to_returns), code_.here() - record);
        write_list(probe.return_selectors);
      }
      code_.add_at(record + offsetof(Record, to_end), code_.here() - record + (is_thumb ? 1 : 0));
    }
    is_thumb ? code_.wide(0xe8bd, kSaved) : code_.pop(kSaved);
  }

  // It tries which byte order the CPU has, and changes no flag.
  void write_probe_for_either_order(const Probe& probe, bool is_thumb) {
    const auto put = [&](std::initializer_list<uint32_t> thumb,
                         std::initializer_list<uint32_t> arm) {
      for (const uint32_t bits : is_thumb ? thumb : arm)
        is_thumb ? code_.half(bits) : code_.word(bits);
    };
    const auto pop = [&] { put({0xbc01, 0xb001}, {0xe49d0004, 0xe28dd004}); };
    const auto leap = [&] {
      code_.word(0);
      return code_.here() - 4;
    };
    const auto land = [&](uint32_t from) {
      code_.add_at(from, branch(from | (is_thumb ? 1 : 0), code_.here()));
    };
    // Stores a word on the stack, and by its first byte passes over the leap if that is the top
    // one. Thumb stores 1 and tests with cbz. ARM stores ~4, and adds that bit to the pc.
    put({0xb081, 0xb401, 0xf04f, 0x0001, 0x9001, 0xf89d, 0x0004, 0xb108},
        {0xe24dd004, 0xe52d0004, 0xe3e00004, 0xe58d0004, 0xe5dd0004, 0xe2000004, 0xe08ff000,
         0xe1a00000});
    const uint32_t little = leap();
    pop();
    put({0xb650}, {0xf1010000});  // setend le
    write_probe(probe, is_thumb);
    put({0xb658}, {0xf1010200});  // setend be
    const uint32_t done = leap();
    land(little);
    pop();
    write_probe(probe, is_thumb);
    land(done);
  }

  // Stores r1 at r2 if r0 is there, and then gives 0 in r0. It may fail for no reason. It changes
  // r3 and ip.
  void write_exchange(bool has_exclusives) {
    exchange_ = code_.here();
    if (has_exclusives) {
      code_.arm(0x01923f9f);  // ldrex r3, [r2]
      code_.flags(Alu::Sub, R0, R3, Operand::reg(R0));
      code_.arm(0x01820f91, Equal);  // strex r0, r1, [r2]
      code_.exchange(Lr);
    } else {
      code_.constant(Pc, kKernelExchange);
      code_.pool();
    }
  }

  // Adds r0 to the count of calls. It changes r0 and ip.
  void write_count() {
    count_ = code_.here();
    code_.push(set_of({R1, R2, R3, R4, Lr}));
    code_.move(R4, R0);
    code_.point(R2, in_state(offsetof(StubState, calls)));
    const uint32_t again = code_.here();
    code_.load(R0, R2, 0);
    code_.alu(Alu::Add, R1, R0, Operand::reg(R4));
    code_.call(exchange_);
    code_.compare(R0, 0);
    code_.jump(again, NotEqual);
    code_.pop(set_of({R1, R2, R3, R4, Pc}));
  }

  void count(int32_t change) {
    code_.move(R0, change);
    code_.call(count_);
  }

  // From the address of a thunk to that of its slot. It changes `spare`.
  void find_slot(Reg thunk, Reg spare) {
    code_.point(spare, kThunksOffset);
    code_.alu(Alu::Sub, thunk, thunk, Operand::reg(spare));
    code_.point(spare, kFirstSlot);
    code_.alu(Alu::Sub, thunk, spare, Operand::reg(thunk, 1));
  }

  // Unwinds a thunk's frame, which is empty, to the address that the thunk stands for.
  void write_personality() {
    const uint32_t table = code_.here();
    code_.word(8);  // To the routine, past a word that says that it has no data.
    code_.word(0);
    code_.load(R1, R2, kUnwoundPc);
    find_slot(R1, R3);
    code_.load(R1, R1, offsetof(StubSlot, return_address));
    code_.store(R1, R2, kUnwoundPc);
    code_.store(R1, R2, kUnwoundLr);
    code_.push(set_of({R4, Lr}));
    code_.alu(Alu::And, R0, R0, Operand::number(kActionMask));
    code_.compare(R0, kFrameStarting);
    const uint32_t only_looking = code_.leap(NotEqual);
    count(-1);
    code_.land(only_looking);
    code_.move(R0, kContinueUnwind);
    code_.pop(set_of({R4, Pc}));
    constexpr uint32_t kEntry = offsetof(StubHeader, unwinding);
    header_.unwinding[0] = (0 - kEntry) & INT32_MAX;
    header_.unwinding[1] = table - kEntry - 4;
  }

  void system_call(uint32_t number) {
    code_.constant(R7, number);
    code_.arm(0x0f000000);  // svc 0
  }
  void trigger() { system_call(wire::kStubCall); }

  // Enters the kernel for each selector of the list at r0. It changes all of kSaved.
  void fire() {
    const uint32_t next = code_.here();
    code_.arm(0x0490c004);  // ldr ip, [r0], #4
    code_.compare(Ip, 0);
    const uint32_t ended = code_.leap(Less);
    code_.load_own(R7, kToken);
    code_.compare(R7, 0);
    const uint32_t off = code_.leap(Equal);
    code_.alu(Alu::Add, Ip, Ip, Operand::reg(R7));
    code_.store(R0, Sp, offsetof(StubFrame, cursor));
    code_.load(Lr, Sp, offsetof(StubFrame, record));
    code_.load(Lr, Lr, offsetof(Record, address));
    code_.load(R0, Sp, offsetof(StubFrame, r0));
    trigger();
    header_.triggers[triggers_++] = code_.here() - 4;
    code_.load(R0, Sp, offsetof(StubFrame, cursor));
    code_.jump(next);
    code_.land(ended);
    code_.land(off);
  }

  void open_frame() {
    code_.arm(0x010f0000);  // mrs r0, apsr
    code_.add(Sp, Sp, -kOwnWords);
  }

  // Saves the flags in r0, as of code at `address`, whose Thumb bit it clears.
  void save_flags(Reg address) {
    code_.flags(Alu::Test, R0, address, Operand::number(1));
    code_.alu(Alu::Or, R0, R0, Operand::number(uint32_t{kThumbState}), NotEqual);
    code_.store(R0, Sp, offsetof(StubFrame, cpsr));
    code_.alu(Alu::Clear, address, address, Operand::number(1));
  }

  void close_frame() {
    code_.load(R0, Sp, offsetof(StubFrame, cpsr));
    code_.arm(0x0128f000);  // msr apsr_nzcvq, r0
    code_.add(Sp, Sp, kOwnWords);
  }

  uint32_t write_entry() {
    const uint32_t start = code_.here();
    open_frame();
    save_flags(Lr);
    code_.store(Lr, Sp, offsetof(StubFrame, record));
    code_.add(R0, Lr, sizeof(Record));
    fire();
    if (header_.thunks != 0) take_return();
    code_.load(Lr, Sp, offsetof(StubFrame, record));
    code_.load(R0, Lr, offsetof(Record, to_end));
    code_.alu(Alu::Add, Lr, Lr, Operand::reg(R0));
    close_frame();
    code_.exchange(Lr);
    code_.pool();
    return start;
  }

  // The call is counted before the token is read. So once the token is 0, a count of 0 proves that
  // no thunk is in use, or ever will be.
  void take_return() {
    constexpr uint32_t kWorking = set_of({R1, R2, R3, R4, R5, R6});
    code_.load(R7, Sp, offsetof(StubFrame, record));
    code_.load(R0, R7, offsetof(Record, to_returns));
    code_.compare(R0, 0);
    code_.load(R0, Sp, offsetof(StubFrame, lr), NotEqual);
    code_.compare(R0, 0, NotEqual);
    const uint32_t unwanted = code_.leap(Equal);
    count(1);
    code_.load_own(R0, kToken);
    code_.compare(R0, 0);
    const uint32_t off = code_.leap(Equal);

    code_.load(R0, Sp, offsetof(StubFrame, lr));
    code_.push(kWorking);
    code_.move(R4, R0);
    const auto [made, found] = claim_slot();
    code_.pop(kWorking);
    code_.point(R0, offsetof(StubHeader, lost_selectors));
    fire();
    code_.land(off);
    count(-1);
    const uint32_t without = code_.leap();

    code_.land(made);
    code_.land(found);
    code_.point(R0, kThunksOffset);
    code_.alu(Alu::Add, R0, R0, Operand::reg(R5, 2));
    code_.pop(kWorking);
    code_.store(R0, Sp, offsetof(StubFrame, lr));
    code_.land(unwanted);
    code_.land(without);
  }

  // For return address r4 and record r7. The two leaps have the slot's number in r5, and it falls
  // through if there is none. A slot that another thread is filling is passed over.
  std::pair<uint32_t, uint32_t> claim_slot() {
    code_.constant(R0, kHashFactor);
    code_.alu(Alu::Add, R1, R4, Operand::reg(R7, 11));
    code_.arm(0x00050091);  // mul r5, r1, r0
    const auto bits = static_cast<uint32_t>(std::countr_zero(header_.thunks));
    code_.alu(Alu::Move, R5, R0, Operand::right(R5, 32 - bits));
    code_.move(R6, kMaxTries);
    const uint32_t look = code_.here();
    code_.point(R2, kFirstSlot);
    code_.alu(Alu::Sub, R2, R2, Operand::reg(R5, 3));
    code_.load(R0, R2, offsetof(StubSlot, return_address));
    code_.compare(R0, 0);
    const uint32_t taken = code_.leap(NotEqual);
    code_.move(R1, R4);
    code_.call(exchange_);
    code_.compare(R0, 0);
    code_.jump(look, NotEqual);
    code_.store(R7, R2, offsetof(StubSlot, record));
    const uint32_t made = code_.leap();

    code_.land(taken);
    code_.compare(R0, Operand::reg(R4));
    code_.load(R0, R2, offsetof(StubSlot, record), Equal);
    code_.compare(R0, Operand::reg(R7), Equal);
    const uint32_t found = code_.leap(Equal);
    code_.add(R5, R5, 1);
    code_.alu(Alu::Clear, R5, R5, Operand::number(header_.thunks));
    code_.flags(Alu::Sub, R6, R6, Operand::number(1));
    code_.jump(look, NotEqual);
    return {made, found};
  }

  // Every thunk calls this.
  uint32_t write_return() {
    const uint32_t start = code_.here();
    code_.push(kSaved);
    open_frame();
    code_.add(Lr, Lr, -4);
    find_slot(Lr, R7);
    code_.load(R7, Lr, offsetof(StubSlot, record));
    code_.store(R7, Sp, offsetof(StubFrame, record));
    code_.load(Lr, Lr, offsetof(StubSlot, return_address));
    code_.store(Lr, Sp, offsetof(StubFrame, lr));
    // After a tail call, one thunk stands for another.
    const uint32_t again = code_.here();
    code_.point(Ip, kThunksOffset);
    code_.alu(Alu::Sub, Ip, Lr, Operand::reg(Ip));
    code_.compare(Ip, header_.thunks * 4);
    const uint32_t outside = code_.leap(Lower ^ 1);
    find_slot(Lr, Ip);
    code_.load(Lr, Lr, offsetof(StubSlot, return_address));
    code_.jump(again);
    code_.land(outside);
    save_flags(Lr);
    code_.store(Lr, Sp, offsetof(StubFrame, return_address));

    code_.load(R0, R7, offsetof(Record, to_returns));
    code_.alu(Alu::Add, R0, R0, Operand::reg(R7));
    fire();
    count(-1);
    close_frame();
    code_.pop(kSaved);
    code_.exchange(Lr);
    code_.pool();
    return start;
  }

  // Runs `visit` with r7 at the header of each stub of the process, and then goes on with the
  // hooked function.
  template <class Visit>
  void for_each_stub(const Visit& visit) {
    code_.load_own(R7, in_state(offsetof(StubState, first)));
    const uint32_t next = code_.here();
    code_.compare(R7, 0);
    code_.exchange(Lr, Equal);
    visit();
    code_.load(R7, R7, in_state(offsetof(StubState, next)));
    code_.jump(next);
    code_.pool();
  }

  // Answers for the hooked function if the unwinder asks about a thunk. It asks with an address a
  // little before the one that is returned to.
  uint32_t write_find(Hook hook) {
    const uint32_t start = code_.here();
    for_each_stub([&] {
      if (hook == Hook::FindTable) code_.load(R0, Sp, 0);
      code_.alu(Alu::Sub, R0, hook == Hook::FindTable ? R0 : R2, Operand::reg(R7));
      code_.add(R0, R0, 4 - int64_t{kThunksOffset});
      code_.load(Ip, R7, offsetof(StubHeader, thunks));
      code_.compare(R0, Operand::reg(Ip, 2));
      const uint32_t outside = code_.leap(Lower ^ 1);
      if (hook == Hook::FindTable) {
        code_.move(R0, 1);
        code_.store(R0, R1, 0);
      }
      code_.add(R0, R7, offsetof(StubHeader, unwinding));
      code_.store(R0, Sp, 0);
      code_.pop(kSaved);
      code_.exchange(Lr);
      code_.land(outside);
    });
    return start;
  }

  // A seccomp filter may kill the process for the trigger, so the stubs go off before there is one.
  uint32_t write_confine(Hook hook) {
    const uint32_t start = code_.here();
    if (hook == Hook::Prctl) {
      code_.compare(R0, kSetSeccomp);
    } else {
      code_.compare(R0, kPrctlCall);
      code_.compare(R1, kSetSeccomp, Equal);
      code_.constant(Ip, kSeccompCall);
      code_.compare(R0, Operand::reg(Ip), NotEqual);
    }
    code_.exchange(Lr, NotEqual);
    for_each_stub([&] {
      code_.load(Ip, R7, kToken);
      code_.compare(Ip, 0);
      const uint32_t off = code_.leap(Equal);
      code_.move(R0, 0);
      code_.store(R0, R7, kToken);
      code_.load(R0, R7, offsetof(StubHeader, confined_selector));
      code_.alu(Alu::Add, Ip, Ip, Operand::reg(R0));
      code_.push(set_of({R7, Lr}));
      trigger();
      code_.pop(set_of({R7, Lr}));
      code_.land(off);
    });
    return start;
  }

  // If madvise would drop patched pages, this does it, and then has the patcher put them back.
  uint32_t write_advise() {
    const uint32_t start = code_.here();
    code_.compare(R2, kDontNeed);
    code_.compare(R2, kDontNeedLocked, NotEqual);
    code_.exchange(Lr, NotEqual);
    for_each_stub([&] {
      code_.load(Ip, R7, kToken);
      code_.compare(Ip, 0);
      code_.load(Ip, R7, offsetof(StubHeader, code_end), NotEqual);
      code_.compare(Ip, Operand::reg(R0), NotEqual);
      const uint32_t off = code_.leap(Higher ^ 1);
      code_.load(Ip, R7, offsetof(StubHeader, code_start));
      code_.alu(Alu::Add, R3, R0, Operand::reg(R1));
      code_.compare(R3, Operand::reg(Ip));
      const uint32_t below = code_.leap(Higher ^ 1);
      system_call(kAdviseCall);
      code_.compare(R0, 0);
      code_.exchange(Lr, NotEqual);  // The function fails again, and sets errno.
      code_.push(set_of({R4, R5}));
      code_.constant(R1, wire::kDropSignSize);
      code_.move(R2, kExecutable);
      code_.move(R3, kPrivateAnonymous);
      code_.move(R4, -1);
      code_.move(R5, 0);
      system_call(kMapCall);
      system_call(kUnmapCall);
      code_.pop(set_of({R4, R5}));
      code_.pop(kSaved);
      code_.move(R0, 0);
      code_.exchange(Lr);
      code_.land(off);
      code_.land(below);
    });
    return start;
  }

  StubHeader& header_;
  Assembler& code_;
  std::array<uint32_t, 6> routines_{};  // Where that of each Hook is.
  uint32_t triggers_ = 0;
  uint32_t exchange_ = 0;
  uint32_t count_ = 0;
};

}  // namespace

std::vector<wire::StubPatch> CodeFile::write_stub(const std::vector<Patch>& patches,
                                                  const UprobeTrigger& /*trigger*/,
                                                  StubHeader& header, Buffer& bytes) const {
  Assembler code(std::move(bytes));
  Writer writer(header, code);
  writer.write_routines(!is_before_armv('6'));
  std::vector<wire::StubPatch> table;
  table.reserve(patches.size());
  for (const Patch& patch : patches) table.push_back(writer.write_patch(patch, replaced_by(patch)));
  bytes = std::move(code);
  return table;
}

}  // namespace boardtap::arch::arm
