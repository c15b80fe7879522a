// Acts on one record: prints what a kernel handler printed, or runs the VM half of a split one.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/core/run.h"
#include "agent/sources/bpf/record_queue.h"
#include "agent/vm/vm.h"
#include "wire/plan/plan.h"

namespace boardtap::agent {

class Replay final : private Event {
 public:
  Replay(const wire::Plan& plan, Vm& vm, Run& run) : plan_(plan), vm_(vm), run_(run) {}

  Status deliver(const Record& record);

  // Hits whose handler read memory in more iterations of a loop than the kernel captures.
  uint64_t overlong_loops() const { return overlong_loops_; }

 private:
  struct Item {
    wire::ItemKind kind;
    bool is_text;
    uint8_t iteration;
    uint32_t id;
    std::string_view data;
  };

  bool parse(std::string_view bytes);
  static Value value_of(const Item& item);
  HandlerError error_of(const Item& item) const;
  Status act(const wire::Handler& handler);
  void print_output();

  Value context(wire::Intrinsic which) override;
  bool captured(uint32_t slot, int64_t key, Value& value, HandlerError& error) override;

  const wire::Plan& plan_;
  Vm& vm_;
  Run& run_;
  const Record* record_ = nullptr;
  std::vector<Item> items_;
  size_t next_item_ = 0;  // The VM mostly asks for them in order.
  std::vector<Value> arguments_;
  std::string output_;  // Neighbouring Output items, which are printed as one.
  uint64_t overlong_loops_ = 0;
  bool is_cut_short_ = false;  // This record has been counted there.
};

}  // namespace boardtap::agent
