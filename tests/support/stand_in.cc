#include "support/stand_in.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "base/failure.h"
#include "base/file.h"
#include "base/parse.h"

namespace boardtap::test {
namespace {

std::string every_byte() {
  std::string bytes;
  for (int value = 0; value < 256; ++value) bytes += static_cast<char>(value);
  return bytes;
}

}  // namespace

StandIns::StandIns() : options_{.agents = agents_.path(), .boards = source_path("boards")} {
  // More than a pipe holds. The folder's name makes each set of stand-ins a new version.
  std::string padding = agents_.path();
  while (padding.size() < 200'000) padding += every_byte();
  for (const std::string name : {"armv5", "armv7", "arm64", "host"}) {
    std::string script = "echo " + name;
    script += "; echo \"$(pwd -P)/${0##*/}\"; exec head -c 256\n";
    agents_.write_script("agent-" + name, script + padding);
  }
}

StandIns::Visit StandIns::visit(const std::string& target) const {
  Visit visit;
  link::Options options = options_;
  options.detail = [&visit](const std::string& line) { visit.detail += line + "\n"; };
  const auto link = link::connect(target, options);
  value_or_throw(write_all(link->to_agent(), every_byte()));
  const std::string reply = value_or_throw(read_all(link->from_agent(), 1 << 20));
  const std::vector<std::string> lines = split(reply, '\n');
  visit.agent = lines.at(0);
  visit.path = lines.at(1);
  EXPECT_EQ(reply, visit.agent + "\n" + visit.path + "\n" + every_byte()) << link->last_words();
  return visit;
}

std::string StandIns::refusal(const std::string& target) const {
  try {
    link::connect(target, options_);
  } catch (const Failure& failure) {
    std::string text = failure.what();
    for (const std::string& note : failure.notes()) text += "\n" + note;
    return text;
  }
  return "it connected";
}

Variable::Variable(const char* name, const std::string& value) : name_(name) {
  if (const char* before = std::getenv(name)) before_ = before;
  ::setenv(name, value.c_str(), 1);
}

Variable::~Variable() {
  if (before_) {
    ::setenv(name_, before_->c_str(), 1);
  } else {
    ::unsetenv(name_);
  }
}

}  // namespace boardtap::test
