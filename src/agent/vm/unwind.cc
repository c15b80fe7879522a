#include "agent/vm/unwind.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "wire/protocol/codec.h"
#include "wire/runtime/stack.h"

namespace boardtap::agent {
namespace {

using wire::FrameRule;
using wire::Trigger;
using Role = FrameRule::Role;
using Base = FrameRule::Base;

constexpr size_t kMaxFrames = 128;
constexpr size_t kMaxTracingFrames = 10;
// Pointer authentication signs the bits above these.
constexpr uint64_t kPlainBits = (uint64_t{1} << 39) - 1;

class Unwinder {
 public:
  Unwinder(std::string_view copy, const wire::Site& site, Environment& environment)
      : site_(site), environment_(environment), bytes_(copy.substr(sizeof start_)) {
    std::memcpy(&start_, copy.data(), sizeof start_);
    const uint64_t alignment = uint64_t{wire::kStackWords} * (is_arm() ? 4 : 8);
    if (start_.is_walked == 0) {
      bytes_ = bytes_.substr(0, static_cast<size_t>(alignment - (start_.sp & (alignment - 1))));
    }
  }

  Result<std::vector<uint64_t>> run() && {
    is_arm() ? follow_rules() : follow_records();
    if (!site_.tracepoint().empty()) drop_tracing();
    for (size_t i = 0; i < frames_.size(); i++) {
      if (rule_of(i).role == Role::Unknown) frames_[i] = kMissingFrames;
    }
    // The interrupted function may have had no frame record, and its link register is not known.
    for (size_t i = 2; i < frames_.size(); i++) {
      if (rule_of(i - 2).role != Role::Interrupt || rule_of(i - 1).role == Role::Interrupt)
        continue;
      frames_.insert(frames_.begin() + static_cast<ptrdiff_t>(i), kMissingFrames);
    }
    if (frames_.empty() || rule_of(frames_.size() - 1).role != Role::Outermost) {
      frames_.push_back(kMissingFrames);
    }
    if (error_) return *error_;
    const auto both_missing = [](uint64_t a, uint64_t b) { return (a | b) == kMissingFrames; };
    frames_.erase(std::unique(frames_.begin(), frames_.end(), both_missing), frames_.end());
    return std::move(frames_);
  }

 private:
  bool is_arm() const { return start_.word_size == 4; }

  FrameRule rule_at(uint64_t address) {
    const Result<std::string> text = environment_.symbol(address, wire::SymbolTopic::Frame);
    const Result<FrameRule> rule = text ? wire::decode<FrameRule>(*text) : text.error();
    if (!rule) error_ = rule.error();
    return rule ? *rule : FrameRule{};
  }

  FrameRule rule_of(size_t frame) {
    if (frames_[frame] == kMissingFrames) return {};
    const bool is_call = frame > 0 || site_.trigger() == Trigger::KernelReturn || dropped_;
    return rule_at(frames_[frame] - (is_call ? 1 : 0));
  }

  // 0 outside the copy.
  uint64_t word_at(uint64_t address) const {
    const size_t size = is_arm() ? 4 : 8;
    const uint64_t at = address - start_.sp;
    uint64_t word = 0;
    if (at < bytes_.size() && bytes_.size() - at >= size) {
      std::memcpy(&word, bytes_.data() + at, size);
    }
    return word;
  }

  // 32-bit ARM keeps no chain of frames, so the host describes each.
  void follow_rules() {
    wire::StackCopy at = start_;
    for (bool first = true; frames_.size() < kMaxFrames; first = false) {
      frames_.push_back(at.pc & ~uint64_t{1});
      const FrameRule rule = rule_of(frames_.size() - 1);
      if (rule.base == Base::None || rule.role == Role::Outermost) return;
      if (at.fp == 0 && rule.fp_above_sp) at.fp = at.sp + *rule.fp_above_sp;
      const uint64_t base = rule.base == Base::Sp   ? at.sp
                            : rule.base == Base::Fp ? at.fp
                                                    : at.thumb_fp;
      const auto* tracepoint = site_.as<wire::Tracepoint>();
      const uint32_t frame_end = first && tracepoint != nullptr ? tracepoint->frame_end : 0;
      const uint64_t end = frame_end != 0 ? at.sp + frame_end : base + rule.end;
      if (end < at.sp) return;
      at.pc = rule.lr ? word_at(end + *rule.lr) : at.lr;
      if (rule.fp) at.fp = word_at(end + *rule.fp);
      if (rule.thumb_fp) at.thumb_fp = word_at(end + *rule.thumb_fp);
      at.sp = end;
      at.lr = 0;
    }
  }

  uint64_t unsigned_address(uint64_t address) const {
    return address == 0 ? 0 : (address & kPlainBits) | (start_.pc & ~kPlainBits);
  }

  void follow_records() {
    if (start_.is_walked != 0) {
      for (size_t at = 0; at < bytes_.size(); at += 8) frames_.push_back(word_at(start_.sp + at));
    } else {
      frames_.push_back(start_.pc);
      for (uint64_t fp = start_.fp; word_at(fp + 8) != 0 && frames_.size() < kMaxFrames;) {
        frames_.push_back(unsigned_address(word_at(fp + 8)));
        fp = word_at(fp);
      }
    }
    if (frames_.empty()) return;
    if (site_.trigger() == Trigger::KernelEntry || site_.trigger() == Trigger::Profile) add_link();
    // A tracepoint's event has its caller's address with its own frame.
    if (site_.trigger() == Trigger::Event && frames_.size() > 1 && frames_[0] == frames_[1]) {
      frames_.erase(frames_.begin());
    }
  }

  // While a function has no frame record, only the link register knows its caller. Once it has one,
  // that register is a copy of the record's, or points into the function itself.
  void add_link() {
    const uint64_t link = unsigned_address(start_.lr);
    const FrameRule own = rule_of(0);
    if (own.offset != 0) {
      if (frames_.size() > 1 && frames_[1] == link) return;
      const bool is_own = link - 1 - rule_at(link - 1).offset == frames_[0] - own.offset;
      if (is_own && !site_.is_entry()) return;
    }
    frames_.insert(frames_.begin() + 1, link);
  }

  void drop_tracing() {
    for (size_t i = std::min(frames_.size(), kMaxTracingFrames); i-- > 0;) {
      if (rule_of(i).role != Role::Tracing) continue;
      frames_.erase(frames_.begin(), frames_.begin() + static_cast<ptrdiff_t>(i) + 1);
      dropped_ = true;
      return;
    }
  }

  const wire::Site& site_;
  Environment& environment_;
  wire::StackCopy start_{};
  std::string_view bytes_;
  std::vector<uint64_t> frames_;
  bool dropped_ = false;
  std::optional<Error> error_;
};

}  // namespace

Result<std::vector<uint64_t>> unwind(std::string_view copy, const wire::Site& site,
                                     Environment& environment) {
  if (copy.size() < sizeof(wire::StackCopy)) return std::vector<uint64_t>();
  return Unwinder(copy, site, environment).run();
}

}  // namespace boardtap::agent
