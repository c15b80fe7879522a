// Finding, checking and reading a vmlinux or kallsyms.
#include <random>

#include "small_kernel.h"
#include "symbols/dwarf/source_search.h"
#include "symbols/kernel/addresses.h"
#include "symbols/kernel/kallsyms.h"
#include "symbols/values/pretty.h"
#include "wire/protocol/codec.h"

namespace boardtap::symbols::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;

constexpr const char* kKallsyms =
    "c0300000 T _stext\n"
    "c0300000 T first\n"
    "c0300040 t $a\n"
    "c0300100 T __se_sys_open\n"
    "c0300100 T sys_open\n"
    "c0300180 t helper.isra.0\n"
    "not a line\n"
    "c0300200 T _etext\n"
    "c0400000 T _sinittext\n"
    "c0400010 t early\n"
    "c0400100 T _einittext\n"
    "bf000000 t in_module\t[ext4]\n";

std::string refusal(const KernelSources& sources) {
  return failure_of([&] { Kernel(sources).symbols(); });
}

wire::Facts board(const std::string& build_id) {
  return {arch::Cpu::Arm, "armv7l", "6.1.0-small", build_id};
}

KernelSources running(const std::string& kallsyms, const std::string& cache = "") {
  return {.board = board("abcd"),
          .cache_directory = cache,
          .read_board_file = [=](const std::string& path) {
            return path == "/proc/kallsyms" ? std::optional(kallsyms) : std::nullopt;
          }};
}

TEST(ElfImage, NamesWhatWasGivenInstead) {
  const std::string elf = contents(vmlinux(kArm));
  const std::pair<std::string, const char*> cases[] = {
      {"", "is empty"},
      {std::string(0x24, '\0') + "\x18\x28\x6f\x01", "is a zImage, not a vmlinux"},
      {"MZ" + std::string(0x22, '\0') + "\x18\x28\x6f\x01", "is a zImage"},
      {"MZ" + std::string(0x36, '\0') + "ARM\x64", "is an arm64 Image"},
      {"\x27\x05\x19\x56", "is a uImage"},
      {"\x1f\x8b\x08", "unpack it with gunzip"},
      {"hello", "is not an ELF file"},
      {elf.substr(0, 8), "is truncated"},
      {elf.substr(0, elf.size() / 2), "is truncated"},
      {elf.substr(0, 5) + '\2' + elf.substr(6), "is big-endian"},
      {elf.substr(0, 16) + '\1' + elf.substr(17), "is a module, an object file"},
      {elf.substr(0, 18) + '\3' + elf.substr(19), "not for arm or arm64"},
  };
  for (const auto& [bytes, message] : cases) {
    EXPECT_THAT(refusal({.vmlinux = write("given", bytes)}), HasSubstr(message));
  }
  EXPECT_THAT(refusal({.vmlinux = scratch()}), HasSubstr("has no vmlinux"));
  EXPECT_THAT(refusal({.vmlinux = "/no/such"}), HasSubstr("cannot open /no/such"));
  EXPECT_THAT(refusal({.vmlinux = "9.9.9"}), HasSubstr("the release of an installed kernel"));
  EXPECT_THAT(refusal({.vmlinux = vmlinux(kArm + " -s"s)}), HasSubstr("is stripped"));
}

TEST(ElfImage, IsFoundInABuildTreeOrByRelease) {
  write("tree/vmlinux", contents(vmlinux(kArm)));
  write("tree/.config", "#\nCONFIG_HZ_250=y\nCONFIG_HZ=250\n");
  Kernel tree({.vmlinux = scratch() + "/tree"});
  EXPECT_EQ(tree.identity().release, "6.1.0-small");
  EXPECT_THAT(tree.ticks_per_second(), Optional(250));

  write("root/usr/lib/debug/boot/vmlinux-6.1.0-small", contents(vmlinux(kArm)));
  const std::string root = scratch() + "/root";
  EXPECT_TRUE(Kernel({.vmlinux = "6.1.0-small", .sysroot = root}).debug_info_at_hand());
  const std::string& id = tree.identity().build_id;
  EXPECT_TRUE(Kernel({.board = board(id), .sysroot = root}).debug_info_at_hand());
  EXPECT_FALSE(Kernel({.board = board("abcd"), .sysroot = root}).debug_info_at_hand());
}

