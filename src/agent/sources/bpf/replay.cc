#include "agent/sources/bpf/replay.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "agent/vm/errors.h"

namespace boardtap::agent {
namespace {

using wire::FaultKind;
using wire::ItemKind;

template <class T>
T decode(std::string_view data) {
  T value{};
  if (data.size() >= sizeof value) std::memcpy(&value, data.data(), sizeof value);
  return value;
}

// Takes the first item off the bytes. False if they are too few for it.
template <class Item>
bool take_item(std::string_view& bytes, Item& item) {
  const auto header = decode<wire::ItemHeader>(bytes);
  const size_t size = sizeof header + ((header.size + 7U) & ~7U);
  if (size > bytes.size()) return false;
  item = {static_cast<ItemKind>(header.kind & ~wire::kItemIsText),
          (header.kind & wire::kItemIsText) != 0,
          header.iteration,
          header.id,
          {bytes.data() + sizeof header, header.size}};
  bytes.remove_prefix(size);
  return true;
}

Error malformed() { return {"a record from the kernel is malformed"}; }

}  // namespace

Status Replay::deliver(const Record& record) {
  if (record.header.handler >= plan_.handlers.size()) return malformed();
  record_ = &record;
  const wire::Handler& handler = plan_.handlers[record.header.handler];
  if (handler.function == wire::kNoFunction) return act(handler);
  if (!parse(record.items)) return malformed();
  if (const auto error = vm_.run(handler, *this)) run_.handler_failed(handler, *error);
  return ok();
}

bool Replay::parse(std::string_view bytes) {
  items_.clear();
  next_item_ = 0;
  is_cut_short_ = false;
  while (!bytes.empty()) {
    if (!take_item(bytes, items_.emplace_back())) return false;
  }
  return true;
}

Value Replay::value_of(const Item& item) {
  if (!item.is_text) return {decode<int64_t>(item.data)};
  return {0, std::string(item.data.substr(0, item.data.find('\0')))};
}

HandlerError Replay::error_of(const Item& item) const {
  const auto fault = decode<wire::Fault>(item.data);
  if (fault.kind == FaultKind::Division) return division_by_zero(fault.place);
  if (fault.kind == FaultKind::ArrayFull && fault.detail < plan_.globals.size()) {
    return array_full(plan_.globals[static_cast<size_t>(fault.detail)], fault.place);
  }
  return read_fault(fault.kind == FaultKind::UserRead, fault.detail, fault.place);
}

// The arguments keep their memory from one record to the next.
Status Replay::act(const wire::Handler& handler) {
  run_.enter(*this);
  size_t count = 0;
  Item item;
  for (std::string_view bytes = record_->items; !bytes.empty();) {
    if (!take_item(bytes, item)) return malformed();
    if (item.kind == ItemKind::Output) {
      output_ += item.is_text ? item.data.substr(0, item.data.find('\0')) : item.data;
      continue;
    }
    if (!output_.empty()) print_output();
    switch (item.kind) {
      case ItemKind::Argument: {
        Value& value = count < arguments_.size() ? arguments_[count] : arguments_.emplace_back();
        count++;
        if (item.is_text) {
          value.text = item.data.substr(0, item.data.find('\0'));
        } else {
          value.number = decode<int64_t>(item.data);
        }
        break;
      }
      case ItemKind::Print:
        BOARDTAP_TRY(vm_.print(item.id, {arguments_.data(), std::exchange(count, 0)}));
        break;
      case ItemKind::Warn:
        run_.warn(value_of(item).text, item.id);
        break;
      case ItemKind::Exit:
        run_.request_exit();
        break;
      case ItemKind::Error:
        run_.handler_failed(handler, {value_of(item).text, "", item.id});
        break;
      case ItemKind::Fault:
        run_.handler_failed(handler, error_of(item));
        break;
      default:
        return Error{"a record from the kernel holds an unknown item"};
    }
  }
  if (!output_.empty()) print_output();
  return ok();
}

void Replay::print_output() {
  run_.print(output_);
  output_.clear();
}

Value Replay::context(wire::Intrinsic which) {
  if (which == wire::Intrinsic::Now) return {static_cast<int64_t>(record_->header.time)};
  if (which == wire::Intrinsic::Cpu) return {record_->cpu};
  const auto found = std::find_if(items_.rbegin(), items_.rend(), [&](const Item& item) {
    return item.kind == ItemKind::Context && item.id == static_cast<uint32_t>(which);
  });
  if (found == items_.rend()) return {};
  return which == wire::Intrinsic::Stack ? Value{0, std::string(found->data)} : value_of(*found);
}

bool Replay::captured(uint32_t slot, int64_t key, Value& value, HandlerError& error) {
  for (size_t tried = 0; tried < items_.size(); tried++) {
    const Item& item = items_[next_item_];
    if (++next_item_ == items_.size()) next_item_ = 0;
    if (item.kind == ItemKind::Context || item.id != slot || item.iteration != key) continue;
    if (item.kind == ItemKind::Captured) {
      value = value_of(item);
      return true;
    }
    error = error_of(item);
    return false;
  }
  if (!std::exchange(is_cut_short_, true)) overlong_loops_++;
  error = {"a loop can read memory in at most " + std::to_string(wire::kMaxCapturedIterations) +
               " iterations",
           "end the loop sooner"};
  if (key < wire::kMaxCapturedIterations) {
    error = {"this loop can read memory in only its first " + std::to_string(key) + " iterations",
             "its body is too long for this kernel's BPF to run more; shorten the body"};
  }
  return false;
}

}  // namespace boardtap::agent
