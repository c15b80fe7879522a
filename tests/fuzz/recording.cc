// Reads bytes as a recording, and checks what the reader promises of any file.
#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "base/failure.h"
#include "base/file.h"
#include "recording/chunk.h"
#include "recording/reader.h"
#include "wire/protocol/codec.h"

namespace boardtap::recording {
namespace {

void require(bool condition) {
  if (!condition) std::abort();
}

void check_items(const Reader& reader) {
  uint64_t last = 0;
  Items items = reader.items();
  while (const Item* item = items.next()) {
    const uint64_t before = last;
    std::visit(
        [&]<class Each>(const Each& each) {
          if constexpr (std::is_same_v<Each, Loss>) {
            require(each.from <= each.to);
            last = each.to;
          } else {
            last = each.time;
          }
          if constexpr (!std::is_same_v<Each, Thread>)
            require(each.cpu < reader.description().cpus);
          if constexpr (std::is_same_v<Each, Event>) checksum(each.bytes);  // They must be there.
        },
        *item);
    require(before <= last);
  }
}

void check_samples(const Reader& reader) {
  const Profile profile = reader.profile();
  require(profile.names.size() == profile.images.size());
  for (size_t i = 0; i < profile.frames.size(); i++) {
    const Frame& frame = profile.frames[i];
    require(frame.caller == kNone || frame.caller < i);
    require(frame.is_gap() ? frame.gap() <= Gap::Damage : frame.image < profile.images.size());
  }
  reader.samples(profile, [&](const Sample& sample) {
    require(sample.task < profile.tasks.size() && sample.stack < profile.frames.size());
    require(sample.cpu < reader.description().cpus);
  });
}

void read_as_recording(std::string_view bytes) {
  const Fd file(::memfd_create("recording", MFD_CLOEXEC));
  require(static_cast<bool>(write_all(file.get(), bytes)));
  std::optional<Reader> reader;
  try {
    reader.emplace("/proc/self/fd/" + std::to_string(file.get()));
  } catch (const Failure&) {
    return;
  }
  check_items(*reader);
  (void)reader->symbols();
  check_samples(*reader);
  require(!reader->problems().empty() || (reader->ending() && reader->damage().empty()));
}

// Random bytes seldom pass a checksum, so they are also made into chunks that do. Each takes a byte
// for its kind, one for its stream, one for its position and one for its length.
std::string as_chunks(std::string_view bytes) {
  static Packer packer;
  std::string file = packer.pack({}, wire::encode(Description{.cpus = 3, .word_size = 4}));
  while (bytes.size() >= 4) {
    const auto byte = [&](size_t at) { return uint32_t{static_cast<uint8_t>(bytes[at])}; };
    const std::string_view payload = bytes.substr(4, byte(3));
    file += packer.pack({.kind = static_cast<ChunkKind>(byte(0) % 16),
                         .stream = (byte(1) >> 4 << 16) + (byte(1) & 15),
                         .position = byte(2)},
                        payload);
    bytes.remove_prefix(4 + payload.size());
  }
  return file;
}

}  // namespace
}  // namespace boardtap::recording

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  boardtap::recording::read_as_recording(bytes);
  boardtap::recording::read_as_recording(boardtap::recording::as_chunks(bytes));
  return 0;
}
