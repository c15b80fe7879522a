// Reads the samples of a recording. Whatever the file says, every index comes out in range.
#include "recording/samples.h"

#include <algorithm>
#include <iterator>

#include "recording/chunk_index.h"
#include "recording/reader.h"
#include "recording/sample_chunks.h"

namespace boardtap::recording {
namespace {

constexpr uint16_t kDeepestStack = 2048;
constexpr uint64_t kEntriesPerDamagedByte = 4;
constexpr const char* kUnreadable = "[damaged]";
constexpr Frame kUnreadableFrame{.address = static_cast<uint64_t>(Gap::Damage)};

// `room` is how many more entries the damage to the file could have held.
template <class Entry>
void extend(std::vector<Entry>& table, uint32_t first, std::vector<Entry>& added,
            const Entry& unreadable, uint64_t& room) {
  if (first < table.size() || first - table.size() > room) return;
  room -= first - table.size();
  table.resize(first, unreadable);
  std::ranges::move(added, std::back_inserter(table));
}

void read_tables(const ChunkIndex& index, SampleTables& all) {
  uint64_t room = 0;
  for (const Damage& hole : index.damage) room += hole.size * kEntriesPerDamagedByte;
  const Task unreadable_task{kNone, kNone, kUnreadable, kUnreadable};
  index.for_each<TablesPayload>(ChunkKind::SampleTables, [&](const ChunkHeader&, auto& part) {
    if (!part) return;
    extend(all.images, part->images, part->added.images, Image{.path = kUnreadable}, room);
    extend(all.tasks, part->tasks, part->added.tasks, unreadable_task, room);
    extend(all.frames, part->frames, part->added.frames, kUnreadableFrame, room);
    std::ranges::move(part->added.mappings, std::back_inserter(all.mappings));
  });
  all.tasks.push_back(unreadable_task);
  all.frames.push_back(kUnreadableFrame);
}

void make_sound(SampleTables& all) {
  for (Image& image : all.images) {
    if (image.kind > Image::Kind::Unread) image.kind = Image::Kind::Unknown;
  }
  std::erase_if(all.mappings, [&](const ImageMapping& m) { return m.image >= all.images.size(); });
  std::vector<uint16_t> depths(all.frames.size());
  for (size_t i = 0; i < all.frames.size(); i++) {
    Frame& frame = all.frames[i];
    const bool has_place =
        frame.caller == kNone || (frame.caller < i && depths[frame.caller] < kDeepestStack);
    const bool is_known = frame.is_gap() ? frame.address <= kUnreadableFrame.address
                                         : frame.image < all.images.size();
    if (!has_place || !is_known) frame = kUnreadableFrame;
    if (frame.caller != kNone) depths[i] = static_cast<uint16_t>(depths[frame.caller] + 1);
  }
}

void read_names(const ChunkIndex& index, Profile& profile) {
  for (uint32_t i = 0; i < profile.images.size(); i++) profile.names.push_back({i});
  index.for_each<ImageNames>(ChunkKind::Names, [&](const ChunkHeader&, auto& part) {
    if (!part || part->image >= profile.names.size()) return;
    ImageNames& names = profile.names[part->image];
    if (!part->host_path.empty()) names.host_path = std::move(part->host_path);
    std::ranges::move(part->symbols, std::back_inserter(names.symbols));
  });
  for (ImageNames& names : profile.names) {
    std::ranges::stable_sort(names.symbols, {}, &ImageSymbol::address);
  }
}

const ImageSymbol* symbol_of(const Profile& profile, const Frame& frame) {
  const std::vector<ImageSymbol>& all = profile.names[frame.image].symbols;
  const auto next = std::ranges::upper_bound(all, frame.address, {}, &ImageSymbol::address);
  if (next == all.begin() || frame.address - next[-1].address >= next[-1].size) return nullptr;
  return &next[-1];
}

// The link register is a caller only if it points into another function.
void settle_links(Profile& profile) {
  std::vector<uint32_t> unnamed;
  for (Frame& frame : profile.frames) {
    if (frame.is_gap() || frame.is_return || frame.caller == kNone) continue;
    const Frame& link = profile.frames[frame.caller];
    if (link.image != frame.image || link.is_return) continue;
    if (profile.images[frame.image].kind != Image::Kind::Module) continue;
    const ImageSymbol* caller = symbol_of(profile, link);
    if (caller == nullptr) {
      unnamed.push_back(frame.caller);
    } else if (caller == symbol_of(profile, frame)) {
      frame.caller = link.caller;
    }
  }
  for (const uint32_t link : unnamed) {
    profile.frames[link] = {profile.frames[link].caller, kNone, static_cast<uint64_t>(Gap::Kernel)};
  }
}

}  // namespace

const std::optional<Sampling>& Reader::sampling() const { return index_->sampling; }

Profile Reader::profile() const {
  Profile profile;
  profile.sampling = index_->sampling.value_or(Sampling{});
  read_tables(*index_, profile);
  make_sound(profile);
  read_names(*index_, profile);
  settle_links(profile);
  return profile;
}

std::vector<Loss> Reader::samples(const Profile& profile, const SampleVisitor& visit) const {
  const auto last_task = static_cast<uint32_t>(profile.tasks.size() - 1);
  const auto last_frame = static_cast<uint32_t>(profile.frames.size() - 1);
  const uint32_t last_cpu = description().cpus - 1;
  std::vector<Loss> losses;
  uint64_t position = 0;
  uint64_t time = description().start;
  const auto read = [&](const ChunkHeader& header, std::optional<SamplesPayload>& part) {
    if (!part) return losses.push_back({time, time, 0, 0, Cause::Damage});
    if (header.position > position) {
      const auto next = part->samples.empty() ? time : static_cast<uint64_t>(part->samples[0].step);
      losses.push_back({time, std::max(time, next), 0, header.position - position, Cause::Damage});
    }
    position = header.position + part->samples.size();
    for (Loss loss : part->losses) {
      loss.cpu = std::min(loss.cpu, last_cpu);
      loss.cause = std::min(loss.cause, Cause::Damage);
      loss.from = std::min(loss.from, loss.to);
      losses.push_back(loss);
    }
    if (!part->samples.empty()) time = 0;
    for (const StoredSample& stored : part->samples) {
      time += static_cast<uint64_t>(stored.step);
      visit({time, std::min(stored.cpu, last_cpu), std::min(stored.task, last_task),
             std::min(stored.stack, last_frame), stored.weight, stored.is_off_cpu});
    }
  };
  index_->for_each<SamplesPayload>(ChunkKind::Samples, read);
  return losses;
}

}  // namespace boardtap::recording
