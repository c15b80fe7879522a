#include "agent/unwind/kernel_stack.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "agent/unwind/walk.h"
#include "wire/runtime/stack.h"

namespace boardtap::agent::unwind {
namespace {

using arch::UnwindRule;
using wire::Trigger;
using Kind = UnwindRule::Kind;
using Role = wire::KernelFrameInfo::Role;

constexpr size_t kMaxFrames = 128;
constexpr size_t kMaxTracingFrames = 10;

class KernelStack {
 public:
  KernelStack(std::string_view copy, const wire::Site& site, const arch::Architecture& cpu,
              const DescribeFrame& describe)
      : site_(site), cpu_(cpu), describe_(describe), bytes_(copy.substr(sizeof start_)) {
    std::memcpy(&start_, copy.data(), sizeof start_);
  }

  Result<std::vector<uint64_t>> run() && {
    find_frames();
    if (!site_.tracepoint().empty()) drop_tracing();
    for (size_t i = 0; i < frames_.size(); i++) {
      if (role_at(i) == Role::Unknown) frames_[i] = kMissingFrames;
    }
    // The interrupted function may have had no frame record, and its link register is not known.
    for (size_t i = 2; i < frames_.size(); i++) {
      if (role_at(i - 2) != Role::Interrupt || role_at(i - 1) == Role::Interrupt) continue;
      frames_.insert(frames_.begin() + static_cast<ptrdiff_t>(i), kMissingFrames);
    }
    if (frames_.empty() || role_at(frames_.size() - 1) != Role::Outermost) {
      frames_.push_back(kMissingFrames);
    }
    if (!error_.empty()) return Error{error_};
    const auto both_missing = [](uint64_t a, uint64_t b) { return (a | b) == kMissingFrames; };
    frames_.erase(std::unique(frames_.begin(), frames_.end(), both_missing), frames_.end());
    return std::move(frames_);
  }

  // For walk(). find_rule() lists each frame, and the kernel has no signals.
  bool is_full() const { return frames_.size() >= kMaxFrames; }
  static bool knows_callers(const Registers<uint64_t>& /*at*/, const Memory<uint64_t>& /*memory*/) {
    return false;
  }
  static void add(bool /*is_return*/) {}
  static void add_special(Kind /*kind*/, bool /*is_return*/) {}
  static void passed(const UnwindRule& /*rule*/, const Registers<uint64_t>& /*at*/) {}
  static void pass_signal(Registers<uint64_t>& /*at*/, Memory<uint64_t>& /*memory*/) {}

  uint64_t without_signature(uint64_t address) const {
    const uint64_t plain = cpu_.kernel.unsigned_bits;
    return address == 0 ? 0 : (address & plain) | (start_.pc & ~plain);
  }

  const UnwindRule* find_rule(Registers<uint64_t>& at, bool is_return) {
    rule_ = {};
    if (is_return && at.pc == 0) return &rule_;
    frames_.push_back(arch::code_address(at.pc));
    if (cpu_.kernel.has_frame_records) {
      const auto word = static_cast<int32_t>(cpu_.word_size);
      return &(rule_ = {.kind = Kind::Fp, .end = 2 * word, .lr = -word, .fp = -2 * word});
    }
    const wire::KernelFrameInfo frame = frame_at(frames_.size() - 1);
    if (!frame.rule.has_frame() || frame.role == Role::Outermost) return &rule_;
    rule_ = frame.rule;
    if (at.fp == 0 && frame.fp_above_sp) at.fp = at.sp + *frame.fp_above_sp;
    const auto* tracepoint = site_.as<wire::Tracepoint>();
    if (!is_return && tracepoint != nullptr && tracepoint->frame_end != 0) {
      rule_.kind = Kind::Sp;
      rule_.end = static_cast<int32_t>(tracepoint->frame_end);
    }
    return &rule_;
  }

 private:
  wire::KernelFrameInfo describe(uint64_t address, bool is_return) {
    wire::KernelFrameInfo frame = describe_(address, is_return);
    if (!frame.error.empty()) error_ = frame.error;
    return frame;
  }

  wire::KernelFrameInfo frame_at(size_t depth) {
    if (frames_[depth] == kMissingFrames) return {};
    return describe(frames_[depth],
                    depth > 0 || site_.trigger() == Trigger::KernelReturn || dropped_);
  }
  Role role_at(size_t depth) { return frame_at(depth).role; }

  void find_frames() {
    if (start_.is_walked != 0) {
      frames_.resize(bytes_.size() / sizeof(uint64_t));
      bytes_.copy(reinterpret_cast<char*>(frames_.data()), frames_.size() * sizeof(uint64_t));
    } else {
      const uint64_t alignment = uint64_t{wire::kStackWords} * cpu_.word_size;
      const auto size = static_cast<size_t>(alignment - (start_.sp & (alignment - 1)));
      walk(*this, Memory<uint64_t>(bytes_.substr(0, size), start_.sp, cpu_.word_size),
           Registers<uint64_t>{start_.pc, start_.sp, start_.lr, start_.fp, start_.thumb_fp});
    }
    if (frames_.empty() || !cpu_.kernel.has_frame_records) return;
    if (site_.trigger() == Trigger::KernelEntry || site_.trigger() == Trigger::Profile) add_link();
    // A tracepoint's event has its caller's address with its own frame.
    if (site_.trigger() == Trigger::Event && frames_.size() > 1 && frames_[0] == frames_[1]) {
      frames_.erase(frames_.begin());
    }
  }

  // While a function has no frame record, only the link register knows its caller. Once it has one,
  // that register is a copy of the record's, or points into the function itself.
  void add_link() {
    const uint64_t link = without_signature(start_.lr);
    const wire::KernelFrameInfo own = frame_at(0);
    if (own.offset != 0) {
      if (frames_.size() > 1 && frames_[1] == link) return;
      const bool is_own = link - 1 - describe(link, true).offset == frames_[0] - own.offset;
      if (is_own && !site_.is_entry()) return;
    }
    frames_.insert(frames_.begin() + 1, link);
  }

  void drop_tracing() {
    for (size_t i = std::min(frames_.size(), kMaxTracingFrames); i-- > 0;) {
      if (role_at(i) != Role::Tracing) continue;
      frames_.erase(frames_.begin(), frames_.begin() + static_cast<ptrdiff_t>(i) + 1);
      dropped_ = true;
      return;
    }
  }

  const wire::Site& site_;
  const arch::Architecture& cpu_;
  const DescribeFrame& describe_;
  wire::StackCopy start_{};
  std::string_view bytes_;
  std::vector<uint64_t> frames_;
  bool dropped_ = false;
  UnwindRule rule_;
  std::string error_;
};

}  // namespace

Result<std::vector<uint64_t>> unwind_kernel(std::string_view copy, const wire::Site& site,
                                            const arch::Architecture& cpu,
                                            const DescribeFrame& describe) {
  if (copy.size() < sizeof(wire::StackCopy)) return std::vector<uint64_t>();
  return KernelStack(copy, site, cpu, describe).run();
}

}  // namespace boardtap::agent::unwind
