#include "agent/unwind/programs.h"

#include <unistd.h>

#include <algorithm>
#include <bit>

#include "agent/unwind/kernel_stack.h"
#include "agent/user/files.h"
#include "base/clock.h"
#include "wire/plan/intrinsics.h"

namespace boardtap::agent::unwind {
namespace {

using linux::PerfRing;

constexpr uint32_t kStackSize = 24 << 10;
constexpr uint32_t kSmallStackSize = 8 << 10;  // Where the buffers are small.
constexpr uint64_t kRoomyBuffer = 4 << 20;
constexpr uint64_t kShareOfMemory = 12;
constexpr uint64_t kSmallestBuffer = 128 << 10;
constexpr uint64_t kMaxDefaultBufferSize = 8 << 20;
constexpr const char* kStacks = "programs' stacks";

// The arguments of Intrinsic::UserFrame.
enum Argument { kDepth, kThread, kTime, kPc, kSp, kLr, kFp, kThumbFp };

bool asks_of_programs(const wire::Bytecode& bytecode) {
  for (const wire::Function& function : bytecode.functions) {
    for (const wire::Instruction& instruction : function.code) {
      const auto which = static_cast<wire::Intrinsic>(instruction.c);
      if (instruction.op == wire::Opcode::Intrinsic &&
          (which == wire::Intrinsic::UserFrame || which == wire::Intrinsic::UserSymbol ||
           which == wire::Intrinsic::KeptSymbol)) {
        return true;
      }
    }
  }
  return false;
}

perf_event_attr stack_event(uint32_t type, uint64_t config, uint32_t size) {
  perf_event_attr attr = linux::timed_event(type, config);
  attr.sample_period = 1;
  attr.disabled = 0;
  UserStack::ask_for(attr, size);
  return attr;
}

}  // namespace

Status Programs::start(const wire::Plan& plan, uint32_t target) {
  const wire::Facts& facts = host_.facts(false);
  if (facts.cpu == arch::Cpu::Other || !asks_of_programs(plan.bytecode)) return ok();
  lift_resource_limits();
  target_ = target;
  std::vector<uint64_t> probed;
  for (const wire::Handler& handler : plan.handlers) {
    if (!handler.site.user()) continue;
    const uint64_t inode = user::key_of(handler.site.user()->path).second;
    if (inode != 0 && std::ranges::count(probed, inode) == 0) probed.push_back(inode);
  }
  tracker_.remember(target, std::move(probed));
  BOARDTAP_TRY(tracker_.start(facts.cpus, 0));
  const auto needs_stack = [](const wire::Handler& one) { return one.site.needs_user_stack; };
  if (std::ranges::none_of(plan.handlers, needs_stack)) return ok();
  const uint64_t wanted = std::max<uint64_t>(plan.limits.buffer_size, kMaxDefaultBufferSize);
  const uint64_t size = std::min(wanted, facts.memory / kShareOfMemory / facts.cpus);
  stack_size_ = size < kRoomyBuffer ? kSmallStackSize : kStackSize;
  dropped_.resize(facts.cpus);
  const uint64_t source = plan.capture.empty() ? PERF_COUNT_SW_BPF_OUTPUT : PERF_COUNT_SW_DUMMY;
  return rings_.open(kStacks, stack_event(PERF_TYPE_SOFTWARE, source, stack_size_), facts.cpus,
                     static_cast<size_t>(std::bit_floor(std::max(size, kSmallestBuffer))));
}

Status Programs::serve_map(const Map& records, uint32_t half) {
  return rings_.events().enter_in(records, half);
}

Status Programs::serve_event(uint32_t id, const std::string& filter, uint32_t target,
                             std::list<CpuEvents>& kept) const {
  // Reading the hits makes more of them.
  const std::string others = "common_pid != " + std::to_string(::getpid());
  const std::string both = filter.empty() ? others : "(" + filter + ") && " + others;
  // The filter only saves room.
  return rings_.share(kStacks, stack_event(PERF_TYPE_TRACEPOINT, id, stack_size_), target, kept,
                      both, false);
}

void Programs::add_descriptors(std::vector<int>& descriptors) const {
  tracker_.add_descriptors(descriptors);
  for (const PerfRing& ring : rings_) descriptors.push_back(ring.descriptor());
}

void Programs::settle(uint64_t delivered) {
  // A hit that was under way then comes with the next delivery.
  const uint64_t time = std::exchange(delivered_, delivered);
  tracker_.look();
  tracker_.advance(time);
  for (PerfRing& ring : rings_) drop_before(ring, time);
}

void Programs::drop_before(PerfRing& ring, uint64_t time) {
  for (; ring.front().time < time; ring.pop()) dropped_[ring.cpu()] = ring.front().time;
}

Programs::Place Programs::locate(uint32_t pid, uint64_t address, uint64_t time) {
  tracker_.look();
  tracker_.advance(time);
  const auto word = static_cast<Word>(address);
  const process::Region* region =
      tracker_.find(pid, *tracker_.thread(pid, pid)->process->space, word);
  if (region == nullptr) return {};
  return {region->file, word - region->bias};
}

Programs::Place Programs::locate_in_traced(uint64_t address, uint64_t time) {
  tracker_.look();
  tracker_.advance(time);
  const Place in_target = target_ != 0 ? locate(target_, address, time) : Place{};
  Place found;
  bool agree = true;
  for (process::Region& region : tracker_.remembered()) {
    if (address - region.start >= region.size) continue;
    if (region.file == nullptr) tracker_.identify(target_, region);
    const Place place{region.file, static_cast<Word>(address) - region.bias};
    if (place == in_target) return place;
    agree &= found.file == nullptr || found == place;
    found = place;
  }
  if (found.file == nullptr) return in_target;
  return agree && tracker_.remembers_all() ? found : Place{};
}

bool Programs::is_in_latest_stack(uint64_t address, uint64_t time) const {
  return static_cast<uint64_t>(hit_time_) == time && std::ranges::count(addresses_, address) > 0;
}

int64_t Programs::frame(const Value* arguments, uint32_t cpu) {
  if (arguments[kThread].number != hit_thread_ || arguments[kTime].number != hit_time_) {
    hit_thread_ = arguments[kThread].number;
    hit_time_ = arguments[kTime].number;
    addresses_.clear();
    const auto ring = std::ranges::find(rings_, cpu, &PerfRing::cpu);
    if (ring != rings_.end()) take_stack(*ring, arguments);
  }
  const auto depth = static_cast<uint64_t>(arguments[kDepth].number);
  return depth < addresses_.size()
             ? static_cast<int64_t>(uint64_t{addresses_[static_cast<size_t>(depth)]})
             : -1;
}

void Programs::take_stack(PerfRing& ring, const Value* arguments) {
  const auto time = static_cast<uint64_t>(hit_time_);
  drop_before(ring, time);
  const linux::PerfRecord& record = ring.front();
  if (dropped_[ring.cpu()] >= time || record.time == UINT64_MAX ||
      record.type != PERF_RECORD_SAMPLE || record.tid != hit_thread_) {
    lost_ += hit_thread_ != ::getpid() ? 1 : 0;
    return addresses_.push_back(kMissingFrames);
  }
  linux::PerfFields fields(record.body);
  UserStack stack = UserStack::take(fields);
  if (stack.start == 0) return;
  const auto given = [&](Argument which) { return static_cast<Word>(arguments[which].number); };
  if (given(kPc) != 0) stack.registers.pc = given(kPc);
  if (given(kSp) != 0) {
    stack.registers = {given(kPc), given(kSp), given(kLr), given(kFp), given(kThumbFp)};
  }
  tracker_.look();
  tracker_.advance(time);
  process::Space& space = *tracker_.thread(record.pid, record.tid)->process->space;
  std::vector<UserFrame> frames;
  std::optional<wire::Cut> cut;
  while ((cut = unwinder_.unwind(stack, record.pid, space, frames)) == wire::Cut::TableLate &&
         !host_.gone()) {
    while (!unwinder_.take_tables() && !host_.gone()) host_.wait(kNever);
  }
  for (const UserFrame& one : frames) addresses_.push_back(one.address);
  if (cut) addresses_.push_back(kMissingFrames);
}

}  // namespace boardtap::agent::unwind
