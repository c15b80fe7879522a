// What is needed to show system calls: their names, and what their arguments mean.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace boardtap::wire {

// A call's key is its number, plus this where a 32-bit program makes it on arm64.
inline constexpr int64_t kCompatCall = 1 << 20;
inline constexpr uint32_t kCallWords = 6;

// Stands for a value whose bits under `mask` are `value`.
struct NamedConstant {
  uint32_t mask = 0;
  uint32_t value = 0;
  std::string name;
};

struct CallArgument {
  // Each is its letter in the host's table of calls.
  enum class Kind : uint8_t {
    Int = 'i',
    Unsigned = 'u',
    Long = 'l',
    Size = 'n',
    Hex = 'x',
    Pointer = 'p',
    Mode = 'm',
    CreationMode = 'c',  // Means something only if the flags before it create a file.
    Wide = 'q',          // 64 bits. A 32-bit program passes it in two words, the low one first.
    Named = '=',
    // These point at what the call reads.
    String = 's',
    Buffer = 'b',         // The next argument is its size.
    SocketAddress = 'a',  // Likewise.
    Timespec = 't',       // Of two longs.
    Timespec64 = 'd',
    Timeval = 'v',
    SignalSet = 'g',
    Arguments = 'e',
    // These point at what it writes.
    StringOut = 'S',  // The result is its size.
    BufferOut = 'B',  // Likewise.
    SocketAddressOut = 'A',
    TimespecOut = 'T',
    Timespec64Out = 'D',
    StatOut = 'F',
    StatxOut = 'X',
    PairOut = 'P',
    WaitStatusOut = 'W',
  };
  Kind kind = Kind::Int;
  uint8_t word = 0;       // The register that it starts in.
  uint8_t constants = 0;  // Named: which of CallTable::constants.
};

struct CallDescription {
  int32_t key = 0;
  std::string name;  // As scripts know it.
  bool is_32_bit = false;
  CallArgument::Kind result = CallArgument::Kind::Long;
  std::vector<CallArgument> arguments;
};

struct CallTable {
  std::vector<CallDescription> calls;  // By rising key.
  std::vector<std::vector<NamedConstant>> constants;
};

}  // namespace boardtap::wire
