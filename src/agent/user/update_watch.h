// Tells at once when a file is put at a probed path or is about to be overwritten, and holds up
// whoever opens it meanwhile.
//
// It is a process of its own, so that its deadline holds while the agent is busy. It holds only
// that file, and only from the update until the agent's answer.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/user/files.h"
#include "base/file.h"

namespace boardtap::agent::user {

class UpdateWatch {
 public:
  struct Message {
    enum class Kind : uint32_t {
      Ready,
      Update,  // A file is at `path`.
      Write,   // `file` is being written, or is about to be.
      // From the watch: a process ran the file before the answer to its update.
      // As that answer: the file has just been given probes, so that matters.
      Gap,
    };
    Kind kind = Kind::Ready;
    uint32_t path = 0;  // Its place in the list.
    FileKey file;
    // "=" and that of an Update's file, if a lease holds it. Only O_PATH then opens it without
    // waiting.
    char fingerprint[96] = {};
  };

  ~UpdateWatch();

  void start(const std::vector<std::string>& paths);
  // Readable when there is a message. -1 if there is no watch.
  int descriptor() const { return socket_.get(); }
  std::optional<Message> next();
  // Each Update and each Write needs one answer.
  void answer(Message message) const;

 private:
  pid_t pid_ = 0;
  Fd socket_;
};

}  // namespace boardtap::agent::user
