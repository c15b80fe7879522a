#include "agent/sources/procfs/source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <optional>

#include "agent/core/own_event.h"
#include "agent/host/host.h"
#include "base/clock.h"
#include "base/file.h"

namespace boardtap::agent {
namespace {

// Nothing wakes a process when a reader opens a named pipe, so the agent has to look.
constexpr int64_t kLookPeriod = 100 * kMillisecond;
constexpr size_t kReadSize = 4096;

Status make_pipe(const std::string& path, uint32_t mode) {
  if (::mkfifo(path.c_str(), 0) == 0 && ::chmod(path.c_str(), mode & DEFFILEMODE) == 0) return ok();
  return system_error("cannot make " + path);
}

class ProcfsSource final : public EventSource {
 public:
  explicit ProcfsSource(const SourceContext& context)
      : plan_(context.plan), host_(context.host), run_(context.run) {}

  // Makes the pipes, and tells the user where they are. False if no handler needs this source.
  Result<bool> create() {
    bool has_input = false;
    for (const wire::Handler& handler : plan_.handlers) {
      has_input |= handler.site.as<wire::StandardInput>() != nullptr;
      if (const auto* file = handler.site.as<wire::ProcfsFile>()) BOARDTAP_TRY(add(*file));
    }
    for (const File& file : files_) {
      host_.post({wire::Severity::Note, (file.spec->is_written ? "write to " : "read from ") +
                                            file.path + " on the board"});
    }
    if (has_input) host_.send(wire::AskInput{});
    return has_input || !files_.empty();
  }

  int64_t watch(std::vector<int>& descriptors) override {
    int64_t until = kNever;
    for (const File& file : files_) {
      if (file.spec->is_written) {
        descriptors.push_back(file.pipe.get());
      } else {
        until = next_look_;
      }
    }
    return host_.has_input() ? 0 : until;
  }

  Status deliver() override {
    if (run_.stopping() || !gather()) return ok();
    const Result<int64_t> caught_up = run_.catch_up();
    BOARDTAP_TRY(caught_up);
    now_ = *caught_up != 0 ? *caught_up : monotonic_ns();
    if (input_) serve_input(*input_);
    for (File& file : files_) {
      if (file.spec->is_written) {
        serve_writer(file);
      } else if (file.pipe) {
        BOARDTAP_TRY(serve_reader(file));
      }
    }
    return ok();
  }

  Status flush(int64_t /*last*/) override { return deliver(); }

 private:
  struct File {
    const wire::ProcfsFile* spec = nullptr;
    std::string path;
    Fd pipe;           // Of one that is read, only while it has a reader.
    std::string text;  // What has been written, and not yet served.
    bool has_overflowed = false;
  };

  // One run of a handler, with its $value.
  struct Use final : OwnEvent {
    explicit Use(ProcfsSource& owner) : OwnEvent(owner.now_), files(owner) {}
    Value access_file(wire::Intrinsic which, const Value* arguments) override {
      return files.access(which, arguments);
    }
    ProcfsSource& files;
  };

