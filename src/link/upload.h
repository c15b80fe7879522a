// What uploads to a board share: their scripts' common part, compression, and a progress bar.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "link/link.h"

namespace boardtap::link {

// The places where a board may keep boardtap's folder, as words for its shell.
std::string place_words();

// folder.sh and then `script`, with no comments or indentation.
std::string with_folder_functions(std::string_view script);

std::string md5_of(std::string_view bytes);
std::string sha256_of(std::string_view bytes);

// For the command `unpacker`: unxz or gunzip. For any other, `bytes` as they are.
std::string packed_for(std::string_view unpacker, std::string_view bytes);

// Shows nothing for an upload that takes under a second. Where there is no terminal, it gives a
// line for each quarter.
class ProgressBar {
 public:
  ProgressBar(std::string what, size_t total, const Options& options);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void show(size_t done);

 private:
  std::string what_;
  size_t total_;
  const Options& options_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  size_t next_quarter_ = 0;
};

}  // namespace boardtap::link
