// Makes a recording's description, state and symbols from the files that the agent copied.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "linux/thread_table.h"
#include "recording/contents.h"
#include "wire/stored/parts.h"

namespace boardtap::session {

// By name, as wire::BoardFile has it.
using BoardFiles = std::map<std::string, std::string>;

// Each leaves out what it cannot make sense of.
void describe_from(const BoardFiles& files, recording::Description& description);
recording::State state_from(const BoardFiles& files, uint64_t time);
std::vector<recording::Module> modules_in(std::string_view table);  // Of /proc/modules.
std::vector<recording::Module> modules_from(const BoardFiles& files);
std::vector<recording::KernelSymbol> symbols_from(const BoardFiles& files);

// What a second copy of /proc/modules and /proc/kallsyms adds to the modules of the start.
struct LaterModules {
  std::vector<recording::KernelSymbol> symbols;
  std::vector<std::string> warnings;
};
LaterModules later_modules(const BoardFiles& files, const std::vector<recording::Module>& first);

// Turns each change into all that is then known of its thread.
class ThreadHistory {
 public:
  // `usual_word_size` is that of a program not shown to be 32-bit, or 0 if there is no telling.
  ThreadHistory(const recording::State& state, uint32_t usual_word_size);

  std::optional<recording::Thread> apply(const wire::ThreadChange& change, uint64_t time);

 private:
  uint32_t usual_word_size_;
  linux::ThreadTable threads_;
  std::unordered_map<uint32_t, uint32_t> starting_;  // The word size of a thread's next program.
};

}  // namespace boardtap::session
