// The words of backtraces, and what they stand for later.
#include "agent/unwind/kept_addresses.h"

#include <gtest/gtest.h>

namespace boardtap::agent::unwind {
namespace {

using Place = KeptAddresses::Place;

class Keeping : public testing::Test {
 protected:
  const process::File first_file_{};
  const process::File second_file_{};
  const Place first_{&first_file_, 0x40};
  const Place second_{&second_file_, 0x40};
  KeptAddresses kept_{2};
};

TEST_F(Keeping, GivesEachMeaningOfAnAddressItsOwnWord) {
  EXPECT_EQ(kept_.keep(0x1040, first_), "0x1040");
  EXPECT_EQ(kept_.place_of(0x1040), first_);
  EXPECT_EQ(kept_.keep(0x1040, second_), "0x01040");
  EXPECT_EQ(kept_.keep(0x1040, first_), "0x1040");
  EXPECT_EQ(kept_.place_of("0x1040", 0x1040), first_);
  EXPECT_EQ(kept_.place_of("0x01040", 0x1040), second_);
  EXPECT_EQ(kept_.place_of("0x001040", 0x1040), std::nullopt);
  EXPECT_EQ(kept_.place_of(0x1040), Place{});
}

TEST_F(Keeping, WhenFullStillTellsMeaningsApart) {
  kept_.keep(0x1040, first_);
  kept_.keep(0x2040, first_);
  EXPECT_FALSE(kept_.has_overflowed());
  EXPECT_EQ(kept_.keep(0x3040, first_), "0x3040");
  EXPECT_TRUE(kept_.has_overflowed());
  EXPECT_EQ(kept_.place_of("0x3040", 0x3040), std::nullopt);
  EXPECT_EQ(kept_.keep(0x2040, second_), "0x02040");
}

}  // namespace
}  // namespace boardtap::agent::unwind
