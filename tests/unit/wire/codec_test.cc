#include "wire/protocol/codec.h"

#include <gtest/gtest.h>

#include <random>

#include "wire/protocol/messages.h"

namespace boardtap::wire {
namespace {

using namespace std::string_literals;

enum class Colour : uint8_t { Red, Green };

struct Everything {
  bool flag = false;
  int16_t small = 0;
  Colour colour = Colour::Red;
  std::string text;
  std::vector<bool> bits;
  std::array<uint8_t, 2> pair{};
  std::optional<int64_t> maybe;
  std::vector<std::pair<char, std::string>> list;
  std::variant<std::monostate, uint32_t, std::string> choice;
  bool operator==(const Everything&) const = default;
};

struct Tree {
  std::vector<Tree> children;
};

Everything example() {
  return {true,   -300,      Colour::Green,   "a\0b"s,  {true, false},
          {1, 2}, INT64_MIN, {{'\xff', "x"}}, "chosen"s};
}

template <class T>
void expect_round_trip(const T& value) {
  const auto decoded = decode<T>(encode(value));
  ASSERT_TRUE(decoded);
  EXPECT_EQ(*decoded, value);
}

TEST(Codec, CarriesEveryKindOfField) {
  expect_round_trip(example());
  expect_round_trip(Everything{});
}

TEST(Codec, CarriesNumbersAtEveryWidth) {
  for (int bit = 0; bit < 64; ++bit) {
    const uint64_t power = uint64_t{1} << bit;
    for (const uint64_t value : {power - 1, power, ~power, 0 - power}) {
      expect_round_trip(value);
      expect_round_trip(static_cast<int64_t>(value));
    }
  }
}

TEST(Codec, SpellsValuesTheSameOnEveryCpu) {
  EXPECT_EQ(encode(uint32_t{300}), "\xac\x02");
  EXPECT_EQ(encode(int64_t{-2}), "\x03");
  EXPECT_EQ(encode('\xff'), "\xff\x01");
  EXPECT_EQ(encode("hi"s), "\x02hi");
}

TEST(Codec, RefusesTooFewBytesAndTooMany) {
  const std::string bytes = encode(example());
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(decode<Everything>(bytes.substr(0, size))) << size;
  }
  EXPECT_FALSE(decode<Everything>(bytes + '\0'));
}

TEST(Codec, RefusesANumberThatDoesNotFit) {
  EXPECT_FALSE(decode<bool>(encode(2U)));
  EXPECT_FALSE(decode<uint8_t>(encode(256U)));
  EXPECT_FALSE(decode<int8_t>(encode(-129)));
  EXPECT_FALSE(decode<uint64_t>(std::string(9, '\xff') + '\x02'));
  EXPECT_FALSE(decode<uint64_t>("\x80\x00"s));
  EXPECT_FALSE((decode<std::variant<bool, int>>("\x02\x00"s)));
}

TEST(Codec, LeavesTheRangeOfAnEnumToItsUser) {
  const auto colour = decode<Colour>(encode(200U));
  ASSERT_TRUE(colour);
  EXPECT_EQ(static_cast<int>(*colour), 200);
}

TEST(Codec, BoundsMemoryAndStack) {
  EXPECT_FALSE(decode<std::string>(encode(UINT64_MAX)));
  EXPECT_FALSE(decode<std::vector<Stop>>(encode(uint64_t{1} << 40)));
  using Large = std::optional<std::array<uint64_t, 4096>>;
  EXPECT_FALSE(decode<std::vector<Large>>(encode(std::string(100000, '\0'))));
  EXPECT_TRUE(decode<Tree>(std::string(50, '\x01') + '\0'));
  EXPECT_FALSE(decode<Tree>(std::string(1000000, '\x01') + '\0'));
}

TEST(Codec, ADamagedPlanIsRefusedOrMeansWhatItsBytesSay) {
  Start start;
  start.plan.globals.push_back({"counts", Type::Stat, {Type::String}, 2048});
  start.plan.handlers.push_back({{Timer{1000}, "timer.s(1)"}, 0});
  start.options.command = "ls";
  const std::string bytes = encode_message(ToAgent(start));
  ASSERT_TRUE(decode_to_agent(bytes));
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string damaged = bytes;
    damaged[random() % damaged.size()] = static_cast<char>(random());
    if (const auto message = decode_to_agent(damaged)) {
      EXPECT_EQ(encode_message(*message), damaged);
    }
  }
}

}  // namespace
}  // namespace boardtap::wire
