#include "standalone/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/clock.h"
#include "wire/protocol/codec.h"
#include "wire/protocol/frames.h"
#include "wire/stored/chunk.h"

namespace boardtap::standalone {
namespace {

constexpr int kWriting = O_WRONLY | O_CLOEXEC | O_NOCTTY;

constexpr size_t kMaxFailureLength = 200;
constexpr size_t kRoomForEnding = 256;
constexpr size_t kRoomForWarnings = 1024;     // Those of losses come last.
constexpr int64_t kSyncPeriod = 2 * kSecond;  // About as much is lost with the board's power.

}  // namespace

std::string OutputFiles::name(uint64_t number) const {
  const bool is_numbered = number > 0 || settings_.size_limit != 0;
  return settings_.output + (is_numbered ? "." + std::to_string(number) : "");
}

Status OutputFiles::next() {
  if (!is_regular_) return ok();  // A device or a pipe stays as it is.
  if (settings_.max_files != 0 && count_ >= settings_.max_files) {
    ::unlink(name(count_ - settings_.max_files).c_str());
  }
  const std::string path = name(count_++);
  file_.reset(::open(path.c_str(), kWriting | O_CREAT | O_TRUNC, 0666));
  if (!file_) return system_error("cannot write '" + path + "'");
  size_ = 0;
  is_regular_ = client::is_regular_file(file_.get());
  return ok();
}

Status OutputFiles::write(std::string_view bytes) {
  const uint64_t limit = is_regular_ ? settings_.size_limit : 0;
  while (!bytes.empty()) {
    std::string_view part = bytes;
    const bool overflows = limit != 0 && bytes.size() > limit - size_;
    if (overflows) {
      // A line is cut only if it is longer than a file.
      part = bytes.substr(0, static_cast<size_t>(limit - size_));
      const size_t lines = part.rfind('\n') + 1;
      if (lines > 0 || size_ > 0) part = part.substr(0, lines);
    }
    if (!write_all(file_.get(), part)) {
      return system_error("cannot write '" + name(count_ - 1) + "'");
    }
    size_ += part.size();
    bytes.remove_prefix(part.size());
    if (overflows) BOARDTAP_TRY(next());
  }
  return ok();
}

Status Transcript::claim(wire::TranscriptOpening opening) {
  if (const Status status = claimed_.claim(settings_.may_overwrite, "-f"); !status) {
    const auto& [message, advice] = status.error();
    return Error{message, advice.empty() ? "-o names another" : advice};
  }
  opening_ = std::move(opening);
  number_ = wire::crc32(std::to_string(clock_ns(CLOCK_REALTIME) ^ monotonic_ns() << 20));
  return ok();
}

std::string Transcript::chunk(const wire::TranscriptEntry& entry) const {
  const std::string payload = wire::encode(entry);
  const auto size = static_cast<uint32_t>(payload.size());
  return wire::encode_header({.kind = wire::ChunkKind::Transcript,
                              .recording = number_,
                              .position = chunks_,
                              .stored_size = size,
                              .size = size,
                              .checksum = wire::crc32(payload)}) +
         payload;
}

Status Transcript::append(const std::string& bytes) {
  chunks_++;
  size_ += bytes.size();
  is_broken_ = !write_all(file_.get(), bytes);
  if (!is_broken_ && monotonic_ns() >= next_sync_) {
    is_broken_ = ::fdatasync(file_.get()) != 0 && errno != EINVAL && errno != EROFS;
    next_sync_ = monotonic_ns() + kSyncPeriod;
  }
  return is_broken_ ? Status(system_error("cannot write '" + settings_.output + "'")) : ok();
}

Status Transcript::add(const wire::TranscriptEntry& entry) {
  const bool is_warning = std::holds_alternative<wire::TranscriptWarning>(entry);
  if ((is_full_ && !is_warning) || is_broken_) return ok();
  if (!has_begun()) {
    Result<Fd> emptied = claimed_.take();
    is_broken_ = !emptied;
    BOARDTAP_TRY(emptied);
    file_ = std::move(*emptied);
    BOARDTAP_TRY(append(wire::file_header() + chunk(opening_)));
  }
  const std::string bytes = chunk(entry);
  const size_t kept = kRoomForEnding + (is_warning ? 0 : kRoomForWarnings);
  if (size_ + bytes.size() + kept <= settings_.size_limit) return append(bytes);
  is_full_ = true;
  return ok();
}

Status Transcript::finish(const std::string& failure) {
  if (!has_begun() || is_broken_) return ok();
  next_sync_ = 0;
  return append(chunk(wire::TranscriptEnding{failure.substr(0, kMaxFailureLength)}));
}

}  // namespace boardtap::standalone
