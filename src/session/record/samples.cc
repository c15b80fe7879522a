#include "session/record/samples.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <utility>

#include "session/run/symbolizer.h"
#include "symbols/elf/code_names.h"
#include "wire/protocol/fingerprint.h"
#include "wire/protocol/symbol_text.h"

namespace boardtap::session {
namespace {

using recording::Frame;
using recording::Gap;
using recording::Image;
using recording::kNone;
using wire::SampledFrame;
using Pmu = wire::SamplingBegan::Pmu;

constexpr size_t kMaxStackDepth = 1024;
constexpr uint64_t kMicrosecond = 1000;
constexpr uint64_t kNotableShare = 20;  // One in so many stacks.
constexpr size_t kMaxNamed = 4;

Frame gap(Gap why) { return {.address = static_cast<uint64_t>(why)}; }

Image::Kind kind_of(const wire::SampledFile& file) {
  if (file.path.starts_with('/'))
    return file.word_size != 0 ? Image::Kind::File : Image::Kind::Unread;
  return file.path == "[anonymous]" ? Image::Kind::Unknown : Image::Kind::Special;
}

std::string absolute(const std::string& path) {
  std::error_code failed;
  // A file that is only in memory is gone with this process.
  if (path.empty() || path.starts_with("/proc/")) return "";
  return std::filesystem::absolute(path, failed).lexically_normal();
}

std::optional<symbols::CodeNames> open_names(const symbols::HostCopy& copy) {
  if (copy.code.empty() && copy.debug.empty()) return std::nullopt;
  try {
    return symbols::CodeNames(copy.code, copy.debug);
  } catch (const Failure&) {
    return std::nullopt;
  }
}

std::string change_of(const std::string& module) {
  return fmt::format(
      "modules were unloaded during the run, so the samples in {} may be another module's, and its "
      "functions have no names",
      module);
}

}  // namespace

SampleWriter::SampleWriter(const Setting& setting, const wire::SamplingBegan& began,
                           recording::Writer& writer)
    : board_(setting.board),
      writer_(writer),
      began_(began),
      to_page_clock_(static_cast<uint64_t>(setting.to_page_clock)),
      cpus_(setting.description.cpus),
      address_mask_(arch::word_mask(setting.description.word_size)),
      sampling_{began.pmu == Pmu::Used ? setting.event : "cpu-clock",
                began.pmu == Pmu::Used,
                setting.plan.period != 0 ? 0 : setting.plan.frequency,
                setting.plan.stack_size != 0,
                setting.plan.off_cpu,
                began.is_followed},
      kernel_(board_, setting.files, setting.description, began.text_address) {
  writer_.write(sampling_);
}

std::string SampleWriter::method() const {
  const std::string rate =
      sampling_.frequency != 0
          ? fmt::format("{} times a second", sampling_.frequency)
          : fmt::format("once in {}{}", began_.period, sampling_.uses_pmu ? "" : " ns");
  if (sampling_.uses_pmu) return fmt::format("sampling {} with the PMU, {}", sampling_.event, rate);
  const char* why = began_.pmu == Pmu::Absent   ? ": the board has no PMU"
                    : began_.pmu == Pmu::Silent ? ": the board's PMU never interrupts"
                                                : "";
  return fmt::format("sampling with the timer, {}{}", rate, why);
}

uint32_t SampleWriter::image_number(const Image& image, uint64_t file_size,
                                    const std::string& fingerprint) {
  const auto known = std::ranges::find_if(images_, [&](const Known& one) {
    return Image::fields(one.image) == Image::fields(image) && one.fingerprint == fingerprint;
  });
  if (known != images_.end()) return static_cast<uint32_t>(known - images_.begin());
  images_.push_back({image, file_size, fingerprint});
  added_.images.push_back(image);
  const auto number = static_cast<uint32_t>(images_.size() - 1);
  // These are written at once, for a recording that is cut off.
  std::string host_path;
  if (image.kind == Image::Kind::Kernel) host_path = kernel_.host_path();
  if (image.kind == Image::Kind::File && board_ != nullptr && !image.build_id.empty()) {
    host_path = board_->kernel().user_files().pushed(image.path.substr(image.path.rfind('/') + 1));
    if (symbols::build_id_of(host_path) != image.build_id) host_path.clear();
  }
  if (!host_path.empty()) writer_.write(recording::ImageNames{number, absolute(host_path)});
  return number;
}

uint32_t SampleWriter::image_of_file(uint32_t file) {
  if (file >= files_.size()) throw MalformedSamples{};
  auto& [described, image] = files_[file];
  if (!image) {
    const std::string& fingerprint = described.build_id;
    const std::string build_id = fingerprint.starts_with(wire::kCodeSumMark) ? "" : fingerprint;
    image = image_number({kind_of(described), described.path, build_id, described.word_size},
                         described.size, fingerprint);
  }
  return *image;
}

Frame SampleWriter::program_frame(const SampledFrame& frame) {
  const uint32_t place = frame.place / 2;
  const auto address = static_cast<uint64_t>(frame.address);
  if (place == SampledFrame::kCut && address <= static_cast<uint64_t>(wire::Cut::Kernel)) {
    return gap(static_cast<Gap>(address));
  }
  if (place < SampledFrame::kUnmapped) throw MalformedSamples{};
  const uint32_t image = place == SampledFrame::kUnmapped
                             ? image_number({.path = "[unknown]"})
                             : image_of_file(place - SampledFrame::kFirstFile);
  return {kNone, image, address, frame.place % 2 != 0};
}

uint32_t SampleWriter::intern(const Frame& frame) {
  const auto [known, is_new] = frames_.try_emplace(
      {frame.caller, frame.image, frame.address, frame.is_return}, frames_.size());
  if (is_new) added_.frames.push_back(frame);
  if (is_new && !frame.is_gap()) images_[frame.image].addresses.insert(frame.lookup_address());
  return known->second;
}

const SampleWriter::Stack& SampleWriter::stack_of(uint32_t sent) {
  if (sent >= sent_.size()) throw MalformedSamples{};
  std::optional<Stack>& stack = stacks_[sent];
  if (stack) return *stack;

  std::vector<KernelFrame> in_kernel;
  std::optional<uint64_t> link;
  std::vector<const SampledFrame*> in_program;
  for (size_t at = sent, depth = 0;; at -= sent_[at].caller) {
    const SampledFrame& frame = sent_[at];
    if (frame.caller > at || ++depth > kMaxStackDepth) throw MalformedSamples{};
    const uint64_t address =
        (began_.text_address + static_cast<uint64_t>(frame.address)) & address_mask_;
    if (frame.place / 2 == SampledFrame::kKernel) {
      in_kernel.push_back({address, frame.place % 2 != 0});
    } else if (frame.place / 2 == SampledFrame::kLink) {
      link = address;
    } else {
      in_program.push_back(&frame);
    }
    if (frame.caller == 0) break;
  }

  const KernelStack checked = sampling_.has_stacks && !in_kernel.empty()
                                  ? kernel_.check(std::move(in_kernel), link)
                                  : KernelStack{std::move(in_kernel)};
  std::vector<Frame> frames;
  for (const KernelFrame& frame : checked.frames) {
    const Image image = kernel_.image_at(frame.address - (frame.is_return ? 1 : 0));
    frames.push_back({kNone, image_number(image), frame.address, frame.is_return});
    if (frame.may_lack_caller && &frame != &checked.frames.back())
      frames.push_back(gap(Gap::Kernel));
  }
  const bool has_lost_program = checked.has_no_program && !checked.is_of_kernel_thread;
  if (!checked.is_whole || has_lost_program) frames.push_back(gap(Gap::Kernel));
  if (checked.has_no_program) in_program.clear();
  for (const SampledFrame* frame : in_program) frames.push_back(program_frame(*frame));
  if (frames.empty()) throw MalformedSamples{};

  stack = Stack{kNone};
  if (frames.size() > 1 && frames.back().is_gap()) {
    const Gap why = frames.back().gap();
    stack->stop = {why, why == Gap::NoRule ? frames.end()[-2].image : kNone};
  }
  std::ranges::reverse(frames);
  for (Frame& frame : frames) {
    frame.caller = stack->frame;
    stack->frame = intern(frame);
  }
  return *stack;
}

std::vector<recording::Loss> SampleWriter::take(const wire::Sampled& batch) {
  if (batch.forgets_frames) {
    sent_.clear();
    stacks_.clear();
  }
  sent_.insert(sent_.end(), batch.frames.begin(), batch.frames.end());
  stacks_.resize(sent_.size());
  for (const wire::SampledFile& file : batch.files) files_.push_back({file});
  for (const wire::SampledTask& task : batch.tasks) {
    added_.tasks.push_back({task.pid, task.tid, task.name, task.process_name});
    tasks_++;
  }
  for (const wire::SampledMapping& mapping : batch.mappings) {
    added_.mappings.push_back({mapping.pid, image_of_file(mapping.file), mapping.start,
                               mapping.start + mapping.size, mapping.offset});
  }

  std::vector<recording::Sample> samples;
  uint64_t time = to_page_clock_;
  for (const wire::SampledStack& sample : batch.samples) {
    if (sample.task >= tasks_ || sample.cpu / 2 >= cpus_) throw MalformedSamples{};
    time += static_cast<uint64_t>(sample.step) * kMicrosecond;
    const Stack& stack = stack_of(sample.frame);
    if (stack.stop) cut_[*stack.stop]++;
    samples.push_back({time, sample.cpu / 2, sample.task, stack.frame,
                       sample.weight != 0 ? sample.weight : began_.period, sample.cpu % 2 != 0});
  }
  samples_ += samples.size();
  std::vector<recording::Loss> losses;
  for (const wire::SampledLoss& loss : batch.losses) {
    if (loss.cpu >= cpus_) throw MalformedSamples{};
    losses.push_back(
        {loss.from + to_page_clock_, loss.to + to_page_clock_, loss.cpu, loss.count,
         loss.link_was_behind ? recording::Cause::SlowLink : recording::Cause::SmallBuffer});
  }

  if (!added_.frames.empty() || !added_.tasks.empty() || !added_.mappings.empty()) {
    writer_.write(std::exchange(added_, {}));
  }
  for (uint32_t image = 0; image < images_.size(); image++) {
    if (images_[image].image.kind == Image::Kind::Kernel || board_ == nullptr) write_names(image);
  }
  writer_.write(samples, losses);
  return losses;
}

void SampleWriter::write_names() {
  if (board_ != nullptr && kernel_.has_seen_modules()) {
    changed_modules_ =
        kernel_.changed_modules(board_->agent().read_file("/proc/modules").value_or(""));
    for (const std::string& module : changed_modules_) writer_.write_warning(change_of(module));
  }
  for (uint32_t image = 0; image < images_.size(); image++) write_names(image);
}

void SampleWriter::write_names(uint32_t number) {
  const Image& image = images_[number].image;
  const std::set<uint64_t> addresses = std::exchange(images_[number].addresses, {});
  if (addresses.empty() || std::ranges::count(changed_modules_, image.path) != 0) return;
  recording::ImageNames names{number};
  if (image.kind == Image::Kind::Kernel || image.kind == Image::Kind::Module) {
    for (const uint64_t address : addresses) {
      auto symbol = kernel_.symbol_at(address, image.kind == Image::Kind::Module);
      if (symbol && named_in_kernel_.insert(symbol->address).second) {
        names.symbols.push_back(std::move(*symbol));
      }
    }
  } else if (image.kind == Image::Kind::File && board_ != nullptr) {
    const symbols::HostCopy copy =
        find_program(*board_, image.path, images_[number].fingerprint, images_[number].file_size);
    const std::optional<symbols::CodeNames> file = open_names(copy);
    if (!file) return;
    names.host_path = absolute(copy.debug.empty() ? copy.code : copy.debug);
    for (const uint64_t address : addresses) {
      const std::optional<symbols::CodeSymbol> symbol = file->symbol_at(address);
      if (symbol && (names.symbols.empty() || names.symbols.back().address != symbol->address)) {
        names.symbols.push_back({symbol->address, symbol->size, symbol->name});
      }
    }
  }
  if (!names.symbols.empty() || !names.host_path.empty()) writer_.write(names);
}

// "app (7%), libc.so.6 (2%), which have no unwind information there", of the worst.
std::string SampleWriter::where_rules_lack() const {
  std::vector<std::pair<uint64_t, uint32_t>> counts;
  for (const auto& [stop, count] : cut_) {
    if (stop.first == Gap::NoRule && stop.second != kNone) counts.emplace_back(count, stop.second);
  }
  std::ranges::sort(counts, std::greater());
  std::vector<std::string> names;
  bool has_file = false;
  for (const auto& [count, number] : counts) {
    if (names.size() == kMaxNamed || (!names.empty() && 100 * count < samples_)) break;
    const Image& image = images_[number].image;
    has_file |= image.kind == Image::Kind::File;
    const std::string share = fmt::format(" ({}%)", 100 * count / samples_);
    names.push_back(image.path + (counts.size() > 1 ? share : ""));
  }
  return fmt::format(
      "{}, which {} no unwind information there{}", fmt::join(names, ", "),
      names.size() == 1 ? "has" : "have",
      has_file ? "; give the debug files with --sysroot, or build with -g or -funwind-tables" : "");
}

void SampleWriter::advise(Console& console) const {
  const auto is_kernel = [](const Known& one) { return one.image.kind == Image::Kind::Kernel; };
  if (began_.text_address == 0 && std::ranges::any_of(images_, is_kernel)) {
    console.warning({{}, wire::kNoKernelAddresses});
  }
  for (const std::string& module : changed_modules_) console.warning({{}, change_of(module)});
  std::map<Gap, uint64_t> by_cause;
  for (const auto& [stop, count] : cut_) by_cause[stop.first] += count;
  for (const auto& [why, count] : by_cause) {
    if (count * kNotableShare < samples_) continue;
    const std::string share = fmt::format("{}% of the stacks are cut", 100 * count / samples_);
    if (why == Gap::TooDeep) {
      console.say(share + " where the copy of the stack ends; --stack-size copies more");
    } else if (why == Gap::TableLate) {
      console.say(share + ", since their unwind tables came too late; lower the rate");
    } else if (why == Gap::NoRule) {
      console.say(share + " in " + where_rules_lack());
    }
  }
}

}  // namespace boardtap::session
