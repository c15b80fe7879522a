// Writes the code of a stub in an AArch64 file.
#include <bit>
#include <cstddef>

#include "arch/arm64/stub/assembler.h"
#include "arch/arm64/stub/code_file.h"
#include "arch/arm64/stub/unwinding.h"
#include "arch/arm64/tracee.h"

namespace boardtap::arch::arm64 {
namespace {

using namespace stub;
using wire::kThunksOffset;
using wire::StubHeader;
using wire::StubState;
using Code = Assembler;

constexpr int64_t kFirst = in_state(offsetof(StubState, first));
constexpr int64_t kNext = in_state(offsetof(StubState, next));
constexpr int64_t kFirstSlot = kState - int64_t{sizeof(StubSlot)};
constexpr uint32_t kAuthenticate = 0x80;  // From paciasp to autiasp, and likewise for key B.
constexpr uint32_t kCleanupPhase = 1;     // The number of that bit.
constexpr uint32_t kContinueUnwind = 8;
constexpr uint32_t kAdviseCall = 233;
constexpr uint32_t kMapCall = 222;
constexpr uint32_t kUnmapCall = 215;

// x16 and x17 are free at every call and return. One is the way back from the trigger. The lower
// half of the other is 1 more than the number of the call's thunk, or 0.
class Writer {
 public:
  Writer(const CodeFile& file, const UprobeTrigger& trigger, StubHeader& header, Assembler& code)
      : file_(file),
        trigger_(trigger.address),
        way_(trigger.link),
        data_(trigger.selector_register),
        header_(header),
        code_(code) {}

  void write_routines() {
    if (header_.thunks == 0) return;
    const uint32_t leave = write_return();
    write_finish();
    write_claim();
    const uint32_t personality = write_personality();
    code_.pad_to_thunks();
    for (uint32_t i = 0; i < header_.thunks; i++) code_.call(leave);
    header_.unwinding[0] = describe_thunks(header_.thunks, personality, code_);
  }

  wire::StubPatch write_patch(const Patch& patch) {
    const wire::StubPatch written{patch.address, patch.original, code_.here(), 0};
    const Probe& probe = patch.probes[0];
    const uint32_t first = file_.word(probe.address).value_or(0);
    const bool is_signed = signs_link(decode(first));
    if (is_signed) code_.word(first | kAuthenticate);
    std::optional<uint32_t> record;
    if (probe.hook != Hook::None) {
      write_hook(probe.hook);
    } else if (probe.return_selectors.empty()) {
      code_.set(data_, 0);
      fire(probe.selectors);
    } else {
      record = code_.ahead(Code::address_in(data_));
      code_.point(way_, code_.here() + 8);
      code_.jump(claim_);
      fire(probe.selectors);
      code_.move32(data_, data_);
      const uint32_t without = code_.ahead(Code::if_zero(data_));
      code_.point(kLr, kThunksOffset - 4);
      code_.add(kLr, kLr, data_, 2);
      code_.land(without);
    }
    if (is_signed) code_.word(first);
    move(patch);
    if (record) {
      code_.land(*record);
      fire(probe.return_selectors);
      code_.jump(finish_);
    }
    return written;
  }

 private:
  // It changes neither the flags nor the number of the thunk.
  void fire(const std::vector<uint32_t>& selectors) {
    for (const uint32_t selector : selectors) {
      code_.load_own(way_, kToken, false);
      const uint32_t off = code_.ahead(Code::if_zero(way_));
      code_.set(data_, selector, 32, true);
      code_.set(data_, selector >> 16, 48, true);
      code_.add(data_, data_, way_, 32);
      code_.point(way_, code_.here() + 8);
      code_.jump_to_file(trigger_);
      code_.land(off);
    }
  }

  // Writes code with the same effect, and then goes on in the file.
  void move(const Patch& patch) {
    const Instruction it = decode(patch.original);
    const int64_t target = it.target(int64_t{patch.address});
    if (!it.is_pc_relative) {
      code_.word(it.bits);
      return code_.jump_to_file(patch.end);
    }
    if (it.flow == Flow::Jump) {  // It jumps over the way back.
      const uint32_t low = it.is_conditional ? 5 : 0;
      const uint32_t width = !it.is_conditional ? 26 : it.op == Op::BranchIfBit ? 14 : 19;
      code_.word((it.bits & ~(((1U << width) - 1) << low)) | 2U << low);
      code_.jump_to_file(patch.end);
      return code_.jump_to_file(static_cast<uint32_t>(target));
    }
    code_.load_own(it.bits & 31, code_.here() + 8, true);
    code_.jump_to_file(patch.end);
    code_.relocate(code_.here());
    code_.append(target);
  }

  // Adds to the count of calls. It changes the three registers, and not the flags.
  void count(int64_t change, uint32_t address, uint32_t value, uint32_t failed) {
    code_.point(address, in_state(offsetof(StubState, calls)));
    const uint32_t again = code_.here();
    code_.word(0x885f7c00 | address << 5 | value);  // ldxr
    code_.add_number(value, value, change);
    code_.word(0x8800fc00 | failed << 16 | address << 5 | value);  // stlxr
    code_.back(Code::unless_zero(failed), again);
  }

