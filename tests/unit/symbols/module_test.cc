// Finding, checking and linking modules, with parts/widget.c.
#include <fmt/core.h>

#include "fake_board.h"
#include "small_kernel.h"
#include "source_root.h"
#include "symbols/kernel/modules.h"

namespace boardtap::symbols {
namespace {

using namespace test;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kBuildId = "\x01\x23\x45\x67";

void shell(const std::string& command) {
  if (std::system(fmt::format("cd '{}' && {}", scratch(), command).c_str()) != 0) {
    throw std::runtime_error("failed: " + command);
  }
}

// A sysroot in which `steps` have been applied to the folder of my-widget.ko.
std::string sysroot(const std::string& steps, const std::string& compiler = kThumb) {
  static std::map<std::string, std::string> built;
  static int count = 0;
  const auto [module, is_new] = built.try_emplace(compiler, fmt::format("{}.ko", built.size()));
  if (is_new) {
    shell(fmt::format(
        "{0} -O2 -g -fno-pie -c {1} -o a.o && {0} -O2 -g -fno-pie -c {1} -DSECOND -o b.o && "
        "{0} -r -nostdlib -Wl,--build-id=0x01234567 a.o b.o -o {2}",
        compiler, "'" BOARDTAP_ROOT "/tests/unit/symbols/parts/widget.c'", module->second));
  }
  const std::string root = fmt::format("root{}", ++count);
  shell(
      fmt::format("d={}/lib/modules/6.1.0-fake/kernel && mkdir -p $d && cp {} $d/my-widget.ko && "
                  "cd $d && {}",
                  root, module->second, steps));
  return scratch() + "/" + root;
}

struct Loading : FakeBoard {
  explicit Loading(const std::string& build_id = kBuildId) {
    using namespace std::string_literals;
    files = {{"/proc/modules",
              "my_widget 8192 0 - Live 0xbf000000\ncoming 4096 0 - Loading 0xbf010000\n"},
             {"/sys/module/my_widget/sections/.text", "0xbf000040\n"},
             {"/sys/module/my_widget/sections/.text.unlikely", "0xbf001000\n"},
             {"/sys/module/my_widget/notes/.note.gnu.build-id",
              "\4\0\0\0\4\0\0\0\3\0\0\0GNU\0"s + build_id},
             {"/proc/kallsyms",
              "c0008000 T _stext\nc0009000 T _etext\nbf001000 t widget_rare\t[my_widget]\n"
              "bf000040 t first\t[my_widget]\nbf000050 t twin\t[my_widget]\n"
              "bf000060 t twin\t[my_widget]\nbf010000 t other\t[coming]\n"}};
  }

  Module& open(const std::string& root, const std::string& name = "my-widget") {
    KernelSources all = sources();
    all.sysroot = root;
    kernel = std::make_unique<Kernel>(all);
    return kernel->modules().get(name);
  }