TEST(ElfImage, MustBeTheBoards) {
  const std::string id = ElfImage(vmlinux(kArm)).build_id();
  EXPECT_EQ(refusal({.board = board(id), .vmlinux = vmlinux(kArm)}), "no failure");
  EXPECT_THAT(refusal({.board = board("abcd"), .vmlinux = vmlinux(kArm)}),
              testing::AllOf(HasSubstr("is not the kernel that the board is running"),
                             HasSubstr("build id abcd"), HasSubstr("build id " + id)));
  EXPECT_THAT(refusal({.board = board(id), .vmlinux = vmlinux(kArm64)}),
              HasSubstr("is an arm64 kernel, but the board is armv7l"));
  EXPECT_THAT(refusal({.cpu = arch::Cpu::Arm, .vmlinux = vmlinux(kArm64)}),
              HasSubstr("-a asks for arm"));
}

TEST(ElfImage, IsCheckedByItsBannerWhereThereIsNoBuildId) {
  std::string version = "Linux version 6.1.0-small (a@b) #1\n";
  std::string warning;
  const KernelSources sources{.board = board(""),
                              .vmlinux = vmlinux(kArm),
                              .read_board_file = [&](const std::string&) { return version; },
                              .warn = [&](const std::string& text) { warning = text; }};
  EXPECT_EQ(refusal(sources), "no failure");
  EXPECT_THAT(warning, HasSubstr("the board's kernel has no build id"));
  for (const char* build : {"#2\n", "#12\n"}) {
    version = "Linux version 6.1.0-small (a@b) "s + build;
    EXPECT_THAT(refusal(sources), HasSubstr("is not the kernel"));
  }
}

TEST(ElfImage, IsFetchedOnlyForTypes) {
  KernelSources sources = running(kKallsyms);
  sources.board = board(ElfImage(vmlinux(kArm)).build_id());
  int fetches = 0;
  sources.board_vmlinux = [&](bool fetch) {
    fetches += fetch ? 1 : 0;
    return fetch ? std::optional(vmlinux(kArm)) : std::nullopt;
  };
  Kernel kernel(sources);
  EXPECT_NE(kernel.symbols().find("sys_open"), nullptr);
  EXPECT_EQ(fetches, 0);
  EXPECT_EQ(kernel.type("point").size(), 16);
  EXPECT_EQ(fetches, 1);
}

TEST(ElfImage, IsAskedForByWhatNeedsIt) {
  EXPECT_THAT(failure_of([] { Kernel(running(kKallsyms)).type("file"); }),
              HasSubstr("the type 'file' needs the kernel's vmlinux: give it with -r"));
  EXPECT_THAT(failure_of([] { Kernel({.vmlinux = vmlinux(kArm + " -g0"s)}).global("head"); }),
              HasSubstr("needs debug information"));
}

TEST(ElfImage, HasNoThumbBitInAnAddress) {
  Kernel kernel({.vmlinux = vmlinux(kThumb)});
  const Symbol& function = *kernel.symbols().find("widen");
  EXPECT_EQ(function.offset.bytes % 2, 0);
  EXPECT_TRUE(function.is_thumb);
  EXPECT_THAT(kernel.probe_rules().why_unprobeable(kernel.symbols().find("listed_step")->offset),
              Optional(HasSubstr("blacklist")));
}

// Returns how many variables it has read.
size_t read_everything(const std::string& path) {
  Kernel kernel({.vmlinux = path});
  const DebugInfo& info = kernel.debug_info("");
  size_t count = 0;
  failure_of([&] { pretty(kernel.global("head"), true, 500); });
  failure_of([&] { scope(kernel, "by_value").parameters(); });
  for (const CodeLocation& location : SourceSearch(info, SourcePattern("*@*.c:*")).statements()) {
    const Scope here(info, location);
    for (const Variable& variable : here.locals()) {
      failure_of(
          [&] { count += pretty(here.variable(variable.name), true, 500).arguments.size(); });
    }
  }
  return count;
}

TEST(ElfImage, DamagedDwarfIsAtWorstAFailure) {
  const std::string whole = contents(vmlinux(kArm));
  const ElfImage file(vmlinux(kArm));
  const size_t start = whole.find(file.section(".debug_info"));
  const size_t end = whole.find(file.section(".symtab"));
  ASSERT_LT(start, end);
  std::mt19937 random(1);
  size_t variables = 0;
  for (int round = 0; round < 200; ++round) {
    std::string bytes = whole;
    for (int i = 0; i < 6; ++i)
      bytes[start + random() % (end - start)] = static_cast<char>(random());
    failure_of([&] { variables += read_everything(write("damaged", bytes)); });
  }
  EXPECT_GT(variables, 200);
}

TEST(Kallsyms, GivesNamesAndSizesFromStext) {
  Kernel kernel(running(kKallsyms));
  EXPECT_EQ(kernel.symbols().find("sys_open")->offset.bytes, 0x100);
  EXPECT_EQ(kernel.symbols().find("in_module"), nullptr);
  EXPECT_THAT(kernel.locate({0x104}), Optional(testing::FieldsAre("sys_open", 4, 0x80)));
  EXPECT_THAT(kernel.locate({0x44}), Optional(testing::FieldsAre("first", 0x44, 0x100)));
  EXPECT_FALSE(kernel.locate({0x204}));
  EXPECT_THAT(kernel.probe_rules().why_unprobeable({0x100010}), Optional(HasSubstr("__init")));
  EXPECT_FALSE(kernel.probe_rules().why_unprobeable({0x100}));
}

