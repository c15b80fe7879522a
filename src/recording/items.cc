// Merges a recording's streams by time, holding one chunk of each.
#include <algorithm>
#include <deque>

#include "linux/trace_page.h"
#include "recording/chunk_index.h"
#include "recording/reader.h"

namespace boardtap::recording {

class Cursor {
 public:
  Cursor(const ChunkIndex& index, ChunkIndex::StreamName name, ChunkIndex::Span span)
      : index_(index), name_(std::move(name)), span_(span) {}
  virtual ~Cursor() = default;

  // Moves to the next item. False at the end.
  virtual bool advance() = 0;
  const Item& item() const { return item_; }
  bool precedes(const Cursor& other) const {
    return time_ != other.time_ ? time_ < other.time_ : name_ < other.name_;
  }

 protected:
  std::optional<Chunk> take_chunk() { return index_.take(name_, span_); }

  const ChunkIndex& index_;
  ChunkIndex::StreamName name_;
  ChunkIndex::Span span_;
  Item item_;
  uint64_t time_ = 0;  // It never falls.
};

namespace {

// A stream whose chunks are lists of things that each have a time.
template <class Entry>
class ListCursor final : public Cursor {
 public:
  using Cursor::Cursor;

  bool advance() override {
    while (next_ == entries_.size()) {
      const std::optional<Chunk> chunk = take_chunk();
      if (!chunk) return false;
      auto loaded = index_.load<std::vector<Entry>>(*chunk);
      if (!loaded) {
        item_ = Loss{time_, time_, 0, 0, Cause::Damage};
        return true;
      }
      entries_ = std::move(*loaded);
      next_ = 0;
    }
    Entry& entry = entries_[next_++];
    if constexpr (std::is_same_v<Entry, Text>) {
      entry.cpu = std::min(entry.cpu, index_.description->cpus - 1);
    }
    entry.time = time_ = std::max(time_, entry.time);
    item_ = std::move(entry);
    return true;
  }

 private:
  std::vector<Entry> entries_;
  size_t next_ = 0;
};

class PageCursor final : public Cursor {
 public:
  using Cursor::Cursor;

  bool advance() override {
    while (true) {
      if (!losses_.empty()) return give_loss();
      if (std::exchange(holds_record_, false) || records_.next(record_)) {
        if (records_.time() >= time_) {
          time_ = records_.time();
          is_behind_ = false;
        } else if (!std::exchange(is_behind_, true)) {
          losses_.push_back({records_.time(), time_, 0, 0, Cause::ClockBackwards});
          holds_record_ = true;
          continue;
        }
        ++position_;
        item_ = Event{time_, cpu_of(name_.second), linux::word_in<uint16_t>(record_, 0),
                      linux::word_in<uint32_t>(record_, 4), record_};
        return true;
      }
      if (records_.is_malformed()) {
        records_ = {};
        losses_.push_back({time_, time_, 0, 0, Cause::Damage});
      } else if (!load_chunk()) {
        return false;
      }
    }
  }

 private:
  bool give_loss() {
    Loss loss = losses_.front();
    losses_.pop_front();
    loss.cpu = cpu_of(name_.second);
    loss.to = time_ = std::max(time_, loss.to);
    loss.from = std::min(loss.from, loss.to);
    position_ += loss.count;
    item_ = loss;
    return true;
  }

  bool load_chunk() {
    const std::optional<Chunk> chunk = take_chunk();
    if (!chunk) return false;
    records_ = {};
    std::optional<PagesPayload> payload = index_.load<PagesPayload>(*chunk);
    if (!payload) {
      losses_.push_back({time_, time_, 0, 0, Cause::Damage});
      return true;
    }
    pages_ = std::move(payload->pages);
    records_ = linux::PageRecords(pages_, index_.description->word_size);
    holds_record_ = records_.next(record_);
    if (chunk->header.position > position_) {
      losses_.push_back({std::max(time_, index_.description->start), resumption(payload->loss), 0,
                         chunk->header.position - position_, Cause::Damage});
    }
    if (payload->loss) losses_.push_back(*payload->loss);
    return true;
  }

  // When the damage before the chunk just loaded ends. One with no events closes its stream.
  uint64_t resumption(const std::optional<Loss>& loss) const {
    if (holds_record_) return loss ? loss->from : records_.time();
    if (loss) return loss->to;
    return std::max(index_.description->start, index_.ending ? index_.ending->time : 0);
  }

  std::string pages_;
  linux::PageRecords records_;
  std::string_view record_;
  bool holds_record_ = false;  // It has been read, and waits behind `losses_`.
  bool is_behind_ = false;     // The clock has gone back, and not yet caught up.
  std::deque<Loss> losses_;
  uint64_t position_ = 0;
};

std::unique_ptr<Cursor> make_cursor(const ChunkIndex& index, const ChunkIndex::StreamName& name,
                                    ChunkIndex::Span span) {
  if (name.first == ChunkKind::Threads)
    return std::make_unique<ListCursor<Thread>>(index, name, span);
  if (name.first == ChunkKind::Text) return std::make_unique<ListCursor<Text>>(index, name, span);
  if (name.first != ChunkKind::Pages || cpu_of(name.second) >= index.description->cpus)
    return nullptr;
  return std::make_unique<PageCursor>(index, name, span);
}

// Puts the top of the heap in its place.
void sink_top(std::vector<std::unique_ptr<Cursor>>& heap) {
  for (size_t at = 0, child = 1; child < heap.size(); at = child, child = 2 * at + 1) {
    if (child + 1 < heap.size() && heap[child + 1]->precedes(*heap[child])) child++;
    if (!heap[child]->precedes(*heap[at])) return;
    heap[at].swap(heap[child]);
  }
}

}  // namespace

Items::Items(const ChunkIndex& index) {
  if (!index.description) return;
  for (const Thread& thread : index.state.threads) threads_[thread.tid] = thread;
  for (const auto& [name, span] : index.streams) {
    std::unique_ptr<Cursor> cursor = make_cursor(index, name, span);
    if (cursor && cursor->advance()) heap_.push_back(std::move(cursor));
  }
  std::ranges::sort(heap_, [](const auto& a, const auto& b) { return a->precedes(*b); });
}

Items::Items(Items&&) noexcept = default;
Items::~Items() = default;

const Item* Items::next() {
  if (std::exchange(has_given_top_, true) && !heap_.empty()) {
    if (!heap_.front()->advance()) {
      heap_.front().swap(heap_.back());
      heap_.pop_back();
    }
    sink_top(heap_);
  }
  if (heap_.empty()) return nullptr;
  const Item& item = heap_.front()->item();
  if (const auto* thread = std::get_if<Thread>(&item)) threads_[thread->tid] = *thread;
  return &item;
}

const Thread* Items::thread(uint32_t tid) const {
  const auto found = threads_.find(tid);
  return found != threads_.end() ? &found->second : nullptr;
}

}  // namespace boardtap::recording