  std::unique_ptr<Kernel> kernel;
};

void expect_readable(Module& module) {
  Kernel& image = module.kernel();
  EXPECT_EQ(image.symbols().find("widget_rare")->offset.bytes - module.origin().bytes, 0x1000);
  EXPECT_THAT(scope(image, "widget_rare").source(), HasSubstr("widget.c:"));
  const Machine machine(image);
  EXPECT_EQ(machine(image.global("widget_count")), 5);
  EXPECT_EQ(machine(image.global("widgets").element(Expression::constant(1)).member("serial")),
            int64_t{1} << 40);
}

TEST(Module, IsReadInEveryForm) {
  const std::string objcopy = "arm-linux-gnueabihf-objcopy ";
  const std::string split = objcopy + "--only-keep-debug my-widget.ko debug && " + objcopy +
                            "--strip-debug my-widget.ko && xz my-widget.ko && ";
  const std::string debug = "../../../../usr/lib/debug/";
  const std::vector<std::string> forms{
      "true",
      "gzip my-widget.ko",
      "xz my-widget.ko",
      "zstd -q --rm my-widget.ko",
      objcopy + "--compress-debug-sections my-widget.ko",
      objcopy + "--compress-debug-sections=zstd my-widget.ko && xz my-widget.ko",
      split + "mkdir .debug && mv debug .debug/my-widget.ko",
      split + "mv debug my-widget.ko.debug",
      fmt::format("{0}mkdir -p {1}.build-id/01 && mv debug {1}.build-id/01/234567.debug", split,
                  debug)};
  for (const std::string& steps : forms) {
    SCOPED_TRACE(steps);
    Loading board;
    expect_readable(board.open(sysroot(steps)));
    EXPECT_THAT(board.warnings, IsEmpty());
  }
}

TEST(Module, IsReadOnArm64) {
  Loading board;
  board.cpu = arch::Cpu::Arm64;
  expect_readable(board.open(sysroot("true", kArm64)));
}

TEST(Module, IsFoundByItsPathOrInABuildTree) {
  const std::string folder = sysroot("true") + "/lib/modules/6.1.0-fake";
  Loading board;
  expect_readable(board.open("", folder + "/kernel/my-widget.ko"));

  shell(fmt::format("cp {0} {1}/vmlinux && echo kernel/my-widget.o >{1}/modules.order",
                    vmlinux(kThumb), folder));
  Kernel alone({.vmlinux = folder});
  EXPECT_THAT(alone.modules().names(), ElementsAre("my_widget"));
  EXPECT_EQ(alone.type("widget", "my_widget").size(), 16U);
  EXPECT_THAT(failure_of([&] { alone.type("widget"); }), HasSubstr("no type 'widget'"));
  EXPECT_THAT(failure_of([&] { alone.type("file", "<linux/fs.h>"); }), HasSubstr("kernel<HEADER>"));
}

TEST(Module, AnchorsAreSectionsAndNamesThatAreUnique) {
  Loading board;
  Module& module = board.open(sysroot("true"));
  const SymbolTable& symbols = module.kernel().symbols();
  const TextOffset errors = symbols.find("widget_errors")->offset;
  EXPECT_EQ(board.kernel->modules().at(errors), &module);
  EXPECT_EQ(board.kernel->modules().at({-0x1000}), nullptr);
  EXPECT_EQ(module.address_anchor(errors).anchor, (wire::Anchor{".bss", "my_widget", true}));
  EXPECT_EQ(module.address_anchor({errors.bytes - 8}).offset, -8);
  EXPECT_THAT(module.kernel().probe_rules().why_unprobeable(symbols.find("widget_init")->offset),
              testing::Optional(HasSubstr("__init")));

  Module& by_name = board.open("");
  const Anchored twin = by_name.probe_anchor({by_name.origin().bytes + 0x60});
  EXPECT_EQ(twin.anchor, (wire::Anchor{"first", "my_widget"}));
  EXPECT_EQ(twin.offset, 0x20);
  EXPECT_EQ(by_name.kernel().symbols().find("other"), nullptr);
}

TEST(Module, AFileThatDoesNotFitIsNotUsed) {
  const std::vector<std::array<std::string, 3>> cases{
      {"true", "\x09\x09\x09\x09", "its build id is 01234567, not 09090909"},
      {"truncate -s 900 my-widget.ko", kBuildId, "damaged"},
      {"echo text >my-widget.ko", kBuildId, "is not a kernel module"},
      {"zstd -q --rm my-widget.ko && truncate -s 300 my-widget.ko.zst", kBuildId, "cut short"}};
  for (const auto& [steps, build_id, why] : cases) {
    Loading board(build_id);
    Kernel& image = board.open(sysroot(steps)).kernel();
    EXPECT_THAT(failure_of([&] { scope(image, "widget_rare"); }),
                testing::AllOf(HasSubstr("needs my_widget.ko with its debug"), HasSubstr(why)));
    EXPECT_THAT(board.warnings, ElementsAre(HasSubstr(why)));
  }
}

TEST(Module, MustBeLoadedAndVisible) {
  Loading board;
  EXPECT_THAT(failure_of([&] { board.open("", "my_wigdet"); }),
              HasSubstr("'my_wigdet' is not loaded on the board\ndid you mean 'my_widget'?"));
  EXPECT_THAT(failure_of([&] { board.open("", "coming"); }), HasSubstr("is not loaded"));
  board.files["/proc/modules"] = "my_widget 8192 0 - Live 0x00000000\n";
  EXPECT_THAT(failure_of([&] { board.open(""); }), HasSubstr("kptr_restrict"));
}

}  // namespace
}  // namespace boardtap::symbols
