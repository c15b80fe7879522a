#include "session/record/kernel_frames.h"

#include <algorithm>
#include <cstring>
#include <iterator>

#include "arch/host/cpu.h"
#include "base/parse.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/kernel/addresses.h"
#include "symbols/kernel/modules.h"

namespace boardtap::session {
namespace {

using recording::Image;
using recording::ImageSymbol;

constexpr uint64_t kMaxKernelSize = 256 << 20;
constexpr int kPageBits = 12;
// Code of BPF and kprobes is in no module, and each reading shows in the samples.
constexpr size_t kMaxReadings = 64;

bool changes_program(const std::string& name) {
  return name == "load_elf_binary" || name == "do_exit";
}

}  // namespace

KernelFrames::KernelFrames(Board* board, const BoardFiles& files,
                           const recording::Description& description, uint64_t text_address)
    : board_(board),
      has_frame_records_(
          arch::traits(arch::cpu_of_kernel(description.machine, description.word_size))
              .kernel.has_frame_records),
      kernel_{Image::Kind::Kernel, "kernel", description.build_id, description.word_size,
              text_address},
      listed_(symbols_from(files)),
      modules_(modules_from(files)),
      earlier_modules_(modules_) {
  has_symbols_ = text_address != 0 && symbol_at(text_address, false).has_value();
  if (has_symbols_ || text_address == 0 || board == nullptr) return;
  // _stext itself may be a label that is in no function.
  has_symbols_ = unless_unreadable([&] { return !board->kernel().symbols().all().empty(); });
}

std::string KernelFrames::host_path() {
  if (board_ == nullptr) return "";
  return unless_unreadable([&] {
    symbols::Kernel& kernel = board_->kernel();
    return kernel.debug_info_at_hand() ? kernel.debug_info("").file().path() : "";
  });
}

const recording::Module* KernelFrames::module_at(uint64_t address) const {
  // Since Linux 6.4 a module's size counts data that lies elsewhere, so ranges can overlap.
  const auto distance = [&](const recording::Module& module) { return address - module.address; };
  const auto module = std::ranges::min_element(modules_, {}, distance);
  const bool holds_it =
      module != modules_.end() && module->address != 0 && distance(*module) < module->size;
  return holds_it ? &*module : nullptr;
}

void KernelFrames::read_modules() {
  earlier_modules_.insert(earlier_modules_.end(), modules_.begin(), modules_.end());
  modules_ = modules_in(board_->agent().read_file("/proc/modules").value_or(""));
  board_->kernel().modules().forget_loaded();
}

std::string KernelFrames::build_id_of(const std::string& module) const {
  return unless_unreadable(
      [&] { return board_ != nullptr ? board_->kernel().modules().get(module).build_id() : ""; });
}

Image KernelFrames::image_at(uint64_t address) {
  if (own_symbol({address})) return kernel_;
  // A module may have been loaded since.
  if (board_ != nullptr && strange_pages_.size() < kMaxReadings &&
      (strange_pages_.empty() || module_at(address) == nullptr) &&
      strange_pages_.insert(address >> kPageBits).second) {
    read_modules();
  }
  const recording::Module* module = module_at(address);
  if (module == nullptr) {
    const bool is_own = kernel_.base == 0 || address - kernel_.base < kMaxKernelSize;
    return is_own ? kernel_ : Image{.path = "[kernel, unknown]", .word_size = kernel_.word_size};
  }
  const auto seen = std::ranges::find_if(seen_modules_, [&](const Image& one) {
    return one.path == module->name && one.base == module->address;
  });
  if (seen != seen_modules_.end()) return *seen;
  const std::string build_id = build_id_of(module->name);
  return seen_modules_.emplace_back(Image{Image::Kind::Module, module->name, build_id,
                                          kernel_.word_size, module->address, module->size});
}

std::vector<std::string> KernelFrames::changed_modules(const std::string& table) const {
  const std::vector<recording::Module> last = modules_in(table);
  const auto has_stayed = [&](const std::string& name, uint64_t address) {
    const auto found = std::ranges::find(last, name, &recording::Module::name);
    return found != last.end() && found->address == address;
  };
  std::vector<std::string> changed;
  for (const Image& seen : seen_modules_) {
    const bool took_a_place = std::ranges::any_of(earlier_modules_, [&](const auto& early) {
      return !has_stayed(early.name, early.address) && early.address < seen.base + seen.size &&
             seen.base < early.address + early.size;
    });
    if (took_a_place || !has_stayed(seen.path, seen.base) ||
        build_id_of(seen.path) != seen.build_id) {
      changed.push_back(seen.path);
    }
  }
  return changed;
}

std::optional<ImageSymbol> KernelFrames::symbol_at(uint64_t address, bool is_in_module) {
  if (!has_symbols_) return std::nullopt;
  if (board_ == nullptr) {
    const auto next =
        std::ranges::upper_bound(listed_, address, {}, &recording::KernelSymbol::address);
    if (next == listed_.begin()) return std::nullopt;
    const recording::KernelSymbol& found = *std::prev(next);
    if (address - found.address >= found.size || found.module.empty() == is_in_module) return {};
    return ImageSymbol{found.address, found.size, found.name};
  }
  const auto located = unless_unreadable([&]() -> std::optional<symbols::Kernel::Located> {
    symbols::Kernel& kernel = board_->kernel();
    if (!is_in_module) {
      return symbols::locate_code(kernel, {static_cast<int64_t>(address - kernel_.base)});
    }
    const std::optional<symbols::TextOffset> offset = kernel.modules().offset_of(address);
    if (!offset) return std::nullopt;
    symbols::Kernel& module = kernel.image_at(*offset);
    if (board_->has_slow_link() && !module.debug_info_at_hand()) return std::nullopt;
    return module.locate(*offset);
  });
  if (!located) return std::nullopt;
  ImageSymbol symbol{address - located->offset, located->size, located->name};
  // The stubs that lead far away follow a module's last function, and kallsyms does not list them.
  if (const uint64_t stubs = is_in_module ? stubs_of(image_at(address).path) : 0;
      stubs > symbol.address) {
    if (address >= stubs) return std::nullopt;
    symbol.size = std::min(symbol.size, stubs - symbol.address);
  }
  return symbol;
}

uint64_t KernelFrames::stubs_of(const std::string& module) {
  const auto [known, is_new] = stubs_.try_emplace(module);
  if (is_new) {
    const auto text = board_->agent().read_file("/sys/module/" + module + "/sections/.plt");
    known->second = text ? leading_number(*text, 16) : 0;
  }
  return known->second;
}

std::optional<ImageSymbol> KernelFrames::own_symbol(const KernelFrame& frame) {
  return symbol_at(frame.address - (frame.is_return ? 1 : 0), false);
}

std::string KernelFrames::name_of(const KernelFrame& frame) {
  return own_symbol(frame).value_or(ImageSymbol{}).name;
}

// While a function has no frame record, only the link register knows its caller. Once it has one,
// that register is a copy of the record's, points into the function itself, or holds anything.
void KernelFrames::add_link(std::vector<KernelFrame>& frames, uint64_t link) {
  if (frames.size() > 1 && frames[1].address == link) return;
  const std::optional<ImageSymbol> own = own_symbol(frames[0]);
  const std::optional<ImageSymbol> caller = own_symbol({link, true});
  if (own && (symbols::is_outermost(own->name) || (caller && caller->address == own->address)))
    return;
  KernelFrame added{link, true};
  if (!caller) {
    const Image image = image_at(link - 1);
    if (image.kind != Image::Kind::Module) return;
    // Its symbols are read only at the end, so the recording's reader decides.
    if (!own && image_at(frames[0].address).path == image.path) added = {link - 1, false};
  }
  frames.insert(frames.begin() + 1, added);
}

bool KernelFrames::misleads_unwinder(const KernelFrame& innermost) {
  const std::optional<ImageSymbol> own = own_symbol(innermost);
  if (board_ == nullptr || innermost.is_return || !own) return false;
  symbols::Kernel& kernel = board_->kernel();
  // Since Linux 5.18 it knows that a function has no frame at its first instruction.
  if (own->address == innermost.address &&
      ::strverscmp(kernel.identity().release.c_str(), "5.18") >= 0) {
    return false;
  }
  return symbols::is_between_frames(kernel,
                                    {static_cast<int64_t>(innermost.address - kernel_.base)});
}

KernelStack KernelFrames::check(std::vector<KernelFrame> frames, std::optional<uint64_t> link) {
  if (link) add_link(frames, *link);
  // The scheduler's samples have their first caller twice.
  if (frames.size() > 1 && frames[0].is_return && frames[0].address == frames[1].address) {
    frames.erase(frames.begin());
  }
  KernelStack stack{.is_whole = false};
  bool was_interrupted = false;
  for (KernelFrame frame : frames) {
    // Assembler "returns" to the start of the code that leads back to a program.
    const std::optional<ImageSymbol> exact = own_symbol({frame.address});
    const bool starts_exit =
        exact && exact->address == frame.address && symbols::is_outermost(exact->name);
    frame.is_return &= !starts_exit && !was_interrupted;
    const std::string name = name_of(frame);
    // It may have had no frame record, and its link register is not known.
    frame.may_lack_caller =
        has_frame_records_ && was_interrupted && !symbols::takes_interrupt(name);
    was_interrupted = symbols::takes_interrupt(name);
    stack.frames.push_back(frame);
    stack.has_no_program |= changes_program(name);
    stack.is_whole = symbols::is_outermost(name);
    stack.is_of_kernel_thread = name == "ret_from_fork";
    if (stack.is_whole) break;
  }
  // If its caller's frame is of the size that is missing, the rest looks right without that caller.
  if (!has_frame_records_ && stack.is_whole && stack.frames.size() > 1) {
    stack.is_whole = !misleads_unwinder(frames.front());
  }
  if (stack.is_whole) return stack;
  if (has_frame_records_ && !frames.empty()) {
    stack.is_whole = symbols::can_end_stack(name_of(stack.frames.back()));
  }
  // The kernel's table-driven unwinder takes a function's frame to be there from its first
  // instruction to its last. Where it is not, what follows is chance, and all but never leads to
  // the stack's end.
  if (!has_frame_records_) return {{frames.front()}, false, stack.has_no_program};
  return stack;
}

}  // namespace boardtap::session
