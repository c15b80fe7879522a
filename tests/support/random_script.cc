#include "support/random_script.h"

#include <initializer_list>
#include <random>
#include <vector>

namespace boardtap::test {
namespace {

constexpr int kHandlers = 6;

constexpr const char* kCommon = R"(
global edge, word, base = 1000003, title = "title"
global total = 0, latest = 0, latest_text = ""
global totals, spread, spreads, latests, mine, own, my_text, shared = 0
function choose(x, y) { if (x & 1) return y; z = x + y; return z ^ 5 }
function label(x, y) { if (x < 0) return y; return "plain" }
function depth(n) { return n <= 0 ? 0 : 1 + depth(n - 1) }
probe begin(-1) {
  edge[0] = 0; edge[1] = 1; edge[2] = -1; edge[3] = 0x7fffffff; edge[4] = 0x80000000
  edge[5] = 0xffffffff; edge[6] = 0x100000000; edge[7] = 0x7fffffffffffffff
  edge[8] = 1 << 63; edge[9] = -0x80000000; edge[10] = 0x123456789abcdef; edge[11] = -987654321987
  edge[12] = 63; edge[13] = 32; edge[14] = 65537
  word[0] = ""; word[1] = "a"; word[2] = "alpha"; word[3] = "alphabet"; word[4] = "title"
  for (i = 0; i < 40; i++) word[5] .= "long word "
  totals["none", 0] = 7; spreads[0] <<< 1; latests["none"] = "none"
  mine[0, 0] = 0; delete mine; my_text[0] = ""; delete my_text; spread <<< 0
}
probe end {
  println(total, " ", latest, " ", latest_text, " ", shared, " ", base, " ", title)
  println(@count(spread), " ", @sum(spread), " ", @min(spread), " ", @max(spread))
  print(@hist_log(spread))
  foreach ([s, n] in totals) println(s, " ", n, " ", totals[s, n])
  foreach (s in latests) println(s, " ", latests[s])
  foreach ([t, n] in mine) println(n, " ", mine[t, n])
  foreach (n in spreads) print(@hist_linear(spreads[n], -20, 70, 7))
}
)";

constexpr const char* kReadsOnBoard = R"(
function peek(k) { return user_uint8_error(ulong_arg(2) + k) }
function peek_short(k) { return user_int16_error(ulong_arg(2) + k) }
function text(k, n) { return user_string_n(ulong_arg(2) + k, n) }
)";

constexpr const char* kReadsWorkedOut = R"(
function peek(k) { if (k > 4095) error("fault"); return k % 23 == 22 ? 0 : 33 + k * 37 % 222 }
function peek_short(k) { return (peek(k) | peek(k + 1) << 8) << 48 >> 48 }
function text(k, n) {
  for (j = 0; j < n && peek(k + j) != 0; j++) s .= sprintf("%c", peek(k + j))
  return s
}
)";

// The operands of + are evaluated in no fixed order, and a seed must mean one script. The elements
// of a braced list are evaluated from left to right.
std::string join(std::initializer_list<std::string> parts) {
  std::string text;
  for (const std::string& part : parts) text += part;
  return text;
}

class Generator {
 public:
  Generator(uint32_t seed, Handlers handlers)
      : random_(seed),
        needs_vm_(handlers != Handlers::ForKernel),
        is_captured_(handlers == Handlers::ForCapture) {}

  std::string function(int index) {
    std::string text =
        "function handler" + std::to_string(index) +
        "(i) {\n  a = edge[i]; b = i * 977 - 3000; c = 0; s = word[i % 7]; t = \"\"\n";
    for (int i = 0; i < 5; i++) text += "  " + statement(2, false) + ";\n";
    return text + "  println(a, \" \", b, \" \", c, \" \", s, \" \", t)\n}\n";
  }

 private:
  uint32_t below(uint32_t limit) { return random_() % limit; }
  std::string small(uint32_t limit) { return std::to_string(below(limit)); }
  std::string one_of(std::initializer_list<const char*> choices) {
    return choices.begin()[below(choices.size())];
  }

  // Known to the kernel whatever the VM does, and now and then past the end of the page.
  std::string offset(bool of_text = false) {
    // Byte 22 is 0, and so is 4093.
    if (is_captured_ && of_text) return one_of({"5", "22", "4081", "4090", "4096"});
    if (is_captured_) return one_of({"0", "22", "23", "4093", "4095", "4096"});
    if (in_loop_ && below(2) == 0) return "(k * 3 + i)";
    return below(5) == 0 ? "(4086 + i)" : "(i * " + small(300) + ")";
  }

  std::string simple_number() {
    switch (below(8)) {
      case 0:
        return one_of({"0", "1", "-1", "7", "64", "1000", "1000000000", "65537", "0xffffffff",
                       "0x80000000", "0x7fffffffffffffff", "-4294967297", "-1000"});
      case 1:
        return "edge[(i + " + small(16) + ") % 16]";
      case 2:
        return join({one_of({"peek(", "peek_short("}), offset(), ")"});
      case 3:
        return one_of({"mine[tid(), i & 1]", "([tid(), i % 3] in mine)", "base", "(i in word)",
                       "own[tid()]", "(tid() in own)"});
      default:
        return one_of({"a", "b", "c", "i"});
    }
  }

