#include "agent/sources/ftrace/layout.h"

#include <algorithm>
#include <bit>
#include <set>

#include "agent/sources/ftrace/faults.h"
#include "base/parse.h"
#include "wire/plan/user_plan.h"

namespace boardtap::agent::ftrace {
namespace {

using wire::Fetch;
using wire::HitFilter;
using Kind = Fetch::Kind;
using Companion = Layout::Companion;

// The kernel takes a line of 4,094 bytes, which also names the event and its site.
constexpr size_t kMaxArgumentsLength = 3800;
constexpr uint32_t kFirstSeal = 0x7e5ea100;
constexpr size_t kMaxViews = 2;
constexpr size_t kStackArguments = 9;
constexpr uint32_t kStackSize = 2048;
// No process can own this address, so the kernel gives up without even a page fault.
constexpr std::string_view kFailingFetch = "+u0(\\-8)";

std::string type_name(uint32_t size, bool is_signed) {
  return (is_signed ? ":s" : ":u") + std::to_string(size * 8);
}

struct Argument {
  std::string text;
  uint32_t size;
};

class Builder {
 public:
  Builder(const wire::CaptureProbe& probe, const LayoutOptions& options)
      : probe_(probe),
        fetches_(probe.fetches),
        options_(options),
        cpu_(*options.cpu),
        word_size_(cpu_.word_size) {
    layout_.cpu = &cpu_;
    layout_.is_uprobe = options.is_uprobe;
    layout_.support = options.support;
    layout_.places.resize(fetches_.size());
    for (size_t i = 0; i < options.addresses.size(); i++) {
      layout_.places[i].address = options.addresses[i];
    }
  }

  Result<Layout> build() && {
    layout_.has_marks() ? add_with_marks() : add_with_companions();
    if (probe_.needs_stack) add_stack();
    if (!fits_) {
      return Error{"more values are read there than a kprobe event can hold", "read fewer"};
    }
    return std::move(layout_);
  }

 private:
  // What needs marks comes first, and what can be cut short last.
  void add_with_marks() {
    if (std::ranges::any_of(fetches_, &Fetch::reads_memory)) {
      layout_.seal = kFirstSeal + options_.serial;
      const std::string failing(kFailingFetch);
      add(options_.is_uprobe ? "+0(" + failing + ")" : failing, 4, layout_.seal);
    }
    add_name();
    each(Kind::Number,
         [&](const Fetch& fetch, Layout::Place& place) { add_twice(fetch, fetch.size, place); });
    each(Kind::String,
         [&](const Fetch& fetch, Layout::Place& place) { add_twice(fetch, 1, place); });
    if (options_.is_uprobe) {
      each(Kind::Bytes,
           [&](const Fetch& fetch, Layout::Place& place) { add_witnesses(fetch, 1, place); });
    }
    std::string marks = layout_.mark_arguments;
    add_registers();
    const bool has_chunks = add_chunks();
    if (!has_chunks) layout_.mark_arguments = std::move(marks);
    for (uint32_t i = 0; i < fetches_.size(); i++) {
      if (fetches_[i].kind == Kind::String) add_companion(Companion::Kind::Text, {i});
    }
  }

  void add_with_companions() {
    layout_.opens_with_fault =
        options_.is_uprobe && std::ranges::any_of(fetches_, &Fetch::reads_memory);
    if (layout_.opens_with_fault) add("@" + hexadecimal(kOpeningFault), 1);
    add_name();
    each(Kind::Number, [&](const Fetch& fetch, Layout::Place& place) {
      place.at = add(number_argument(fetch, fetch.size), fetch.size);
      place.argument = count();
    });
    add_registers();
    add_chunks();
    if (options_.is_uprobe) return;
    std::vector<uint32_t> in_kernel;
    for (uint32_t i = 0; i < fetches_.size(); i++) {
      const Fetch& fetch = fetches_[i];
      if (fetch.kind == Kind::String) {
        add_companion(Companion::Kind::Text, {i});
      } else if (fetch.kind == Kind::Bytes || (needs_proof(fetch) && fetch.user)) {
        add_companion(Companion::Kind::Check, {i});
      } else if (needs_proof(fetch)) {
        in_kernel.push_back(i);
      }
    }
    if (!in_kernel.empty()) add_companion(Companion::Kind::Proofs, std::move(in_kernel));
  }

