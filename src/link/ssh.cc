#include "link/ssh.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>

#include "base/failure.h"
#include "link/deploy.h"
#include "link/text.h"
#include "link/wait.h"

namespace boardtap::link {
namespace {

using namespace std::chrono_literals;

// What ssh prints, and what to tell the user. The first that matches is used.
struct Symptom {
  std::string_view sign;
  std::string_view cause;
  std::string_view advice;
};

constexpr std::string_view kCheckLogin =
    "check the user's name and key; a password can be typed only at a terminal";
constexpr Symptom kSymptoms[] = {
    {"Permission denied (", "the login was refused", kCheckLogin},
    {"Too many authentication failures", "the login was refused", kCheckLogin},
    {"Host key verification failed", "its host key is unknown or has changed",
     "log in once with ssh to check the key; 'ssh-keygen -R HOST' forgets an old one"},
    {"Could not resolve hostname", "the host name is unknown",
     "check the spelling; an emulated board is named as qemu:BOARD"},
    {"Unable to negotiate", "its ssh server offers only algorithms that ssh disables by default",
     "allow them for this host in ~/.ssh/config"},
    {"connect to host", "the board is unreachable",
     "check its address, that it is up, and that its ssh server is running"},
    {"", "ssh ended before a shell answered", "check that ssh by itself gives a shell there"},
};

bool mentions(const std::vector<std::string>& lines, std::string_view sign) {
  return sign.empty() || std::ranges::any_of(lines, [sign](const std::string& line) {
           return line.find(sign) != std::string::npos;
         });
}

Failure explain(const std::string& board, std::vector<std::string> lines) {
  const Symptom& symptom = *std::ranges::find_if(
      kSymptoms, [&lines](const Symptom& each) { return mentions(lines, each.sign); });
  lines.emplace_back(symptom.advice);
  return Failure(fmt::format("cannot reach {}: {}", board, symptom.cause), lines);
}

bool is_ipv6(const std::string& host) {
  in6_addr address{};
  return ::inet_pton(AF_INET6, host.substr(0, host.find('%')).c_str(), &address) == 1;
}

// Splits "[USER@]REST" after the last '@', as ssh does.
std::pair<std::string, std::string> split_user(const std::string& text) {
  const size_t start = text.rfind('@') + 1;
  return {text.substr(0, start), text.substr(start)};
}

SshLogin checked_login(const std::string& target, const std::string& user,
                       const std::string& host) {
  if (host.empty()) refuse_target(target, "it names no host");
  if (user == "@") refuse_target(target, "there is no user before the '@'");
  if (user.starts_with('-') || host.starts_with('-')) {
    refuse_target(target, "a user or host cannot start with '-'");
  }
  if (host.find(':') != std::string::npos && !is_ipv6(host)) {
    const size_t colon = host.find(':');
    if (positive_number(host.substr(colon + 1), 65535)) {
      refuse_target(target, "a port is given as ssh://" + printable(user + host));
    }
    refuse_target(target, fmt::format("'{}' is not a way to reach a board",
                                      printable(host.substr(0, colon + 1))));
  }
  // ssh puts both in the shell command of a ProxyCommand.
  const std::string destination = user + host;
  if (printable(destination) != destination ||
      destination.find_first_of(" '\"`$;&|<>(){},/") != std::string::npos) {
    refuse_target(target, "that is not the name of a host");
  }
  return {.destination = destination};
}

}  // namespace

SshLogin parse_ssh_destination(const std::string& destination) {
  const auto [user, host] = split_user(destination);
  return checked_login(destination, user, host);
}

SshLogin parse_ssh_url(const std::string& address) {
  const std::string target = "ssh://" + address;
  auto [user, host] = split_user(address);
  if (host.ends_with('/')) host.pop_back();
  std::vector<std::string> flags;
  const size_t colon = host.rfind(':');
  if (colon != std::string::npos && !host.ends_with(']')) {
    if (is_ipv6(host)) refuse_target(target, "an IPv6 address goes in brackets");
    const std::string port = host.substr(colon + 1);
    if (!positive_number(port, 65535)) refuse_target(target, "a port is a number from 1 to 65535");
    flags = {"-p", port};
    host.erase(colon);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  SshLogin login = checked_login(target, user, host);
  login.flags = flags;
  return login;
}

Command ssh_command(const SshLogin& login, const std::string& remote) {
  Command command{.words = {"ssh"}, .package = "openssh-client", .folder = login.folder};
  std::vector<std::string>& words = command.words;
  words.insert(words.end(), login.flags.begin(), login.flags.end());
  // Of two values for an option ssh takes the first. It gives up an interval after the last try.
  const int64_t timeout = link_timeout().count();
  const int64_t interval = std::clamp<int64_t>(timeout / 3, 1, 5);
  words.insert(words.end(), {fmt::format("-oServerAliveInterval={}", interval),
                             fmt::format("-oServerAliveCountMax={}",
                                         std::max<int64_t>(timeout / interval - 1, 1)),
                             "--"});
  words.push_back(login.destination);
  if (!remote.empty()) words.push_back(remote);
  return command;
}

std::unique_ptr<Link> start_agent_by_ssh(SshLogin login, const std::string& board,
                                         std::chrono::seconds timeout, const Options& options) {
  login.flags.insert(login.flags.end(),
                     {"-T", "-x", "-oRemoteCommand=none", "-oClearAllForwardings=yes"});
  const Deadline deadline(timeout / 3);
  while (true) {
    auto transport = std::make_unique<Transport>("ssh", ssh_command(login, login.start_shell),
                                                 Traits{.can_lose_host = true});
    if (deploy(*transport, board, timeout, options)) return transport;
    const std::vector<std::string> lines = transport->last_word_lines();
    // Dropbear hangs up at once on a sixth login in progress from one address.
    const bool busy = mentions(lines, "kex_exchange_identification");
    if (!busy || deadline.passed()) throw explain(board, lines);
    for (const Deadline rest(500ms); !rest.passed();) pause_briefly(options);
  }
}

}  // namespace boardtap::link
