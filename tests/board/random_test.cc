// Wherever a handler is placed, it prints what the VM would.
#include <cstdlib>

#include "support/board.h"
#include "support/random_script.h"

namespace boardtap::test {
namespace {

// BOARDTAP_SEEDS=N tries more.
uint32_t seeds() {
  const char* more = std::getenv("BOARDTAP_SEEDS");
  return more != nullptr ? std::strtoul(more, nullptr, 10) : 2;
}

class RandomHandlers : public BoardTest {
 protected:
  // Each board tries its own `count` seeds.
  static uint32_t first_of(uint32_t count) { return board() == "arm64" ? count : 0; }

  static void compare(uint32_t seed, bool needs_vm, const Words& engine) {
    const RandomScript script = random_script(seed, needs_vm);
    const Words limits{"-w", "-DMAXACTION=1000000",
                       seed % 2 == 0 ? "-DMAXSTRINGLEN=256" : "-DMAXSTRINGLEN=45"};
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
  for (uint32_t i = 0; i < seeds() && !HasFailure(); i++) {
    compare(first_of(seeds()) + i, false, {"--engine", "kernel"});
  }
}

TEST_P(RandomHandlers, PrintTheSameOnAnOlderKernel) {
  for (uint32_t i = 0; i < seeds() / 2 && !HasFailure(); i++) {
    compare(1000 + first_of(seeds() / 2) + i, false,
            {"--without", "bounded-loops,map-values,read-helpers"});
  }
}

TEST_P(RandomHandlers, PrintTheSameWhenSplit) {
  for (uint32_t i = 0; i < seeds() && !HasFailure(); i++) {
    const uint32_t seed = first_of(seeds()) + i;
    compare(seed, seed % 4 != 3, {"--engine", "split"});
  }
}

}  // namespace
}  // namespace boardtap::test
