#include "lang/parser/condition.h"

#include <fnmatch.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string>

#include "base/near_names.h"
#include "lang/diagnostic.h"
#include "lang/spelling.h"

namespace boardtap::lang::parser {
namespace {

constexpr std::string_view kFacts[] = {"arch",        "guru_mode", "kernel_v",
                                       "kernel_vr",   "runtime",   "systemtap_privilege",
                                       "systemtap_v", "bpf_loops"};
constexpr const char* kLanguageVersion = "4.8";
// With only -a there is no kernel and nothing runs, and our own library must not stop -p2.
constexpr const char* kAssumedRelease = "6.1.0";

struct Operand {
  Token token;
  int64_t number = 0;

  bool is_number() const { return token.kind == TokenKind::Number; }
  bool is_option() const { return token.is_word() && token.text.starts_with("CONFIG_"); }
  bool is_version() const { return token.is_word() && token.text.find("_v") != std::string::npos; }
};

struct Comparison {
  Operand left;
  Operator op = Operator::None;
  Operand right;

  bool is_equality() const { return op == Operator::Equal || op == Operator::NotEqual; }

  bool holds_for(int64_t a, int64_t b) const { return boardtap::evaluate(op, a, b) != 0; }
};

class Evaluator {
 public:
  Evaluator(std::span<const Token> tokens, const Options& options)
      : tokens_(tokens), options_(options) {}

  bool evaluate() {
    bool any = false;
    bool all = true;
    while (true) {
      const Comparison next = comparison();
      all = all && !any && holds(next);
      const Token& joint = take();
      if (joint.is("&&")) continue;
      any = any || all;
      all = true;
      if (joint.is("%?")) return any;
      if (!joint.is("||")) unexpected(joint, "'&&', '||' or '%?'");
    }
  }

 private:
  // Every use fails on the closing %? or stops there.
  const Token& take() { return tokens_[at_++]; }

  Operand operand() {
    const bool negative = tokens_[at_].is("-");
    if (negative) take();
    const Token& token = take();
    if (token.kind == TokenKind::Number) {
      return {token, negative ? negated(number_value(token)) : number_value(token)};
    }
    if (negative) unexpected(token, "a number");
    return {token};
  }

  Comparison comparison() {
    Comparison result{operand()};
    const Operand& left = result.left;
    const bool is_fact = left.token.is_word() && std::ranges::count(kFacts, left.token.text) > 0;
    if (!is_fact && !left.is_option() && !left.is_number() && !left.token.is_string()) {
      std::vector<std::string> notes = did_you_mean(near_names(left.token.text, kFacts));
      notes.emplace_back(
          "a conditional tests arch, kernel_v, kernel_vr, CONFIG_NAME, systemtap_v, "
          "systemtap_privilege, guru_mode, runtime, a literal or an argument, with no parentheses");
      unexpected(left.token, "something that a conditional can test", std::move(notes));
    }
    const Token& sign = take();
    if (!sign.is_string()) result.op = binary_operator(sign.text);
    if (precedence(result.op) != Precedence::Comparison) unexpected(sign, "a comparison");
    if (is_fact && !left.is_version() && !result.is_equality()) unexpected(sign, "'==' or '!='");

    result.right = operand();
    const Operand& right = result.right;
    if (left.is_option()) {
      if (right.token.is_string() && !result.is_equality()) unexpected(sign, "'==' or '!='");
      if (!right.token.is_string() && !right.is_number() && !right.is_option()) {
        unexpected(right.token, "a string, a number or another CONFIG_ option");
      }
    } else if (left.is_number() || left.token.is("guru_mode")) {
      if (!right.is_number()) unexpected(right.token, "a number");
    } else if (!right.token.is_string()) {
      unexpected(right.token, "a string in double quotes");
    }
    return result;
  }

  bool holds(const Comparison& test) const {
    const Operand& left = test.left;
    const Operand& right = test.right;
    if (right.is_number()) return test.holds_for(number_of(left), right.number);
    const std::string value = text_of(left);
    const std::string wanted = text_of(right);
    if (left.token.is_string() || right.is_option())
      return test.holds_for(value.compare(wanted), 0);
    if (!test.is_equality()) return test.holds_for(strverscmp(value.c_str(), wanted.c_str()), 0);
    return test.holds_for(fnmatch(wanted.c_str(), value.c_str(), FNM_NOESCAPE), 0);
  }

  int64_t number_of(const Operand& operand) const {
    if (!operand.is_option()) return operand.number;  // guru_mode is 0.
    const std::string value = text_of(operand);
    char* end = nullptr;
    const auto number = static_cast<int64_t>(std::strtoull(value.c_str(), &end, 0));
    if (*end == '\0') return number;
    throw ScriptError(
        operand.token.location,
        std::string(operand.token.text) + " is " + in_quotes(value) + ", not a number",
        {"compare it with a string, such as \"y\""});
  }

  std::string text_of(const Operand& operand) const {
    const Token& token = operand.token;
    if (token.is_string()) return string_value(token);
    if (token.is("systemtap_v")) return kLanguageVersion;
    if (token.is("systemtap_privilege")) return "stapdev";
    if (token.is("runtime")) return "kernel";
    if (token.is("bpf_loops")) return !options_.has_loops || options_.has_loops() ? "y" : "";
    if (operand.is_option()) return option(token);
    const auto& ask = token.is("arch") ? options_.arch : options_.kernel_release;
    if (!ask) refuse_unknown(token);
    const std::string value = ask();
    if (value.empty() && token.location.is_shipped() && !token.is("arch")) return kAssumedRelease;
    if (value.empty()) refuse_unknown(token);
    return token.is("kernel_v") ? value.substr(0, value.find('-')) : value;
  }

  std::string option(const Token& token) const {
    if (!options_.kernel_config) refuse_unknown(token);
    try {
      return options_.kernel_config(std::string(token.text));
    } catch (const Failure& failure) {
      throw ScriptError(token.location, failure.what(), failure.notes());
    }
  }

  [[noreturn]] static void refuse_unknown(const Token& token) {
    throw ScriptError(token.location, "the value of " + in_quotes(token.text) + " is not known",
                      {"name a board with -t, or its kernel's build tree with -r"});
  }

  std::span<const Token> tokens_;
  size_t at_ = 0;
  const Options& options_;
};

}  // namespace

bool evaluate_condition(std::span<const Token> tokens, const Options& options) {
  return Evaluator(tokens, options).evaluate();
}

}  // namespace boardtap::lang::parser
