#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "lang/front_end.h"

namespace boardtap::lang {
namespace {

using testing::HasSubstr;
using testing::Not;

// A kernel whose only function is "f".
class FakeResolver : public PointResolver {
 public:
  Resolution resolve(const ProbePoint& point) override {
    const std::vector<std::string> known = shapes();
    if (std::ranges::count(known, shape_of(point)) == 0) return {};
    if (point.components[0].name == "kernel" && *point.components[1].text() != "f") {
      return {.message = "no such kernel function"};
    }
    return {.sites = {0}};
  }
  std::vector<std::string> shapes() const override {
    return {"begin",
            "begin(number)",
            "end",
            "timer.ms(number)",
            "timer.us(number)",
            "kernel.function(string)",
            "kernel.function(string).return"};
  }
};

Options with_library() {
  return {
      .library = {{"included.stp",
                   "private hidden = 2  global shared\n"
                   "private function helper() { return hidden }\n"
                   "function included() { return helper() + shared }\n"
                   "probe begin(-1) { shared = 1 }\n"
                   "probe lib.twice = end {}",
                   Origin::Included},
                  {"shipped.stp",
                   "function strlen:long(s:string) { size = __strlen(s); return size }\n"
                   "function twice:long(s:string) { return 2 * strlen(s) }\n"
                   "function exit() { __exit() }\n"
                   "function checked:long(n) { if (n) __error(\"no\"); return n }\n"
                   "probe lib.read = kernel.function(\"f\") { name = \"r\"; ino = $file->ino }\n"
                   "probe lib.twice = begin {}",
                   Origin::Shipped}}};
}

struct Outcome {
  std::string program;  // On one line.
  std::string error;
  std::string warnings;
};

Outcome run(const std::string& script, const Options& options = with_library()) {
  FakeResolver resolver;
  Warnings warnings;
  Outcome outcome;
  try {
    for (const char c : print_program(analyze({"<input>", script}, options, resolver, warnings))) {
      const bool is_space = c == ' ' || c == '\n';
      if (!is_space || !outcome.program.ends_with(' ')) outcome.program += is_space ? ' ' : c;
    }
  } catch (const ScriptError& error) {
    outcome.error = error.render();
  }
  for (const Diagnostic& warning : warnings) outcome.warnings += warning.render("warning");
  return outcome;
}

struct Case {
  std::string script;
  std::string expected;
  std::string absent = "\x01";
};

void expect_all(std::string Outcome::*part, const std::vector<Case>& cases) {
  for (const Case& each : cases) {
    const Outcome outcome = run(each.script);
    SCOPED_TRACE(each.script.substr(0, 200) + "\n" + outcome.error);
    EXPECT_THAT(outcome.*part, HasSubstr(each.expected));
    EXPECT_THAT(outcome.*part, Not(HasSubstr(each.absent)));
  }
}

std::string repeated(int count, std::string (*piece)(const std::string&, const std::string&)) {
  std::string text;
  for (int i = 0; i < count; ++i) text += piece(std::to_string(i), std::to_string(i + 1));
  return text;
}

TEST(Analyze, ExpandsProbePoints) {
  expect_all(
      &Outcome::program,
      {
          {R"(probe a = begin { printf("1") }, { printf("5") } probe b = a { printf("2") },
              { printf("4") } probe b { printf("3") })",
           R"("1"); } { printf("2"); } { printf("3"); } { printf("4"); } { printf("5")"},
          {"probe a = begin {} probe a = end {} probe a {}", "begin /* <- a */ {} end /* <- a */"},
          {"probe lib.read.return {}", R"(kernel.function("f").return /* <- lib.read.return */)"},
          {"probe a = begin {} probe a.b = end {} probe a.b {}", "end", "begin"},
          {"probe a(1) = begin {} probe a(2) = end {} probe a(2) {}", "end /* <- a(2)", "begin"},
          {"probe a.b = begin {} probe a.c.d = end {} probe a.* {}", "<- a.b", "a.c.d"},
          {"probe a.b = begin {} probe a.c.d = end {} probe a** {}", "a.b */ {} end /* <- a.c.d"},
          {R"(probe a.b = kernel.function("f") {} probe a.b.return = end {} probe a.*.return {})",
           "end", "kernel"},
          {"probe timer.*(5) {}", "timer.ms(5) {} timer.us(5) {}"},
          {"probe begi* {}", "begin {}", "("},
          {"probe nothing ?, begin !, end {}", "begin", "end"},
          {"probe a = nothing, end {} probe a ? {}", "end /* <- a"},
          {"probe lib.twice {}", "end", "begin /*"},
          {"global g = 1, h = 2 probe a = begin if (h) {} probe a if (g) {}",
           "if (g) {} else next; if (h) {} else next;"},
          {"probe a = begin { v = 0 }, { print(@probewrite(v), @probewrite(w)) } probe a { w = 1 }",
           R"("%d%d", 0, 1)"},
      });
}

TEST(Analyze, RefusesBadProbePoints) {
  expect_all(&Outcome::error,
             {
                 {"probe begn {}", "did you mean 'begin'"},
                 {"probe lib.raed {}", "did you mean 'lib.read'"},
                 {"probe lib.read.retrun {}", "no probe point 'lib.read.retrun'"},
                 {"probe x.* {}", "no probe point matches 'x.*'"},
                 {R"(probe a = kernel.function("g") {} probe a {})", "no such kernel function"},
                 {R"(probe kernel.function("g") ?, other {})", "no probe point 'other'"},
                 {"probe a = nothing ? {} probe a {}", "none of the points of the alias 'a'"},
                 {"probe a = b {} probe b = a {} probe a {}", "the alias 'a' is defined by itself"},
                 {"global g", "the script has no probes"},
                 {"probe nothing ? {}", "none of the script's probe points exists"},
                 {"probe begin if (x) {}", "'x' is not a global"},
                 {"global g probe begin if (g++) {}", "may change nothing"},
                 {repeated(40, [](auto& i,
                                  auto& j) { return "probe a" + i + "=a" + j + ",a" + j + "{}"; }) +
                      "probe a0 ? {}",
                  "too many probe points"},
                 {repeated(99, [](auto& i, auto& j) { return "probe a" + i + "=a" + j + "{}"; }) +
                      "probe a0 {}",
                  "aliases nest over 64 deep"},
             });
}

TEST(Analyze, ResolvesNames) {
  expect_all(
      &Outcome::program,
      {
          {"probe end { print(included()) }", "begin(-1) { shared = 1; }"},
          {"probe end { exit() }", "exit()", "begin"},
          {R"(global hidden = "s" probe end { print(hidden, included()) })",
           R"(hidden:string = "s" shared:long hidden:long = 2)"},
          {R"(global size = "s" function strlen(s) { return "mine" }
              probe end { print(size, twice("a")) })",
           "# locals size:long", "mine"},
          {R"(function strlen(s) { return 7 } probe end { print(strlen("a")) })", "7", "__strlen"},
          {R"(function strlen(s) { next } probe end { print(strlen("a")) })", "__strlen",
           "no overload"},
          {"function f() { next } probe end { f() }", "no overload left"},
          {"function f():2 { print(2) } function f():1 { print(1) } probe end { f() }", "1", "2"},
          {R"(global x = "s" function f(x) { return x + 1 } probe end { print(x, f(1)) })",
           "f:long(x:long)"},
          {"global a, k probe end { a[1] = 1; foreach (k in a) print(k) }", "{ k = k; printf"},
          {"probe end { p = $x; print(p[1]) }", "(p)[1]"},
          {"probe end { print(argc, argv[1]) }", "argc:long argv[32]:string [long]"},
          {"probe end { x = 1; print(@defined(x), @choose_defined(x, 5)) }", R"("%d%d", 0, 5)"},
          {R"(probe end { printdln("%s", 1, "a"); print_char(65); print(sprintln()) })",
           R"(("%d%%s%s\n", 1, "a"); printf("%c", 65); printf("%s", sprintf("\n")))"},
      });
}

