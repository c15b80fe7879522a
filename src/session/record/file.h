// The file that a recording goes to. Nothing is overwritten unless the user has said so.
#pragma once

#include <string>

#include "base/file.h"

namespace boardtap::session {

class RecordFile {
 public:
  // Claims the name, and leaves what a file of that name holds as it is. Throws Failure.
  RecordFile(std::string path, bool may_overwrite);
  RecordFile(const RecordFile&) = delete;
  RecordFile& operator=(const RecordFile&) = delete;
  // Removes a file that it made, unless that was taken.
  ~RecordFile();

  const std::string& path() const { return path_; }
  // Empties it. Throws Failure.
  Fd take();

 private:
  std::string path_;
  Fd file_;
  bool is_new_ = false;
  bool is_regular_ = true;
};

}  // namespace boardtap::session