  // A number that lies between two others, which are under a page apart, is on the page of one.
  bool needs_proof(const Fetch& fetch) const {
    const auto is_checked = [](const Fetch& each) {
      return each.kind == Kind::Number && !each.is_certain;
    };
    if (!is_checked(fetch)) return false;
    int64_t lowest = fetch.offset;
    int64_t highest = fetch.offset;
    for (const Fetch& other : fetches_) {
      if (!is_checked(other) || other.base != fetch.base || other.user != fetch.user) continue;
      lowest = std::min(lowest, other.offset);
      highest = std::max(highest, other.offset);
    }
    return fetch.offset == lowest || fetch.offset == highest || highest - lowest >= kSmallestPage;
  }

  void find_filtered(const HitFilter& filter, std::set<uint32_t>& found) const {
    for (const HitFilter& part : filter.parts) find_filtered(part, found);
    if (filter.kind == HitFilter::Kind::Value || filter.kind == HitFilter::Kind::Faults) {
      found.insert(layout_.places[filter.fetch].argument);
    }
  }

  bool tests_uncertain_read(const HitFilter& filter) const {
    if (filter.kind == HitFilter::Kind::Value || filter.kind == HitFilter::Kind::Faults) {
      return fetches_[filter.fetch].reads_memory() && !fetches_[filter.fetch].is_certain;
    }
    return std::ranges::any_of(filter.parts,
                               [&](const HitFilter& part) { return tests_uncertain_read(part); });
  }

  void add_companion(Companion::Kind kind, std::vector<uint32_t> fetches) {
    Companion companion{kind, std::move(fetches)};
    uint32_t size = 0;
    const auto put = [&](const std::string& name, const Argument& argument) {
      companion.arguments += name + "=" + argument.text + " ";
      size += argument.size;
    };
    // A companion has no marks under its own reads, so it could not be filtered by them.
    layout_.is_unfiltered = options_.support.overruns_filtered_events ||
                            (layout_.has_marks() && tests_uncertain_read(probe_.filter));
    std::set<uint32_t> filtered;
    find_filtered(probe_.filter, filtered);
    for (const Layout::View& view : layout_.views) filtered.insert(view.argument);
    if (options_.has_selector) filtered.insert(layout_.places[wire::kSelectorFetch].argument);
    filtered.erase(0);
    if (layout_.is_unfiltered) filtered.clear();
    for (const uint32_t number : filtered) put("arg" + std::to_string(number), added_[number - 1]);

    if (kind == Companion::Kind::Check && layout_.fails_as_zero() && !layout_.is_unfiltered) {
      const Fetch& fetch = fetches_[companion.fetches.front()];
      const uint32_t width = fetch.kind == Kind::Bytes ? kChunkSize : fetch.size;
      put("value", {number_argument(fetch, width), width});
      companion.filter = "value == 0";
      // Where the last chunk has failed, so may one that holds the end of the string.
      if (const uint32_t chunks = layout_.places[companion.fetches.front()].chunks; chunks > 1) {
        put("last", {spelled(fetch, int64_t{chunks - 1} * kChunkStep) + ":u64", kChunkSize});
        companion.filter = "(value == 0 || last == 0)";
      }
    }
    // The kernel pads a record to 4 bytes, which would hide the room that it made for a string.
    while (size % 4 != 0) put("pad" + std::to_string(size), {"%sp:u8", 1});
    for (size_t i = 0; i < companion.fetches.size(); i++) {
      put("text" + std::to_string(i), {spelled(fetches_[companion.fetches[i]]) + ":string", 4});
    }
    fits_ &= companion.arguments.size() <= kMaxArgumentsLength;
    layout_.companions.push_back(std::move(companion));
  }

  template <class Visit>
  void each(Kind kind, const Visit& visit) {
    for (size_t i = 0; i < fetches_.size(); i++) {
      if (fetches_[i].kind == kind) visit(fetches_[i], layout_.places[i]);
    }
  }

  std::string register_name(int64_t number) const { return arch::ftrace_register(cpu_, number); }

  std::string constant(uint64_t value) const {
    return "\\" + hexadecimal(value & arch::word_mask(word_size_));
  }

  std::string spelled(const Fetch& read, int64_t further = 0) const {
    const Fetch& base = fetches_[read.base];
    const int64_t offset = read.offset + further;
    if (base.kind == Kind::Address && !options_.support.has_constants) {
      return "@" + constant(layout_.places[read.base].address + offset).substr(1);
    }
    std::string text = offset < 0 ? "-" : "+";
    text += (read.user && options_.support.has_user_prefix ? "u" : "") +
            std::to_string(std::abs(offset)) + "(";
    if (base.kind == Kind::Register) return text + register_name(base.offset) + ")";
    if (base.kind == Kind::Address) return text + constant(layout_.places[read.base].address) + ")";
    return text + spelled(base) + ")";
  }

