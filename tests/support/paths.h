// Where the tests find files, and a place to make their own.
#pragma once

#include <string>

namespace boardtap::test {

std::string source_path(const std::string& relative);
std::string build_path(const std::string& relative);

// tests/programs/NAME.c or .cc, built for "armv7", "arm64" or "local" with -O2 -g -pthread.
std::string program(const std::string& board, const std::string& name);

// Throws if there is no such file.
std::string file_text(const std::string& path);

// A new folder, removed with all that it holds.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const std::string& path() const { return path_; }
  // Each returns the path of the new file.
  std::string write(const std::string& name, const std::string& text) const;
  std::string write_script(const std::string& name, const std::string& shell_commands) const;

 private:
  std::string path_;
};

}  // namespace boardtap::test
