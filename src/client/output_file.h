// The files that a run writes.
#pragma once

#include <string>

#include "base/file.h"

namespace boardtap::client {

bool is_regular_file(int fd);
// Expands a name's strftime format, in local time.
std::string with_time(const std::string& pattern);

// The file that a recording goes to. Nothing is overwritten unless the user has said so.
class RecordFile {
 public:
  explicit RecordFile(std::string path) : path_(std::move(path)) {}
  RecordFile(const RecordFile&) = delete;
  RecordFile& operator=(const RecordFile&) = delete;
  // Removes a file that it made, unless that was taken.
  ~RecordFile();

  const std::string& path() const { return path_; }
  // Leaves what a file of that name holds as it is. `force` is the option that allows overwriting.
  Status claim(bool may_overwrite, const char* force);
  // Empties it.
  Result<Fd> take();

 private:
  std::string path_;
  Fd file_;
  bool is_new_ = false;
  bool is_regular_ = true;
};

}  // namespace boardtap::client
