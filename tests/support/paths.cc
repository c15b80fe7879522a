#include "support/paths.h"

#include <fcntl.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>

#include "base/failure.h"
#include "base/file.h"

namespace boardtap::test {

namespace fs = std::filesystem;

std::string source_path(const std::string& relative) { return SOURCE_FOLDER "/" + relative; }
std::string build_path(const std::string& relative) { return BUILD_FOLDER "/" + relative; }

std::string program(const std::string& board, const std::string& name) {
  return build_path("tests/programs/" + (board == "vendor" ? "armv7" : board) + "/" + name);
}

std::string file_text(const std::string& path) { return value_or_throw(read_file(path, SIZE_MAX)); }

Scratch::Scratch() : path_(fs::temp_directory_path() / "boardtap-test-XXXXXX") {
  if (::mkdtemp(path_.data()) == nullptr) throw Failure(system_error("cannot make " + path_));
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string Scratch::write(const std::string& name, const std::string& text) const {
  const fs::path path = fs::path(path_) / name;
  create_directories(path.parent_path());
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  value_or_throw(write_all(file.get(), text));
  return path;
}

std::string Scratch::write_script(const std::string& name,
                                  const std::string& shell_commands) const {
  std::string path = write(name, "#!/bin/sh\n" + shell_commands + "\n");
  fs::permissions(path, fs::perms::owner_all);
  return path;
}

}  // namespace boardtap::test
