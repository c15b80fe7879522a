// Which of a board's files a search fetches.
#include "symbols/user_files.h"

#include <elf.h>
#include <gmock/gmock.h>

#include "wire/codec.h"

namespace boardtap::symbols {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// On this board /app has 100 bytes, and any other file 1000.
std::vector<std::string> fetched(const std::string& build_id, Fetching fetching) {
  std::vector<std::string> paths;
  const auto read = [&](const std::string& question) -> std::optional<std::string> {
    if (!question.starts_with(wire::kIdentityOf)) {
      paths.push_back(question);
      return std::nullopt;
    }
    const std::string path = question.substr(wire::kIdentityOf.size());
    return wire::encode(BoardFile{path, build_id, EM_ARM, 0, path == "/app" ? 100U : 1000U});
  };
  UserFiles({.read_board_file = read}).find("/app", build_id, "", fetching);
  return paths;
}

TEST(UserFiles, AreFetchedOnlyUpToALimit) {
  EXPECT_THAT(fetched("c0ffee", {}), ElementsAre("/app", "/usr/lib/debug/.build-id/c0/ffee.debug"));
  EXPECT_THAT(fetched("c0ffee", {.largest = 100}), ElementsAre("/app"));
  for (const char* id : {"c0ffee", ""}) EXPECT_THAT(fetched(id, {.largest = 99}), IsEmpty());
}

TEST(UserFiles, WithNoBuildIdMustHaveTheSizeOfWhatIsMapped) {
  EXPECT_THAT(fetched("", {.size = 100}), ElementsAre("/app"));
  EXPECT_THAT(fetched("", {.size = 104}), IsEmpty());
}

}  // namespace
}  // namespace boardtap::symbols
