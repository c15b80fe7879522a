// The cases of tests/scripts on the emulated boards.
#include "support/board.h"
#include "support/script_case.h"

namespace boardtap::test {
namespace {

class Script : public testing::TestWithParam<ScriptCase> {};

TEST_P(Script, PrintsWhatIsExpected) { GetParam().check(); }

INSTANTIATE_TEST_SUITE_P(, Script, testing::ValuesIn(script_cases(all_boards())),
                         [](const auto& each) { return each.param.test_name(); });

}  // namespace
}  // namespace boardtap::test
