// The names, lines and instructions of sampled addresses, against what binutils says of them.
#include <gmock/gmock.h>

#include <filesystem>
#include <set>
#include <sstream>

#include "support/made_profile.h"
#include "support/readers.h"

namespace boardtap::test {
namespace {

namespace fs = std::filesystem;
using recording::kNone;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using Kind = recording::Image::Kind;

constexpr const char* kSource = R"(volatile int sink;
namespace shapes {
inline int square(int x) { return x * sink * x; }
template <class T> struct Ring {
  T area(T outer, T inner) const {
    return square(outer) - square(inner);
  }
};
__attribute__((noipa)) int total(int count) {
  int sum = 0;
  for (int i = 0; i < count; ++i) {
    sum += i > 7 ? Ring<int>().area(i, sink) : 305419896;
  }
  return sum;
}
}
extern "C" __attribute__((noipa)) int exported() { return sink; }
__attribute__((noipa)) static int hidden() { return sink * 77; }
extern "C" int main() {
  sink = shapes::total(sink);
  return exported() + hidden();
}
)";

std::string hex(uint64_t number) { return (std::ostringstream() << std::hex << number).str(); }

class Names : public testing::TestWithParam<std::string> {
 protected:
  Names() : source_(folder_.write("shapes.cc", kSource)) { made_.task(1, 1, "app", "app"); }

  static std::string tool(const std::string& name) {
    return (GetParam() == "arm64" ? "aarch64-linux-gnu-" : "arm-linux-gnueabihf-") + name;
  }
  std::string at(const std::string& name) const { return folder_.path() + "/" + name; }

  std::string build(const std::string& name, const Words& options = {}) const {
    Words words{tool("gcc"), "-O2", "-g", "-fno-exceptions", "shapes.cc", "-o", name};
    if (GetParam() != "arm64") words.push_back("-m" + GetParam());
    words.insert(words.end(), options.begin(), options.end());
    output_of(words, {.folder = folder_.path()});
    return at(name);
  }

  // The address and the mnemonic of each instruction and constant.
  static std::vector<std::pair<uint64_t, std::string>> code_of(const std::string& file,
                                                               const std::string& symbol) {
    std::vector<std::pair<uint64_t, std::string>> code;
    for (const std::string& line : lines_in(
             output_of({tool("objdump"), "--no-show-raw-insn", "--disassemble=" + symbol, file}))) {
      std::istringstream words(line);
      uint64_t address = 0;
      std::string mnemonic;
      if (words >> std::hex >> address && words.get() == ':' && words >> mnemonic) {
        code.emplace_back(address, mnemonic.substr(0, mnemonic.find('.', 1)));
      }
    }
    EXPECT_THAT(code, Not(IsEmpty())) << symbol;
    return code;
  }

  void sample(uint32_t image, uint64_t address, int count = 1) {
    made_.add(0, made_.frame(kNone, image, address), count);
  }
  std::string saved() const { return made_.save(at("made.btr")); }
  Words rows(const Words& options, const Words& keys = {"symbol", "self_samples"}) const {
    return columns(report_rows(saved(), "profile", options), keys);
  }
  std::string warnings(const Words& options = {}) const {
    Words words{"report", saved()};
    words.insert(words.end(), options.begin(), options.end());
    return run_boardtap(words).err;
  }

