#include "lang/parser/preprocessor.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "base/near_names.h"
#include "lang/parser/condition.h"
#include "lang/parser/encoding.h"
#include "lang/parser/limits.h"

namespace boardtap::lang::parser {
namespace {

constexpr std::string_view kOperators[] = {
    "@avg",         "@cast",     "@choose_defined", "@const",     "@count", "@defined", "@entry",
    "@hist_linear", "@hist_log", "@kderef",         "@kregister", "@max",   "@min",     "@perf",
    "@probewrite",  "@sum",      "@uderef",         "@uregister", "@var",   "@variance"};

constexpr const char* kConditionalForm =
    "a conditional is written %( CONDITION %? TOKENS %: TOKENS %)";

bool is_operator(const Token& token) {
  return std::ranges::binary_search(kOperators, token.text) ||
         (token.text == "@unlocked" && token.location.source->origin == Origin::Shipped);
}

std::string count_of_arguments(size_t count) {
  return fmt::format("{} argument{}", count, count == 1 ? "" : "s");
}

[[noreturn]] void refuse_unclosed(const Location& opener) {
  throw ScriptError(opener, "this '%(' is never closed", {"end it with '%)'"});
}

void check_depth(const Token& call) {
  size_t depth = 0;
  bool recursive = false;
  for (const Expansion* at = call.location.expansion; at != nullptr; at = at->call.expansion) {
    recursive = recursive || at->name == call.text;
    ++depth;
  }
  if (depth < kMaxMacroDepth) return;
  throw ScriptError(call.location,
                    recursive ? fmt::format("macro {} expands to itself, more than {} levels deep",
                                            in_quotes(call.text), kMaxMacroDepth)
                              : fmt::format("macros are nested more than {} deep", kMaxMacroDepth),
                    {"use a function in place of the macro"});
}

}  // namespace

Preprocessor::Preprocessor(const Source& source, Environment& environment)
    : environment_(environment),
      lexer_(source, environment.options().arguments, environment.sources()) {
  check_is_text(source);
}

Token Preprocessor::next() {
  while (true) {
    const Token token = raw();
    check(token);
    if (token.kind == TokenKind::AtWord && expand(token)) continue;
    if (token.kind == TokenKind::Symbol && follow_conditional(token)) continue;
    if (token.kind == TokenKind::End && !open_.empty()) {
      const Conditional& last = open_.back();
      if (last.part != Conditional::Part::Condition) refuse_unclosed(last.opener);
      throw ScriptError(last.opener, "this '%(' has no '%?'",
                        {kConditionalForm, "for a remainder, put a space between '%' and '('"});
    }
    if (conditions_.empty()) return token;
    conditions_.back().push_back(token);
  }
}

Token Preprocessor::raw() {
  if (pending_.empty()) return lexer_.next();
  const Token token = pending_.back();
  pending_.pop_back();
  return token;
}

void Preprocessor::check(const Token& token) const {
  if (token.kind == TokenKind::Stray) refuse_stray(token);
  if (token.kind == TokenKind::EmbeddedC) {
    throw ScriptError(token.location, "embedded C is not supported",
                      {"boardtap builds no kernel module and has no guru mode: write this in the "
                       "script language, which reads kernel data with $variables, @var and @cast"});
  }
  if (token.kind == TokenKind::MissingArgument) {
    const size_t given = environment_.options().arguments.size();
    throw ScriptError(token.location,
                      fmt::format("the script uses {}, but was given {}", in_quotes(token.text),
                                  given == 0 ? "no arguments" : count_of_arguments(given)),
                      {"arguments go after the script on the command line, and count from 1"});
  }
}

bool Preprocessor::follow_conditional(const Token& token) {
  using Part = Conditional::Part;
  if (token.is("%(")) {
    if (open_.size() == kMaxNesting) {
      throw ScriptError(token.location,
                        fmt::format("conditionals are nested more than {} deep", kMaxNesting),
                        {"join their conditions with && and ||"});
    }
    open_.push_back({token.location});
    conditions_.emplace_back();
    return true;
  }
  if (!token.is("%?") && !token.is("%:") && !token.is("%)")) return false;
  if (open_.empty()) {
    throw ScriptError(token.location, in_quotes(token.text) + " has no '%(' before it",
                      {kConditionalForm});
  }
  Conditional& conditional = open_.back();
  Token mark = token;
  if (conditional.part == Part::Condition) {
    if (!token.is("%?")) unexpected(token, "'%?'", {kConditionalForm});
    std::vector<Token> condition = std::move(conditions_.back());
    conditions_.pop_back();
    condition.push_back(token);
    conditional.part = Part::Then;
    if (evaluate_condition(condition, environment_.options())) return true;
    mark = skip_branch(conditional.opener);
    conditional.part = Part::Else;
    if (mark.is("%:")) return true;
  } else if (conditional.part == Part::Then && token.is("%:")) {
    mark = skip_branch(conditional.opener);
  }
  if (!mark.is("%)")) unexpected(mark, "'%)'", {kConditionalForm});
  open_.pop_back();
  return true;
}

// Returns the %: or %) that ends the branch.
Token Preprocessor::skip_branch(const Location& opener, std::vector<Token>* kept) {
  size_t depth = 0;
  while (true) {
    const Token token = raw();
    if (token.kind == TokenKind::End) refuse_unclosed(opener);
    if (depth == 0 && (token.is("%:") || token.is("%)"))) return token;
    if (token.is("%(")) ++depth;
    if (token.is("%)")) --depth;
    if (kept != nullptr) kept->push_back(token);
  }
}

void Preprocessor::define() {
  const auto expect = [this](const Token& token, bool found, std::string_view wanted) {
    check(token);
    if (!found) unexpected(token, wanted, {"a macro is written @define NAME(A, B) %( TOKENS %)"});
  };
  const Token name = raw();
  expect(name, name.is_word() && !name.is("define"), "the macro's name");
  Macro macro{name.location};
  Token token = raw();
  if (token.is("(")) {
    do {
      const Token parameter = raw();
      expect(parameter, parameter.is_word(), "a parameter's name");
      if (!macro.parameters.emplace(parameter.text, macro.parameters.size()).second) {
        throw ScriptError(parameter.location,
                          "there is already a parameter named " + in_quotes(parameter.text));
      }
      token = raw();
    } while (token.is(","));
    expect(token, token.is(")"), "',' or ')'");
    token = raw();
  }
  expect(token, token.is("%("), "'%('");
  token = skip_branch(token.location, &macro.body);
  expect(token, token.is("%)"), "'%)'");
  const auto [first, added] = macros_.try_emplace(name.text, std::move(macro));
  if (added) return;
  throw ScriptError(name.location, fmt::format("macro '@{}' is defined twice", name.text),
                    {note_at(first->second.location, "the first definition is here")});
}

bool Preprocessor::expand(const Token& call) {
  if (call.is("@define")) {
    if (call.location.expansion != nullptr) {
      throw ScriptError(call.location, "a macro cannot define another macro",
                        {"move this @define to the top level"});
    }
    define();
    return true;
  }
  const Macro* macro = find_macro(call);
  if (macro == nullptr && is_operator(call)) return false;
  if (macro == nullptr) refuse_unknown(call);
  check_depth(call);
  const Arguments arguments = arguments_of(call, *macro);
  const Expansion& expansion = environment_.sources().add(Expansion{call.text, call.location});

  const size_t start = pending_.size();
  for (Token token : macro->body) {
    token.location.expansion = &expansion;
    std::span<const Token> tokens(&token, 1);
    if (token.kind == TokenKind::AtWord) {
      const auto parameter = macro->parameters.find(token.text.substr(1));
      if (parameter != macro->parameters.end()) tokens = arguments[parameter->second];
    }
    if (tokens.empty()) ++expanded_bytes_;
    for (const Token& piece : tokens) {
      expanded_bytes_ += std::max<size_t>(piece.text.size(), 1);
      pending_.push_back(piece);
      if (&piece == tokens.data()) pending_.back().glued = token.glued;
    }
    if (expanded_bytes_ > kMaxExpansionBytes) {
      throw ScriptError(
          call.location.written(),
          fmt::format("macros expand to more than {} MiB", kMaxExpansionBytes / kMebibyte),
          {"use a function or a loop for code that repeats"});
    }
  }
  if (pending_.size() > start) pending_[start].glued = call.glued;
  std::reverse(pending_.begin() + static_cast<ptrdiff_t>(start), pending_.end());
  return true;
}

const Macro* Preprocessor::find_macro(const Token& call) {
  const std::string_view name = call.text.substr(1);
  const auto own = macros_.find(name);
  const Macro* local = own == macros_.end() ? nullptr : &own->second;
  // A script's macro must not change what a library's macro means.
  if (local != nullptr && !is_macro_file(*call.location.source)) return local;
  if (is_operator(call)) return nullptr;
  const Macro* shared = environment_.library_macro(name);
  return shared != nullptr ? shared : local;
}

Preprocessor::Arguments Preprocessor::arguments_of(const Token& call, const Macro& macro) {
  const size_t wanted = macro.parameters.size();
  Arguments arguments;
  if (wanted == 0) return arguments;
  if (const Token opener = raw(); opener.is("(")) {
    arguments.emplace_back();
    size_t depth = 0;
    for (Token token = raw(); depth > 0 || !token.is(")"); token = raw()) {
      if (token.kind == TokenKind::End) {
        throw ScriptError(opener.location, "this '(' is never closed", {"end it with ')'"});
      }
      if (token.is("(") || token.is("[") || token.is("{")) ++depth;
      if (depth > 0 && (token.is(")") || token.is("]") || token.is("}"))) --depth;
      if (depth == 0 && token.is(",")) {
        arguments.emplace_back();
      } else {
        arguments.back().push_back(token);
      }
    }
  }
  if (arguments.size() == wanted) return arguments;
  throw ScriptError(call.location,
                    fmt::format("macro {} takes {}, but is given {}", in_quotes(call.text),
                                count_of_arguments(wanted), arguments.size()),
                    {note_at(macro.location, "it is defined here")});
}

void Preprocessor::refuse_unknown(const Token& call) const {
  NearNames near(call.text);
  near.consider("@define");
  for (const std::string_view name : kOperators) near.consider(name);
  for (const auto& [name, macro] : macros_) near.consider("@" + std::string(name));
  for (const std::string& name : environment_.library_macro_names()) {
    if (name == call.text) {
      throw ScriptError(call.location, "macro " + in_quotes(name) + " is not available",
                        {"a .stpm file defines it, but only for another board, or has an error"});
    }
    if (!name.starts_with("@__")) near.consider(name);
  }
  std::vector<std::string> notes = did_you_mean(near.best());
  if (notes.empty()) {
    notes.emplace_back(
        "a macro needs a @define before its first use, or in a .stpm file in a directory that -I "
        "names; the name of a variable has no @");
  }
  throw ScriptError(call.location, "unknown macro or operator " + in_quotes(call.text),
                    std::move(notes));
}

}  // namespace boardtap::lang::parser
