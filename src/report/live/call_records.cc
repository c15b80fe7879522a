#include "report/live/call_records.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/failure.h"
#include "linux/event_format.h"

namespace boardtap::report {
namespace {

constexpr size_t kMaxRecordLength = 1 << 16;
constexpr size_t kWordsInPart = 4;

[[noreturn]] void refuse() { throw Failure("the board sent a malformed record of a system call"); }

// Reads the fields of one record. Past the end of the bytes, it gives zeros.
class RecordReader {
 public:
  RecordReader(std::string_view bytes, uint32_t word_size) : rest_(bytes), word_size_(word_size) {}

  // None if only a part of it is there.
  std::optional<CallRecord> read() {
    CallRecord record;
    char mark = 0;
    do {
      mark = static_cast<char>(number(1));
    } while (!is_cut_ && read_slot(mark, record));
    record.kind = static_cast<CallRecord::Kind>(mark);
    if (!is_cut_) read_fields(record);
    return is_cut_ ? std::nullopt : std::optional(std::move(record));
  }

  std::string_view rest() const { return rest_; }

 private:
  std::string_view take(size_t size) {
    is_cut_ |= size > rest_.size();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  int64_t number(size_t size) { return linux::number_at(take(size), 0, size); }
  int64_t key() { return static_cast<int32_t>(number(4)); }
  std::string text() {
    std::string found(take(rest_.find('\0')));
    take(1);
    return found;
  }

  // What a call's arguments point to comes before the call. False if `mark` starts something else.
  bool read_slot(char mark, CallRecord& record) {
    if (mark != 't' && mark != 'b' && mark != 'l') return false;
    const auto index = static_cast<size_t>(number(1));
    if (index >= record.slots.size()) refuse();
    std::string& slot = record.slots[index];
    if (mark == 'l') {
      slot = text();
    } else if (mark == 't') {
      const auto most = static_cast<size_t>(number(2));
      slot = text();
      slot.insert(0, slot.size() < most ? "=" : "+");
    } else {
      const auto count = static_cast<size_t>(number(1));
      take(5);
      for (size_t i = 0; i < kWordsInPart; i++) {
        const auto word = static_cast<uint64_t>(number(8));
        if (i < count) slot += fmt::format("{:016x}", word);
      }
    }
    return true;
  }

  void read_fields(CallRecord& record) {
    using enum CallRecord::Kind;
    take(3);
    record.tid = number(4);
    record.time = number(8);
    if (record.kind == Tick || record.kind == Total) return;
    if (record.kind == Tally) {
      record.key = key();
      CallTally& tally = record.tally;
      for (uint64_t* sum :
           {&tally.calls, &tally.errors, &tally.timed, &tally.total, &tally.longest})
        *sum = number(8);
      return;
    }
    if (record.kind == Return) {
      record.result = number(8);
      record.key = key();
    } else if (record.kind == Exec) {
      record.pid = number(4);
      record.slots[0] = "=" + text();
    } else if (record.kind == Entry) {
      record.key = key();
      record.pid = number(4);
      for (int64_t& word : record.words) word = number(word_size_);
      record.command = text();
    } else if (record.kind != Fork && record.kind != Exit) {
      refuse();
    }
  }

  std::string_view rest_;
  uint32_t word_size_;
  bool is_cut_ = false;
};

}  // namespace

wire::CallValues CallRecord::values() const {
  wire::CallValues values{words, result};
  std::ranges::copy(slots, values.slots.begin());
  return values;
}

std::optional<CallRecord> take_call_record(std::string_view& bytes, uint32_t word_size) {
  RecordReader reader(bytes, word_size);
  std::optional<CallRecord> record = reader.read();
  if (record) bytes = reader.rest();
  if (!record && bytes.size() > kMaxRecordLength) refuse();
  return record;
}

}  // namespace boardtap::report
