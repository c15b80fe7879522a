#include "compile/defines.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <set>
#include <string_view>

#include "arch/host/cpu.h"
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
    {"STP_NO_OVERLOAD", &Limits::no_overload, 0, 1},
    {"TRACE_SELF", &Limits::trace_self, 0, 1},
};

constexpr std::string_view kElision = "HIST_ELISION";  // The one that may be negative.
constexpr std::string_view kFirstInstruction = "FIRST_INSTRUCTION";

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
    "STP_NO_VERREL_CHECK",
    "STP_OVERLOAD",
    "STP_OVERLOAD_INTERVAL",
    "STP_OVERLOAD_THRESHOLD",
    "STP_PROCFS_BUFSIZE",
    "TRYLOCKDELAY",
};

constexpr uint64_t kInterruptibleFactor = 10;

int64_t number_for(std::string_view name, const std::string& text, int64_t least, int64_t most) {
  char* end = nullptr;
  const long long number = std::strtoll(text.c_str(), &end, 0);
  if (text.empty() || *end != '\0' || number < least || number > most) {
    throw Failure(fmt::format("-D {} needs a number from {} to {}, not {}", name, least, most,
                              lang::in_quotes(text)));
  }
  return number;
}

[[noreturn]] void refuse_name(const std::string& name) {
  std::vector<std::string_view> names = {kElision, kFirstInstruction};
  std::string all;
  for (const Setting& setting : kSettings) {
    names.push_back(setting.name);
    all += fmt::format("{}, ", setting.name);
  }
  std::vector<std::string> notes = did_you_mean(near_names(name, names));
  notes.push_back(fmt::format("-D sets {}{} and {}; to set a script's global, use -G", all,
                              kFirstInstruction, kElision));
  throw Failure("-D does not know " + lang::in_quotes(name), std::move(notes));
}

}  // namespace

Defines read_defines(const std::vector<std::string>& defines, arch::Cpu cpu,
                     lang::Warnings& warnings) {
  Limits limits;
  limits.string_size = arch::host_traits(cpu).default_string_size;

  bool first_instruction = false;
  std::set<std::string> given;
  for (const std::string& define : defines) {
    const size_t equals = define.find('=');
    const std::string name = define.substr(0, equals);
    const std::string value = equals == std::string::npos ? "1" : define.substr(equals + 1);
    if (const auto* setting = std::ranges::find(kSettings, name, &Setting::name);
        setting != std::end(kSettings)) {
      limits.*setting->limit =
          static_cast<uint32_t>(number_for(name, value, setting->least, setting->most));
    } else if (name == kElision) {
      limits.histogram_elision =
          static_cast<int32_t>(number_for(name, value, INT32_MIN, INT32_MAX));
    } else if (name == kFirstInstruction) {
      first_instruction = number_for(name, value, 0, 1) != 0;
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
  return {limits, given.contains("MAXNESTING"), first_instruction};
}

}  // namespace boardtap::compile
