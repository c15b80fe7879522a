#include "cli/parser.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <cstdio>

#include "base/failure.h"
#include "cli/version.h"

namespace boardtap::cli {
namespace {

class Help : public CLI::Formatter {
 public:
  std::string usage;

  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return usage;
  }
  std::string make_option_opts(const CLI::Option* option) const override {
    const std::string value = option->get_type_name();
    return value.empty() ? value : " " + value;
  }
};

// A lone dash names standard input, and a negative number is an argument for a script.
bool looks_like_option(const std::string& word) {
  return word.size() > 1 && word[0] == '-' && !std::isdigit(static_cast<unsigned char>(word[1]));
}

}  // namespace

struct Parser::State {
  std::string name;
  std::vector<std::string> words;
  CLI::App app;
  std::shared_ptr<Help> help = std::make_shared<Help>();
  bool keeps_help = false;
};

Parser::Parser(const std::string& subcommand, const std::string& summary,
               std::vector<std::string> words)
    : state_(std::make_unique<State>()) {
  state_->name = "boardtap " + subcommand;
  state_->words = std::move(words);
  state_->help->column_width(30);
  CLI::App& app = state_->app;
  app.description(summary + ".\n");
  app.formatter(state_->help);
  app.set_help_flag("-h,--help", "Show this help");
  app.set_version_flag("-V,--version", version(), "Show the version");
  // Operands are taken as extras, because CLI11 would split a positional such as "[a,b]".
  app.allow_extras();
  usage({"[OPTIONS]"});
}

Parser::~Parser() = default;

void Parser::usage(const std::vector<std::string>& forms) {
  if (state_->keeps_help) return;
  std::string& text = state_->help->usage;
  text.clear();
  for (const std::string& form : forms) {
    text += (text.empty() ? "Usage: " : "       ") + state_->name + " " + form + "\n";
  }
}

void Parser::footer(const std::string& text) {
  if (!state_->keeps_help) state_->app.footer(text);
}

void Parser::keep_help() { state_->keeps_help = true; }

bool Parser::take_word(const std::string& word) {
  std::vector<std::string>& words = state_->words;
  const auto dashes = std::find(words.begin(), words.end(), "--");
  const bool is_first = !words.empty() && words.front() == word;
  const auto found = is_first ? words.begin() : std::find(words.begin(), dashes, "--" + word);
  if (found == dashes) return false;
  words.erase(found);
  return true;
}

void Parser::group(const std::string& heading) { state_->app.option_defaults()->group(heading); }

void Parser::flag(const std::string& names, bool& present, const std::string& help) {
  state_->app.add_flag_callback(
      names, [&present] { present = true; }, help);
}

void Parser::count(const std::string& names, int& times, const std::string& help) {
  state_->app.add_flag_function(
      names, [&times](int64_t seen) { times = static_cast<int>(seen); }, help);
}

void Parser::option(const std::string& names, const std::string& value, Text& once,
                    const std::string& help) {
  const auto store = [this, &once, names](const CLI::results_t& results) {
    if (results.size() > 1) refuse("option " + names + " can be given only once");
    once = results.front();
    return true;
  };
  state_->app.add_option(names, store, help)->type_name(value)->take_all();
}

void Parser::option(const std::string& names, const std::string& value,
                    std::vector<std::string>& each, const std::string& help) {
  const auto store = [&each](const CLI::results_t& results) {
    each = results;
    return true;
  };
  state_->app.add_option(names, store, help)->type_name(value)->take_all();
}

void Parser::literal_after(size_t operands) {
  std::vector<std::string>& words = state_->words;
  for (auto word = words.begin(); word != words.end() && *word != "--"; ++word) {
    if (operands == 0) {
      words.insert(word, "--");
      return;
    }
    if (!looks_like_option(*word)) --operands;
  }
}

std::vector<std::string> Parser::parse() {
  CLI::App& app = state_->app;
  try {
    app.parse(std::vector<std::string>(state_->words.rbegin(), state_->words.rend()));
  } catch (const CLI::CallForHelp&) {
    std::fputs(app.help().c_str(), stdout);
    throw Answered{};
  } catch (const CLI::CallForVersion&) {
    std::puts(version());
    throw Answered{};
  } catch (const CLI::ArgumentMismatch&) {
    // An option takes whatever word follows it, so only the last can lack its value.
    refuse("option " + state_->words.back() + " needs a value");
  } catch (const CLI::ParseError& error) {
    refuse(error.what());
  }
  std::vector<std::string> operands = app.remaining();
  const auto dashes = std::find(operands.begin(), operands.end(), "--");
  const auto unknown = std::find_if(operands.begin(), dashes, looks_like_option);
  if (unknown != dashes) refuse("unknown option '" + *unknown + "'");
  if (dashes != operands.end()) operands.erase(dashes);
  return operands;
}

void Parser::refuse(const std::string& message) const {
  throw Failure(message, {"see '" + state_->name + " --help'"});
}

}  // namespace boardtap::cli
