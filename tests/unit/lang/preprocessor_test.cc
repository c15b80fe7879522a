#include "lang/parse.h"
#include "parsing.h"

namespace boardtap::lang::parsing {
namespace {

using testing::HasSubstr;

std::string decided(const std::string& condition, const Options& options = armv7()) {
  return reprinted("probe %( " + condition + " %? yes %: no %) {}", options);
}

TEST(Preprocessor, DecidesConditions) {
  for (const char* condition : {R"(arch == "arm")",
                                R"(arch == "a*")",
                                R"(arch != "arm64")",
                                R"(kernel_v == "6.1.0")",
                                R"(kernel_v > "5.15")",
                                R"(kernel_v < "6.10")",
                                R"(kernel_v <= "6.1.0")",
                                R"(kernel_vr == "6.1.*-armmp")",
                                R"(kernel_vr > "6.1.0-9")",
                                R"(systemtap_v == "4.8")",
                                R"(systemtap_v >= "1.7")",
                                R"(systemtap_privilege != "stapusr")",
                                R"(runtime == "kernel")",
                                "guru_mode == 0",
                                R"(CONFIG_SMP == "[ym]")",
                                R"(CONFIG_UNSET == "")",
                                "CONFIG_HZ >= 250",
                                "CONFIG_UNSET == 0",
                                "CONFIG_SMP == CONFIG_MMU",
                                "$# == 4",
                                R"(@# == "4")",
                                R"(@3 == "vfs")",
                                "$4 < 0",
                                R"("a" < "b")",
                                "0x10 == 16",
                                "1 == 1 || 1 == 2 && 1 == 2",
                                "1 == 2 && 1 == 2 || 1 == 1",
                                "%( 1 == 1 %? 2 %: 3 %) == 2"}) {
    EXPECT_EQ(decided(condition), "probe yes {}") << condition;
  }
  for (const char* condition :
       {R"(arch == "arm64")", R"(kernel_v == "6.1")", R"(kernel_v >= "6.2")",
        R"(kernel_vr != "*armmp")", R"(systemtap_v > "4.8")", R"(runtime == "bpf")",
        "guru_mode == 1", R"(CONFIG_UNSET == "y")", "CONFIG_HZ < 250", R"("ab" == "a*")",
        "1 == 1 && 1 == 2", "1 == 2 || 2 != 2"}) {
    EXPECT_EQ(decided(condition), "probe no {}") << condition;
  }
}

TEST(Preprocessor, OnlyLexesTheUntakenBranch) {
  expect_code({
      {"%( 1 == 2 %? **ERROR** $9 @unknown 09 ' %{ %) %} \"%)\" %: a %)", "a;"},
      {"%( 1 == 1 %? a %: %( nonsense %? b %: c %) %) d", "a; d;"},
      {"%( 1 == 2 %? a %) b", "b;"},
      {"%( 1 == 2 %? @define m %( a %) %: @define m %( b %) %) @m", "b;"},
  });
}

TEST(Preprocessor, PastesArguments) {
  expect_code({
      {"$1 * 2", "5 + 5 * 2;"},
      {"g(@1, @2, $#, @#)", R"(g("5+5", "say \"hi\\n\"", 4, "4");)"},
      {R"("<" @3 ">")", R"("<vfs>";)"},
      {"$3_read; $3$#; x$3; 1 -$4", "vfs_read; vfs4; x$3; 1 - -3;"},
  });
  expect_scripts(
      {{"probe $3.read, $3*, a(@3), b($4) {}", R"(probe vfs.read, vfs*, a("vfs"), b(-3) {})"}});
  EXPECT_THAT(reprinted("probe a { $1 }", {.arguments = {"$1"}}), HasSubstr("another argument"));
  EXPECT_THAT(reprinted("probe a { $1 }", {.arguments = {"/tmp"}}),
              HasSubstr("in expansion of script argument '$1'"));
}

TEST(Preprocessor, ExpandsMacros) {
  expect_code({
      {"@define v %( x %) @define add(a, b) %( (@a) + (@b) %) @v = @add(g(1, 2), @add(3, 4))",
       "x = g(1, 2) + (3 + 4);"},
      {"@define one(a) %( @a %) @one([1, 2] in b) @one()", "[1, 2] in b;"},
      {"@define a %( @b %) @define b %( 2 %) @a", "2;"},
      {"@define x %( 1 %) @define m(x, y) %( @x + @y %) @m(2, @x)", "2 + 1;"},
      {"@define m(count) %( @count %) @m(@count(s))", "@count(s);"},
      {"@define name %( g %) @name(1)", "g(1);"},
      {R"(@define bits %( %( arch == "arm" %? 32 %: 64 %) %) %( @bits == 32 %? a %))", "a;"},
      {R"(@define s(t) %( "<" @t ">" %) @s("x"))", R"("<x>";)"},
  });
  expect_scripts({{"@define p(n) %( sys.@n* %) probe @p( open) {}", "probe sys.open* {}"}});
}

TEST(Preprocessor, RefusesBadInput) {
  expect_code_refused({
      {"%( 1 == 1 %? a", "this '%(' is never closed"},
      {"%( 1 == 2 %? a", "this '%(' is never closed"},
      {"x = 5 %(3)", "put a space between '%' and '('"},
      {"a %)", "has no '%(' before it"},
      {"%( 1 == 1 %) ", "expected '%?'"},
      {"%( 1 == 1 %? a %: b %: c %)", "expected '%)'"},
      {"%( %? a %)", "something that a conditional can test"},
      {R"(%( kernel_ver > "4" %? a %))", "did you mean 'kernel_v"},
      {R"(%( arch < "x" %? a %))", "expected '==' or '!='"},
      {"%( arch == arm %? a %)", "a string in double quotes"},
      {"%( arch %? a %)", "expected a comparison"},
      {"%( 1 == %? a %)", "expected a number"},
      {"%( 1 == 1 2 %? a %)", "expected '&&', '||' or '%?'"},
      {"%( CONFIG_SMP > 1 %? a %)", "CONFIG_SMP is 'y', not a number"},
      {"$5", "uses '$5', but was given 4 arguments"},
      {"@0", "count from 1"},
      {"$99999999999999999999999", "but was given 4 arguments"},
      {"@cuont(s)", "did you mean '@count'"},
      {"@define twice %( 2 %) @twise", "did you mean '@twice'"},
      {"@define m %( 1 %) @define m %( 2 %)", "'@m' is defined twice"},
      {"@define m(a, a) %( 1 %)", "already a parameter named 'a'"},
      {"@define m 1", "expected '%('"},
      {"@define m %( 1", "this '%(' is never closed"},
      {"@define m %( @define n %( 1 %) %) @m", "cannot define another macro"},
      {"@define m(a) %( @a %) @m(1, 2)", "takes 1 argument, but is given 2"},
      {"@define m(a) %( @a %) @m", "takes 1 argument, but is given 0"},
      {"@define m(a) %( @a %) @m((1)", "this '(' is never closed"},
      {"@define m %( ) %) @m", "in expansion of macro '@m'"},
  });
}

TEST(Preprocessor, AsksTheBoardOnlyWhatItMust) {
  const Options options{
      .arch = []() -> std::string { throw Failure("no board"); },
      .library = {{"a.stpm", R"(%( arch == "arm" %? @define bits %( 32 %) %))", Origin::Included},
                  {"b.stpm", "@define word %( free %)", Origin::Included},
                  {"c.stp", R"(%( arch == "arm" %? global g %))", Origin::Shipped}}};
  EXPECT_EQ(reprinted("probe @word {}", options), "probe free {}");
  EXPECT_THAT(reprinted("probe a { @bitz }", options), HasSubstr("did you mean '@bits'"));
  EXPECT_EQ(decided(R"(1 == 1 || arch == "arm")", options), "probe yes {}");
  EXPECT_THAT(decided(R"(CONFIG_SMP == "y")", options), HasSubstr("'CONFIG_SMP' is not known"));
  EXPECT_THROW(reprinted("probe a { @bits }", options), Failure);
}

TEST(Preprocessor, LetsOnlyTheLibraryMarkAGlobalUnlocked) {
  const Options options{.library = {{"l.stp", "global g[4] @unlocked", Origin::Shipped}}};
  EXPECT_EQ(reprinted("probe a {}", options), "probe a {}");
  EXPECT_THAT(reprinted("global g[4] @unlocked probe a {}"), HasSubstr("unknown macro"));
}

TEST(Preprocessor, NeedsAKernelReleaseOnlyForTheUsersConditions) {
  const std::string test = R"(%( kernel_v >= "4.10" %? global recent %))";
  const Options options{.kernel_release = [] { return ""; },
                        .library = {{"l.stp", test, Origin::Shipped}}};
  Sources sources;
  Warnings warnings;
  const Parsed parsed = parse({"t.stp", "probe a {}"}, options, sources, warnings);
  EXPECT_EQ(parsed.library.at(0).globals.size(), 1);
  EXPECT_THAT(reprinted(test, options), HasSubstr("'kernel_v' is not known"));
}

TEST(Preprocessor, SharesOnlyTheMacrosOfMacroFiles) {
  Options options = armv7();
  options.library = {
      {"a.stpm", "@define outer %( @inner %) @define both %( first %)", Origin::Included},
      {"b.stpm", "@define inner %( shared %) @define both %( second %)", Origin::Shipped},
      {"c.stpm", R"(%( arch == "arm64" %? @define wide %( 1 %) %))", Origin::Shipped},
      {"d.stp", "@define hidden %( 1 %)", Origin::Shipped}};
  EXPECT_EQ(reprinted("@define inner %( own %) probe @outer, @inner, @both {}", options),
            "probe shared, own, first {}");
  EXPECT_THAT(reprinted("probe @hidden {}", options), HasSubstr("unknown macro"));
  EXPECT_THAT(reprinted("probe @wide {}", options), HasSubstr("only for another board"));
}

TEST(Preprocessor, SkipsAnIncludedFileThatItCannotRead) {
  const std::string script = "probe begin { @m }";
  Options options{.library = {{"c.stp", "function c() %{ %}", Origin::Included},
                              {"bad.stpm", "@define m %( 1 %) global g", Origin::Included},
                              {"good.stpm", "@define m %( 2 %)", Origin::Included},
                              {"t.stp", script, Origin::Included},
                              {"good.stp", "function f() {}", Origin::Included}}};
  Sources sources;
  Warnings warnings;
  const Parsed parsed = parse({"t.stp", script}, options, sources, warnings);
  ASSERT_EQ(parsed.library.size(), 1);
  EXPECT_EQ(parsed.library[0].source->name, "good.stp");
  ASSERT_EQ(warnings.size(), 2);
  EXPECT_THAT(warnings[0].render("warning"), HasSubstr("a .stpm file holds only macros"));
  EXPECT_EQ(warnings[1].message, "skipping the library file 'c.stp': embedded C is not supported");

  options.library[0].origin = Origin::Shipped;
  EXPECT_THROW(parse({"t.stp", script}, options, sources, warnings), ScriptError);
}

}  // namespace
}  // namespace boardtap::lang::parsing
