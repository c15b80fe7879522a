// A subcommand's command line. It keeps CLI11, which is slow to compile, in one file.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace boardtap::cli {

// An option's value, if it was given.
using Text = std::optional<std::string>;

// Thrown by parse() once it has answered --help or --version.
struct Answered {};

// `names` lists an option's spellings, as "-t,--target". `value` names its value in the help.
class Parser {
 public:
  Parser(const std::string& subcommand, const std::string& summary, std::vector<std::string> words);
  ~Parser();

  // Each form is what follows the subcommand's name in one usage line.
  void usage(const std::vector<std::string>& forms);
  void footer(const std::string& text);
  // The heading in the help for the options that are declared next.
  void group(const std::string& heading);

  void flag(const std::string& names, bool& present, const std::string& help);
  void count(const std::string& names, int& times, const std::string& help);
  void option(const std::string& names, const std::string& value, Text& once,
              const std::string& help);
  void option(const std::string& names, const std::string& value, std::vector<std::string>& each,
              const std::string& help);

  // Removes a word if it is the first, or with two dashes before it, anywhere among the options.
  bool take_word(const std::string& word);
  // For a subcommand that borrows another's options: the usage and the footer stay as they are.
  void keep_help();

  // Every word after this many operands is an operand too. For a subcommand with only flags.
  void literal_after(size_t operands);

  // Sets the options' variables, and returns the words that are not options. Throws Failure.
  std::vector<std::string> parse();

  // Throws a Failure that points to --help.
  [[noreturn]] void refuse(const std::string& message) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace boardtap::cli
