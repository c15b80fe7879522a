// Where the files that come with boardtap are.
#pragma once

#include <filesystem>

namespace boardtap::session {

struct Resources {
  std::filesystem::path library;
  std::filesystem::path boards;
  std::filesystem::path agents;
  std::filesystem::path tools;
};

// Looks from the place of the running executable. Throws Failure.
Resources find_resources();

}  // namespace boardtap::session
