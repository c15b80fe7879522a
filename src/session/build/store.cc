#include "session/build/store.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <iterator>
#include <utility>

#include "base/failure.h"
#include "base/file.h"
#include "wire/protocol/codec.h"
#include "wire/protocol/frames.h"

namespace boardtap::session {
namespace {

namespace fs = std::filesystem;

constexpr size_t kStepsInBlock = 512;

}  // namespace

wire::Piece Store::add(std::string_view bytes) {
  const wire::Piece piece{bytes_.size(), static_cast<uint32_t>(bytes.size()), wire::crc32(bytes)};
  bytes_ += bytes;
  return piece;
}

std::vector<wire::StoredBlock> Store::add_table(
    const std::function<void(const symbols::StepVisitor&)>& walk) {
  std::vector<wire::StoredBlock> table;
  wire::StepBlock block;
  int64_t first = 0;
  int64_t last = 0;
  const auto close_block = [&] {
    if (!block.steps.empty()) table.push_back({first, add(wire::encode(std::exchange(block, {})))});
  };
  walk([&](const symbols::AddressStep& step) {
    if (block.steps.empty()) {
      first = last = step.start;
    } else if (const wire::Step& before = block.steps.back();
               step.size == 0 && before.size == 0 && before.number == step.number &&
               block.texts[before.text] == step.text) {
      return;
    }
    const auto text = std::ranges::find(block.texts, step.text) - block.texts.begin();
    if (text == std::ssize(block.texts)) block.texts.emplace_back(step.text);
    const uint64_t gap = static_cast<uint64_t>(step.start) - static_cast<uint64_t>(last);
    block.steps.push_back({gap, static_cast<uint32_t>(text), step.number, step.size});
    last = step.start;
    if (block.steps.size() == kStepsInBlock) close_block();
  });
  close_block();
  return table;
}

wire::CarriedFile Store::add_file(const std::string& path) {
  const std::string bytes = value_or_throw(read_file(path, SIZE_MAX));
  wire::CarriedFile file{fs::path(path).filename(),
                         static_cast<uint32_t>(fs::status(path).permissions() & fs::perms::all)};
  for (size_t at = 0; at == 0 || at < bytes.size(); at += wire::kChunkSize) {
    file.chunks.push_back(add(std::string_view(bytes).substr(at, wire::kChunkSize)));
  }
  return file;
}

std::string Store::join(std::string program, const wire::Standalone& contents) const {
  const std::string encoded = wire::encode(contents);
  wire::Trailer trailer{program.size(), static_cast<uint32_t>(encoded.size()),
                        wire::crc32(encoded)};
  wire::kStandaloneMark.copy(trailer.mark, sizeof trailer.mark);
  program.append(bytes_).append(encoded);
  program.append(reinterpret_cast<const char*>(&trailer), sizeof trailer);
  return program;
}

void write_standalone_file(const std::string& path, std::string_view bytes) {
  const std::string draft = fmt::format("{}.{}.part", path, ::getpid());
  const Fd file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, ACCESSPERMS));
  if (file && write_all(file.get(), bytes) && std::rename(draft.c_str(), path.c_str()) == 0) return;
  const Error error = system_error(fmt::format("cannot write '{}'", path));
  if (file) ::unlink(draft.c_str());
  throw Failure(error);
}

void check_is_replaceable(const std::string& path) {
  std::error_code missing;
  const fs::file_status status = fs::symlink_status(path, missing);
  if (!fs::exists(status)) return;
  if (fs::is_regular_file(status)) {
    const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    ::lseek(file.get(), -std::ssize(wire::kStandaloneMark), SEEK_END);
    const Result<std::string> end = read_all(file.get(), wire::kStandaloneMark.size());
    if (end && (end->empty() || *end == wire::kStandaloneMark)) return;
  }
  throw Failure(fmt::format("'{}' exists already, and is not a file that boardtap built", path),
                {"name another with -m"});
}

}  // namespace boardtap::session
