// Runs a fuzz target once on each file under a folder, with no fuzzer.
#include <cstdint>
#include <cstdio>
#include <filesystem>

#include "base/failure.h"
#include "base/file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

// NOLINTNEXTLINE(bugprone-exception-escape): one that does is a failure of the test.
int main(int argc, char** argv) {
  if (argc != 2) return 2;
  int seeds = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(argv[1])) {
    if (entry.is_directory()) continue;
    const std::filesystem::path& file = entry.path();
    std::fprintf(stderr, "%s\n", file.c_str());
    const std::string bytes = boardtap::value_or_throw(boardtap::read_file(file, SIZE_MAX));
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    ++seeds;
  }
  return seeds > 0 ? 0 : 1;
}
