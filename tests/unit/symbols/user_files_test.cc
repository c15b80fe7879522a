// Which of a board's files a search fetches.
#include "symbols/store/user_files.h"

#include <elf.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "base/failure.h"
#include "wire/protocol/fingerprint.h"

namespace boardtap::symbols {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

struct Identifying : BoardQueries {
  using Identify = std::function<std::optional<BoardFile>(const std::string&)>;
  explicit Identifying(Identify how) : answer(std::move(how)) {}
  std::optional<BoardFile> identify(const std::string& name) override { return answer(name); }
  Identify answer;
};

// On this board /app has 100 bytes, and any other file 1000.
std::vector<std::string> fetched(const std::string& build_id, Fetching fetching) {
  std::vector<std::string> paths;
  const auto read = [&](const std::string& path) -> std::optional<std::string> {
    paths.push_back(path);
    return std::nullopt;
  };
  Identifying board([&](const std::string& path) {
    return BoardFile{path, build_id, EM_ARM, 0, path == "/app" ? 100U : 1000U};
  });
  UserFiles({.read_board_file = read, .queries = &board}).find("/app", build_id, "", fetching);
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

// The board's file changes between its identification and its fetching.
TEST(UserFiles, AreCachedOnlyIfTheyAreWhatWasAskedFor) {
  const std::string bytes = value_or_throw(read_file("/proc/self/exe", SIZE_MAX));
  const std::string own_id = build_id_of("/proc/self/exe");
  ASSERT_NE(own_id, "");
  wire::Checksum sum;
  sum.add(bytes);
  const auto caches = [&](const std::string& build_id, uint64_t checksum) {
    const auto read = [&](const std::string& path) {
      return path == "/app" ? std::optional(bytes) : std::nullopt;
    };
    Identifying board([&](const std::string& path) -> std::optional<BoardFile> {
      if (path != "/app") return std::nullopt;
      return BoardFile{path, build_id, EM_ARM, checksum, bytes.size()};
    });
    const std::string cache = testing::TempDir() + "fetched-" + std::to_string(::getpid());
    UserFiles({.cache_directory = cache, .read_board_file = read, .queries = &board})
        .find("/app", build_id);
    return std::filesystem::remove_all(cache) > 0;
  };
  EXPECT_TRUE(caches(own_id, 0));
  EXPECT_FALSE(caches("c0ffee", 0));
  EXPECT_TRUE(caches("", sum.value()));
  EXPECT_FALSE(caches("", sum.value() + 1));
}

}  // namespace
}  // namespace boardtap::symbols
