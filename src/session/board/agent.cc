#include "session/board/agent.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <utility>

#include "base/clock.h"
#include "base/file.h"
#include "base/parse.h"
#include "base/unicode.h"
#include "link/deploy.h"
#include "link/text.h"
#include "session/board/agent_death.h"
#include "session/board/kernel_config.h"
#include "session/terminal/console.h"

namespace boardtap::session {
namespace {

constexpr int64_t kNoticeableSilence = 3 * kSecond;  // To a user who has pressed Ctrl-C.
constexpr size_t kMaxName = 256;

// The release and the build id go into the names of files on this machine.
bool make_safe(wire::Facts& facts) {
  facts.machine = printable(facts.machine.substr(0, kMaxName));
  facts.release = printable(facts.release.substr(0, kMaxName));
  std::ranges::replace(facts.release, '/', '_');
  return (facts.cpu == arch::Cpu::Other || arch::architecture(facts.cpu) != nullptr) &&
         facts.cpus >= 1 && facts.cpus <= wire::kMaxCpus && facts.build_id.size() <= kMaxName &&
         facts.build_id.find_first_not_of("0123456789abcdef") == std::string::npos;
}

bool may_be_large(const std::string& path) {
  if (path == "/proc/kallsyms" || path.starts_with("/sys/kernel/btf/")) return true;
  return path.starts_with('/') && !path.starts_with("/proc/") && !path.starts_with("/sys/");
}

template <class T>
T checked(Result<T> result) {
  if (result) return std::move(*result);
  const auto& [message, advice] = result.error();
  throw LinkFailure(message, advice.empty() ? std::vector<std::string>() : split(advice, '\n'));
}

client::Connection::Settings settings_for(const link::Link& link, const std::string& target,
                                          int64_t silence_limit) {
  const link::Traits traits = link.traits();
  const std::string name = "the agent on " + target;
  return {
      .from_agent = link.from_agent(),
      .to_agent = link.to_agent(),
      .name = name,
      .silent_name = traits.can_lose_board ? "lost the link to " + target + ", or its agent" : name,
      .silence_limit = silence_limit,
      .max_wait = kSecond,
      .compresses = traits.is_slow,
      .pings = !traits.can_lose_host};
}

}  // namespace

// The link has its own time first, since it can tell more about its own failure.
Agent::Agent(link::Link& link, std::string target, Console* console)
    : Agent(link, std::move(target), console, 2 * link::link_timeout().count() * kSecond) {}

Agent::Agent(link::Link& link, std::string target, Console* console, int64_t silence_limit)
    : Connection(settings_for(link, target, silence_limit)),
      link_(link),
      target_(std::move(target)),
      console_(console) {
  if (link.traits().can_lose_host) keep_alive();
}

void Agent::keep_alive() {
  const std::chrono::milliseconds timeout = link::link_timeout();
  const wire::KeepAlive sign{static_cast<uint32_t>(timeout.count() / 1000)};
  send(sign);
  pulse_ = std::jthread([this, timeout, sign](const std::stop_token& stop) {
    std::condition_variable_any nothing;
    std::mutex mutex;
    std::unique_lock lock(mutex);
    while (!nothing.wait_for(lock, stop, timeout / 3, [&] { return stop.stop_requested(); })) {
      send_if_idle(sign);
    }
  });
}

void Agent::say_what_is_awaited() {
  if (console_ == nullptr || silence().length() - stopped_at_ < kNoticeableSilence ||
      std::exchange(has_said_what_is_awaited_, true)) {
    return;
  }
  std::string line =
      fmt::format("no answer from the agent on {}, which was {}", target_, activity());
  if (is_stopped()) {
    line += fmt::format("; waiting up to {} s more, or until a second Ctrl-C",
                        (silence().limit() - silence().length()) / kSecond + 1);
  }
  console_->say(line);
}

void Agent::after_wait(bool heard) {
  if (heard) stopped_at_ = 0;
  if (is_stopped() && client::interrupts() > 0) say_what_is_awaited();
  heed_interrupts();
}

void Agent::heed_interrupts() {
  const int count = client::interrupts();
  if (count > (started_ ? 1 : 0)) {
    if (!started_) say_what_is_awaited();
    throw Interrupted{};
  }
  if (count > 0) stop();
}

wire::Facts Agent::facts(bool features) {
  wire::Facts facts = checked(Connection::facts(features));
  if (!make_safe(facts)) throw LinkFailure("the agent on " + target_ + " sent impossible facts");
  return facts;
}

std::optional<std::string> Agent::read_file(const std::string& path) {
  // Not during a run, whose probes would see gzip at work.
  if (link_is_slow() && !started_ && may_be_large(path)) {
    const std::optional<std::string> packed = checked(read({path, wire::AskFile::Source::Gzip}));
    if (auto bytes = packed ? gunzip(*packed, client::kMaxFileSize) : std::nullopt) return bytes;
  }
  return checked(read({path}));
}

std::optional<std::string> Agent::read_tracefs(const std::string& name) {
  return checked(read({name, wire::AskFile::Source::Tracefs}));
}

// A refusal gives an empty answer.
template <class Answer>
Answer Agent::ask(const wire::ToAgent& question, const std::string& subject) {
  send(question);
  return checked(receive<Answer>(subject)).value_or(Answer{});
}

std::string Agent::kernel_code(const wire::AskKernelCode& range) {
  return ask<wire::FileChunk>(range, "the kernel's code").bytes;
}

std::optional<wire::FileIdentity> Agent::identify(const std::string& name) {
  const auto answer = ask<wire::FileIdentities>(wire::AskIdentity{name}, name);
  return answer.files.empty() ? std::nullopt : std::optional(answer.files[0]);
}

std::vector<wire::FileIdentity> Agent::other_copies(const wire::AskOtherCopies& question) {
  return ask<wire::FileIdentities>(question, question.path).files;
}

std::vector<std::string> Agent::list_directory(const std::string& path) {
  send(wire::AskDirectory{path});
  std::vector<std::string> names;
  for (size_t size = 0; const auto chunk = checked(receive<wire::DirectoryChunk>(path));) {
    for (const std::string& name : chunk->names) {
      size += sizeof(std::string) + names.emplace_back(name).size();
    }
    if (chunk->last) break;
    if (size > client::kMaxFileSize) fail_out_of_turn();
  }
  return names;
}

wire::FeatureProbes Agent::feature_probes(bool tries_perf) {
  return ask<wire::FeatureProbes>(wire::AskFeatureProbes{tries_perf}, "the kernel's features");
}

void Agent::push(const std::string& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) {
    throw Failure(system_error("cannot push " + path));
  }
  wire::PushChunk chunk{std::filesystem::path(path).filename(), status.st_mode & ACCESSPERMS};
  while (!chunk.last) {
    auto bytes = read_all(file.get(), wire::kChunkSize);
    if (!bytes) throw Failure(system_error("cannot push " + path));
    chunk.bytes = std::move(*bytes);
    chunk.last = chunk.bytes.size() < wire::kChunkSize;
    if (const std::optional<std::string> refusal = checked(Connection::push(chunk))) {
      throw Failure(fmt::format("cannot push {} to {}: {}", path, target_, *refusal));
    }
    heed_interrupts();
  }
}

