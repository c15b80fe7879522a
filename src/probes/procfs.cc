// procfs("NAME").read and .write, which the agent serves as named pipes.
#include <fmt/core.h>

#include "probes/family.h"

namespace boardtap::probes {
namespace {

constexpr int64_t kMaxFileSize = 1 << 20;  // What a pipe can hold without privilege.
constexpr size_t kMaxNameLength = 200;
// The tapset defines input.char and input.line as writes to these, to have $value.
constexpr std::string_view kInputBytes = "__stdin";
constexpr std::string_view kInputLines = "__stdin_lines";
constexpr uint32_t kAllReadAndWrite = 0666;
constexpr uint32_t kOwnerReadsAndWrites = 0600;

bool is_plain_name(const std::string& name) {
  return !name.empty() && name.size() <= kMaxNameLength && name[0] != '.' &&
         name.find('/') == std::string::npos;
}

Match match(const lang::ProbePoint& point, const Context& /*context*/) {
  const std::string* name = point.components[0].text();
  wire::ProcfsFile file{.name = name != nullptr ? *name : "command", .mode = kOwnerReadsAndWrites};
  if (!is_plain_name(file.name)) {
    return no_match(fmt::format("{} cannot name a procfs file", lang::string_literal(file.name)),
                    {"give a short name with no '/' in it and no '.' at its start"});
  }
  for (const lang::Component& component : point.components) {
    if (component.name == "write") file.is_written = true;
    if (component.name == "umask") {
      file.mode |= kAllReadAndWrite & ~static_cast<uint32_t>(*component.number());
    }
    if (component.name != "maxsize") continue;
    if (*component.number() < 1 || *component.number() > kMaxFileSize) {
      return no_match(fmt::format("maxsize({}) is out of range", *component.number()),
                      {fmt::format("it takes 1 to {} bytes", kMaxFileSize)});
    }
    file.max_size = static_cast<uint32_t>(*component.number());
  }
  if (file.name != kInputBytes && file.name != kInputLines) return match_of(point, std::move(file));
  if (!file.is_written) {
    return no_match(fmt::format("the name {} is reserved for input probes", file.name));
  }
  return match_of(point, wire::StandardInput{.by_line = file.name == kInputLines});
}

}  // namespace

Family procfs_family() {
  Family family{{}, match};
  for (const char* start : {"procfs", "procfs(string)"}) {
    for (const char* mask : {"", ".umask(number)"}) {
      for (const char* end : {".read", ".read.maxsize(number)", ".write"}) {
        family.shapes.push_back(fmt::format("{}{}{}", start, mask, end));
      }
    }
  }
  return family;
}

}  // namespace boardtap::probes
