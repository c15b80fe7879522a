#include "linux/event_format.h"

#include <gmock/gmock.h>

#include "base/file.h"
#include "base/parse.h"
#include "source_root.h"

namespace boardtap::linux {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::Optional;
using testing::Pair;

constexpr const char* kHeaderPage =
    "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
    "\tfield: local_t commit;\toffset:8;\tsize:4;\tsigned:1;\n"
    "\tfield: char data;\toffset:12;\tsize:4084;\tsigned:0;\n";

std::string word(uint32_t value) { return {reinterpret_cast<const char*>(&value), 4}; }
std::string entry(uint32_t type, uint32_t delta) { return word(delta << 5 | type); }
std::string page_of(const std::string& entries, uint32_t flags = 0) {
  return word(1000) + word(0) + word(entries.size() | flags) + entries + "leftovers";
}

TEST(TracePage, GivesEachRecordItsTime) {
  const std::string bytes =
      page_of(entry(1, 5) + "abcd" + entry(30, 1) + word(2) + entry(0, 0) + word(12) + "longlong" +
                  entry(29, 3) + word(8) + "gone" + entry(1, 1) + "efgh" + entry(31, 9) + word(4) +
                  entry(1, 0) + "ijkl" + entry(29, 0) + "rest",
              1U << 31);
  TracePage page(bytes, PageFormat::parse(kHeaderPage)->data.offset);
  EXPECT_TRUE(page.follows_gap());
  std::vector<std::pair<uint64_t, std::string>> records;
  for (std::string_view record; page.next(record);) records.emplace_back(page.time(), record);
  EXPECT_THAT(records, ElementsAre(Pair(1005, "abcd"), Pair(1006 + (2 << 27), "longlong"),
                                   Pair(1010 + (2 << 27), "efgh"), Pair(9 + (4 << 27), "ijkl")));
  EXPECT_FALSE(page.is_malformed());
}

TEST(TracePage, ALengthThatRunsOffItIsMalformed) {
  for (const std::string& entries :
       {entry(3, 0) + "abcd", entry(0, 0) + word(0), entry(0, 0) + word(UINT32_MAX)}) {
    const std::string bytes = page_of(entries);
    TracePage page(bytes, PageFormat::parse(kHeaderPage)->data.offset);
    std::string_view record;
    EXPECT_FALSE(page.next(record));
    EXPECT_TRUE(page.is_malformed());
  }
}

TEST(FieldLine, SplitsTheDeclaration) {
  EXPECT_THAT(parse_field_line("\tfield:__u8 a[sizeof(struct x)];\toffset:8;\tsize:16;\tsigned:0;"),
              Optional(FieldsAre("__u8", "a", Optional(std::string_view("sizeof(struct x)")), 8, 16,
                                 false)));
  EXPECT_THAT(parse_field_line("\tfield:__data_loc char[] name;\toffset:8;\tsize:4;\tsigned:1;"),
              Optional(FieldsAre("__data_loc char[]", "name", std::nullopt, 8, 4, true)));
}

TEST(FieldLine, IsRefusedUnlessItIsWhole) {
  for (const char* line : {"\tfield:];", "\tfield:int a;\toffset:8;\tsize:4;",
                           "\tfield:int a;\toffset:8x;\tsize:4;\tsigned:1;",
                           "\tfield:int a;\toffset:4294967295;\tsize:4;\tsigned:1;",
                           "\tfield:a;\toffset:8;\tsize:4;\tsigned:1;",
                           "\tfield:int \033;\toffset:8;\tsize:4;\tsigned:1;"}) {
    EXPECT_FALSE(parse_field_line(line)) << line;
  }
}

std::string fixture(const std::string& kernel, const std::string& name) {
  return *read_file(BOARDTAP_ROOT "/tests/kernels/" + kernel + "/" + name, SIZE_MAX);
}

TEST(FieldLine, TakesEveryFieldOfOtherKernels) {
  for (const char* kernel : {"4.4", "4.9", "4.19", "6.14"}) {
    const std::string formats = fixture(kernel, "formats");
    for (const std::string_view line : split_lines(formats)) {
      EXPECT_EQ(parse_field_line(line).has_value(), line.starts_with("\tfield:")) << line;
    }
  }
}

TEST(PageFormat, IsReadFromOldKernelsAndForLargePages) {
  for (const char* kernel : {"4.4", "4.9", "4.19"}) {
    const Result<PageFormat> format = PageFormat::parse(fixture(kernel, "header_page"));
    ASSERT_TRUE(format);
    EXPECT_EQ(format->size(), 4096);
    EXPECT_EQ(format->word_size(), 4);
  }
  std::string large = kHeaderPage;
  EXPECT_EQ(PageFormat::parse(large.replace(large.find("4084"), 4, "65524"))->size(), 65536);
  EXPECT_FALSE(PageFormat::parse(""));
}

}  // namespace
}  // namespace boardtap::linux
