#include <random>

#include "lang/parse.h"
#include "lang/print_tree.h"
#include "lang/spelling.h"
#include "parsing.h"

namespace boardtap::lang::parsing {
namespace {

Expr parsed_expression(const std::string& text, Sources& sources) {
  Warnings warnings;
  const Parsed parsed = parse({"t.stp", in_function(text)}, {}, sources, warnings);
  return parsed.script.functions.at(0).body.body.at(0).exprs.at(0);
}

// Every field that the parser fills in, with no regard to precedence.
std::string dump(const Expr& expr) {
  std::string text = "(" + std::to_string(static_cast<int>(expr.kind)) + " ";
  text += std::string(spelling(expr.op)) + " " + std::to_string(expr.number) + " " + expr.text;
  text += " " + expr.module + " " + std::to_string(expr.index);
  for (const Expr& argument : expr.args) text += dump(argument);
  return text + ")";
}

std::string tree_of(const std::string& text) {
  Sources sources;
  return dump(parsed_expression(text, sources));
}

TEST(Grammar, GroupsOperatorsAsSystemTapDoes) {
  const Case cases[] = {
      {"a || b && c | d ^ e & f == g << h . i + j * k",
       "a || (b && (c | (d ^ (e & (f == (g << (h . (i + (j * k)))))))))"},
      {"a * b + c . d << e < f & g ^ h | i && j || k",
       "(((((((((a * b) + c) . d) << e) < f) & g) ^ h) | i) && j) || k"},
      {"a == b < c != d", "((a == b) < c) != d"},
      {"a - b - c / d % e", "(a - b) - ((c / d) % e)"},
      {"a >> b >>> c", "(a >> b) >>> c"},
      {"a & b in c", "a & ([b] in c)"},
      {"a == b in c & d", "([a == b] in c) & d"},
      {"!a in b", "[!a] in b"},
      {R"(a . b =~ "x" && c)", R"(((a . b) =~ "x") && c)"},
      {"a ? b = 1 : c ? d : e", "a ? (b = 1) : (c ? d : e)"},
      {"a = b += c || d ? e : f", "a = (b += ((c || d) ? e : f))"},
      {"a <<< b <<< c << 1", "a <<< (b <<< (c << 1))"},
      {"-a++ * ~b", "(-(a++)) * (~b)"},
      {"&$a->b[1] + 1", "(&((($a)->b)[1])) + 1"},
      {"a -1", "(a) - (1)"},
  };
  for (const Case& c : cases) EXPECT_EQ(tree_of(c.text), tree_of(c.expected)) << c.text;
}

std::string random_expression(std::mt19937& random, int depth) {
  static const std::vector<std::string> leaves = {
      "a", "1", "-2", "\"s\"", "$v", "$v$", "$$vars$", "a++", "--a", "@var(\"v\", \"m\")", "g()"};
  static const std::vector<std::string> forms = {"# + #",
                                                 "# - #",
                                                 "# * #",
                                                 "# % #",
                                                 "# . #",
                                                 "# << #",
                                                 "# < #",
                                                 "# == #",
                                                 "# & #",
                                                 "# | #",
                                                 "# && #",
                                                 "# || #",
                                                 "-#",
                                                 "+#",
                                                 "!#",
                                                 "~#",
                                                 "&#",
                                                 "a = #",
                                                 "a[#] .= #",
                                                 "a <<< #",
                                                 "# ? # : #",
                                                 "# in a",
                                                 "# !~ \"r\"",
                                                 "[#, *] in a",
                                                 "#->m",
                                                 "#->m$$",
                                                 "#[#]",
                                                 "g(#, #)",
                                                 "@entry(#)",
                                                 "@cast(#, \"t\")",
                                                 "@hist_log(a[#])[#]",
                                                 "@kderef(4, #)",
                                                 "@sum(a[#])"};
  if (depth == 0) return leaves[random() % leaves.size()];
  std::string text;
  for (const char c : forms[random() % forms.size()]) {
    text += c == '#' ? "(" + random_expression(random, depth - 1) + ")" : std::string(1, c);
  }
  return text;
}

TEST(Grammar, PrintedExpressionsParseToTheSameTree) {
  std::mt19937 random(1);
  for (int i = 0; i < 2000; ++i) {
    Sources sources;
    const Expr expr = parsed_expression(random_expression(random, 1 + i % 3), sources);
    const std::string printed = print_expression(expr);
    ASSERT_EQ(tree_of(printed), dump(expr)) << printed;
  }
}

TEST(Grammar, ReadsLiterals) {
  expect_code({
      {"10; 017; 0x1F; 0X1f; 0; 00", "10; 15; 31; 31; 0; 0;"},
      {"18446744073709551615; 9223372036854775808", "-1; -9223372036854775808;"},
      {"-9223372036854775808; - -4", "-9223372036854775808; 4;"},
      {R"("a" /* */ "b" "")", R"("ab";)"},
      {R"("\a\b\f\n\r\t\v\\\"\'\?\q")", R"("\007\010\014\n\015\t\013\\\"'?q";)"},
      {R"("\101\1011\x41\x4" "1\377")", R"("AA1A\0041\377";)"},
      {R"("a\0b" "c")", R"("a";)"},
      {"\"a\\\nb\\\r\nc\"", R"("abc";)"},
      {R"("# // /* %( $1 @x")", R"("# // /* %( $1 @x";)"},
  });
}

TEST(Grammar, ReadsTheProbedCodesData) {
  expect_code({
      {"$a->in->if; $a->b$$; $a[1] $; $a->$; $a$", "$a->in->if; $a->b$$; $a[1]$; $a$; $a$;"},
      {"$$parms; $$vars$$; a$b", "$$parms; $$vars$$; a$b;"},
      {"x[1]->y; (x)[1]; (x + 1)->y; g()[2]", "x[1]->y; (x)[1]; (x + 1)->y; g()[2];"},
      {R"(&@cast(p, "t" "u", "m")->n; @var("v@f.c")$)",
       R"(&@cast(p, "tu", "m")->n; @var("v@f.c")$;)"},
      {"@choose_defined($a, @defined($b)) @probewrite(v) @uregister(3) @uderef(8, p)",
       "@choose_defined($a, @defined($b)); @probewrite(v); @uregister(3); @uderef(8, p);"},
      {"@variance(s, 3) + @hist_linear(s[1], -10, 0x10, 2)[b]",
       "@variance(s) + @hist_linear(s[1], -10, 16, 2)[b];"},
  });
  EXPECT_NE(tree_of("x[1]"), tree_of("(x)[1]"));
}

TEST(Grammar, ReadsStatements) {
  expect_code({
      {";; a b;; { c } ;", "a; b; { c; }"},
      {"if (a) b; else if (c) ; else { d }", "if (a) b; else if (c) {} else { d; }"},
      {"if (a) if (b) c else d", "if (a) if (b) c; else d;"},
      {"if (a) if (b) c else ; else d", "if (a) { if (b) c; } else d;"},
      {"if (a) return else return 1 return", "if (a) return; else return 1; return;"},
      {"while (a) break for (;;) continue", "while (a) break; for (;;) continue;"},
      {"for (i = 0; i < 2; i++) next", "for (i = 0; i < 2; i++) next;"},
      {"foreach (k in a) x", "foreach ([k] in a) x;"},
      {"foreach ([j, k-] in a[1, *] limit n + 1) x", "foreach ([j, k-] in a[1, *] limit n + 1) x;"},
      {"foreach (v- = k in a) x", "foreach (v = [k] in a-) x;"},
      {"foreach (v = [k] in a @sum+) x", "foreach (v = [k] in a @sum+) x;"},
      {"foreach (b in @hist_log(s)) x", "foreach ([b] in @hist_log(s)) x;"},
      {"delete a delete a[*, 1]", "delete a; delete a[*, 1];"},
      {"try { a } catch { } try { } catch (e) { b }",
       "try { a; } catch {} try {} catch (e) { b; }"},
  });
}

TEST(Grammar, ReadsDeclarations) {
  expect_scripts({
      {R"(global a%[3], b%, c[2]; global d = -1, e = "x" "y")",
       R"(global a%[3] global b% global c[2] global d = -1 global e = "xy")"},
      {"private a, b private global c", "private global a private global b private global c"},
      {"private function f:string(a:long, b):2 {}", "private function f:string(a:long, b):2 {}"},
      {R"(probe a.function("x" "y").return?, b(-1)! if (on) {})",
       R"(probe a.function("xy").return ?, b(-1) ! if (on) {})"},
      {"probe a.*, sys**open, *_at*64.if, b* if (c) {}",
       "probe a.*, sys**open, *_at*64.if, b* if (c) {}"},
      {"probe {a, b(1)}.{c, d.{e, f}} {}",
       "probe a.c, a.d.e, a.d.f, b(1).c, b(1).d.e, b(1).d.f {}"},
      {"probe a.{b?, c} if (d) {}", "probe a.b ? if (d), a.c if (d) {}"},
      {"probe a, b.{c, d} = e { x }", "probe a, b.c, b.d = e { x; }"},
      {"probe a += b { x }", "probe a = b {}, { x; }"},
      {"probe a = b { x }, { y }", "probe a = b { x; }, { y; }"},
  });
}

TEST(Grammar, RanksTheScriptsFunctionsBeforeTheLibrarys) {
  Sources sources;
  Warnings warnings;
  const Options options{.library = {{"l.stp", "function f(x) {}", Origin::Shipped}}};
  const Parsed parsed = parse({"t.stp", "function f() {}"}, options, sources, warnings);
  EXPECT_EQ(parsed.script.functions.at(0).priority, 0);
  EXPECT_EQ(parsed.library.at(0).functions.at(0).priority, 1);
}

TEST(Grammar, ReadsAListOfPointsAlone) {
  Sources sources;
  const Parsed parsed = parse_points("a.{b,c}?", {}, sources);
  const syntax::Point& last = parsed.script.probes.at(0).points.at(1);
  EXPECT_EQ(to_string(last.point), "a.c");
  EXPECT_EQ(position(last.point.location), "<input>:1:1");
  EXPECT_EQ(last.need, syntax::Point::Need::Optional);
  EXPECT_THROW(parse_points("a {}", {}, sources), ScriptError);
}

TEST(Grammar, ShowsWhereAnErrorIs) {
  EXPECT_EQ(reprinted("probe begin {\n  f(\"é\", 12 34)\n}"),
            "error: expected ')', but found '34'\n"
            "  t.stp:2:13\n"
            "  2 |   f(\"é\", 12 34)\n"
            "    |             ^~\n"
            "note: it would close this bracket\n"
            "  t.stp:2:4\n"
            "  2 |   f(\"é\", 12 34)\n"
            "    |    ^\n");
}

TEST(Grammar, RefusesBadCode) {
  expect_code_refused({
      {"09", "starts with 0 is octal"},
      {"1L", "no suffix"},
      {"0x", "'0x' is not a number"},
      {"18446744073709551616", "does not fit in 64 bits"},
      {"x = 1.5", "cannot have a fraction"},
      {R"("\x")", "no hexadecimal digits"},
      {R"("\400")", "does not fit in a byte"},
      {R"("\x123456789a")", "does not fit in a byte"},
      {"g(a,)", "expected an expression, but found ')'"},
      {"x = limit", "a keyword cannot be a name"},
      {"long x", "local variables need no declaration"},
      {"x = *p", "to read through a pointer"},
      {"x = $", "a variable's name after the $"},
      {"a + b = 1", "to compare, write '=='"},
      {"x = 1 ++y", "end the one before with ';'"},
      {"a =~ b", "must be a literal"},
      {"g()$", "only the probed code's data"},
      {"delete 1", "'delete' needs a variable"},
      {"break", "'break' is outside a loop"},
      {"if (a) { b }; else c", "'else' has no 'if'"},
      {"global g", "declare globals outside"},
      {"for (k in a) x", "write 'foreach'"},
      {"foreach (j, k in a) x", "several keys go in brackets"},
      {"foreach (k+ in a-) x", "sort by only one thing"},
      {"foreach (k in a @sum) x", "expected '+' or '-'"},
      {"try { }", "expected 'catch'"},
      {"@count(1)", "expected a statistic"},
      {"@variance(s, 63)", "from 0 to 62"},
      {"@hist_linear(s, 0, n, 1)", "expected a number"},
      {"@kderef(3, p)", "1, 2, 4 or 8"},
      {"@probewrite(1)", "the name of a variable"},
      {"@perf(\"c\")", "@perf is not supported"},
  });
}

TEST(Grammar, RefusesBadDeclarations) {
  expect_scripts_refused({
      {"prob begin {}", "did you mean 'probe'?"},
      {"println(1)", "statements go inside a probe"},
      {"probe begin {} }", "has no '{' before it"},
      {"probe begin { x\nprobe end {}", "expected '}', but found the keyword 'probe'"},
      {"probe begin { x", "expected '}', but found the end of the input"},
      {"probe begin", "its statements go in braces"},
      {"probe begin { return }", "'next' leaves a probe's handler"},
      {"probe kernel.function(vfs_read) {}", "a string in double quotes"},
      {"probe {a?, b}.c {}", "only at the end"},
      {"probe {a?, b}! {}", "already has a '?' or a '!'"},
      {"probe a.* = b {}", "the name of an alias"},
      {"probe a += b {}, {}", "has only one block"},
      {"global a[0]", "size must be from 1"},
      {"global a[2] = 1", "cannot have an initial value"},
      {"global a = 1 + 1", "must be a literal"},
      {"global $a", "start with $"},
      {"function if() {}", "a keyword cannot be a name"},
      {"function f(a, a) {}", "already a parameter named 'a'"},
      {"function f:int() {}", "expected 'long' or 'string'"},
      {"function f():long {}", "type goes after the name"},
      {"function f():0 {}", "must be 1 or more"},
  });
}

TEST(Grammar, RefusesGuruMode) {
  expect_scripts_refused({
      {"%{ #include <it's.h> %}", "embedded C is not supported"},
      {"function f() %{ \" %}", "embedded C is not supported"},
      {"probe a { x = %{ 1 %} }", "embedded C is not supported"},
      {"probe a { @const(\"HZ\") }", "@const is not supported"},
      {"probe a { $count = 0 }", "needs guru mode"},
      {"probe a { p->n++ }", "needs guru mode"},
      {"probe a { $value += 1 }", "needs guru mode"},
  });
}

}  // namespace
}  // namespace boardtap::lang::parsing
