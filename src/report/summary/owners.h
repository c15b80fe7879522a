// What the two summaries of scheduling share: sched_switch, and a row for each process or thread.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "report/summary/table.h"
#include "report/trace.h"

namespace boardtap::report {

// The events cannot show that switches between other threads were filtered out.
inline void note_filters(const Trace& trace, Table& table) {
  const recording::Selection& selection = trace.description().selection;
  const auto is_of_scheduling = [](const recording::EventFilter& filter) {
    return filter.event.starts_with("sched:");
  };
  if (!selection.is_followed && std::ranges::none_of(selection.filters, is_of_scheduling)) return;
  table.note(
      "The recording was filtered. If that left out switches, only the rows of the threads that "
      "it followed are right, and not that of <idle>: choose them with -p.");
}

class Switches {
 public:
  struct Side {
    uint32_t tid = 0;
    std::string_view name;
  };

  // Throws Failure if they were not recorded.
  Switches(const Trace& trace, std::string_view summary)
      : type_(trace.type_named("sched:sched_switch")) {
    if (type_ != nullptr) {
      from_ = {type_->field("prev_pid"), type_->field("prev_comm", Field::Kind::Text)};
      to_ = {type_->field("next_pid"), type_->field("next_comm", Field::Kind::Text)};
    }
    if (!from_.tid || !from_.name || !to_.tid || !to_.name) {
      refuse_without(summary, "sched:sched_switch", "scheduling");
    }
  }

  bool has(const Event& event) const { return event.type == type_; }
  Side from(const Event& event) const { return from_.read(event.record); }
  Side to(const Event& event) const { return to_.read(event.record); }

 private:
  struct Fields {
    const Field* tid = nullptr;
    const Field* name = nullptr;

    Side read(std::string_view record) const {
      return {static_cast<uint32_t>(tid->number(record)), name->text(record)};
    }
  };

  const EventType* type_;
  Fields from_;
  Fields to_;
};

template <class Totals>
class Owners {
 public:
  struct Row {
    uint32_t pid = 0;  // A thread whose process is unknown stands for one.
    uint32_t tid = 0;
    std::string name;  // The latest.
    Totals totals;
  };

  explicit Owners(bool by_thread) : by_thread_(by_thread) {}

  // For every step of the walk: an ID that is used again is someone else's.
  void follow(const Walk& walk) {
    const Thread* change = walk.change();
    if (change != nullptr && change->change == Thread::Change::Born) current_.erase(change->tid);
  }

  Totals& of(const Walk& walk, const Switches::Side& side) {
    const Thread* thread = walk.thread(side.tid);
    const uint32_t id = thread == nullptr || by_thread_ ? side.tid : thread->pid;
    const auto [found, is_new] = current_.try_emplace(id, rows_.size());
    if (is_new) rows_.push_back({thread != nullptr ? thread->pid : id, id, {}, {}});
    Row& row = rows_[found->second];
    const Thread* leader = id != side.tid ? walk.thread(id) : nullptr;
    row.name = leader != nullptr ? leader->name : side.name;
    return row.totals;
  }

  std::vector<Column> columns() const {
    std::vector<Column> all{{"pid", "PID"}, {"comm", "NAME"}};
    if (by_thread_) all.insert(all.begin() + 1, {"tid", "TID"});
    return all;
  }
  std::vector<Cell> cells(const Cell& pid, const Cell& tid, std::string_view name) const {
    if (by_thread_) return {pid, tid, Cell::words(name)};
    return {pid, Cell::words(name)};
  }
  std::vector<Cell> cells(const Row& row) const {
    return cells(Cell::count(row.pid), Cell::count(row.tid), row.name);
  }

  // Largest `key` first. Call it last: it ends the adding up.
  template <class Key>
  const std::vector<Row>& sorted(Key key) {
    std::ranges::stable_sort(rows_, std::greater(),
                             [&](const Row& row) { return key(row.totals); });
    current_.clear();
    return rows_;
  }

 private:
  bool by_thread_;
  std::vector<Row> rows_;
  std::unordered_map<uint32_t, size_t> current_;
};

}  // namespace boardtap::report
