#include "session/board/kernel_config.h"

#define ZLIB_CONST
#include <zlib.h>

#include <filesystem>
#include <vector>

#include "base/file.h"
#include "base/parse.h"

namespace boardtap::session {
namespace {

namespace fs = std::filesystem;

// Editors and web pages also leave byte order marks and no-break spaces.
std::string_view trimmed(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : {" ", "\t", "\f", "\v", "\u00a0", "\ufeff"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

// Without its quotes, or a comment after it. Kconfig takes "n" for "is not set".
std::string_view value_in(std::string_view text) {
  text = trimmed(text);
  if (!text.starts_with('"')) {
    text = trimmed(text.substr(0, text.find('#')));
    return text == "n" ? "" : text;
  }
  size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return text.substr(1, end - 1);
}

std::vector<fs::path> config_candidates(const std::string& kernel, const std::string& sysroot) {
  std::error_code missing;
  const fs::path path = kernel;
  if (fs::is_directory(path, missing)) return {path / ".config"};
  if (fs::exists(path, missing)) {
    constexpr std::string_view kVersioned = "vmlinux-";
    const std::string name = path.filename();
    if (!name.starts_with(kVersioned)) return {path.parent_path() / ".config"};
    const std::string config = "config-" + name.substr(kVersioned.size());
    return {path.parent_path() / config, sysroot + "/boot/" + config};
  }
  return {sysroot + "/lib/modules/" + kernel + "/build/.config",
          sysroot + "/boot/config-" + kernel};
}

}  // namespace

KernelConfig::KernelConfig(std::string_view text) {
  constexpr std::string_view kUnset = "is not set";
  for (std::string_view line : split_words(text, "\r\n")) {
    line = trimmed(line);
    // Fragments are appended to a configuration, and the last word counts.
    if (line.starts_with('#') && line.ends_with(kUnset)) {
      values_.erase(std::string(trimmed(line.substr(1, line.size() - 1 - kUnset.size()))));
    }
    const size_t equals = line.find('=');
    if (!line.starts_with("CONFIG_") || equals == std::string_view::npos) continue;
    values_[std::string(trimmed(line.substr(0, equals)))] = value_in(line.substr(equals + 1));
  }
}

std::string KernelConfig::value(const std::string& option) const {
  const auto found = values_.find(option);
  return found == values_.end() ? "" : found->second;
}

std::optional<std::string> read_config_near(const std::string& kernel, const std::string& sysroot) {
  for (const fs::path& candidate : config_candidates(kernel, sysroot)) {
    if (auto text = read_file(candidate, kMaxConfigSize)) return std::move(*text);
  }
  return std::nullopt;
}

std::optional<std::string> gunzip(std::string_view bytes, size_t largest) {
  // The last four bytes are the size.
  uint32_t size = 0;
  if (bytes.size() < sizeof size) return std::nullopt;
  bytes.copy(reinterpret_cast<char*>(&size), sizeof size, bytes.size() - sizeof size);
  constexpr int kGzipWindow = MAX_WBITS + 16;
  z_stream stream{};
  if (size > largest || bytes.size() > largest || inflateInit2(&stream, kGzipWindow) != Z_OK) {
    return std::nullopt;
  }
  std::string text(size, '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(text.data());
  stream.avail_out = static_cast<uInt>(text.size());
  const bool whole = inflate(&stream, Z_FINISH) == Z_STREAM_END;
  text.resize(stream.total_out);
  inflateEnd(&stream);
  if (!whole) return std::nullopt;
  return text;
}

}  // namespace boardtap::session
