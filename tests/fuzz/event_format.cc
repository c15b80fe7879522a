// Decodes a record by an event format. The input is the format, a NUL, and the record.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "report/format/event_type.h"
#include "report/text.h"

namespace boardtap::report {
namespace {

void fuzz(std::string_view input) {
  const std::string_view text = input.substr(0, input.find('\0'));
  // On the heap and of its exact size, so that the sanitizer sees a read outside it.
  const std::vector<char> record(input.begin() + std::min(text.size() + 1, input.size()),
                                 input.end());
  const uint32_t word_size = input.size() % 2 == 0 ? 4 : 8;
  const std::optional<ParsedFormat> format = parse_formats({{"ftrace", text}}, word_size).front();
  if (!format) return;
  const auto symbols = [] {
    return std::vector<KernelNames::Symbol>{{1, UINT64_MAX, 't', "f", ""}};
  };
  const KernelNames kernel(symbols, "0x0 : \"%s %*d %.*s %c %llx %pS\"\n");
  std::string out;
  EventType("ftrace", *format, word_size).append_text(out, {record.data(), record.size()}, kernel);
  make_printable(out, 0);
  if (out.find_first_of("\033\n") != std::string::npos) std::abort();
}

}  // namespace
}  // namespace boardtap::report

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  boardtap::report::fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