  std::string number_argument(const Fetch& fetch, uint32_t size) const {
    return spelled(fetch) + type_name(size, fetch.is_signed || size == 8);
  }

  uint32_t count() const { return static_cast<uint32_t>(added_.size()); }

  void add_mark(uint32_t size, uint64_t mark) {
    if (!layout_.has_marks()) return;
    layout_.mark_arguments += constant(mark) + type_name(size, false) + " ";
    fits_ &= ++marks_ <= wire::kMaxFetchArguments;
  }

  // Gives its offset. `argument` has a type unless the bytes are to be unsigned.
  uint32_t add(std::string argument, uint32_t size, uint64_t mark = 0) {
    if (argument.find(':') == std::string::npos) argument += type_name(size, false);
    layout_.arguments += argument + " ";
    added_.push_back({std::move(argument), size});
    fits_ &= layout_.arguments.size() <= kMaxArgumentsLength && count() <= wire::kMaxFetchArguments;
    if (size > word_size_ && mark > UINT32_MAX) {
      add_mark(word_size_, mark);
      add_mark(word_size_, mark);
    } else {
      add_mark(size, mark);
    }
    size_ += size;
    return size_ - size;
  }

  void add_name() {
    layout_.has_name = options_.with_name;
    if (layout_.has_name) layout_.name_at = add("$comm:string", 4);
  }

  void add_twice(const Fetch& fetch, uint32_t size, Layout::Place& place) {
    const std::string argument = number_argument(fetch, size);
    place.at = add(argument, size, kFirstMark);
    place.argument = count();
    if (options_.is_uprobe) return add_witnesses(fetch, size, place);
    add(argument, size, kSecondMark);
  }

  // The offset keeps them from whatever a true pointer points to, which may be a device.
  void add_witnesses(const Fetch& fetch, uint32_t size, Layout::Place& place) {
    place.witness_at = size_;
    for (const int64_t further : {int64_t{0}, int64_t{size} - word_size_}) {
      add("+2147483640(" + spelled(fetch, further) + ")", 1, kSecondMark);
    }
  }

  void add_registers() {
    each(Kind::Register, [&](const Fetch& fetch, Layout::Place& place) {
      place.at =
          add(register_name(fetch.offset) + type_name(word_size_, word_size_ == sizeof(int64_t)),
              word_size_);
      place.argument = count();
    });
    add_views(probe_.filter);
    if (!options_.with_frame) return;
    layout_.frame_at = add("%sp", word_size_);
    if (cpu_.kernel.kretprobe_has_sp()) return;
    const arch::RegisterNumbers& registers = cpu_.registers;
    add(register_name(registers.lr), word_size_);
    for (uint32_t number = registers.first_preserved; number <= registers.fp; number++)
      add(register_name(number), word_size_);
  }

  // It comes last, and needs no marks: the stack in use can always be read.
  void add_stack() {
    constexpr uint32_t kArraySize = 64 * 8;
    layout_.stack_at = size_;
    size_t arguments = count();
    const auto put = [&](const std::string& argument) {
      layout_.arguments += argument + " ";
      arguments++;
    };
    const arch::RegisterNumbers& registers = cpu_.registers;
    for (const uint32_t number :
         {registers.pc, registers.sp, registers.lr, registers.fp, registers.thumb_fp}) {
      put(register_name(number != arch::kNoRegister ? number : registers.fp) + ":u64");
    }
    // With no arrays, it takes the room that is left. A backtrace shows where it is cut short.
    const bool has_arrays = options_.support.has_arrays;
    uint32_t& at = layout_.stack_size;
    for (; at < kStackSize && arguments < wire::kMaxFetchArguments &&
           layout_.arguments.size() < kMaxArgumentsLength;
         at += has_arrays ? kArraySize : 8) {
      put("+" + std::to_string(at) + (has_arrays ? "(%sp):u64[64]" : "(%sp):u64"));
    }
    fits_ &= arguments <= wire::kMaxFetchArguments;
  }

