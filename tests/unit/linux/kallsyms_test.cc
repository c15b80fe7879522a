#include "linux/kallsyms.h"

#include <gmock/gmock.h>

namespace boardtap::linux {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::Optional;

TEST(Kallsyms, ALineMayNameAModule) {
  EXPECT_THAT(parse_kallsyms_line("c0300000 T _stext"),
              Optional(FieldsAre(0xc0300000, 'T', "_stext", "")));
  EXPECT_THAT(parse_kallsyms_line("bf000010 t lo_open\t[loop]"),
              Optional(FieldsAre(0xbf000010, 't', "lo_open", "loop")));
}

TEST(Kallsyms, DamagedLinesAreRefused) {
  for (const char* line : {"", "c0 T", "c0 T ", "zz T a", "c0 TT a", "c0 T a b", "c0 T a\033",
                           "c0 t a\t[loo", "c0 t a\t[]", "11112222333344445 T a"}) {
    EXPECT_FALSE(parse_kallsyms_line(line)) << line;
  }
}

TEST(Modules, NeedEveryColumn) {
  EXPECT_THAT(
      parse_modules(
          "loop 32768 1 a,b, Live 0xbf000000 (E)\n\ncut 4096 0 - Live\nodd x 0 - Live 0x1\n"
          "new 4096 - - Loading 0x00000000"),
      ElementsAre(FieldsAre("loop", 32768, 0xbf000000, true), FieldsAre("new", 4096, 0, false)));
}

}  // namespace
}  // namespace boardtap::linux
