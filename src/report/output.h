// Where reports and exports go: a buffered stream, and a new file or folder that is all or nothing.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "base/file.h"

namespace boardtap::report {

// Writers append to `bytes`. Every call throws Failure if the file cannot be written.
class Output {
 public:
  // `name` is for messages.
  Output(Fd file, std::string name) : file_(std::move(file)), name_(std::move(name)) {}
  static Output standard();

  std::string bytes;

  // Writes once there is enough to be worth it.
  void drain() {
    if (bytes.size() >= kEnough) flush();
  }
  void flush();
  uint64_t size() const { return written_ + bytes.size(); }
  // Appends all that was given to `scratch`, which came from Destination::scratch().
  void append(Output& scratch);

 private:
  static constexpr size_t kEnough = 1 << 16;

  Fd file_;
  std::string name_;
  uint64_t written_ = 0;
};

template <class Number>
void append_binary(std::string& out, Number value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// It is written under another name, and takes its own in commit(). Otherwise it is removed.
class Destination {
 public:
  // Whether a folder's entry is one that the export makes. Null for an export that is one file.
  using IsOwnEntry = bool (*)(std::string_view name);

  // "-" is standard output. Throws Failure if `path` exists, unless `replace`; and even then if it
  // is a folder that holds anything else.
  Destination(std::string path, IsOwnEntry is_own, bool replace, bool is_text = false);
  Destination(const Destination&) = delete;
  Destination& operator=(const Destination&) = delete;
  ~Destination();

  Output file();
  Output entry(const std::string& name) const;
  // A file with no name, on the same disk.
  Output scratch() const;
  void commit();

 private:
  void check_existing();

  std::string name_;  // As the user gave it.
  std::string path_;
  std::string partial_;  // Empty for standard output, a device or a pipe.
  IsOwnEntry is_own_;
  bool replace_;
};

}  // namespace boardtap::report
