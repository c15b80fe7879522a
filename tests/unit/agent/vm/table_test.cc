#include "agent/vm/table.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace boardtap::agent {
namespace {

using testing::ElementsAre;
using wire::Type;
using Order = wire::ForeachLoop::Order;

class TableTest : public testing::Test {
 protected:
  bool store(const char* name, int64_t round, int64_t score) {
    return table_.store(key(name, round).data(), {score});
  }

  static Key key(const char* name, int64_t round) { return {{0, name}, {round}}; }

  std::vector<std::string> visit(const wire::ForeachLoop& loop = {}, size_t limit = 99,
                                 const Key& slice = key("", 0)) {
    std::vector<std::string> visited;
    for (const PackedKey& packed : table_.select(loop, slice.data(), limit)) {
      const Entry& entry = *table_.find_packed(packed);
      visited.push_back(table_.key_of(entry, 0).text +
                        std::to_string(table_.key_of(entry, 1).number));
    }
    return visited;
  }

  void fill() {
    store("c", 1, 5);
    store("a", -2, 7);
    store("b", 1, 5);
    store("a", 3, -1);
  }

  wire::Global global_{.name = "score", .keys = {Type::String, Type::Long}, .capacity = 4};
  Table table_{global_};
};

TEST_F(TableTest, KeepsTheOrderOfInsertion) {
  fill();
  store("c", 1, 0);
  EXPECT_THAT(visit(), ElementsAre("c1", "a-2", "b1", "a3"));
  EXPECT_THAT(visit({}, 2), ElementsAre("c1", "a-2"));
  EXPECT_THAT(visit({}, 0), ElementsAre());
}

TEST_F(TableTest, SortsStablyInBothDirections) {
  fill();
  EXPECT_THAT(visit({.order = Order::Value}), ElementsAre("a3", "c1", "b1", "a-2"));
  EXPECT_THAT(visit({.order = Order::Value, .descending = true}, 3),
              ElementsAre("a-2", "c1", "b1"));
  EXPECT_THAT(visit({.order = Order::Key}), ElementsAre("a-2", "a3", "b1", "c1"));
  EXPECT_THAT(visit({.order = Order::Key, .sort_key = 1}), ElementsAre("a-2", "c1", "b1", "a3"));
}

TEST_F(TableTest, SlicesBeforeItLimits) {
  fill();
  EXPECT_THAT(visit({.given = 0b01}, 2, key("a", 0)), ElementsAre("a-2", "a3"));
  EXPECT_TRUE(table_.has(key("", 3).data(), 0b10));
  EXPECT_FALSE(table_.has(key("c", 3).data(), 0b11));
  table_.erase(key("", 1).data(), 0b10);
  EXPECT_THAT(visit(), ElementsAre("a-2", "a3"));
}

TEST_F(TableTest, RefusesOnlyNewEntriesWhenFull) {
  fill();
  EXPECT_FALSE(store("d", 1, 1));
  EXPECT_TRUE(store("a", 3, 1));
  table_.erase(key("a", 3).data(), 0b11);
  EXPECT_TRUE(store("d", 1, 1));
}

TEST_F(TableTest, DropsTheOldestEntryWhenItWraps) {
  global_.wraps = true;
  fill();
  EXPECT_TRUE(store("d", 1, 1));
  EXPECT_THAT(visit(), ElementsAre("a-2", "b1", "a3", "d1"));
}

TEST(Table, TellsKeysApartByTheirBoundaries) {
  const wire::Global global{.keys = {Type::String, Type::String}, .capacity = 9};
  Table table(global);
  table.store(Key{{0, "ab"}, {0, "c"}}.data(), {1});
  EXPECT_EQ(table.find(Key{{0, "a"}, {0, "bc"}}.data()), nullptr);
}

TEST(Table, ResetsAScalarToZeroAndNotToItsInitialValue) {
  const wire::Global global{.initial_number = 5};
  Table table(global);
  EXPECT_EQ(table.find(nullptr)->value.number, 5);
  table.erase(nullptr, 0);
  EXPECT_EQ(table.find(nullptr)->value.number, 0);
}

}  // namespace
}  // namespace boardtap::agent