TEST(Analyze, RefusesBadNames) {
  expect_all(&Outcome::error,
             {
                 {"probe end { pirntf(1) }", "did you mean 'printf'"},
                 {"probe end { helper() }", "no function 'helper'"},
                 {"probe end { __exit() }", "no function '__exit'"},
                 {"probe end { strlen(1, 2) }", "'strlen' takes 1 argument, but is given 2"},
                 {"global count probe end { cuont[1]++ }", "did you mean 'count'"},
                 {"probe end { s <<< 1 }", "no global statistic 's'"},
                 {"global g, g probe end {}", "declared twice"},
                 {"global a probe end { a[*] = 1 }", "a * can stand for a key only"},
                 {"global a probe end { print(@sum(a[*])) }", "a * can stand for a key only"},
                 {"probe end { x = 1; print(@entry(x)) }", "cannot use the local 'x'"},
                 {"probe end { $x = 1 }", "guru mode"},
                 {"function f() { print(@probewrite(x)) } probe end { f() }", "only in a probe"},
                 {R"(probe end { printf("%d %d", 1) })", "takes 2 values, but is given 1"},
                 {R"(probe end { printf("%y", 1) })", "unknown conversion '%y'"},
                 {R"(probe end { f = "%d"; printf(f, 1) })", "needs a string literal"},
                 {"probe end { print() }", "needs a value"},
                 {"global s probe end { print(1, @hist_log(s)) }", "histogram"},
                 {"global s probe end { print(@hist_linear(s, 0, 9, 0)) }", "at least 1"},
                 {"global s probe end { print(@hist_linear(s, 9, 0, 1)) }", "below its start"},
                 {"global s probe end { print(@hist_linear(s, 0, 1024, 1)) }", "1024 buckets"},
                 {R"(probe end { print("a" =~ "(") })", "regular expression"},
                 {"global a probe end { foreach (k in a) delete a[k] }", "'a' is changed inside"},
                 {"global a function g() { a[1]++ } function f() { g() }"
                  "probe end { foreach (k in a) f() }",
                  "this call changes 'a'"},
             });
}

TEST(Analyze, InfersTypes) {
  expect_all(
      &Outcome::program,
      {
          {R"(global a function f(x) { return g(x) } function g(y) { return a[y, 1] }
              probe end { print(f("k") . "") })",
           "a[2048]:string [string, long] # functions f:string(x:string)"},
          {"global a%[3] probe end { a[$x] <<< 1; print(@avg(a[1])) }", "a%[3]:stats [long]"},
          {R"(function f(x) { if (x) return; return "s" } probe end { print(f(1)) })",
           R"(return "";)"},
          {R"(probe end { print(@choose_defined($$parms, ""), @entry($x)) })", R"("%s%d")"},
          {"probe end { $x || print(1) }", "$x ? 0 : printf"},
          {"probe end { $x && exit() }", "exit:long()"},
      });
  expect_all(
      &Outcome::error,
      {
          {R"(probe end { print(1 + "a") })", "expected a number, but this is a string"},
          {R"(probe end { printf("%s", $x) })", "expected a string, but '$x' is a number"},
          {"probe end { print(strlen(1)) }", "shipped.stp:1"},
          {R"(global a probe end { a[1] = 1; a["k"] = 1 })", "this requires a number"},
          {"global a probe end { a[1] = 1; a[1, 2] = 1 }", "but here with 1 key"},
          {"global a[5] probe end { a = 1 }", "declared as an array"},
          {"global a = 1 probe end { a[1] = 1 }", "declared with one value"},
          {"global s probe end { s <<< 1; print(s) }", "but here as a statistic"},
          {"global s probe end { s[1] <<< 1; foreach (v = k in s) print(v) }", "as a plain value"},
          {"global a probe end { a[1] = 1; foreach (k in a @sum-) print(k) }", "as a statistic"},
          {"probe end { print(exit()) }", "the function returns nothing"},
          {"probe end { print(1 + print(2)) }", "this gives no value"},
          {"probe end { print(x) }", "cannot tell whether 'x' is a number or a string"},
          {"function f:long() { next } function f:string() {} probe end { f() }",
           "different types"},
      });
}

