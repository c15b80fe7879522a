// process, process("PATH") and process(PID), with .library("PATH"): which files a point names.
#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "probes/family.h"
#include "probes/user_place.h"
#include "symbols/dwarf/source_pattern.h"
#include "symbols/user/programs.h"

namespace boardtap::probes {
namespace {

std::vector<UserPlace> files_named(const lang::ProbePoint& point, symbols::Programs& programs) {
  const lang::Component& process = point.components[0];
  uint32_t pid = 0;
  std::vector<symbols::Program*> users;
  if (const int64_t* number = process.number()) {
    if (*number < 1 || *number > INT32_MAX) {
      throw Failure(fmt::format("{} is not the id of a process", *number));
    }
    pid = static_cast<uint32_t>(*number);
    users = {&programs.of_process(pid)};
  } else {
    users = process.text() != nullptr ? programs.with_replaced(*process.text())
                                      : std::vector{&programs.of_target()};
  }

  std::vector<UserPlace> files;
  for (symbols::Program* user : users) {
    const std::string head = fmt::format(
        "process({})", pid != 0 ? std::to_string(pid) : lang::string_literal(user->path()));
    const bool is_replaced = user != users.front() && user->path().starts_with("/proc/");
    if (point.components[1].name != "library") {
      files.push_back({user, head, {.build_id = user->fingerprint(), .pid = pid}, {}, is_replaced});
      continue;
    }
    const uint32_t running = pid != 0 ? pid : programs.target_pid();
    for (symbols::Program* library :
         programs.libraries(*user, *point.components[1].text(), running)) {
      if (std::ranges::count(files, library, &UserPlace::program) > 0 && programs.has_target())
        continue;
      files.push_back({library,
                       fmt::format("{}.library({})", head, lang::string_literal(library->path())),
                       {.build_id = library->fingerprint(),
                        .pid = pid,
                        .program = pid != 0 ? "" : user->path()}});
    }
  }
  return files;
}

// The kernel cannot keep a uprobe in a library to one program.
bool is_for_other_programs(const UserPlace& file, symbols::Programs& programs) {
  if (file.wire.program.empty() || !file.program->file().cpu().has_uprobes ||
      !programs.has_target()) {
    return false;
  }
  try {
    return programs.of_target().path() != file.wire.program;
  } catch (const symbols::Unreadable&) {
    return true;
  }
}

Match match(const lang::ProbePoint& point, const Context& context) {
  std::vector<UserPlace> files;
  try {
    files = files_named(point, context.kernel.programs());
  } catch (const symbols::Unreadable& cause) {
    return no_match(cause.what(), cause.notes());
  }
  const auto start = point.components.begin() + (point.components[1].name == "library" ? 2 : 1);
  const lang::ProbePoint rest{{start, point.components.end()}};

  Match result;
  for (const UserPlace& file : files) {
    Match found;
    try {
      found = match_in_program(file, rest);
    } catch (const symbols::Unreadable& cause) {
      found = no_match(cause.what(), cause.notes());
      result.warnings.push_back(
          fmt::format("{} is left out: {}", file.program->path(), cause.what()));
    }
    if (!found.sites.empty() && is_for_other_programs(file, context.kernel.programs())) {
      found.warn(fmt::format("{} is probed in all of the target's processes, not only in {}",
                             file.program->path(), file.wire.program));
    }
    if (files.size() == 1) return found;
    if (found.sites.empty() && result.notes.empty()) result.notes.push_back(found.message);
    std::ranges::move(found.sites, std::back_inserter(result.sites));
    std::ranges::move(found.warnings, std::back_inserter(result.warnings));
  }
  if (!result.sites.empty()) return result;
  return no_match(fmt::format("none of the {} files has {}", files.size(), lang::to_string(rest)),
                  result.notes);
}

}  // namespace

Family process_family() {
  Family family{{}, match};
  for (const char* process : {"process", "process(string)", "process(number)"}) {
    for (const char* library : {"", ".library(string)"}) {
      for (const char* rest :
           {"function(string)", "function(string).call", "function(string).exported",
            "function(string).inline", "function(string).return",
            "function(string).return.maxactive(number)", "statement(string)",
            "statement(string).nearest", "mark(string)", "provider(string).mark(string)"}) {
        family.shapes.push_back(fmt::format("{}{}.{}", process, library, rest));
      }
    }
  }
  return family;
}

}  // namespace boardtap::probes