  Scratch folder_;
  std::string source_;
  MadeProfile made_;
};

INSTANTIATE_TEST_SUITE_P(, Names, testing::Values("thumb", "arm", "arm64"),
                         [](const auto& each) { return each.param; });

class Finding : public Names {};
INSTANTIATE_TEST_SUITE_P(, Finding, testing::Values("thumb"),
                         [](const auto& each) { return each.param; });

TEST_P(Names, AndInlinedCallsAreThoseOfAddr2line) {
  const std::string file = build("app");
  const uint32_t image = made_.image(Kind::File, "/bin/app", file);
  Words ask{tool("addr2line"), "--addresses", "--inlines", "--functions", "-C", "-e", file};
  for (const auto& [address, mnemonic] : code_of(file, "_ZN6shapes5totalEi")) {
    if (mnemonic[0] == '.') continue;
    sample(image, address);
    ask.push_back(hex(address));
  }
  std::set<std::string> expected;
  const Words answer = lines_in(output_of(ask));
  std::string address;
  for (size_t line = 0; line < answer.size(); line += 2) {
    if (answer[line].starts_with("0x")) address = hex(std::stoull(answer[line++], nullptr, 16));
    std::string place = answer[line + 1].substr(0, answer[line + 1].find(' '));
    place[place.rfind(':')] = ' ';
    expected.insert(
        (std::ostringstream() << "0x" << address << ' ' << answer[line] << ' ' << place).str());
  }
  EXPECT_THAT(rows({"--by", "address,line"}, {"address", "symbol", "file", "line"}),
              testing::UnorderedElementsAreArray(expected));
  EXPECT_THAT(rows({}, {"symbol", "inlined"}),
              testing::UnorderedElementsAre("shapes::total(int) false", "shapes::square(int) true",
                                            "shapes::Ring<int>::area(int, int) const true"));
  EXPECT_THAT(run_boardtap({"report", saved()}),
              Prints(HasSubstr("shapes::square(int) (inlined in shapes::total(...))")));
  EXPECT_THAT(rows({"--no-inline"}, {"symbol", "self_percent"}),
              ElementsAre("shapes::total(int) 100.00"));
}

TEST_P(Names, AreAnnotatedWithTheInstructionsOfObjdump) {
  const std::string file = build("app");
  const uint32_t image = made_.image(Kind::File, "/bin/app", file);
  const auto callee = code_of(file, "_ZN6shapes5totalEi");
  const auto caller = code_of(file, "main");
  const auto call = std::ranges::find(caller, "bl", [](const auto& each) { return each.second; });
  const uint32_t in_main = made_.frame(kNone, image, std::next(call)->first, true);
  for (const auto& [address, mnemonic] : callee) made_.add(0, made_.frame(in_main, image, address));
  const auto annotated = [&](const std::string& function, const std::string& filter) {
    const std::string json = output_of(boardtap_words({"annotate", "--json", saved(), function}));
    return lines_in(output_of({"jq", "-r", filter}, {.input = json}));
  };

  const std::string instructions = R"(select(.type == "instruction") | )";
  Words addresses;
  for (const auto& [address, mnemonic] : callee) addresses.push_back("0x" + hex(address) + " 1");
  EXPECT_EQ(annotated("total", instructions + R"jq("\(.address) \(.self_samples)")jq"), addresses);
  Words mnemonics;
  for (const auto& [address, mnemonic] : caller) mnemonics.push_back(mnemonic);
  EXPECT_EQ(annotated("main", instructions + R"jq(.text | match("^.[a-z]*").string)jq"), mnemonics);
  EXPECT_THAT(annotated("main", instructions + "select(.total_samples > 0) | .text"),
              ElementsAre("bl      " + hex(callee[0].first) + " <shapes::total(int)>"));

  const std::string hot = R"(select(.type == "source" and .total_samples > 0) | .text)";
  EXPECT_THAT(annotated("main", hot), ElementsAre("  sink = shapes::total(sink);"));
  EXPECT_THAT(annotated("area", hot), ElementsAre("    return square(outer) - square(inner);"));

  fs::create_directory(at("moved"));
  fs::rename(source_, at("moved/shapes.cc"));
  EXPECT_THAT(run_boardtap({"annotate", saved()}).err, HasSubstr("--source-dir"));
  EXPECT_THAT(run_boardtap({"annotate", saved(), "--source-dir", at("moved")}),
              Prints(HasSubstr("11    for (int i = 0; i < count; ++i) {")));
}

TEST_P(Names, OfTheKernelAndAModuleFollowWhereTheyWereLoaded) {
  constexpr uint64_t kText = 0xc1200000;
  constexpr uint64_t kModule = 0xbf004000;
  const std::string vmlinux =
      build("vmlinux", {"-nostdlib", "-static", "-Wl,-e,main,--defsym=_stext=main"});
  const uint32_t kernel = made_.image(Kind::Kernel, "kernel", vmlinux, kText);
  sample(kernel, kText + code_of(vmlinux, "exported")[0].first - code_of(vmlinux, "main")[0].first,
         2);
  const std::string file = build("a-b.ko", {"-nostdlib", "-r", "-Wl,--build-id"});
  const uint32_t module = made_.image(Kind::Module, "a_b", file, kModule);
  made_.contents.names[module].symbols = {{kModule + 0x300, 0x40, "main"}};
  sample(module, kModule + 0x300);
  for (recording::ImageNames& names : made_.contents.names) names.host_path.clear();

  const Words keys{"image", "symbol", "line"};
  EXPECT_THAT(rows({"--by", "line"}, keys), ElementsAre("kernel [unknown] null", "a_b main null"));
  EXPECT_THAT(warnings(), HasSubstr("vmlinux with -r"));
  EXPECT_THAT(rows({"--by", "line", "-r", folder_.path()}, keys),
              ElementsAre("kernel exported 17", "a_b main 19"));
  EXPECT_THAT(warnings({"-r", file}), HasSubstr("is not the kernel that was recorded"));

  made_.contents.names[module].symbols.clear();
  EXPECT_THAT(warnings({"-r", folder_.path()}), HasSubstr("where the code of a_b was loaded"));
  made_.contents.images[kernel].build_id.clear();
  made_.contents.names[kernel].symbols = {{made_.contents.frames[0].address, 4, "main"}};
  EXPECT_THAT(rows({"--by", "line", "-r", vmlinux}, keys).at(0), "kernel main null");
  made_.contents.names[kernel].symbols[0].name = "exported";
  EXPECT_THAT(rows({"--by", "line", "-r", vmlinux}, keys).at(0), "kernel exported 17");
}

TEST_P(Finding, TakesBetterSymbolsLaterAndNeverThoseOfAnotherBuild) {
  const std::string file = build("libshapes.so", {"-shared", "-fPIC", "-fno-toplevel-reorder"});
  const uint32_t image = made_.image(Kind::File, "/lib/libshapes.so", file);
  sample(image, code_of(file, "_ZL6hiddenv")[0].first, 3);
  sample(image, code_of(file, "exported")[0].first);
  const std::string id = made_.contents.images[image].build_id;
  const std::string folder = "root/usr/lib/debug/.build-id/" + id.substr(0, 2);
  fs::create_directories(at(folder));
  const std::string debug = at(folder + "/" + id.substr(2) + ".debug");
  output_of({tool("objcopy"), "--only-keep-debug", "--compress-debug-sections", file, debug});
  output_of({tool("strip"), file});

  EXPECT_THAT(rows({}), ElementsAre("[unknown] 3", "exported 1"));
  EXPECT_THAT(warnings(), AllOf(HasSubstr("/lib/libshapes.so has build id " + id),
                                HasSubstr("--symbols FILE")));
  EXPECT_THAT(columns(report_rows(saved(), "missing"), {"path", "what"}),
              ElementsAre("/lib/libshapes.so symbols"));
  for (const Words& options :
       {Words{"--symbols", debug}, {"--symbols", at("root")}, {"--sysroot", at("root")}}) {
    EXPECT_THAT(rows(options), ElementsAre("hidden() 3", "exported 1"));
    EXPECT_EQ(warnings(options), "");
  }

  build("libshapes.so", {"-shared", "-fPIC", "-O0"});
  EXPECT_THAT(rows({"--symbols", file}), ElementsAre("[unknown] 4"));
  EXPECT_THAT(warnings(), HasSubstr(file + " is of another build"));
  const Outcome no_code = run_boardtap({"annotate", saved(), "hidden", "--symbols", debug});
  EXPECT_THAT(no_code, Prints(HasSubstr("return sink * 77;")));
  EXPECT_THAT(no_code.err, HasSubstr("no instructions for hidden()"));
}

TEST_P(Finding, ChecksAFileWithNoBuildIdByItsSymbols) {
  const std::string file = build("app", {"-Wl,--build-id=none"});
  const uint32_t image = made_.image(Kind::File, "/bin/app", file);
  const Words nm = lines_in(output_of({"sh", "-c", "nm -S " + file + " | grep -w exported"}));
  const uint64_t address = code_of(file, "exported")[0].first;
  made_.contents.names[image].symbols = {
      {address, std::stoull(nm.at(0).substr(9), nullptr, 16), "exported"}};
  sample(image, address);
  EXPECT_THAT(rows({"--by", "line"}, {"symbol", "line"}), ElementsAre("exported 17"));
  EXPECT_THAT(warnings(), HasSubstr("has no build id"));
  build("app", {"-Wl,--build-id=none", "-Dexported=alias", "-Wl,--defsym=exported=alias"});
  EXPECT_THAT(rows({"--by", "line"}, {"line"}), ElementsAre("17"));
  for (const char* change : {"-O0", "-Dexported=another"}) {
    build("app", {"-Wl,--build-id=none", change});
    EXPECT_THAT(rows({"--by", "line"}, {"symbol", "line"}), ElementsAre("exported null")) << change;
  }
}

TEST_P(Finding, GivesNoLineOfAFunctionThatTheLinkerDropped) {
  std::string dropped = "void dropped() {\n";
  for (int line = 0; line < 600; ++line) dropped += "sink += 3;\n";
  folder_.write("shapes.cc", kSource + dropped + "}\n");
  const std::string file = build("app", {"-ffunction-sections", "-Wl,--gc-sections"});
  const uint32_t image = made_.image(Kind::File, "/bin/app", file);
  for (const auto& [address, mnemonic] : code_of(file, "main")) sample(image, address);
  EXPECT_THAT(rows({"--by", "line"}, {"symbol", "line"}),
              testing::Each(testing::MatchesRegex("main (null|19|20|21|22)")));
}

TEST_P(Finding, ComparesLikeWithLikeWhenOneBuildIsGone) {
  const std::string file = build("app");
  const uint32_t image = made_.image(Kind::File, "/bin/app", file);
  const auto code = code_of(file, "_ZN6shapes5totalEi");
  for (const auto& [address, mnemonic] : code) sample(image, address);
  MadeProfile earlier;
  earlier.add(earlier.task(1, 1, "app", "app"), earlier.stack({"/bin/app!_ZN6shapes5totalEi"}));
  const Words diff{"--diff", earlier.save(at("earlier.btr"))};
  EXPECT_THAT(columns(report_rows(saved(), "difference", diff), {"symbol", "change"}),
              ElementsAre("shapes::total(int) 0.00"));
  EXPECT_THAT(warnings(diff), HasSubstr("the inlined calls of app are not shown"));
}

}  // namespace
}  // namespace boardtap::test
