// Pages of old kernels, read through their own formats, must print as those kernels printed them.
#include <gmock/gmock.h>

#include <sstream>

#include "base/file.h"
#include "linux/trace_page.h"
#include "report/format/event_type.h"
#include "source_root.h"

namespace boardtap::report {
namespace {

constexpr uint32_t kWordSize = 4;
constexpr size_t kPageSize = 4096;

class OldKernel : public testing::TestWithParam<std::string> {
 protected:
  static std::string fixture(const std::string& name) {
    return *read_file(BOARDTAP_ROOT "/tests/kernels/" + GetParam() + "/" + name, SIZE_MAX);
  }

  // In "formats", each follows a line "system: NAME".
  static std::map<uint32_t, EventType> event_types() {
    constexpr std::string_view kLabel = "system: ";
    const std::string all = fixture("formats");
    std::vector<FormatText> texts;
    for (std::string_view rest = all; !rest.empty();) {
      const size_t start = rest.find('\n') + 1;
      const size_t end = rest.find('\n', rest.find("\nprint fmt:") + 1) + 1;
      texts.push_back(
          {rest.substr(kLabel.size(), start - kLabel.size() - 1), rest.substr(start, end - start)});
      rest.remove_prefix(std::min(rest.size(), rest.find(kLabel, end)));
    }
    std::map<uint32_t, EventType> types;
    const auto parsed = parse_formats(texts, kWordSize);
    for (size_t i = 0; i < texts.size(); i++) {
      const ParsedFormat& format = parsed.at(i).value();
      types.try_emplace(format.id, std::string(texts[i].system), format, kWordSize);
    }
    return types;
  }
};
INSTANTIATE_TEST_SUITE_P(, OldKernel, testing::Values("4.4", "4.9", "4.19"));

// A line of "printed" is the thread, the time and the text, from the kernel's `trace` file.
TEST_P(OldKernel, RecordsPrintAsTheKernelPrintedThem) {
  const std::map<uint32_t, EventType> types = event_types();
  const KernelNames names([] { return std::vector<KernelNames::Symbol>(); }, "");
  const std::string pages = fixture("pages");
  std::istringstream printed(fixture("printed"));
  size_t records = 0;
  for (size_t at = 0; at < pages.size(); at += kPageSize) {
    linux::TracePage page(std::string_view(pages).substr(at), linux::kPageLengthAt + kWordSize);
    for (std::string_view record; page.next(record); records++) {
      const EventType& type = types.at(linux::word_in<uint16_t>(record, 0));
      uint32_t tid = 0;
      double seconds = 0;
      std::string expected;
      ASSERT_TRUE(std::getline(printed >> tid >> seconds >> std::ws, expected));
      EXPECT_EQ(linux::word_in<uint32_t>(record, 4), tid);
      EXPECT_NEAR(static_cast<double>(page.time()) / 1e9, seconds, 1e-6);
      EXPECT_TRUE(type.fits(record));
      std::string text = type.system == "ftrace" ? "" : type.name + ": ";
      std::string own;
      type.append_text(own, record, names);
      EXPECT_EQ(text + own, expected);
    }
    EXPECT_FALSE(page.is_malformed());
  }
  EXPECT_GT(records, 30);
  EXPECT_EQ(printed.peek(), EOF);
}

TEST_P(OldKernel, FunctionsPrintByName) {
  const std::map<uint32_t, EventType> types = event_types();
  const KernelNames names(
      [] {
        return std::vector<KernelNames::Symbol>{{0x100, 16, 'T', "callee"},
                                                {0x200, 16, 'T', "caller"}};
      },
      "");
  const uint32_t record[] = {1, 7, 0x100, 0x204};
  std::string text;
  types.at(1).append_text(text, {reinterpret_cast<const char*>(record), sizeof record}, names);
  EXPECT_EQ(text, " callee <-- caller");
}

}  // namespace
}  // namespace boardtap::report