  void add_views(const HitFilter& filter) {
    for (const HitFilter& part : filter.parts) add_views(part);
    if (filter.kind != HitFilter::Kind::Value || layout_.views.size() == kMaxViews) return;
    const Fetch& fetch = fetches_[filter.fetch];
    const bool is_as_fetched =
        filter.size == word_size_ && filter.is_signed == (word_size_ == sizeof(int64_t));
    const bool has_view = std::ranges::any_of(layout_.views, [&](const Layout::View& view) {
      return view.fetch == filter.fetch && view.size == filter.size &&
             view.is_signed == filter.is_signed;
    });
    if (fetch.kind != Kind::Register || is_as_fetched || has_view) return;
    add(register_name(fetch.offset) + type_name(filter.size, filter.is_signed), filter.size);
    layout_.views.push_back({filter.fetch, filter.size, filter.is_signed, count()});
  }

  uint32_t chunk_step() const { return layout_.has_marks() ? kChunkSize : kChunkStep; }

  // With marks, one beyond the last byte shows whether a chunk that spans two pages was read whole.
  uint32_t chunks_wanted(const Fetch& fetch) const {
    if (layout_.has_marks()) return (fetch.size + kChunkSize - 1) / kChunkSize + 1;
    return fetch.size <= kChunkSize ? 1 : (fetch.size - 2) / kChunkStep + 1;
  }

  // Shares out the room that is left, a chunk at a time.
  bool add_chunks() {
    const size_t most_marks = wire::kMaxFetchArguments - (probe_.needs_stack ? kStackArguments : 0);
    size_t marks = std::max(marks_, count());
    size_t length = layout_.arguments.size();
    for (bool grew = true; grew;) {
      grew = false;
      each(Kind::Bytes, [&](const Fetch& fetch, Layout::Place& place) {
        const size_t more =
            spelled(fetch, int64_t{place.chunks} * chunk_step()).size() + sizeof ":u64";
        if (place.chunks == chunks_wanted(fetch) || marks >= most_marks ||
            length + more > kMaxArgumentsLength) {
          return;
        }
        place.chunks++;
        marks++;
        length += more;
        grew = true;
      });
    }
    each(Kind::Bytes, [&](const Fetch& fetch, Layout::Place& place) {
      place.at = size_;
      for (int64_t i = 0; i < place.chunks; i++) {
        add(spelled(fetch, i * chunk_step()), kChunkSize, kChunkMark);
      }
    });
    return std::ranges::count(fetches_, Kind::Bytes, &Fetch::kind) > 0;
  }

  const wire::CaptureProbe& probe_;
  const std::vector<Fetch>& fetches_;
  const LayoutOptions& options_;
  const arch::Architecture& cpu_;
  const uint32_t word_size_;
  Layout layout_;
  uint32_t size_ = 0;
  std::vector<Argument> added_;
  uint32_t marks_ = 0;
  bool fits_ = true;
};

bool is_number_size(uint32_t size) { return size <= 8 && std::has_single_bit(size); }

bool is_valid(const HitFilter& filter, size_t fetches) {
  const bool is_value = filter.kind == HitFilter::Kind::Value;
  if ((is_value || filter.kind == HitFilter::Kind::Faults) && filter.fetch >= fetches) return false;
  return filter.relation <= HitFilter::Relation::LessEqual &&
         (!is_value || is_number_size(filter.size)) &&
         std::ranges::all_of(filter.parts,
                             [&](const auto& part) { return is_valid(part, fetches); });
}

}  // namespace

Result<Layout> lay_out(const wire::CaptureProbe& probe, const LayoutOptions& options) {
  return Builder(probe, options).build();
}

bool is_valid(const wire::CaptureProbe& probe) {
  const std::vector<Fetch>& fetches = probe.fetches;
  for (size_t i = 0; i < fetches.size(); i++) {
    const Fetch& fetch = fetches[i];
    if (fetch.kind > Kind::Bytes) return false;
    if (fetch.kind == Kind::Number && !is_number_size(fetch.size)) return false;
    if (!fetch.reads_memory()) continue;
    if (fetch.base >= i || fetch.offset != static_cast<int32_t>(fetch.offset)) return false;
    const Kind base = fetches[fetch.base].kind;
    if (base != Kind::Register && base != Kind::Address && base != Kind::Number) return false;
  }
  const auto is_whole = [&](const wire::CaptureSlot& slot) {
    const bool is_value = slot.kind == wire::CaptureSlot::Kind::Value;
    return (!is_value || slot.fetches.size() == 1) &&
           std::ranges::all_of(slot.fetches, [&](uint32_t fetch) {
             return fetch < fetches.size() && fetches[fetch].reads_memory() != is_value;
           });
  };
  return !probe.handlers.empty() && std::ranges::all_of(probe.slots, is_whole) &&
         is_valid(probe.filter, fetches.size());
}

}  // namespace boardtap::agent::ftrace
