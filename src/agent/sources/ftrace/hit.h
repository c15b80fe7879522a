// One record of a probe, as the VM reads it.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "agent/sources/ftrace/companions.h"
#include "agent/sources/ftrace/faults.h"
#include "agent/sources/ftrace/layout.h"
#include "agent/vm/environment.h"
#include "linux/event_format.h"
#include "wire/plan/capture_plan.h"

namespace boardtap::agent::ftrace {

class Hit final : public Event {
 public:
  // What the record itself may not hold.
  struct Setting {
    uint32_t cpu = 0;
    uint32_t pid = 0;
    std::string_view name;
    uint64_t frame = 0;
    std::optional<FailedReads> failed_reads;  // Of a uprobe, if they are known.
  };

  Hit(const wire::CaptureProbe& probe, const Layout& layout, const linux::TraceRecord& record,
      uint32_t start)
      : probe_(probe), layout_(layout), record_(record), start_(start) {}

  // They must outlive this.
  void set_companions(const Companions& companions) { companions_ = &companions; }
  Setting& setting() { return setting_; }
  // If not, there is no telling which of its reads failed.
  bool is_sealed() const { return layout_.seal == 0 || unsigned_at(0, 4) == layout_.seal; }
  // Whether a companion that it needs was too long to be recorded.
  bool lacks_companion() const;
  // Whether a handler has been given a 0 that may have been a failed read.
  bool took_zero_on_trust() const { return took_zero_on_trust_; }
  // None if the fetch failed.
  std::optional<int64_t> number(uint32_t fetch) const;
  // One of those at Layout::frame_at.
  uint64_t frame_word(uint32_t which) const;

  Value context(wire::Intrinsic which) override;
  bool captured(uint32_t slot, int64_t key, Value& value, HandlerError& error) override;

 private:
  enum class Outcome : uint8_t { Read, Failed, CutShort };

  uint64_t unsigned_at(uint32_t at, uint32_t size) const;
  uint64_t as_address(uint64_t number) const;
  std::optional<int64_t> read_twice(uint32_t at, uint32_t size, bool is_signed) const;
  bool is_witnessed(const Layout::Place& place) const;
  bool shows_page(uint32_t fetch, uint64_t base, uint64_t page) const;
  bool may_be_there(const wire::Fetch& read, uint64_t address) const;
  std::optional<int64_t> checked_number(uint32_t fetch) const;
  Outcome read_checked_text(uint32_t fetch, uint64_t address, size_t most, std::string& text) const;
  std::string stack() const;
  Value plain_value(uint32_t fetch) const;
  Outcome read(uint32_t fetch, uint64_t address, Value& value) const;
  Outcome read_bytes(const Layout::Place& place, uint64_t address, size_t most,
                     std::string& text) const;

  const wire::CaptureProbe& probe_;
  const Layout& layout_;
  const linux::TraceRecord& record_;
  const uint32_t start_;  // Where the record has its first argument.
  const Companions* companions_ = nullptr;
  Setting setting_;
  int64_t length_ = 0;
  mutable bool took_zero_on_trust_ = false;
};

}  // namespace boardtap::agent::ftrace
