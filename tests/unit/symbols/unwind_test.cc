// The two ways to a frame's rule check each other: the compiler's DWARF, as the host compiles it,
// and the code and .ARM.exidx, as the agent reads them.
#include <fcntl.h>
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "agent/unwind/code.h"
#include "arch/arm/decode.h"
#include "linux/elf_file.h"
#include "small_kernel.h"
#include "symbols/dwarf/unwind_tables.h"
#include "symbols/elf/code_names.h"

namespace boardtap::symbols {
namespace {

using arch::UnwindRule;
using Kind = UnwindRule::Kind;

std::string text(const UnwindRule& rule) {
  return fmt::format("kind {} end {} lr {} fp {} r7 {}", static_cast<int>(rule.kind), rule.end,
                     rule.lr, rule.fp, rule.thumb_fp);
}

// A register that one way finds on the stack, the other may find still in its place: it has been
// saved and not yet changed, or restored and not yet forgotten.
bool agree(const UnwindRule& read, const UnwindRule& given) {
  if (read.kind != given.kind) return true;  // The frame pointer and sp cannot be compared here.
  const auto same = [](int32_t a, int32_t b) { return a == b || a == 0 || b == 0; };
  return read.end == given.end && same(read.lr, given.lr) && same(read.fp, given.fp) &&
         same(read.thumb_fp, given.thumb_fp);
}

struct Score {
  int instructions = 0;
  int answered = 0;
  int calls = 0;
  std::vector<std::string> wrong;
};

class Comparison {
 public:
  explicit Comparison(const std::string& path, const std::string& debug_path = "")
      : tables_(path, debug_path),
        names_(path, debug_path),
        file_(linux::ElfFile::open(Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC))).value()) {}

  Score run() {
    for (uint64_t page = 0; page <= file_.size() >> wire::kUnwindPageBits; page++) {
      const wire::UnwindTable table = tables_.page(page);
      uint64_t start = page << wire::kUnwindPageBits;
      for (size_t i = 0; i + 1 < table.rows.size(); i++) {
        start += table.rows[i].step;
        const UnwindRule& rule = table.rules[table.rows[i].rule];
        if (rule.has_frame() && table.rows[i].step != 0)
          check(start, start + table.rows[i + 1].step, rule);
      }
    }
    return score_;
  }

 private:
  void check(uint64_t address, uint64_t end, const UnwindRule& given) {
    while (address < end) {
      const arch::CodeKind* known = names_.kind_at(address);
      const arch::InstructionSet* kind = known != nullptr ? known->set : &arch::arm::kThumbCode;
      const bool is_narrow =
          kind == nullptr || (kind == &arch::arm::kThumbCode && code_.half(address) < 0xe800);
      const uint64_t next = address + (is_narrow ? 2 : 4);
      if (kind != nullptr && !is_padding(address)) check_one(address, next, kind, given);
      address = next;
    }
  }

  bool is_padding(uint64_t address) {
    return code_.half(address) == 0xbf00 || code_.word(address) == 0x8000f3af ||
           code_.word(address) == 0xd503201f || !names_.symbol_at(address);
  }

  void check_one(uint64_t address, uint64_t next, const arch::InstructionSet* kind,
                 const UnwindRule& given) {
    using namespace agent::unwind;
    const auto compare = [&](const char* way, const UnwindRule& read) {
      if (!read.has_frame() || agree(read, given)) return;
      score_.wrong.push_back(fmt::format("{:x} in {}: {} gives {}, and DWARF {}", address,
                                         names_.symbol_at(address).value().name, way, text(read),
                                         text(given)));
    };
    const UnwindRule ahead = rule_from_epilogue(
        code_, address, code_.traits().instruction_set_at(code_, address, false));
    score_.instructions++;
    score_.answered += ahead.has_frame() ? 1 : 0;
    compare("reading ahead", ahead);
    const InstructionSet& set = *kind;
    const bool is_call = kind->cpu.cpu != arch::Cpu::Arm64 && next - address == 4 &&
                         follows_call(code_, next, set) && code_.half(address) >> 8 != 0xe9;
    if (!is_call || !code_.traits().exception_rule(code_, address).has_frame()) return;
    score_.calls++;
    compare(".ARM.exidx", code_.traits().exception_rule(code_, address));
  }

  UnwindTables tables_;
  CodeNames names_;
  linux::ElfFile file_;
  agent::unwind::Code code_{file_};
  Score score_;
};

class Unwinding : public testing::TestWithParam<const char*> {
 protected:
  static std::string build() {
    std::string path = test::scratch() + "/activity";
    const std::string command =
        fmt::format("{} -g -funwind-tables -pthread '{}/tests/programs/activity.c' -o '{}'",
                    GetParam(), BOARDTAP_ROOT, path);
    EXPECT_EQ(std::system(command.c_str()), 0) << command;
    return path;
  }
};
INSTANTIATE_TEST_SUITE_P(, Unwinding,
                         testing::Values("arm-linux-gnueabihf-gcc -mthumb -O0",
                                         "arm-linux-gnueabihf-gcc -mthumb -O2",
                                         "arm-linux-gnueabihf-gcc -marm -O0",
                                         "arm-linux-gnueabihf-gcc -marm -O2",
                                         "aarch64-linux-gnu-gcc -O2"));

TEST_P(Unwinding, AgreesWithDwarfAtEveryInstruction) {
  const Score score = Comparison(build()).run();
  EXPECT_THAT(score.wrong, testing::IsEmpty());
  EXPECT_GT(score.instructions, 500);
  // AArch64 has no table to go by at a call.
  const bool is_arm = std::string_view(GetParam()).starts_with("arm");
  EXPECT_GT(score.answered, is_arm ? score.instructions * 95 / 100 : 30);
  EXPECT_EQ(score.calls > 100, is_arm);
}

TEST(UnwindTables, AreEmptyForWhatIsNotAProgram) {
  EXPECT_TRUE(UnwindTables(test::write("text", "no ELF"), "/no/such/file").empty());
}

}  // namespace
}  // namespace boardtap::symbols
