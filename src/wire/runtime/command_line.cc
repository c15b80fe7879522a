#include "wire/runtime/command_line.h"

#include <algorithm>

namespace boardtap::wire {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";
constexpr std::string_view kShellWords[] = {"!",  "{",     "[[",    "case", "exec",
                                            "if", "until", "while", "for"};

bool among(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

struct Word {
  size_t offset = 0;
  std::string text;      // Without its quotes.
  bool expands = false;  // The shell would make something else of it.
  bool redirects = false;
};

class Splitter {
 public:
  explicit Splitter(std::string_view text) : text_(text) {}

  // Stops early at the first sign of a pipeline, a list or a compound command.
  Status split() {
    while (!at_end() && !compound_) {
      if (among(peek(), " \t")) {
        ++next_;
      } else if (text_.substr(next_).starts_with("\\\n")) {
        next_ += 2;
      } else if (peek() == '#') {
        next_ = std::min(text_.find('\n', next_), text_.size());
      } else {
        BOARDTAP_TRY(word(words_.emplace_back(Word{next_})));
      }
    }
    return ok();
  }

  const std::vector<Word>& words() const { return words_; }
  bool compound() const { return compound_; }

 private:
  bool at_end() const { return next_ >= text_.size(); }
  char peek() const { return at_end() ? '\0' : text_[next_]; }
  static Error unclosed(char mark) {
    return {std::string("the -c command has no closing ") + mark};
  }

  Status word(Word& word) {
    word.expands = peek() == '~';
    while (!at_end() && !among(peek(), " \t") && !compound_) {
      const char c = text_[next_++];
      if (c == '\'') {
        BOARDTAP_TRY(single_quoted(word));
      } else if (c == '"') {
        BOARDTAP_TRY(double_quoted(word));
      } else if (c == '\\' && !at_end()) {
        if (const char escaped = text_[next_++]; escaped != '\n') word.text += escaped;
      } else if (c == '$' || c == '`') {
        substitution(c, word);
      } else if (c == '<' || c == '>') {
        word.redirects = true;
        if (among(peek(), "&|")) ++next_;
      } else if (among(c, "|&;()\n")) {
        compound_ = true;
      } else {
        word.expands |= among(c, "*?[");
        word.text += c;
      }
    }
    return ok();
  }

  Status single_quoted(Word& word) {
    const size_t end = text_.find('\'', next_);
    if (end == std::string_view::npos) return unclosed('\'');
    word.text += text_.substr(next_, end - next_);
    next_ = end + 1;
    return ok();
  }

  Status double_quoted(Word& word) {
    while (!at_end()) {
      const char c = text_[next_++];
      if (c == '"') return ok();
      if (c == '\\' && among(peek(), "$`\"\\\n")) {
        if (const char escaped = text_[next_++]; escaped != '\n') word.text += escaped;
      } else if (c == '$' || c == '`') {
        substitution(c, word);
      } else {
        word.text += c;
      }
    }
    return compound_ ? ok() : Status(unclosed('"'));
  }

  // Steps over `...`, $(...) or ${...}, whose operators are not this command's.
  void substitution(char mark, Word& word) {
    word.expands = true;
    if (mark == '$' && !among(peek(), "({")) return;
    const char open = mark == '`' ? mark : text_[next_++];
    const char close = open == '(' ? ')' : open == '{' ? '}' : '`';
    char quote = '\0';
    for (int depth = 1; !at_end();) {
      const char c = text_[next_++];
      if (c == '\\' && quote != '\'') {
        ++next_;
      } else if (quote != '\0') {
        if (c == quote) quote = '\0';
      } else if (c == close) {
        if (--depth == 0) return;
      } else if (c == open) {
        ++depth;
      } else if (c == '\'' || c == '"') {
        quote = c;
      }
    }
    compound_ = true;  // It is beyond this reader. The shell will run it or say what is wrong.
  }

  std::string_view text_;
  size_t next_ = 0;
  std::vector<Word> words_;
  bool compound_ = false;
};

bool is_assignment(std::string_view source) {
  const size_t end =
      source.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
  return end != 0 && end != std::string_view::npos && source[end] == '=' &&
         !among(source[0], "0123456789");
}

}  // namespace

Result<CommandLine> parse_command_line(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return Error{"the -c command holds a NUL byte"};
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  while (text.ends_with('\n')) text.remove_suffix(1);
  Splitter splitter(text);
  BOARDTAP_TRY(splitter.split());
  const std::vector<Word>& words = splitter.words();
  if (words.empty()) return Error{"the -c command is empty"};

  const auto name = std::find_if(words.begin(), words.end(), [&](const Word& word) {
    return !is_assignment(text.substr(word.offset));
  });
  CommandLine line;
  if (splitter.compound() || name == words.end() ||
      std::ranges::find(kShellWords, name->text) != std::end(kShellWords)) {
    line.script = text;
    return line;
  }

  const auto plain = [](const Word& word) { return !word.expands && !word.redirects; };
  const bool sets_path = std::any_of(
      words.begin(), name, [](const Word& word) { return word.text.starts_with("PATH="); });
  if (plain(*name) && !sets_path) line.program = name->text;
  if (name == words.begin() && std::ranges::all_of(words, plain)) {
    for (const Word& word : words) line.words.push_back(word.text);
  } else {
    line.script = std::string(text).insert(name->offset, "exec ");
  }
  return line;
}

}  // namespace boardtap::wire
