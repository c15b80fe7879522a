#include "linux/elf_file.h"

#include <gmock/gmock.h>

namespace boardtap::linux {
namespace {

using namespace std::string_literals;

TEST(Elf, TheBuildIdIsTheGnuNoteOfItsType) {
  const std::string other = "\6\0\0\0\1\0\0\0\3\0\0\0Linux\0\0\0x\0\0\0"s;
  const std::string notes = other + "\4\0\0\0\3\0\0\0\3\0\0\0GNU\0\x0a\xff\x10"s;
  EXPECT_EQ(build_id_in_notes(notes), "0aff10");
  for (size_t size = 0; size < notes.size(); ++size) {
    EXPECT_EQ(build_id_in_notes(notes.substr(0, size)), "");
  }
  EXPECT_EQ(build_id_in_notes(std::string(40, '\xff')), "");
}

TEST(Elf, OnlyTheTwoClassesHaveAWordSize) {
  EXPECT_EQ(elf_word_size("\177ELF\1"), 4);
  EXPECT_EQ(elf_word_size("\177ELF\2\1"), 8);
  for (const char* head : {"", "\177ELF", "\177ELF\3", "#!/b\1"}) EXPECT_EQ(elf_word_size(head), 0);
}

}  // namespace
}  // namespace boardtap::linux
