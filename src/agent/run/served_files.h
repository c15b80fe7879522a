// The files of procfs probes, which are named pipes in the run's directory, and the user's input.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/host/host.h"
#include "agent/vm/value.h"
#include "base/file.h"
#include "base/result.h"
#include "wire/plan/intrinsics.h"
#include "wire/plan/plan.h"

namespace boardtap::agent {

class ServedFiles {
 public:
  using RunHandler = std::function<void(const wire::Handler&)>;

  ServedFiles(const wire::Plan& plan, Host& host) : plan_(plan), host_(host) {}

  // Makes the pipes, and tells the user where they are.
  Status create();
  // Adds what to wait for, and gives the time by which gather() should be called anyway.
  int64_t watch(std::vector<int>& descriptors) const;
  // Whether a file has a reader or new text. If so, serve() comes next.
  bool gather();
  Status serve(const RunHandler& run);

  // Carries out FileText or SetFileText, for the handler that serve() is running.
  Value access(wire::Intrinsic which, const Value* arguments);

 private:
  struct File {
    const wire::ProcfsFile* spec = nullptr;
    std::string path;
    Fd pipe;           // Of one that is read, only while it has a reader.
    std::string text;  // What has been written, and not yet served.
    bool has_overflowed = false;
  };

  Status add(const wire::ProcfsFile& spec);
  Status serve_reader(File& file, const RunHandler& run);
  void serve_writer(File& file, const RunHandler& run);
  void serve_input(std::string_view bytes, const RunHandler& run);
  void run_handlers(const File& file, const RunHandler& run);
  void set_value(std::string_view text);

  const wire::Plan& plan_;
  Host& host_;
  std::vector<File> files_;
  int64_t next_look_ = 0;
  std::optional<std::string> input_;
  std::string line_;   // Of the input, so far.
  std::string value_;  // $value
  size_t room_ = 0;    // The most that it can hold.
  bool is_cut_ = false;
};

}  // namespace boardtap::agent