  std::string number(int depth) {
    if (depth == 0) return simple_number();
    const int d = depth - 1;
    switch (below(needs_vm_ ? 14 : 11)) {
      case 0:
        return join({"(", one_of({"- ", "!", "~"}), number(d), ")"});
      case 1:
        return join({"(", number(d), " ? ", number(d), " : ", number(d), ")"});
      case 2:
        return join({"(", text(d), one_of({" == ", " != "}), text(d), ")"});
      case 3:
        return join({"strlen(", text(d), ")"});
      case 4:
        return join({"choose(", number(d), ", ", number(d), ")"});
      case 5:
        return join({"(", number(d),
                     one_of({" < ", " <= ", " > ", " >= ", " == ", " != ", " && ", " || "}),
                     number(d), ")"});
      case 6:
        return join({"(", number(d), one_of({" / ", " % "}), number(d), ")"});
      case 11:
        return join({"(", text(d), one_of({" =~ \"^a\"", " < \"b\"", " !~ \"e\""}), ")"});
      case 12:
        return one_of({"shared", "(shared++ & 1)"});
      case 13:
        return "depth(i & 3)";
      default:
        return join({"(", number(d),
                     one_of({" + ", " - ", " * ", " & ", " | ", " ^ ", " << ", " >> ", " >>> "}),
                     number(d), ")"});
    }
  }

  std::string text(int depth) {
    const int d = depth - 1;
    switch (below(depth == 0 ? 6 : needs_vm_ ? 10 : 9)) {
      case 0:
        return one_of({"\"\"", "\"a\"", "\"alp\"", "\"alpha\"", "\"alphabet\"", "\"title\""});
      case 1:
        return "word[(i + " + small(7) + ") % 7]";
      case 2:
        return join(
            {"text(", offset(true), ", ", one_of({"3", "10", "100", "i - 2", "10 - i"}), ")"});
      case 3:
        return one_of({"title", "my_text[tid()]"});
      case 6:
        return join({"(", text(d), " . ", text(d), ")"});
      case 7:
        return join({"(", number(d), " ? ", text(d), " : ", text(d), ")"});
      case 8:
        return join({"label(", number(d), ", ", text(d), ")"});
      case 9:
        return join({"sprintf(\"%x%.3s\", ", number(d), ", ", text(d), ")"});
      default:
        return one_of({"s", "t"});
    }
  }

  std::string block(int depth, bool in_try) {
    return join({"{ ", statement(depth, in_try), "; ", statement(depth, in_try), "; }"});
  }

  std::string loop(int depth, bool in_try) {
    if (in_loop_) return join({"if (", number(1), ") ", one_of({"break", "continue"})});
    in_loop_ = true;
    const std::string body = block(depth, in_try);
    in_loop_ = false;
    return "for (k = 0; k < i % 5; k++) " + body;
  }

  std::string accumulate(bool in_try) {
    // To catch the overflow of an array, a handler must be split.
    switch (below(in_try && !needs_vm_ ? 4 : 7)) {
      case 0:
        return join({"total ", one_of({"+= ", "-= "}), number(1)});
      case 1:
        return "spread <<< " + number(1);
      case 2:
        return "latest = " + number(1);
      case 3:
        return "latest_text = " + text(1);
      case 4:
        return join({"totals[", text(0), ", ", number(1), " & 3] += ", number(1)});
      case 5:
        return join({"spreads[i & 1] <<< ", number(1), one_of({"", " % 90"})});
      default:
        return join({"latests[", text(0), "] = ", text(1)});
    }
  }

  std::string statement(int depth, bool in_try) {
    const int d = depth - 1;
    switch (below(depth == 0 ? 9 : needs_vm_ ? 16 : 14)) {
      case 0:
      case 1:
        return join({one_of({"a", "b", "c"}), one_of({" = ", " += ", " ^= "}), number(2)});
      case 2:
        return join({one_of({"s", "t"}), one_of({" = ", " .= "}), text(1)});
      case 3:
      case 4:
        return join({"printf(\"%d <%s> %x\\n\", ", number(2), ", ", text(1), ", ", number(1), ")"});
      case 5:
      case 6:
        return accumulate(in_try);
      case 7:
        return join(
            {one_of({"mine[tid(), i % 3] ", "own[tid()] "}), one_of({"= ", "+= "}), number(1)});
      case 8:
        return below(2) == 0 ? "my_text[tid()] = " + text(1)
                             : one_of({"delete mine[tid(), i & 1]", "delete own[tid()]"});
      case 9:
        return join({"if (", number(1), " & 1) ", one_of({"return", "error(\"stop\")"})});
      case 10:
      case 11:
        return join({"try ", block(d, true), " catch ", block(d, in_try)});
      case 14:
      case 15:
        return loop(d, in_try);
      default:
        return join({"if (", number(2), ") ", block(d, in_try), " else ", block(d, in_try)});
    }
  }

  std::mt19937 random_;
  bool needs_vm_;
  bool is_captured_;
  bool in_loop_ = false;
};

}  // namespace

RandomScript random_script(uint32_t seed, Handlers handlers) {
  Generator generator(seed, handlers);
  std::string common = kCommon;
  std::string probes;
  std::string calls;
  for (int i = 0; i < kHandlers; i++) {
    const std::string call = "handler" + std::to_string(i);
    common += generator.function(i);
    probes += "probe kernel.function(\"vfs_write\") { if (pid() == target()) " + call +
              "(ulong_arg(3)) }\n";
    calls += "  try { " + call + "(i) } catch {}\n";
  }
  return {common + kReadsOnBoard + probes,
          common + kReadsWorkedOut + "probe begin { for (i = 1; i <= " +
              std::to_string(RandomScript::kHits) + "; i++) {\n" + calls + "} exit() }\n"};
}

}  // namespace boardtap::test
