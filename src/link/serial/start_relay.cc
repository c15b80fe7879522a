#include "link/serial/start_relay.h"

#include <fmt/core.h>
#include <fnmatch.h>
#include <sys/utsname.h>

#include <cctype>
#include <map>

#include "arch/host/cpu.h"
#include "base/parse.h"
#include "link/deploy.h"
#include "link/text.h"
#include "link/upload.h"
#include "link/wait.h"

namespace boardtap::link {
namespace {

using Heard = ConsoleShell::Heard;

constexpr std::string_view kScript =
#include "serial/relay.sh.inc"
    ;

// Each must stay short enough for a line editor, with what ConsoleShell::launch() adds.
// This runs a relay that is in a folder of the user's own.
constexpr const char* kStart =
    R"(for p in {0};do for d in "$p"/boardtap-[0-9]*;do [ -s "$d/{1}" ]&&cd "$d"&&[ -O . ]&&)"
    R"(case $(ls -ld .) in drwx--?---*)exec ./{1} {2};;esac;done;done;exit 4)";
// This gathers lines of NUMBER_TEXT_HASH, and at one with no text runs what came before the 'Z'.
// An empty line ends it.
constexpr const char* kGather =
    R"(trap "" QUIT TSTP;i=0 s=;echo =$i=;while IFS=_ read -r n d h&&[ "$n" ];do )"
    R"sh(if [ "$(printf %s "$n$d"|{})" = "$h  -" ];then [ $n = $i ]&&s=$s$d i=$((i+1))&&)sh"
    R"sh([ -z "$d" ]&&eval "$(printf "${{s%Z*}}")";echo =$i=;else echo =$i?;fi;done;exit 4)sh";
constexpr const char* kDamagedStatus = "1";
constexpr const char* kNowhereStatus = "5";

constexpr size_t kLineLength = 400;
constexpr size_t kMaxRelaySize = 64 << 10;
constexpr int kMaxSilences = 3;

// As a format for printf that means nothing to a shell, should a line of it reach one.
std::string as_escapes(std::string_view bytes) {
  std::string text;
  bool follows_escape = false;
  for (const char c : bytes) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_plain = byte < 128 && c != 'Z' &&
                          (std::isalpha(byte) != 0 || (std::isdigit(byte) != 0 && !follows_escape));
    text += is_plain ? std::string(1, c) : fmt::format("\\{:o}", byte);
    follows_escape = !is_plain;
  }
  return text;
}

std::string relay_for(const std::string& kind) {
  utsname host{};
  ::uname(&host);
  // A relay uses no floating point, so /proc/cpuinfo does not matter.
  for (const arch::AgentBuild& agent : arch::agent_builds()) {
    for (const std::string& machine : split(agent.machines, '|')) {
      if (::fnmatch(("Linux " + machine).c_str(), kind.c_str(), 0) == 0) return agent.name;
    }
  }
  return kind == std::string("Linux ") + host.machine ? "host" : "";
}

class Starter {
 public:
  Starter(ConsoleShell& shell, const std::string& board, const Options& options)
      : shell_(shell), board_(board), options_(options) {
    std::string all;
    for (const std::string& name : arch::agent_names()) {
      auto relay = read_file(options.agents / ("relay-" + name), kMaxRelaySize);
      if (relay) all += relays_[name] = std::move(*relay);
    }
    file_ = "boardtap-r" + md5_of(all).substr(0, 8);
  }

  void run() {
    do {
      shell_.find();
    } while (!(must_upload_ ? upload() : start() || (must_upload_ && upload())));
  }

 private:
  bool start() {
    shell_.launch(fmt::format(kStart, place_words(), file_, link_timeout().count()));
    const Heard heard = shell_.await();
    must_upload_ = heard == Heard::Ending && shell_.answer() != kDamagedStatus;
    return heard == Heard::Relay;
  }

  // Only an answer that comes twice can be trusted.
  const std::string* choose_relay() {
    const std::optional<std::string> kind = shell_.ask("uname -sm");
    if (!kind || shell_.ask("uname -sm") != kind) return nullptr;
    const std::string name = relay_for(*kind);
    if (name.empty()) throw no_agent_for(board_, printable(*kind));
    if (!relays_.contains(name)) throw not_built(options_.agents / ("relay-" + name));
    return &relays_[name];
  }

  bool upload() {
    const std::string* relay = choose_relay();
    if (relay == nullptr) return false;
    const std::string script =
        fmt::format("file={} hasher={} sum={} timeout={}\nset -- {}\n", file_, shell_.hasher(),
                    shell_.hash_of(*relay), link_timeout().count(), place_words()) +
        with_folder_functions(kScript);
    const std::string text = as_escapes(script) + "Z" + as_escapes(*relay);
    tell(options_.detail, fmt::format("typing in the relay ({} bytes)", relay->size()));
    shell_.launch(fmt::format(kGather, shell_.hasher()));
    if (shell_.await({"=0="}) != Heard::Wanted) return false;

    ProgressBar bar("preparing the console", text.size(), options_);
    for (size_t number = 0;; number++) {
      const size_t done = std::min(number * kLineLength, text.size());
      const Heard heard = deliver(number, text.substr(done, kLineLength));
      if (heard == Heard::Ending && shell_.answer() == kNowhereStatus) {
        throw Failure(
            board_ + " has no place to run the agent from",
            {"the agent needs a writable directory that is not mounted noexec", kNoPlaceAdvice});
      }
      if (heard != Heard::Wanted) return heard == Heard::Relay;
      // Or an upload that keeps failing at its end would go on for ever.
      if (number >= most_lines_) shell_.note_progress();
      most_lines_ = std::max(most_lines_, number + 1);
      bar.show(done);
    }
  }

  Heard deliver(size_t number, const std::string& piece) {
    const std::string line =
        fmt::format("{}_{}_{}", number, piece, shell_.hash_of(std::to_string(number) + piece));
    // The answer has the number that is wanted next, and then '?' if the line was damaged.
    const std::string refused = fmt::format("={}?", number);
    for (int silences = 0; silences < kMaxSilences;) {
      shell_.type(line);
      const Heard heard =
          shell_.await({refused, fmt::format("={}=", number + 1), fmt::format("={}?", number + 1)});
      if (heard == Heard::Silence) {
        silences++;
      } else if (heard != Heard::Wanted || shell_.answer() != refused) {
        return heard;
      }
    }
    return Heard::Silence;
  }

  ConsoleShell& shell_;
  const std::string& board_;
  const Options& options_;
  std::map<std::string, std::string> relays_;
  std::string file_;
  size_t most_lines_ = 0;
  bool must_upload_ = false;
};

}  // namespace

void start_relay(ConsoleShell& shell, const std::string& board, const Options& options) {
  try {
    Starter(shell, board, options).run();
  } catch (const Failure&) {
    shell.leave();
    throw;
  }
}

}  // namespace boardtap::link
