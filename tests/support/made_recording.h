// A recording made up by a test, of a 32-bit or a 64-bit board with two CPUs.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "recording/contents.h"
#include "support/paths.h"

namespace boardtap::test {

class MadeRecording {
 public:
  struct Member {
    std::string declaration;  // "char comm[16]", "__data_loc char[] name"
    uint32_t size;
    bool is_signed = false;
  };
  // Bytes are for an array.
  using Value = std::variant<int64_t, std::string>;

  // It knows the usual events of scheduling, interrupts, system calls and markers.
  explicit MadeRecording(uint32_t word_size);

  recording::Description description;
  recording::State state;
  std::vector<recording::KernelSymbol> symbols;
  std::vector<recording::Thread> changes;
  std::vector<recording::Text> output;

  // Returns its format, which a test may then spoil.
  std::string& declare(const std::string& system, const std::string& name,
                       const std::vector<Member>& members, const std::string& print);
  // Adds a thread to the state dump.
  void thread(uint32_t pid, uint32_t tid, const std::string& name, uint32_t word_size = 0);

  // Each CPU's events and losses are added in time order. Each returns the record.
  std::string& add(uint64_t time, uint32_t cpu, uint32_t tid, const std::string& name,
                   const std::vector<Value>& values);
  std::string& call(uint64_t time, uint32_t tid, int64_t number, const std::vector<int64_t>& words);
  void switch_to(uint64_t time, uint32_t cpu, uint32_t from, uint32_t to, int64_t from_state = 1);
  void lose(uint64_t from, uint64_t to, uint32_t cpu, uint64_t count);

  // Returns the path. The recording ends at its last event.
  std::string save();
  const Scratch& folder() const { return folder_; }

 private:
  struct Type {
    std::string name;
    std::vector<Member> members;
  };
  struct Entry {
    recording::Loss place;  // An event is at `to`.
    std::string record;     // Empty for a loss.
  };

  std::string name_of(uint32_t tid) const;

  Scratch folder_;
  std::vector<Type> types_;
  std::vector<Entry> entries_;
};

}  // namespace boardtap::test
