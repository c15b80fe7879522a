#include "link/link.h"

#include <fmt/core.h>

#include <string_view>

#include "base/failure.h"
#include "link/text.h"
#include "link/ways.h"

namespace boardtap::link {
namespace {

struct Way {
  std::string_view prefix;
  std::unique_ptr<Link> (*connect)(const std::string& rest, const Options& options);
};

constexpr Way kWays[] = {
    {"qemu:", connect_qemu},
    {"exec:", connect_exec},
    {"serial:", connect_serial},
    {"ssh://", connect_ssh_url},
};

}  // namespace

void refuse_target(const std::string& target, const std::string& reason) {
  throw Failure(fmt::format("bad target '{}': {}", printable(target), reason),
                {"a target is [USER@]HOST, ssh://[USER@]HOST[:PORT], serial:[USER@]DEVICE[,BAUD], "
                 "exec:COMMAND, "
                 "qemu:BOARD[,cpus=N][,icount][,parallel][,kernel=FILE] or local"});
}

std::unique_ptr<Link> connect(const std::string& target, const Options& options) {
  if (target == "local") return connect_local(options);
  for (const Way& way : kWays) {
    if (target.starts_with(way.prefix))
      return way.connect(target.substr(way.prefix.size()), options);
  }
  return connect_ssh(target, options);
}

}  // namespace boardtap::link
