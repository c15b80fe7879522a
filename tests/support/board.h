// Tests that run on each emulated board:
//
//   class Returns : public BoardTest {};
//   ON_EACH_BOARD(Returns);
//   TEST_P(Returns, AreSeen) { EXPECT_THAT(run("probe ...", workload("reads 3")), Prints("3\n")); }
//
// Under ctest the boards are booted once for all tests. Run by hand, a test uses the boards that
// `boardtap board start` has left running, and otherwise boots one for each command.
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "support/command.h"
#include "support/paths.h"

namespace boardtap::test {

Words all_boards();

// Runs a shell command line on a board, as root.
Outcome on_board(const std::string& board, const std::string& command, const Setting& setting = {});

class BoardTest : public testing::TestWithParam<std::string> {
 protected:
  static const std::string& board() { return GetParam(); }
  static std::string target() { return "qemu:" + board(); }

  // boardtap run -t qemu:BOARD -e SCRIPT MORE...
  static Outcome run(const std::string& script, const Words& more = {}) {
    return run_script(target(), script, more);
  }
  static Outcome shell(const std::string& command) { return on_board(board(), command); }

  // The options that push a program of tests/programs and run it with -c.
  static Words command(const std::string& name, const std::string& arguments) {
    return {"--push", program(board(), name), "-c", "./" + name + " " + arguments};
  }
  static Words workload(const std::string& arguments) { return command("workload", arguments); }
};

}  // namespace boardtap::test

#define ON_EACH_BOARD(Suite)                                                           \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(::boardtap::test::all_boards()), \
                           [](const auto& each) { return each.param; })

// For tests that any board would answer alike. The boards run side by side, so share these out.
#define ON_ONE_BOARD(Suite, name)                          \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(name), \
                           [](const auto& each) { return each.param; })
