// The cases of tests/scripts that need no board.
#include "support/command.h"
#include "support/script_case.h"

namespace boardtap::test {
namespace {

class Script : public testing::TestWithParam<ScriptCase> {};

TEST_P(Script, PrintsWhatIsExpected) { GetParam().check(); }

INSTANTIATE_TEST_SUITE_P(, Script, testing::ValuesIn(script_cases({"local"})),
                         [](const auto& each) { return each.param.test_name(); });

}  // namespace
}  // namespace boardtap::test