  // From 1 more than the number of a thunk to the address of its slot. It changes the link
  // register.
  void find_slot() {
    code_.point(way_, kState);
    code_.add(kLr, data_, data_, 1);
    code_.subtract(way_, way_, kLr, 3);
  }

  // Every thunk calls this.
  uint32_t write_return() {
    const uint32_t start = code_.here();
    code_.point(way_, kThunksOffset);
    code_.subtract(data_, kLr, way_);
    code_.extract(data_, data_, 2, 30);
    find_slot();
    code_.load(kLr, way_, offsetof(StubSlot, caller));
    code_.load(way_, way_, offsetof(StubSlot, record));
    code_.jump_by(way_);
    return start;
  }

  void write_finish() {
    finish_ = code_.here();
    code_.move32(data_, data_);
    find_slot();
    code_.load(kLr, way_, offsetof(StubSlot, return_address));
    code_.push(0, 1);
    count(-1, way_, data_, 0);
    code_.pop(0, 1);
    code_.leave();
  }

  // Runs `visit` with `stub` at the header of each stub of the process.
  template <class Visit>
  void for_each_stub(uint32_t stub, const Visit& visit) {
    code_.load_own(stub, kFirst, true);
    const uint32_t next = code_.ahead(Code::if_zero(stub));
    visit();
    code_.load(stub, stub, kNext);
    code_.jump(next);
    code_.land(next);
  }

  // Leaps unless `address` plus `more` is among the thunks of `stub`. Leaves how far in `into`.
  [[nodiscard]] uint32_t unless_thunk(uint32_t address, int64_t more, uint32_t stub, uint32_t into,
                                      uint32_t spare) {
    code_.subtract(into, address, stub);
    code_.add_number(into, into, more - kThunksOffset);
    code_.load32(spare, stub, offsetof(StubHeader, thunks));
    code_.compare(into, spare, 2);
    return code_.ahead(Code::when(Lower ^ 1));
  }

  // Finds the thunk for the return address and the record in `data_`, and leaves the real caller in
  // the link register. The call is counted before the token is read. So once the token is 0, a
  // count of 0 proves that no thunk is in use, or ever will be.
  void write_claim() {
    claim_ = code_.here();
    for (const uint32_t first : {0, 2, 4}) code_.push(first, first + 1);
    count(1, 0, 1, 2);
    code_.word(0xd5033bbf);  // dmb ish
    code_.load_own(0, kToken, false);
    const uint32_t off = code_.ahead(Code::if_zero(0));
    const uint32_t outermost = code_.ahead(Code::if_zero(kLr));
    // After a tail call, one thunk stands for another.
    code_.move(5, kLr);
    for_each_stub(0, [&] {
      const uint32_t outside = unless_thunk(kLr, 0, 0, 1, 2);
      code_.add(1, 1, 1, 1);
      code_.subtract(1, 0, 1, 1);
      code_.load(5, 1, kFirstSlot + int64_t{offsetof(StubSlot, caller)});
      code_.land(outside);
    });
    const auto [made, found] = claim_slot();
    code_.push(way_, kLr);
    fire({header_.lost_selectors[0]});
    code_.pop(way_, kLr);
    code_.land(off);
    code_.land(outermost);
    count(-1, 0, 1, 2);
    code_.set(data_, 0);
    const uint32_t without = code_.ahead(Code::when(Always));

    code_.land(made);
    code_.land(found);
    code_.add_number(data_, 3, 1);
    code_.move(kLr, 5);
    code_.land(without);
    for (const uint32_t first : {4, 2, 0}) code_.pop(first, first + 1);
    code_.jump_by(way_);
  }

  // The two leaps have the slot's number in x3, and it falls through if there is none. A slot that
  // another thread is filling is passed over.
  std::pair<uint32_t, uint32_t> claim_slot() {
    const auto bits = static_cast<uint32_t>(std::countr_zero(header_.thunks));
    code_.set32(0, kHashFactor);
    code_.add(1, kLr, data_, 11);
    code_.multiply32(3, 1, 0);
    code_.extract(3, 3, 32 - bits, bits);
    code_.set(4, kMaxTries);
    const uint32_t look = code_.here();
    code_.point(2, kFirstSlot);
    code_.add(1, 3, 3, 1);
    code_.subtract(2, 2, 1, 3);
    code_.add_number(1, 2, offsetof(StubSlot, record));
    code_.word(0xc85f7c40);  // ldxr x0, [x2]
    const uint32_t taken = code_.ahead(Code::unless_zero(0));
    code_.word(0xc8007c5e);  // stxr w0, x30, [x2]
    code_.back(Code::unless_zero(0), look);
    code_.store(5, 2, offsetof(StubSlot, caller));
    code_.word(0xc89ffc20 | data_);  // stlr to [x1]
    const uint32_t made = code_.ahead(Code::when(Always));

    code_.land(taken);
    code_.word(0xc8dffc21);  // ldar x1, [x1]
    code_.compare(0, kLr);
    code_.word(0xfa400020 | data_ << 16);  // ccmp x1, the record, #0, eq
    const uint32_t found = code_.ahead(Code::when(Equal));
    code_.add_number(3, 3, 1);
    code_.extract(3, 3, 0, bits);
    code_.add_number(4, 4, -1);
    code_.back(Code::unless_zero(4), look);
    return {made, found};
  }

