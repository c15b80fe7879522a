// The agent's command line.
#include <string_view>

#include "agent/run/serve.h"

int main(int argc, char** argv) {
  using namespace boardtap::agent;
  const bool local = argc == 2 && std::string_view(argv[1]) == "--local";
  if (argc > 1 && !local) return complain("this program is started by boardtap");
  return serve(local ? StartedBy::LocalHost : StartedBy::Link);
}