void Agent::start(const wire::Plan& plan, const wire::RunOptions& options) {
  heed_interrupts();
  value_or_throw(Connection::start({plan, options}));
  started_ = true;
}

void Agent::clean() {
  send(wire::Clean{}, "removing what runs have left");
  started_ = true;
}

wire::Outcome Agent::follow(client::RunHandler& handler, client::Symbolizer& symbolizer) {
  return checked(Connection::follow(handler, symbolizer));
}

wire::ToHost Agent::next() { return checked(Connection::next()); }

void Agent::stop() {
  if (!is_stopped()) stopped_at_ = silence().length();
  Connection::stop();
}

Error Agent::why_ended(const std::list<wire::ToHost>& unread) {
  std::vector<std::string> notes;
  for (const wire::ToHost& message : unread) {
    if (const auto* notice = std::get_if<wire::Notice>(&message)) notes.push_back(notice->message);
  }
  std::string words = link_.last_words();
  if (const std::optional<Error> death = agent_death(target_, words)) {
    if (!death->advice.empty()) {
      for (std::string& note : split(death->advice, '\n')) notes.push_back(std::move(note));
    }
    throw LinkFailure(death->message, notes);
  }
  if (!words.empty()) notes.push_back(std::move(words));
  throw LinkFailure("lost the link to " + target_, notes);
}

void Agent::fail_out_of_turn() const { throw LinkFailure(out_of_turn()); }

}  // namespace boardtap::session
