// Gives a profile's frames their functions and lines, and tells which files had none to give.
#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "report/profile/profile.h"

namespace boardtap::report {
namespace {

using recording::ImageSymbol;
using Kind = recording::Image::Kind;

const ImageSymbol* recorded_symbol(const std::vector<ImageSymbol>& sorted, uint64_t address) {
  constexpr int kMaxNested = 8;
  auto at = std::ranges::upper_bound(sorted, address, {}, &ImageSymbol::address);
  for (int step = 0; step < kMaxNested && at != sorted.begin(); ++step) {
    --at;
    if (address - at->address < at->size) return &*at;
  }
  return nullptr;
}

bool agrees(const symbols::CodeNames& names, const std::vector<ImageSymbol>& recorded) {
  return std::ranges::all_of(recorded, [&](const ImageSymbol& symbol) {
    const std::optional<symbols::CodeSymbol> now = names.symbol_at(symbol.address);
    if (!now) return !names.has_symbol_table();
    if (now->address != symbol.address || now->size != symbol.size) return false;
    if (now->name == symbol.name) return true;
    // A stripped copy and a whole one may each prefer another alias, or lack it.
    const std::optional<uint64_t> alias = names.address_of(symbol.name);
    return alias ? alias == symbol.address : !names.has_symbol_table();
  });
}

// kallsyms has labels too, and its sizes are the gaps between symbols. `shift` is none for a
// module.
bool agrees_with_kallsyms(const symbols::CodeNames& names, const std::vector<ImageSymbol>& recorded,
                          std::optional<uint64_t> shift) {
  size_t found = 0;
  for (const ImageSymbol& symbol : recorded) {
    const std::optional<uint64_t> address = names.address_of(symbol.name);
    if (!address) continue;
    ++found;
    const std::optional<symbols::CodeSymbol> now = names.symbol_at(*address);
    if (shift ? *address != symbol.address + *shift : now && now->size > symbol.size) return false;
  }
  return 2 * found >= recorded.size();
}

void warn_of(const Profile& profile, std::string_view what, std::string_view lead, Gaps& gaps) {
  bool has_kernel = false;
  bool has_file = false;
  Warning warning;
  for (const Profile::Missing& each : profile.missing) {
    if (each.what != what) continue;
    const NamedImage& image = profile.images[each.image];
    const recording::Image& recorded = image.recorded;
    warning.message += (warning.message.empty() ? std::string(lead) + " " : ", ") + image.name;
    if (recorded.kind == Kind::Unread) {
      warning.notes.push_back(recorded.path +
                              " could not be read on the board, so it cannot be symbolized");
      continue;
    }
    if (!each.can_be_given) {
      warning.notes.push_back(fmt::format(
          "the recording does not say where the code of {} was loaded, so it cannot be symbolized",
          image.name));
      continue;
    }
    (image.is_kernel() ? has_kernel : has_file) = true;
    warning.notes.push_back(
        fmt::format("{} has {}", recorded.path,
                    recorded.build_id.empty() ? "no build id" : "build id " + recorded.build_id));
    for (const std::string& rejection : image.file.rejections) {
      if (std::ranges::count(warning.notes, rejection) == 0) warning.notes.push_back(rejection);
    }
  }
  if (has_file) {
    warning.notes.emplace_back(
        "give files built with -g and not stripped, or their debug files: --symbols FILE, "
        "--symbols DIR, --sysroot DIR, or a server in $DEBUGINFOD_URLS");
  }
  if (has_kernel) warning.notes.emplace_back("give the kernel's build tree or vmlinux with -r");
  if (!warning.message.empty()) gaps.add(std::move(warning));
}

}  // namespace

class Profile::Namer {
 public:
  Namer(Profile& profile, const Source& source)
      : profile_(profile),
        source_(source),
        finder_(source.profile, source.trace.description().release),
        known_(profile.recorded_.images.size()) {
    for (const recording::Image& image : profile.recorded_.images)
      profile.images.push_back({image});
  }

  uint32_t place_of(const recording::Frame& frame) {
    if (frame.is_gap()) return gap();
    Known& known = known_[frame.image];
    const auto [entry, is_new] =
        known.places.try_emplace(frame.lookup_address(), profile_.places.size());
    if (is_new && known.places.size() == 1) open(frame.image);
    if (is_new) add_place(frame.image, frame.lookup_address());
    return entry->second;
  }