TEST(Analyze, ShowsBothPlacesOfAConflict) {
  EXPECT_EQ(run("probe end {\nx = \"a\"\nprint(x + 1) }").error,
            "error: expected a number, but 'x' is a string\n"
            "  <input>:3:7\n"
            "  3 | print(x + 1) }\n"
            "    |       ^\n"
            "note: this makes it a string\n"
            "  <input>:2:5\n"
            "  2 | x = \"a\"\n"
            "    |     ^~~\n");
}

TEST(Analyze, ElidesOnlyWhatNothingNeeds) {
  expect_all(&Outcome::program,
             {
                 {"probe lib.read { print(name) }", R"(name = "r")", "$file"},
                 {"probe lib.read { print(ino) }", "$file->ino", "name"},
                 {"probe end { a = $x; b = a; b++; if ($y) c = b; exit() }", "end { exit(); }"},
                 {"probe end { a = checked($x) }", "end {}", "checked"},
                 {"global g function f() { return g++ } probe end { a = f() }", "end { f(); }"},
                 {"probe end { print(a = 5) }", R"(printf("%d", 5))"},
                 {R"(probe end { a = "s" =~ "s" })", "=~"},
                 {"probe end { try { a = $x } catch { exit() } }", "try { $x; }"},
                 {"probe end { try { a = $x } catch { a = 0 } }", "end {}"},
                 {"global unused = 1, g function f() { g++ } probe end {}", "end {}", "globals"},
                 {"probe end { a = $x; if (a) next }", "a = $x"},
             });
}