  // The unwinder calls it for a thunk's frame, with the phase in x1.
  uint32_t write_personality() {
    const uint32_t start = code_.here();
    code_.extract(1, 1, kCleanupPhase, 1);
    const uint32_t only_looking = code_.ahead(Code::if_zero(1));
    count(-1, 0, 1, 2);
    code_.land(only_looking);
    code_.set(0, kContinueUnwind);
    code_.leave();
    return start;
  }

  // These are at the entry of a function of the C library, where x9 to x15 are free.
  void write_hook(Hook hook) {
    if (hook == Hook::Advise) return write_advise();
    if (hook == Hook::FindTable) {
      return if_thunk(0, [&] {
        for (const int64_t unused : {0, 24}) code_.store(Code::kZero, 1, unused);
        code_.store(9, 1, 8);
        code_.store(10, 1, 16);
        code_.add_number(10, 10, kFrameHeaderOffset);
        code_.store(10, 1, 32);
        code_.set(0, 0);
        code_.leave();
      });
    }
    // An unwinder has the address that it wants in a structure on its stack: libgcc in the first
    // word, and LLVM in the third. Nobody else is shown the stub.
    code_.add_number(10, kSp, 0);
    code_.subtract(10, 1, 10);
    code_.extract(10, 10, 12, 52);
    const uint32_t elsewhere = code_.ahead(Code::unless_zero(10));
    for (const int64_t offset : {0, 16}) {
      code_.load(12, 1, offset);
      if_thunk(12, [&] {
        code_.move(16, 0);
        code_.move(2, 1);
        code_.move(0, 10);
        code_.set(1, kObjectInfoSize);
        code_.jump_by(16);
      });
    }
    code_.land(elsewhere);
  }

  // `answer` has the stub in x9 and what describes it in x10, and does not come back. An unwinder
  // asks with an address a little before the one that is returned to.
  template <class Answer>
  void if_thunk(uint32_t address, const Answer& answer) {
    for_each_stub(9, [&] {
      const uint32_t outside = unless_thunk(address, 4, 9, 10, 11);
      code_.load32(10, 9, offsetof(StubHeader, unwinding));
      code_.add(10, 9, 10);
      answer();
      code_.land(outside);
    });
  }

  // If madvise would drop patched pages, this does it, and then has the patcher put them back.
  void write_advise() {
    code_.compare32_with(2, kDontNeed);
    code_.word(0x7a401844 | kDontNeedLocked << 16);  // ccmp w2, #N, #4, ne
    const uint32_t harmless = code_.ahead(Code::when(NotEqual));
    uint32_t failed = 0;
    for_each_stub(9, [&] {
      code_.load32(10, 9, kToken);
      const uint32_t off = code_.ahead(Code::if_zero(10));
      code_.load(10, 9, offsetof(StubHeader, code_end));
      code_.compare(0, 10);
      const uint32_t above = code_.ahead(Code::when(Lower ^ 1));
      code_.load(10, 9, offsetof(StubHeader, code_start));
      code_.add(11, 0, 1);
      code_.compare(10, 11);
      const uint32_t below = code_.ahead(Code::when(Lower ^ 1));
      code_.move(12, 0);
      code_.system_call(kAdviseCall);
      code_.move(13, 0);
      code_.move(0, 12);
      failed = code_.ahead(Code::unless_zero(13));  // The function fails again, and sets errno.
      code_.set(0, 0);
      code_.set32(1, wire::kDropSignSize);
      code_.set(2, kExecutable);
      code_.set(3, kPrivateAnonymous);
      code_.add_number(4, 0, -1);
      code_.set(5, 0);
      code_.system_call(kMapCall);
      code_.system_call(kUnmapCall);
      code_.set(0, 0);
      code_.leave();
      for (const uint32_t leap : {off, above, below}) code_.land(leap);
    });
    code_.land(harmless);
    code_.land(failed);
  }

  const CodeFile& file_;
  const uint32_t trigger_;
  const uint32_t way_;
  const uint32_t data_;
  StubHeader& header_;
  Assembler& code_;
  uint32_t claim_ = 0;
  uint32_t finish_ = 0;
};

}  // namespace

// Only a guard has no use for `trigger`.
std::vector<wire::StubPatch> CodeFile::write_stub(const std::vector<Patch>& patches,
                                                  const UprobeTrigger& trigger, StubHeader& header,
                                                  Buffer& bytes) const {
  Assembler code(std::move(bytes));
  Writer writer(*this, trigger, header, code);
  writer.write_routines();
  std::vector<wire::StubPatch> table;
  table.reserve(patches.size());
  for (const Patch& patch : patches) table.push_back(writer.write_patch(patch));
  bytes = std::move(code);
  return table;
}

}  // namespace boardtap::arch::arm64
