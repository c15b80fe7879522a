#include "agent/sources/sampler/batch.h"

#include <algorithm>
#include <utility>

namespace boardtap::agent::sampler {
namespace {

using linux::Word;

constexpr int kSlotBits = 16;
constexpr int32_t kMicrosecond = 1000;

}  // namespace

uint32_t Batch::task(process::Thread& thread, uint32_t tid) {
  if (thread.label == 0) {
    next_.tasks.push_back({thread.process->pid, tid > INT32_MAX ? thread.process->pid : tid,
                           thread.name, thread.process->name});
    thread.label = ++tasks_;
  }
  return thread.label - 1;
}

void Batch::show(process::Region& region, uint32_t pid) {
  region.shown_for = pid;
  for (; files_ <= region.file->number; files_++) {
    const process::File& file = tracker_.files()[files_];
    next_.files.push_back({file.path, file.quick_fingerprint(),
                           file.elf ? file.elf->word_size() : 0, file.elf ? file.elf->size() : 0});
  }
  next_.mappings.push_back(
      {pid, region.file->number, region.start, region.size, region.mapping.offset});
}

uint32_t Batch::find_or_add(const Frame& frame) {
  if (slots_.empty()) slots_.resize(size_t{1} << kSlotBits);
  const auto [caller, doubled, address, unused] = frame;
  const uint32_t hash =
      (static_cast<uint32_t>(address) + caller * 40503U + (doubled << 24)) * 2654435761U;
  auto slot = static_cast<uint16_t>(hash >> (32 - kSlotBits));
  for (; slots_[slot] != 0; slot++) {
    const uint32_t number = slots_[slot] - 1U;
    const Frame& known = frames_[number];
    if (known.address == address && known.caller == caller && known.place == doubled) return number;
  }
  const auto number = static_cast<uint32_t>(frames_.size());
  frames_.push_back(frame);
  slots_[slot] = static_cast<uint16_t>(number + 1);
  const uint32_t place = doubled / 2;
  const bool is_signed = place == wire::SampledFrame::kKernel || place == wire::SampledFrame::kLink;
  next_.frames.push_back(
      {caller == kNoCaller ? 0 : number - caller, doubled,
       is_signed ? int64_t{static_cast<long>(address)} : static_cast<int64_t>(uint64_t{address})});
  return number;
}

void Batch::add(uint64_t time, uint32_t cpu, bool is_off_cpu, uint32_t task, uint32_t frame,
                uint64_t weight) {
  const auto gap = static_cast<int64_t>(time - time_);
  // A 32-bit CPU divides 64 bits slowly.
  const auto narrow = static_cast<int32_t>(gap);
  const int64_t step = narrow == gap ? narrow / kMicrosecond : gap / kMicrosecond;
  time_ += static_cast<uint64_t>(step * kMicrosecond);
  next_.samples.push_back({step, 2 * cpu + (is_off_cpu ? 1 : 0), task, frame, weight});
}

void Batch::add(const wire::SampledLoss& loss) {
  for (wire::SampledLoss& earlier : next_.losses) {
    if (earlier.cpu != loss.cpu || earlier.link_was_behind != loss.link_was_behind) continue;
    if (earlier.count == 0 || loss.count == 0) continue;
    earlier.to = std::max(earlier.to, loss.to);
    earlier.count += loss.count;
    return;
  }
  next_.losses.push_back(loss);
}

wire::Sampled Batch::take() {
  wire::Sampled taken = std::exchange(next_, {});
  next_.samples.reserve(taken.samples.size());
  time_ = 0;
  if (frames_.size() >= kMaxFrames) {
    frames_.clear();
    slots_.clear();
    last_root_ = kNoCaller;
    next_.forgets_frames = true;
  }
  return taken;
}

}  // namespace boardtap::agent::sampler