  void name_images() {
    std::map<std::string_view, int> bases;
    std::map<std::string_view, int> paths;
    for (size_t at = 0; at < known_.size(); ++at) {
      if (known_[at].places.empty()) continue;
      ++bases[base_name(profile_.images[at].recorded.path)];
      ++paths[profile_.images[at].recorded.path];
    }
    for (NamedImage& image : profile_.images) {
      const std::string& path = image.recorded.path;
      image.name = bases[base_name(path)] > 1 ? path : base_name(path);
      if (paths[path] > 1 && !image.recorded.build_id.empty()) {
        image.name += fmt::format(" ({:.8})", image.recorded.build_id);
      }
    }
  }

  void list_missing(bool needs_lines) {
    for (uint32_t at = 0; at < known_.size(); ++at) {
      const NamedImage& image = profile_.images[at];
      const Kind kind = image.recorded.kind;
      if (known_[at].places.empty() || kind == Kind::Unknown || kind == Kind::Special) continue;
      const symbols::CodeNames* names = image.file.names.get();
      const bool has_kallsyms = image.is_kernel() && !profile_.recorded_.names[at].symbols.empty();
      if ((kind == Kind::Module && !has_kallsyms) || (names != nullptr && !known_[at].is_placed)) {
        profile_.missing.push_back({at, has_kallsyms ? "lines" : "symbols", false});
        continue;
      }
      const bool has_all = (names != nullptr && names->has_symbol_table()) || has_kallsyms;
      if (known_[at].has_unnamed && !has_all) {
        profile_.missing.push_back({at, "symbols"});
      } else if (needs_lines && (names == nullptr || !names->has_debug_info())) {
        profile_.missing.push_back({at, "lines"});
      }
    }
  }

 private:
  struct Known {
    std::unordered_map<uint64_t, uint32_t> places;
    std::optional<uint64_t> text_start;  // The kernel's _stext, in its file.
    bool has_unnamed = false;
    bool is_placed = false;  // Some address was found in its file.
  };

  void open(uint32_t index) {
    NamedImage& image = profile_.images[index];
    const recording::ImageNames& recorded = profile_.recorded_.names[index];
    ImageFile& file = image.file = finder_.find(image.recorded, recorded.host_path);
    if (!file.names) return;
    if (image.recorded.kind == Kind::Kernel) {
      known_[index].text_start = file.names->address_of("_stext");
    }
    if (!image.recorded.build_id.empty()) return;
    const std::optional<uint64_t> start = known_[index].text_start;
    const auto shift = start ? std::optional(*start - image.recorded.base) : std::nullopt;
    if (image.is_kernel() ? !agrees_with_kallsyms(*file.names, recorded.symbols, shift)
                          : !agrees(*file.names, recorded.symbols)) {
      source_.gaps.add({file.path + " is not used: it lacks the symbols that were recorded"});
      file.names.reset();
      return;
    }
    source_.gaps.add({fmt::format("{} has no build id, so {} may be of another build",
                                  image.recorded.path, file.path),
                      {"link it with -Wl,--build-id"}});
  }

  // Only kallsyms tells where the board put each of a module's sections.
  std::optional<uint64_t> address_in_file(uint32_t index, uint64_t address,
                                          const ImageSymbol* recorded) const {
    const NamedImage& image = profile_.images[index];
    if (!image.file.names) return std::nullopt;
    if (!image.is_kernel()) return address;
    if (image.recorded.kind == Kind::Kernel) {
      const std::optional<uint64_t> start = known_[index].text_start;
      if (!start || image.recorded.base == 0) return std::nullopt;
      return address - image.recorded.base + *start;
    }
    const auto start = recorded ? image.file.names->address_of(recorded->name) : std::nullopt;
    return start ? std::optional(*start + address - recorded->address) : std::nullopt;
  }