TEST(Kallsyms, SaysWhyItIsUseless) {
  EXPECT_THAT(refusal(running("00000000 T _stext\n00000000 T _etext\n")),
              HasSubstr("kptr_restrict"));
  EXPECT_THAT(refusal(running("c0300000 T _stext\n")), HasSubstr("incomplete"));
  EXPECT_THAT(refusal({.board = board("abcd")}), HasSubstr("cannot read the board's"));
}

TEST(Kallsyms, IsCachedByBuildId) {
  const std::string cache = scratch() + "/cache";
  Kernel(running(kKallsyms, cache)).symbols();
  EXPECT_EQ(Kernel(running("", cache)).symbols().find("helper.isra.0")->size, 0x80);
  const std::string saved = contents(cache + "/abcd");
  write("cache/abcd", saved.substr(0, saved.size() - 5));
  EXPECT_FALSE(load_cached_symbols(cache, "abcd"));
  write("outside", saved);
  EXPECT_FALSE(load_cached_symbols(cache, "../outside"));
}

TEST(Kallsyms, TheJumpOfACfiKernelIsNoFunction) {
  const SymbolTable table = parse_kallsyms(
      "c0300000 T _stext\nc0300100 t vfs_read.cfi\nc0300200 T direct\nc0300300 T vfs_read\n"
      "c0300304 t direct.cfi_jt\nc0300308 t own$0123456789abcdef0123456789abcdef\n"
      "c0300400 T _etext\n");
  std::vector<std::pair<std::string_view, int64_t>> functions;
  for (const Symbol& symbol : table.all()) {
    const SymbolName name(symbol.name);
    if (symbol.kind != Symbol::Kind::Function || name.is_fragment) continue;
    functions.emplace_back(name.function, symbol.offset.bytes);
  }
  using testing::Pair;
  EXPECT_THAT(functions,
              ElementsAre(Pair("vfs_read", 0x100), Pair("direct", 0x200), Pair("own", 0x308)));
}

TEST(Kallsyms, StacksOfArm64Before5Point5EndInItsAssembler) {
  KernelSources sources = running(
      "1000 T _stext\n1100 t el0_da\n1200 t el0_ia\n1300 t work_pending\n1400 t el0_svc\n"
      "1500 T el0_svc_handler\n1600 t el0_svc_common\n1700 T _etext\n");
  sources.board->cpu = arch::Cpu::Arm64;
  Kernel kernel(sources);
  for (uint64_t address = 0x1108; address < 0x1700; address += 0x100) {
    const wire::KernelFrameInfo frame = describe_frame(kernel, {address, 0x1000, true});
    EXPECT_EQ(frame.role == wire::KernelFrameInfo::Role::Outermost, address < 0x1500) << address;
  }
  EXPECT_FALSE(is_outermost("el0_svc")) << "later kernels have frames beyond it";
}

TEST(ZstdSections, AreUnpackedOrReportedAsDamaged) {
  for (const char* compiler : {kArm, kArm64}) {
    const std::string& path = vmlinux(compiler + " -Wl,--compress-debug-sections=zstd"s);
    EXPECT_EQ(Kernel({.vmlinux = path}).debug_info("").file().section(".debug_str"),
              Kernel({.vmlinux = vmlinux(compiler)}).debug_info("").file().section(".debug_str"));
    std::string bytes = contents(path);
    const size_t frame = bytes.find("\x28\xb5\x2f\xfd");
    ASSERT_NE(frame, std::string::npos);
    bytes[frame] = 0;
    EXPECT_THAT(refusal({.vmlinux = write("bad-zstd", bytes)}),
                HasSubstr("a compressed section of"));
  }
}

TEST(SymbolName, TellsClonesFromFragments) {
  const auto kind = [](const char* symbol) {
    const SymbolName name(symbol);
    return std::string(name.function) + (name.is_fragment ? " fragment" : "") +
           (name.is_clone ? " clone" : "");
  };
  EXPECT_THAT((std::array{kind("f"), kind("f.isra.0"), kind("f.constprop.0.isra.1"), kind("f.cold"),
                          kind("f.part.0.isra.0"), kind("f.llvm.123")}),
              ElementsAre("f", "f clone", "f clone", "f fragment", "f fragment clone", "f"));
}

}  // namespace
}  // namespace boardtap::symbols::test
