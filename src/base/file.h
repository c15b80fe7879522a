// Owned file descriptors, and reading and writing files, links and directories.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/result.h"

namespace boardtap {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(std::exchange(other.fd_, -1));
    return *this;
  }
  ~Fd() { reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void reset(int fd = -1);

 private:
  int fd_ = -1;
};

// Reads to the end of the file, or until `limit` bytes have been read.
Result<std::string> read_all(int fd, size_t limit);
Result<std::string> read_file(const std::string& path, size_t limit);

// Writes every byte, waiting if `fd` is non-blocking. Leaves errno set when it fails.
Status write_all(int fd, std::string_view bytes);

// Empty if it cannot be read.
std::string link_target(const std::string& path);
// The names in `path`, which is relative to the directory `parent`, without "." and "..".
std::vector<std::string> list_directory(int parent, const char* path = ".");

// Reads a file that is too large or too slow to read whole, such as /proc/kallsyms.
class LineReader {
 public:
  // It calls `after_read` for each block.
  explicit LineReader(Fd file, void (*after_read)() = nullptr)
      : file_(std::move(file)), after_read_(after_read) {}

  // `line` is valid until the next call. A last line with no newline may be cut, and is left out.
  bool next(std::string_view& line);
  const Status& status() const { return status_; }

 private:
  Fd file_;
  void (*after_read_)();
  std::string buffer_;
  size_t start_ = 0;
  Status status_ = ok();
};

}  // namespace boardtap
