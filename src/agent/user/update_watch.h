// Tells at once when a file is put at a probed path, and holds up whoever opens it meanwhile.
//
// It is a process of its own, so that its deadline holds while the agent is busy. It holds only
// that file, and only from the update until the agent's answer.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

namespace boardtap::agent::user {

class UpdateWatch {
 public:
  struct Message {
    uint32_t path = 0;  // Its place in the list.
    // From the watch: this is no update, but says that a process ran the file before the answer.
    // To the watch: the file has just been given probes, so that matters.
    uint32_t is_of_gap = 0;
  };

  UpdateWatch() = default;
  UpdateWatch(const UpdateWatch&) = delete;
  UpdateWatch& operator=(const UpdateWatch&) = delete;
  ~UpdateWatch();

  void start(const std::vector<std::string>& paths);
  // Readable when there is a message. -1 if there is no watch.
  int descriptor() const { return socket_.get(); }
  std::optional<Message> next();
  // Each update needs one answer.
  void answer(Message message) const;

 private:
  pid_t pid_ = 0;
  Fd socket_;
};

}  // namespace boardtap::agent::user
