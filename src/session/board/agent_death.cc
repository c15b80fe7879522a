#include "session/board/agent_death.h"

#include <fmt/core.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string_view>

#include "arch/host/cpu.h"
#include "base/parse.h"
#include "session/board/resources.h"
#include "wire/protocol/frames.h"

namespace boardtap::session {
namespace {

// The agent or the board's shell writes the first, and the link to `local` the second.
constexpr std::string_view kOpenings[] = {wire::kCrashSignal, "the agent was ended by signal "};

std::optional<uint64_t> number_after(const std::string& line, std::string_view words) {
  const size_t at = line.find(words);
  if (at == std::string::npos) return std::nullopt;
  return std::strtoull(&line[at + words.size()], nullptr, 16);
}

// The build lists each agent's symbols by address, as nm does: "00012345 T name".
std::string place(const std::string& line, uint64_t address) {
  std::string named;
  for (const std::string& name : arch::agent_names()) {
    if (line.find(fmt::format("{}{}{}", wire::kCrashAgent, name, wire::kCrashPc)) ==
        std::string::npos)
      continue;
    std::ifstream symbols(find_resources().agents / ("agent-" + name + ".symbols"));
    std::string below;
    for (std::string symbol; std::getline(symbols, symbol);) {
      char* rest = nullptr;
      const uint64_t start = arch::code_address(std::strtoull(symbol.c_str(), &rest, 16));
      if (start > address) {
        named = below;
        break;
      }
      const bool is_code = std::strlen(rest) > 3 && std::strchr("TtWwi", rest[1]) != nullptr;
      below = is_code ? fmt::format(" in {}+{:#x}", rest + 3, address - start) : "";
    }
  }
  return fmt::format("{:#x}{}", address, named);
}

Error describe(const std::string& target, int signal, const std::string& line) {
  Error death{
      fmt::format("the agent on {} died of signal {} ({})", target, signal, ::strsignal(signal))};
  const std::optional<uint64_t> pc = number_after(line, wire::kCrashPc);
  if (!pc) {
    if (signal == SIGKILL) death.advice = "if no one killed it, check dmesg for the OOM killer";
    return death;
  }
  death.advice = "its pc was " + place(line, *pc) + "\n";
  if (const auto lr = number_after(line, wire::kCrashLr)) {
    death.advice += "its link register was " + place(line, arch::code_address(*lr)) + "\n";
  }
  if (const auto address = number_after(line, wire::kCrashAddress)) {
    death.advice += fmt::format("the fault was at the address {:#x}\n", *address);
  }
  death.advice += "unless someone sent that signal, this is a bug in boardtap: please report it";
  return death;
}

}  // namespace

std::optional<Error> agent_death(const std::string& target, const std::string& last_words) {
  for (const std::string& line : split(last_words, '\n')) {
    for (const std::string_view opening : kOpenings) {
      if (!line.starts_with(opening)) continue;
      const long signal = std::strtol(&line[opening.size()], nullptr, 10);
      if (signal > 0 && signal < NSIG) return describe(target, static_cast<int>(signal), line);
    }
  }
  return std::nullopt;
}

}  // namespace boardtap::session
