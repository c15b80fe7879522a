// The cases in tests/scripts: NAME.stp must print exactly NAME.expected and exit with status 0.
// The case KIND-NAME may be anywhere under tests/scripts/KIND.
//
// Comment lines at the top of a script say how it is run:
//
//   # command: ./workload reads 3    for -c; a ./NAME is pushed from tests/programs
//   # push: libparts.so              more files of tests/programs
//   # options: -D MAXACTION=50       more words for `boardtap run`, split at spaces
//   # boards: armv7 local            where; else all boards, or for lang-*, armv7 and local
#pragma once

#include <iosfwd>
#include <string>
#include <vector>

namespace boardtap::test {

struct ScriptCase {
  std::string name;
  std::string board;        // Or "local".
  std::string target = {};  // If the board is not reached in the usual way.

  std::string test_name() const;
  void check(const std::vector<std::string>& more_options = {}) const;
};

std::ostream& operator<<(std::ostream& stream, const ScriptCase& script);

std::vector<ScriptCase> script_cases(const std::vector<std::string>& boards);

}  // namespace boardtap::test
