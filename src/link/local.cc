// The target "local": the agent as a child of this process.
#include "base/failure.h"
#include "link/carrier.h"
#include "link/ways.h"

namespace boardtap::link {

std::unique_ptr<Link> connect_local(const Options& options) {
  const std::filesystem::path agent = options.agents / "agent-host";
  if (!exists(agent)) throw Failure("cannot read " + agent.string(), {"build it with ./dev build"});
  return std::make_unique<Carrier>("the agent", Command{.words = {agent, "--local"}});
}

}  // namespace boardtap::link
