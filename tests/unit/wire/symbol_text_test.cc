#include "wire/protocol/symbol_text.h"

#include <gtest/gtest.h>

namespace boardtap::wire {
namespace {

// The name, the offset, the module and the line.
std::string texts(const AddressInfo& location) {
  std::string all;
  for (const SymbolTopic topic :
       {SymbolTopic::Name, SymbolTopic::CallOffset, SymbolTopic::Module, SymbolTopic::Line}) {
    all += symbol_text(topic, 0xc0, location) + "|";
  }
  return all;
}

TEST(SymbolText, ShowsWhatIsKnown) {
  EXPECT_EQ(texts({"kernel", "f", 16, 32, "a.c", 7}), "f|f+0x10/0x20 [kernel]|kernel|a.c:7|");
  EXPECT_EQ(texts({"loop"}), "0xc0|0xc0 [loop]|loop|0xc0|");
  EXPECT_EQ(texts({}), "0xc0|0xc0||0xc0|");
  EXPECT_EQ(texts({.module = "/app", .is_in_program = true}), "|0xc0 [/app]|/app||");
}

}  // namespace
}  // namespace boardtap::wire
