// Spares the unwinder the callers of a frame when they are those of a recent stack.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "agent/process/tracker.h"

namespace boardtap::agent::unwind {

using linux::Word;

// Where every frame's size is fixed, its callers follow from the process's code, the place that it
// returns to, its stack pointer and the return addresses further up. So two stacks that agree in
// those have the same callers.
class RecentCallers {
 public:
  // The unwinder calls these four, in turn, for each stack.
  void begin() {
    label_.reset();
    slot_ = nullptr;
  }
  // Of the innermost frame's caller. `holds` says whether the stack has a word at an address.
  template <class Holds>
  [[gnu::always_inline]] bool find(const process::Space& space, Word pc, Word sp,
                                   const Holds& holds) {
    Entry& entry = entries_[(static_cast<uint32_t>(pc + sp) * 2654435761U) >> (32 - kBits)];
    if (entry.space.get() == &space && entry.pc == pc && entry.sp == sp) {
      const Link* link = entry.links.data();
      const Link* const end = link + entry.links.size();
      while (link != end && holds(link->place, link->value)) link++;
      if (link == end) label_ = entry.label;
    }
    if (label_) return true;
    entry.space.reset();
    entry.pc = pc;
    entry.sp = sp;
    entry.links.clear();
    slot_ = &entry;
    return false;
  }
  // For each caller: where its return address was, or that its size is not fixed.
  void passed(Word place, Word value) {
    if (slot_ != nullptr) slot_->links.push_back({place, value});
  }
  void give_up() { slot_ = nullptr; }

  // What keep() was told of the last stack's callers, if they were found.
  std::optional<uint32_t> label() const { return label_; }
  // For a stack that turned out to be whole.
  void keep(const std::shared_ptr<process::Space>& space, uint32_t label) {
    if (slot_ == nullptr) return;
    slot_->space = space;
    slot_->label = label;
  }
  void forget_all() {
    for (Entry& entry : entries_) entry.space.reset();
  }

 private:
  static constexpr int kBits = 8;

  struct Link {
    Word place = 0;
    Word value = 0;
  };
  struct Entry {
    std::shared_ptr<process::Space> space;  // Held, so that it stays as it was. Null if unused.
    Word pc = 0;
    Word sp = 0;
    uint32_t label = 0;
    std::vector<Link> links;
  };

  std::vector<Entry> entries_{size_t{1} << kBits};
  Entry* slot_ = nullptr;  // Of the last stack, while it can be kept.
  std::optional<uint32_t> label_;
};

}  // namespace boardtap::agent::unwind