  void add_place(uint32_t index, uint64_t address) {
    const NamedImage& image = profile_.images[index];
    const ImageSymbol* recorded = recorded_symbol(profile_.recorded_.names[index].symbols, address);
    Place place{index, address, address_in_file(index, address, recorded)};
    std::vector<symbols::SourceFrame> frames(1);
    // It tells apart the static functions that share a name.
    uint64_t start = 0;
    if (place.in_file) {
      known_[index].is_placed = true;
      frames = image.file.names->frames_at(*place.in_file);
      const std::optional<symbols::CodeSymbol> symbol = image.file.names->symbol_at(*place.in_file);
      if (symbol) start = symbol->address + (address - *place.in_file);
      if (image.recorded.kind == Kind::Kernel) place.address = *place.in_file;
    }
    symbols::SourceFrame& outermost = frames.back();
    if (outermost.function.empty() && recorded != nullptr) {
      outermost.function = symbols::demangle(recorded->name);
      start = recorded->address;
    }
    known_[index].has_unnamed |= outermost.function.empty();
    if (!source_.profile.inlines) frames.erase(frames.begin(), frames.end() - 1);
    add(place, frames, start);
  }

  void add(Place place, const std::vector<symbols::SourceFrame>& frames, uint64_t start) {
    place.first_line = static_cast<uint32_t>(profile_.lines.size());
    place.lines = static_cast<uint32_t>(frames.size());
    for (const symbols::SourceFrame& frame : frames) {
      profile_.lines.push_back({static_cast<uint32_t>(profile_.places.size()),
                                function_of(place.image, frame, start), file_of(frame.at.file),
                                frame.at.line});
    }
    profile_.places.push_back(place);
  }

  uint32_t gap() {
    if (!gap_) {
      gap_ = profile_.places.size();
      add({}, {{.function = "[cut]"}}, 0);
    }
    return *gap_;
  }

  uint32_t file_of(const std::string& path) {
    const auto [entry, is_new] = files_.try_emplace(path, profile_.files.size());
    if (is_new) profile_.files.push_back(path);
    return entry->second;
  }

  uint32_t function_of(uint32_t image, const symbols::SourceFrame& frame, uint64_t start) {
    const bool is_named = !frame.function.empty();
    const uint32_t file = is_named ? file_of(frame.definition.file) : 0;
    // The lambdas of one function have one name.
    if (frame.is_inlined) start = uint64_t{file} << 32 | frame.definition.line;
    const auto [entry, is_new] = functions_.try_emplace(
        {image, start, frame.is_inlined, frame.function}, profile_.functions.size());
    if (is_new) {
      profile_.functions.push_back(
          {is_named ? frame.function : std::string(kUnknownName), image, frame.is_inlined});
    }
    Function& function = profile_.functions[entry->second];
    if (is_named && function.file == 0) {
      // Assembler has lines, and no definition.
      function.file = file != 0 ? file : file_of(frame.at.file);
      function.line = frame.definition.line;
    }
    return entry->second;
  }

  Profile& profile_;
  const Source& source_;
  ImageFiles finder_;
  std::vector<Known> known_;  // For each image.
  std::optional<uint32_t> gap_;
  std::unordered_map<std::string, uint32_t> files_{{"", 0}};
  std::map<std::tuple<uint32_t, uint64_t, bool, std::string>, uint32_t> functions_;
};

void Profile::warn_of_missing() const {
  warn_of(*this, "symbols", "no symbols, or only exported ones, for", source_.gaps);
  warn_of(*this, "lines", "no source lines or inlined calls for", source_.gaps);
}

void Profile::name_frames(bool needs_lines) {
  std::vector<bool> is_used(recorded_.frames.size());
  for (const Measure& measure : measures) {
    for (const Tally& tally : measure.tallies) {
      for (uint32_t at = tally.stack; at != kNone && !is_used[at];) {
        is_used[at] = true;
        at = recorded_.frames[at].caller;
      }
    }
  }
  Namer namer(*this, source_);
  frames_.resize(is_used.size());
  for (size_t at = 0; at < frames_.size(); ++at) {
    if (!is_used[at]) continue;
    const recording::Frame& frame = recorded_.frames[at];
    frames_[at] = {frame.caller, namer.place_of(frame),
                   frame.is_gap() || (frame.caller != kNone && frames_[frame.caller].is_cut)};
  }
  namer.name_images();
  namer.list_missing(needs_lines);
}

}  // namespace boardtap::report
