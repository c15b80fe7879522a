// The programs and libraries of a board, by the names that a script gives them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "symbols/kernel/kernel.h"
#include "symbols/store/user_files.h"
#include "symbols/user/program.h"

namespace boardtap::symbols {

// What is not there is Unreadable. A copy of another build is a plain Failure.
class Programs {
 public:
  Programs(UserFiles& files, const KernelSources& sources) : files_(files), sources_(sources) {}

  // A pushed file, a path on the board, or a command in its PATH.
  Program& named(const std::string& name);
  // The same, with wildcards. It leaves out the files that are not programs.
  std::vector<Program*> matching(const std::string& pattern);
  // The same, and the files that processes still run after they were replaced at those paths.
  std::vector<Program*> with_replaced(const std::string& pattern);
  // For a plan that is to run later.
  void leave_out_replaced() { finds_replaced_ = false; }
  Program& of_process(uint32_t pid);
  Program& of_target();  // That of -c or -x.
  bool has_target() const { return sources_.pid != 0 || !sources_.command.empty(); }
  uint32_t target_pid() const { return sources_.pid; }

  // The libraries of `user` whose names or paths match: those that it needs, or that `pid` has.
  std::vector<Program*> libraries(Program& user, const std::string& pattern, uint32_t pid = 0);
  // Null if it has none. It is `user` itself if that is the C library.
  Program* c_library(Program& user);

  // One that has been opened, by its Program::path().
  Program& at(const std::string& path) const { return *opened_.at(path); }
  std::vector<Program*> opened() const;
  // The path that a file which may be no program has for the agent.
  std::string path_of(const std::string& name);

 private:
  std::optional<BoardFile> locate(const std::string& name);
  Program& open(const BoardFile& file);
  const std::vector<BoardFile>& replaced_at(const std::string& path);
  std::vector<std::string> expand(const std::string& pattern);
  std::optional<BoardFile> locate_library(Program& user, const std::string& name);
  const std::vector<std::string>& listed_libraries(Program& user);
  // Each file's path, and a path that is sure to lead to it.
  std::set<std::pair<std::string, std::string>> mapped_by(uint32_t pid) const;

  UserFiles& files_;
  const KernelSources& sources_;
  std::map<std::string, std::optional<BoardFile>> located_;
  std::map<std::string, std::unique_ptr<Program>> opened_;
  std::optional<std::vector<std::string>> listed_libraries_;
  std::map<std::string, std::vector<BoardFile>> replaced_;
  bool finds_replaced_ = true;
};

}  // namespace boardtap::symbols