TEST(Analyze, WarnsOfTheScriptAlone) {
  expect_all(
      &Outcome::warnings,
      {
          {"probe end { total = 1; print(total + totl) }", "did you mean 'total'"},
          {"global g probe end { print(g + 1) }", "the global 'g' is never assigned"},
          {"probe end { x = 1 }", "the value of 'x' is never used"},
          {"probe end { 1 + 2 }", "this has no effect"},
          {"global name probe lib.read { print(name) }", "overwrites the global 'name'"},
          {"probe end {" + repeated(99, [](auto& i, auto&) { return " x" + i + "=1"; }) + "}",
           "there are more warnings", "'x60'"},
      });
  for (const char* clean :
       {"probe lib.read {}", "probe a = begin { x = 1 } probe a {} probe a { print(x) }",
        "function f(x) { next } function f(y) { exit() } probe end { f(1) }"}) {
    const Outcome outcome = run(clean);
    EXPECT_EQ(outcome.warnings + outcome.error, "") << clean;
  }
}

TEST(Analyze, PrintsUnreadGlobals) {
  expect_all(&Outcome::program,
             {
                 {R"(global a, b probe begin { b = "s"; a++ })",
                  R"(end printf("a=%d\n", a); end printf("b=\"%#s\"\n", b);)"},
                 {R"(global a probe begin { a[1, "k"] += 1 })",
                  R"(in a-) printf("a[%d,\"%#s\"]=%d\n", key1, key2, value))"},
                 {"global s probe begin { s <<< 1 }", R"(else printf("s @count=0x0\n"))"},
                 {"global s probe begin { s[1] <<< 1 }",
                  "s[%d] @count=%d @min=%d @max=%d @sum=%d @avg=%d"},
                 {"global a probe begin { a = 1; x = a }", "a=%d"},
                 {"global a probe begin { print(a++) }", "a++", "a=%d"},
                 {"global a probe begin { a = 1; delete a }", "delete a", "a=%d"},
                 {"probe end { shared = 2 }", "shared = 2", "shared=%d"},
             });
}

TEST(Analyze, SetsGlobalsFromTheCommandLine) {
  const auto with = [](const std::string& name, const std::string& value) {
    const Outcome outcome = run(R"(global n, s, a, unused probe end { print(n + a[1], s . "") })",
                                {.globals = {{name, value}}});
    return outcome.program + outcome.error;
  };
  EXPECT_THAT(with("n", "-0x10"), HasSubstr("n:long = -16"));
  EXPECT_THAT(with("s", "12"), HasSubstr(R"(s:string = "12")"));
  EXPECT_THAT(with("s", R"("a b")"), HasSubstr(R"(s:string = "a b")"));
  EXPECT_THAT(with("unused", "1"), HasSubstr("# probes"));
  for (const char* bad : {"", "1x", "08", "99999999999999999999"}) {
    EXPECT_THAT(with("n", bad), HasSubstr("but it is a number"));
  }
  EXPECT_THAT(with("a", "1"), HasSubstr("which is an array"));
  EXPECT_THAT(with("unsued", "1"), HasSubstr("did you mean 'unused'"));
}

TEST(Analyze, FollowsLongChains) {
  const std::string calls = repeated(
      5000, [](auto& i, auto& j) { return "function f" + i + "(x) { return f" + j + "(x) }"; });
  const std::string copies = repeated(5000, [](auto& i, auto& j) { return " x" + j + " = x" + i; });
  expect_all(&Outcome::program,
             {{calls + R"(function f5000(x) { return x } probe end { print(f0("s")) })",
               "f0:string(x:string)"},
              {"probe end { x0 = $x" + copies + " }", "end {}"}});
}

TEST(ListPoints, GivesEachAliasOnceWithItsVariables) {
  Options options = with_library();
  options.library.push_back(
      {"more.stp", "probe lib.both = begin, end { n = 1 } probe lib.gone = nothing {}"});
  FakeResolver resolver;
  std::string text;
  for (const ListedPoint& point : list_points("lib.*, begin", options, resolver)) {
    text += point.alias + "/" + std::to_string(point.sites.size());
    for (const Local& each : point.variables) {
      text += " " + each.name + (each.type == Type::String ? ":s" : ":l");
    }
    text += ";";
  }
  EXPECT_EQ(text, "lib.both/2 n:l;lib.read/1 name:s ino:l;lib.twice/1;/1;");
  EXPECT_THROW(list_points("nothing.*", options, resolver), ScriptError);
  EXPECT_TRUE(list_points("nothing ?", options, resolver).empty());
}

}  // namespace
}  // namespace boardtap::lang
