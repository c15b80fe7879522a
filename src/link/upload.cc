#include "link/upload.h"

#include <fmt/core.h>
#include <lzma.h>
#include <md5.h>
#include <sha2.h>
#include <zlib.h>

#include "base/failure.h"
#include "base/parse.h"
#include "link/wait.h"
#include "wire/protocol/places.h"

namespace boardtap::link {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kFolderFunctions =
#include "folder.sh.inc"
    ;

const uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

// BusyBox knows no filter for machine code, and no check but CRC-32.
std::string xz(std::string_view bytes) {
  lzma_options_lzma settings{};
  ::lzma_lzma_preset(&settings, LZMA_PRESET_DEFAULT);
  settings.dict_size = 1 << 20;
  settings.lc = 1;  // These suit instructions of four bytes.
  settings.lp = 2;
  lzma_filter filters[] = {{LZMA_FILTER_LZMA2, &settings}, {LZMA_VLI_UNKNOWN, nullptr}};
  std::string packed(::lzma_stream_buffer_bound(bytes.size()), '\0');
  size_t size = 0;
  if (::lzma_stream_buffer_encode(filters, LZMA_CHECK_CRC32, nullptr, bytes_of(bytes), bytes.size(),
                                  reinterpret_cast<uint8_t*>(packed.data()), &size,
                                  packed.size()) != LZMA_OK) {
    throw Failure("cannot compress the agent");
  }
  packed.resize(size);
  return packed;
}

std::string gzip(std::string_view bytes) {
  constexpr int kWithGzipHeader = MAX_WBITS + 16;
  z_stream stream{};
  ::deflateInit2(&stream, Z_BEST_COMPRESSION, Z_DEFLATED, kWithGzipHeader, MAX_MEM_LEVEL,
                 Z_DEFAULT_STRATEGY);
  std::string packed(::deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = const_cast<uint8_t*>(bytes_of(bytes));
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<uint8_t*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  const int result = ::deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  ::deflateEnd(&stream);
  if (result != Z_STREAM_END) throw Failure("cannot compress the agent");
  return packed;
}

}  // namespace

std::string place_words() {
  std::string words;
  for (const std::string place : wire::kPlaces) {
    words += place.starts_with('$') ? " \"" + place + "\"" : " " + place;
  }
  return words.substr(1);
}

std::string with_folder_functions(std::string_view script) {
  std::string text;
  for (const std::string_view part : {kFolderFunctions, script}) {
    for (const std::string& line : split(part, '\n')) {
      const size_t start = line.find_first_not_of(' ');
      if (start != std::string::npos && line[start] != '#') text += line.substr(start) + "\n";
    }
  }
  return text;
}

std::string md5_of(std::string_view bytes) {
  char digits[MD5_DIGEST_STRING_LENGTH];
  return MD5Data(bytes_of(bytes), bytes.size(), digits);
}

std::string sha256_of(std::string_view bytes) {
  char digits[SHA256_DIGEST_STRING_LENGTH];
  return SHA256Data(bytes_of(bytes), bytes.size(), digits);
}

std::string packed_for(std::string_view unpacker, std::string_view bytes) {
  if (unpacker == "unxz") return xz(bytes);
  return unpacker == "gunzip" ? gzip(bytes) : std::string(bytes);
}

ProgressBar::ProgressBar(std::string what, size_t total, const Options& options)
    : what_(std::move(what)), total_(total), options_(options) {}

ProgressBar::~ProgressBar() { tell(options_.status, ""); }

void ProgressBar::show(size_t done) {
  constexpr size_t kWidth = 20;
  const auto spent = std::chrono::steady_clock::now() - start_;
  if (spent < 1s || done == 0 || done >= total_) return;
  const size_t left = static_cast<size_t>(spent / 1ms) * (total_ - done) / done / 1000 + 1;
  const std::string line =
      fmt::format("{} [{:<{}}] {} of {} KB, {} s left", what_,
                  std::string(done * kWidth / total_, '#'), kWidth, done >> 10, total_ >> 10, left);
  if (options_.status) return options_.status(line);
  const size_t quarter = done * 4 / total_;
  if (quarter < next_quarter_) return;
  tell(options_.progress, line);
  next_quarter_ = quarter + 1;
}

}  // namespace boardtap::link
