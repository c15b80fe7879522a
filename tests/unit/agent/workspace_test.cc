#include "agent/core/workspace.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

namespace boardtap::agent {
namespace {

namespace fs = std::filesystem;

class WorkspaceTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(::mkdtemp(parent_.data()), nullptr); }
  void TearDown() override { fs::remove_all(parent_); }

  std::string parent_ = testing::TempDir() + "workspace-XXXXXX";
};

TEST_F(WorkspaceTest, JoinsChunksAndKeepsTheModeButNotSetuid) {
  Workspace workspace(parent_);
  EXPECT_TRUE(fs::is_empty(parent_));
  ASSERT_TRUE(workspace.store({"app", 04751, "one ", false}));
  ASSERT_TRUE(workspace.store({"app", 04751, "two", true}));
  EXPECT_EQ(*read_file(workspace.path() + "/app", 100), "one two");
  EXPECT_EQ(fs::status(workspace.path() + "/app").permissions(), fs::perms(0751));
  EXPECT_EQ(fs::status(workspace.path()).permissions(), fs::perms::owner_all);
}

TEST_F(WorkspaceTest, TakesOnlyPlainNames) {
  Workspace workspace(parent_);
  for (const char* name : {"../out", "a/b", "..", ""}) {
    EXPECT_FALSE(workspace.store({name, 0644, "x", true})) << name;
  }
}

TEST_F(WorkspaceTest, RemovesEverythingButFollowsNoLink) {
  fs::create_directories(parent_ + "/outside/kept");
  Workspace workspace(parent_);
  ASSERT_TRUE(workspace.create());
  const std::string path = workspace.path();
  fs::create_directories(path + "/a/b");
  fs::create_directory_symlink(parent_ + "/outside", path + "/a/link");
  fs::permissions(path + "/a", fs::perms::none);
  EXPECT_TRUE(workspace.remove());
  EXPECT_FALSE(fs::exists(path));
  EXPECT_TRUE(fs::exists(parent_ + "/outside/kept"));
}

TEST_F(WorkspaceTest, ClearsUpAfterAKilledAgentOnly) {
  const std::string abandoned = parent_ + "/boardtap-run-99999999-abcdef";
  fs::create_directories(abandoned + "/file");
  Workspace first(parent_);
  Workspace second(parent_);
  ASSERT_TRUE(first.create());
  ASSERT_TRUE(second.create());
  EXPECT_FALSE(fs::exists(abandoned));
  EXPECT_TRUE(fs::exists(first.path()));
}

}  // namespace
}  // namespace boardtap::agent
