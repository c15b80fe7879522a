// What `boardtap build` appends to a program to make a standalone file: a store of pieces that are
// read on demand, then an encoded Standalone, then a Trailer.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "wire/protocol/messages.h"

namespace boardtap::wire {

inline constexpr std::string_view kStandaloneMark = "\nboardtap alone\n";

struct Trailer {
  uint64_t store = 0;  // Where it starts in the file.
  uint32_t size = 0;   // Of the encoded Standalone.
  uint32_t checksum = 0;
  char mark[kStandaloneMark.size()] = {};
};

struct Piece {
  uint64_t offset = 0;  // In the store.
  uint32_t size = 0;
  uint32_t checksum = 0;
};

// What holds from one address up to the next step's. An empty text says that nothing is known.
struct Step {
  uint64_t gap = 0;   // From the step before.
  uint32_t text = 0;  // In StepBlock::texts.
  uint64_t number = 0;
  uint64_t size = 0;
};

struct StepBlock {
  std::vector<std::string> texts;
  std::vector<Step> steps;
};

struct StoredBlock {
  int64_t first = 0;  // From _stext.
  Piece piece;
};

// Each is empty unless the script may ask. symbols/kernel/addresses.h says what their steps hold.
struct AddressTables {
  std::vector<StoredBlock> names;
  std::vector<StoredBlock> lines;
  std::vector<StoredBlock> frames;
};

// In these, a block's `first` is a link address, or for an encoded UnwindTable, its page.
struct ProgramTables {
  std::string build_id;
  std::vector<StoredBlock> names;  // A symbol, the offset into it, and its size.
  std::vector<StoredBlock> lines;
  std::vector<StoredBlock> unwinding;
};

struct ProbedModule {
  std::string name;
  std::string build_id;
};

struct CarriedFile {
  std::string name;
  uint32_t mode = 0;
  std::vector<Piece> chunks;  // At least one.
};

struct Standalone {
  std::string version;
  std::string summary;  // For --help.
  // An empty release stands for any kernel. The features are those that the plan relies on, and
  // `cpus` is the most that it has room for.
  Facts facts;
  std::string banner;  // Tells kernels apart where there is no build id.
  std::vector<ProbedModule> modules;

  Start start;
  std::vector<uint32_t> settable;   // Globals. Of two with one name, the first is meant.
  std::vector<std::string> places;  // For each Place from 1, the lines that follow a message.
  AddressTables tables;
  std::vector<ProgramTables> programs;
  std::vector<CarriedFile> files;

  // The rest is for a recorder.
  std::string output;
  uint64_t size_limit = 0;
  std::string recipe;  // Opens the recording, and tells the host how to read it.
};

}  // namespace boardtap::wire