  // Whether a file has a reader or new text.
  bool gather() {
    input_ = host_.take_input();
    bool found = input_.has_value();
    if (files_.empty()) return found;
    const int64_t now = monotonic_ns();
    const bool looks = now >= next_look_;
    if (looks) next_look_ = now + kLookPeriod;
    for (File& file : files_) {
      if (file.spec->is_written) {
        char bytes[kReadSize];
        const ssize_t size = ::read(file.pipe.get(), bytes, sizeof bytes);
        if (size > 0) file.text.append(bytes, static_cast<size_t>(size));
        found |= !file.text.empty();
      } else if (looks) {
        file.pipe.reset(::open(file.path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
        found |= static_cast<bool>(file.pipe);
      }
    }
    return found;
  }

  Value access(wire::Intrinsic which, const Value* arguments) {
    if (which == wire::Intrinsic::FileText) {
      return {.text = value_.substr(0, plan_.limits.string_size - 1)};
    }
    if (arguments[1].number == 0) value_.clear();
    const std::string& more = arguments[0].text;
    is_cut_ |= more.size() > room_ - value_.size();
    value_.append(more, 0, room_ - value_.size());
    return {};
  }

  void run(const wire::Handler& handler) {
    Use use(*this);
    if (!run_.stopping()) run_.run_handler(handler, use);
  }

  Status add(const wire::ProcfsFile& spec) {
    for (File& file : files_) {
      if (file.spec->name != spec.name) continue;
      if (file.spec->is_written != spec.is_written) {
        return Error{"the procfs file '" + spec.name + "' is both read and written",
                     "it is a named pipe, which goes one way: use two names"};
      }
      if (spec.max_size > file.spec->max_size) file.spec = &spec;
      return ok();
    }
    if (spec.name.find('/') != std::string::npos) return Error{"a procfs file's name has a '/'"};
    BOARDTAP_TRY(host_.workspace().create());
    File& file = files_.emplace_back();
    file.spec = &spec;
    file.path = host_.workspace().path() + "/" + spec.name;
    BOARDTAP_TRY(make_pipe(file.path, spec.mode));
    if (!spec.is_written) return ok();
    // With a writer of its own, the pipe does not end when the others leave.
    file.pipe.reset(::open(file.path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
    return file.pipe ? ok() : system_error("cannot open " + file.path);
  }

  Status serve_reader(File& file) {
    const Fd pipe = std::move(file.pipe);
    // This reader keeps the old pipe, so that it is not taken for the next one.
    const std::string next = host_.workspace().path() + "/." + file.spec->name;
    BOARDTAP_TRY(make_pipe(next, file.spec->mode));
    if (::rename(next.c_str(), file.path.c_str()) != 0) return system_error("cannot make " + next);

    set_value("");
    if (file.spec->max_size != 0) room_ = file.spec->max_size;
    run_handlers(file);
    // The pipe takes the whole text at once, so that a slow reader cannot hold up the agent.
    ::fcntl(pipe.get(), F_SETPIPE_SZ, static_cast<int>(value_.size()));
    const ssize_t sent = ::write(pipe.get(), value_.data(), value_.size());
    is_cut_ |= sent >= 0 && static_cast<size_t>(sent) < value_.size();
    if (is_cut_ && !std::exchange(file.has_overflowed, true)) {
      host_.post({wire::Severity::Warning, "the text of the file '" + file.spec->name + "' was cut",
                  "raise its limit with .read.maxsize(N)"});
    }
    return ok();
  }

  // A pipe does not keep writes apart, so each line counts as one.
  void serve_writer(File& file) {
    const bool has_more = file.text.size() >= kReadSize;
    std::string_view rest = file.text;
    while (!rest.empty()) {
      const size_t end = rest.find('\n');
      if (end == std::string_view::npos && has_more && rest.size() < kReadSize) break;
      const std::string_view line = rest.substr(0, std::min(end, rest.size() - 1) + 1);
      rest.remove_prefix(line.size());
      set_value(line);
      run_handlers(file);
    }
    file.text.erase(0, file.text.size() - rest.size());
  }

  void serve_input(std::string_view bytes) {
    for (const char& byte : bytes) {
      if (line_.size() < plan_.limits.string_size) line_ += byte;
      for (const wire::Handler& handler : plan_.handlers) {
        const auto* input = handler.site.as<wire::StandardInput>();
        if (input == nullptr || (input->by_line && byte != '\n')) continue;
        set_value(input->by_line ? line_ : std::string_view(&byte, 1));
        run(handler);
      }
      if (byte == '\n') line_.clear();
    }
    if (!bytes.empty()) {
      host_.send(wire::AskInput{});
    } else if (!line_.empty()) {
      set_value(line_);
      for (const wire::Handler& handler : plan_.handlers) {
        const auto* input = handler.site.as<wire::StandardInput>();
        if (input != nullptr && input->by_line) run(handler);
      }
    }
  }

  void run_handlers(const File& file) {
    for (const wire::Handler& handler : plan_.handlers) {
      const auto* spec = handler.site.as<wire::ProcfsFile>();
      if (spec != nullptr && spec->name == file.spec->name) run(handler);
    }
  }

  void set_value(std::string_view text) {
    room_ = plan_.limits.string_size - 1;
    value_ = text.substr(0, std::min(room_, text.find('\0')));
    is_cut_ = false;
  }

  const wire::Plan& plan_;
  Host& host_;
  Run& run_;
  int64_t now_ = 0;  // As its handlers see it.
  std::vector<File> files_;
  int64_t next_look_ = 0;
  std::optional<std::string> input_;
  std::string line_;   // Of the input, so far.
  std::string value_;  // $value
  size_t room_ = 0;    // The most that it can hold.
  bool is_cut_ = false;
};

}  // namespace

OpenedSource open_procfs(const SourceContext& context) {
  auto files = std::make_unique<ProcfsSource>(context);
  const Result<bool> is_needed = files->create();
  BOARDTAP_TRY(is_needed);
  return std::unique_ptr<EventSource>(*is_needed ? files.release() : nullptr);
}

}  // namespace boardtap::agent
