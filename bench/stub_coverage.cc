// Counts the exported functions of 32-bit libraries that take a stub's probe, and fails if they are
// too few. bench/stub.sh runs it.
#include <fmt/core.h>

#include <map>
#include <set>
#include <string>

#include "base/failure.h"
#include "symbols/user/code_files.h"

namespace stub = boardtap::arch::stub;

constexpr double kLeastPercent = 97;

static void count(const std::string& path) {
  const auto code = boardtap::symbols::read_patchable(path, "", "armv7l").code;
  const stub::CodeFile& file = *code;
  stub::Patches hooks;
  for (const stub::Probe& hook : file.hooks()) file.add(hook, hooks);
  std::set<uint32_t> exported;
  for (const stub::Function& function : file.functions()) {
    if (function.is_exported) exported.insert(function.address);
  }
  stub::Patches patches{hooks.all};
  std::map<std::string, int> reasons;
  double entries = 0;
  double returns = 0;
  for (const uint32_t address : exported) {
    auto why = file.why_not_entry(address);
    if (!why) why = file.add({address, true}, patches);
    entries += why ? 0 : 1;
    if (!why) why = file.why_not_return(address);
    returns += why ? 0 : 1;
    if (why) reasons[*why]++;
  }
  const double percent = 100 / static_cast<double>(exported.size());
  fmt::print("{}: of {} exported functions, {:.1f}% take a probe and {:.1f}% a return probe\n",
             path.substr(path.rfind('/') + 1), exported.size(), entries * percent,
             returns * percent);
  for (const auto& [reason, functions] : reasons) fmt::print("{:6} {}\n", functions, reason);
  if (!(returns * percent >= kLeastPercent)) {
    throw boardtap::Failure(fmt::format("that is less than {}%", kLeastPercent));
  }
}

int main(int words, char** paths) {
  try {
    for (int i = 1; i < words; i++) count(paths[i]);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "error: %s\n", failure.what());
    return 1;
  }
}
