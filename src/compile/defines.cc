#include "compile/defines.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <set>
#include <string_view>

#include "base/failure.h"
#include "base/near_names.h"

namespace boardtap::compile {
namespace {

using wire::Limits;

struct Setting {
  std::string_view name;
  uint32_t Limits::*limit;
  uint32_t least;
  uint32_t most;
};

constexpr Setting kSettings[] = {
    {"MAXACTION", &Limits::actions, 1, INT32_MAX},
    {"MAXACTION_INTERRUPTIBLE", &Limits::interruptible_actions, 1, INT32_MAX},
    {"MAXNESTING", &Limits::nesting, 1, 10'000},
    {"MAXSTRINGLEN", &Limits::string_size, 2, 65'536},
    {"MAXMAPENTRIES", &Limits::map_entries, 1, 10'000'000},
    {"MAXERRORS", &Limits::errors, 0, INT32_MAX},
    {"KRETACTIVE", &Limits::active_returns, 1, 4096},  // The most that kprobe_events takes.
};

// These tune SystemTap's kernel module.
constexpr std::string_view kIgnored[] = {
    "INTERRUPTIBLE",
    "MAPHASHBIAS",
    "MAXBACKTRACE",
    "MAXSKIPPED",
    "MAXTRYLOCK",
    "MAXUPROBES",
    "MINSTACKSPACE",
    "STAP_CALLEE_MATCHALL",
    "STP_MAXMEMORY",
    "STP_NO_BUILDID_CHECK",
    "STP_NO_OVERLOAD",
    "STP_NO_VERREL_CHECK",
    "STP_OVERLOAD",
    "STP_OVERLOAD_INTERVAL",
    "STP_OVERLOAD_THRESHOLD",
    "STP_PROCFS_BUFSIZE",
    "TRYLOCKDELAY",
    "HIST_ELISION",
};

constexpr uint32_t kStringSizeOn32Bits = 256;
constexpr uint64_t kInterruptibleFactor = 10;

uint32_t number_for(const Setting& setting, const std::string& text) {
  char* end = nullptr;
  const long long number = std::strtoll(text.c_str(), &end, 0);
  if (text.empty() || *end != '\0' || number < setting.least || number > setting.most) {
    throw Failure(fmt::format("-D {} needs a number from {} to {}, not {}", setting.name,
                              setting.least, setting.most, lang::in_quotes(text)));
  }
  return static_cast<uint32_t>(number);
}

[[noreturn]] void refuse_name(const std::string& name) {
  std::vector<std::string_view> names;
  std::string all;
  for (const Setting& setting : kSettings) {
    names.push_back(setting.name);
    all += fmt::format("{}{}", all.empty() ? "" : ", ", setting.name);
  }
  std::vector<std::string> notes = did_you_mean(near_names(name, names));
  notes.push_back("-D sets " + all + "; to set a script's global, use -G");
  throw Failure("-D does not know " + lang::in_quotes(name), std::move(notes));
}

}  // namespace

Defines read_defines(const std::vector<std::string>& defines, wire::Cpu cpu,
                     lang::Warnings& warnings) {
  Limits limits;
  if (cpu == wire::Cpu::Arm) limits.string_size = kStringSizeOn32Bits;

  std::set<std::string> given;
  for (const std::string& define : defines) {
    const size_t equals = define.find('=');
    const std::string name = define.substr(0, equals);
    const std::string value = equals == std::string::npos ? "1" : define.substr(equals + 1);
    if (const auto* setting = std::ranges::find(kSettings, name, &Setting::name);
        setting != std::end(kSettings)) {
      limits.*setting->limit = number_for(*setting, value);
    } else if (std::ranges::find(kIgnored, name) != std::end(kIgnored)) {
      warnings.emplace_back(lang::Location(), fmt::format("-D {} has no effect in boardtap", name));
    } else {
      refuse_name(name);
    }
    given.insert(name);
  }
  if (!given.contains("MAXACTION_INTERRUPTIBLE")) {
    limits.interruptible_actions =
        static_cast<uint32_t>(std::min<uint64_t>(limits.actions * kInterruptibleFactor, INT32_MAX));
  }
  return {limits, given.contains("MAXNESTING")};
}

}  // namespace boardtap::compile
