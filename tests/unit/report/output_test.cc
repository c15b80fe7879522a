// An export is all or nothing, however it ends.
#include "report/output.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "base/failure.h"

namespace boardtap::report {
namespace {

namespace fs = std::filesystem;

void interrupt_an_export(const fs::path& path) {
  try {
    Destination destination(
        path, [](std::string_view /*name*/) { return true; }, false);
    Output output = destination.entry("stream");
    output.bytes = "half";
    output.flush();
    std::raise(SIGTERM);
    output.flush();
    destination.commit();
  } catch (const Failure&) {
    ::_exit(1);
  }
}

TEST(Destination, IsRemovedBeforeASignalTakesEffect) {
  std::string folder = fs::temp_directory_path() / "boardtap-test-XXXXXX";
  ASSERT_NE(::mkdtemp(folder.data()), nullptr);
  EXPECT_EXIT(interrupt_an_export(folder + "/out"), testing::KilledBySignal(SIGTERM), "");
  EXPECT_TRUE(fs::is_empty(folder));
  fs::remove_all(folder);
}

}  // namespace
}  // namespace boardtap::report
