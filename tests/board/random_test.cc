// Wherever a handler is placed, it prints what the VM would.
#include <cstdlib>

#include "support/board.h"
#include "support/random_script.h"

namespace boardtap::test {
namespace {

// BOARDTAP_SEEDS=N tries more.
uint32_t seeds() {
  const char* more = std::getenv("BOARDTAP_SEEDS");
  return more != nullptr ? std::strtoul(more, nullptr, 10) : 4;
}

class RandomHandlers : public BoardTest {
 protected:
  // Each board tries its own seeds.
  static void compare(uint32_t first, uint32_t count, Handlers handlers, const Words& engine,
                      const Words& string_sizes = {"256", "45"}) {
    for (uint32_t i = 0; i < count && !HasFailure(); i++) {
      const uint32_t seed = first + (board() == "armv7" ? 0 : count) + i;
      compare_one(seed, handlers, engine, string_sizes[seed % string_sizes.size()]);
    }
  }

  static void compare_one(uint32_t seed, Handlers handlers, const Words& engine,
                          const std::string& string_size) {
    const RandomScript script = random_script(seed, handlers);
    const Words limits{"-w", "-DMAXACTION=1000000", "-DMAXSTRINGLEN=" + string_size};
    const Outcome expected = run_script("local", script.reference, limits);
    ASSERT_EQ(expected.status, 0) << expected << script.reference;

    Words options = command("events", "writes 1 " + std::to_string(RandomScript::kHits));
    options.emplace_back("--suppress-handler-errors");
    options.insert(options.end(), limits.begin(), limits.end());
    options.insert(options.end(), engine.begin(), engine.end());
    const Outcome actual = run(script.probed, options);
    ASSERT_EQ(actual.status, 0) << "seed " << seed << "\n" << actual.err << script.probed;
    ASSERT_EQ(actual.out, expected.out) << "seed " << seed << "\n" << script.probed;
  }
};
ON_EACH_BOARD(RandomHandlers);

TEST_P(RandomHandlers, PrintTheSameInTheKernel) {
  compare(0, seeds(), Handlers::ForKernel, {"--engine", "kernel"});
}

TEST_P(RandomHandlers, PrintTheSameWhenSplit) {
  compare(0, seeds(), Handlers::ForVm, {"--engine", "split"});
  compare(0, seeds() / 4, Handlers::ForKernel, {"--engine", "split"});
}

TEST_P(RandomHandlers, PrintTheSameOnCaptures) {
  compare(0, seeds(), Handlers::ForCapture, {"--engine", "capture"});
}

// A program there has at most 4,096 instructions, which long strings soon use up.
TEST_P(RandomHandlers, PrintTheSameOnOlderKernels) {
  compare(1000, seeds() / 4, Handlers::ForKernel,
          {"--without", "bounded-loops,map-values,read-helpers"});
  compare(2000, seeds() / 4, Handlers::ForVm, {"--without", "bounded-loops"}, {"45"});
}

TEST_P(RandomHandlers, PrintTheSameWithOnlyTheStack) {
  compare(3000, seeds() / 4, Handlers::ForKernel, {"--without", "map-arguments"}, {"24", "13"});
  compare(4000, seeds() / 4, Handlers::ForVm, {"--without", "event-programs"}, {"24", "13"});
}

}  // namespace
}  // namespace boardtap::test
