#include "session/board/agent.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <thread>
#include <utility>

#include "base/clock.h"
#include "base/file.h"
#include "lang/diagnostic.h"
#include "link/deploy.h"
#include "link/text.h"
#include "session/board/agent_death.h"
#include "session/board/kernel_config.h"
#include "session/terminal/console.h"
#include "session/terminal/interrupt.h"

namespace boardtap::session {
namespace {

constexpr int64_t kNoticeableSilence = 3 * kSecond;  // To a user who has pressed Ctrl-C.
constexpr size_t kMaxFileSize = size_t{256} << 20;
// An agent that waits for an answer says little else.
constexpr size_t kMaxQueued = 16384;
constexpr uint32_t kMaxCpus = 8192;
constexpr size_t kMaxName = 256;
constexpr size_t kInputSize = 1024;

bool is_answer(const wire::ToHost& message) {
  return std::holds_alternative<wire::Facts>(message) ||
         std::holds_alternative<wire::FileChunk>(message) ||
         std::holds_alternative<wire::DirectoryChunk>(message) ||
         std::holds_alternative<wire::FileIdentities>(message) ||
         std::holds_alternative<wire::FeatureProbes>(message) ||
         std::holds_alternative<wire::Stored>(message) ||
         std::holds_alternative<wire::Refusal>(message);
}

// The release and the build id go into the names of files on this machine.
bool make_safe(wire::Facts& facts) {
  facts.machine = printable(facts.machine.substr(0, kMaxName));
  facts.release = printable(facts.release.substr(0, kMaxName));
  std::ranges::replace(facts.release, '/', '_');
  return facts.cpu <= arch::Cpu::Arm64 && facts.cpus >= 1 && facts.cpus <= kMaxCpus &&
         facts.build_id.size() <= kMaxName &&
         facts.build_id.find_first_not_of("0123456789abcdef") == std::string::npos;
}

bool may_be_large(const std::string& path) {
  if (path == "/proc/kallsyms" || path.starts_with("/sys/kernel/btf/")) return true;
  return path.starts_with('/') && !path.starts_with("/proc/") && !path.starts_with("/sys/");
}

// Input that cannot be read has ended.
wire::Input read_input() {
  std::string bytes(kInputSize, '\0');
  bytes.resize(std::max<ssize_t>(::read(STDIN_FILENO, bytes.data(), bytes.size()), 0));
  return {bytes};
}

}  // namespace

// A thread, so that the agent hears from us while we wait for a pager or read debug information.
struct Agent::Pulse {
  std::mutex channel;  // Held for each use of the channel's sending half.
  std::jthread thread;
};

// The link has its own time first, since it can tell more about its own failure.
Agent::Agent(link::Link& link, std::string target, Console* console)
    : Agent(link, std::move(target), console, 2 * link::link_timeout().count() * kSecond) {}

Agent::Agent(link::Link& link, std::string target, Console* console, int64_t silence_limit)
    : link_(link),
      target_(std::move(target)),
      channel_(link.from_agent(), link.to_agent(), wire::kMaxToHost),
      console_(console),
      silence_(silence_limit),
      pulse_(std::make_unique<Pulse>()) {
  const link::Traits traits = link.traits();
  if (traits.is_slow) channel_.start_compressing();
  if (traits.can_lose_host) keep_alive();
}

Agent::~Agent() = default;

void Agent::keep_alive() {
  const std::chrono::milliseconds timeout = link::link_timeout();
  const std::string sign = wire::encode_message(
      wire::ToAgent(wire::KeepAlive{static_cast<uint32_t>(timeout.count() / 1000)}));
  channel_.send(sign);
  pulse_->thread =
      std::jthread([this, timeout, sign, &mutex = pulse_->channel](const std::stop_token& stop) {
        std::condition_variable_any nothing;
        std::unique_lock lock(mutex);
        while (!nothing.wait_for(lock, stop, timeout / 3, [&] { return stop.stop_requested(); })) {
          if (channel_.backlog() == 0) channel_.send(sign);
          channel_.write_some();
        }
      });
}

std::string Agent::activity() const {
  return printable(reading_.empty() ? activity_.text() : "reading " + reading_);
}

void Agent::say_what_is_awaited() {
  if (console_ == nullptr || silence_.length() - stopped_at_ < kNoticeableSilence ||
      std::exchange(has_said_what_is_awaited_, true)) {
    return;
  }
  std::string line =
      fmt::format("no answer from the agent on {}, which was {}", target_, activity());
  if (stopped_) {
    line += fmt::format("; waiting up to {} s more, or until a second Ctrl-C",
                        (silence_.limit() - silence_.length()) / kSecond + 1);
  }
  console_->say(line);
}

void Agent::add_silence(int64_t waited) {
  silence_.add(waited);
  if (silence_.take_ping() && !link_.traits().can_lose_host) send(wire::KeepAlive{});
  if (stopped_ && interrupts() > 0) say_what_is_awaited();
  if (!silence_.is_too_long()) return;
  const std::string who = link_.traits().can_lose_board
                              ? "lost the link to " + target_ + ", or its agent"
                              : "the agent on " + target_;
  const Error error = wire::no_answer(who, activity(), silence_);
  throw LinkFailure(error.message, link::split(error.advice, '\n'));
}

void Agent::clean() {
  send(wire::Clean{});
  started_ = true;
}

wire::Facts Agent::facts(bool features) {
  send(wire::AskFacts{features});
  wire::ToHost answer = wait_for_answer();
  auto* facts = std::get_if<wire::Facts>(&answer);
  if (facts == nullptr) fail_out_of_turn();
  if (!make_safe(*facts)) throw LinkFailure("the agent on " + target_ + " sent impossible facts");
  return std::move(*facts);
}

std::optional<std::string> Agent::read_file(const std::string& path) {
  // Not during a run, whose probes would see gzip at work.
  if (link_is_slow() && !started_ && may_be_large(path)) {
    const std::optional<std::string> packed = read({path, wire::AskFile::Source::Gzip});
    if (auto bytes = packed ? gunzip(*packed, kMaxFileSize) : std::nullopt) return bytes;
  }
  return read({path});
}

template <class Answer>
std::optional<Answer> Agent::receive(const std::string& subject) {
  reading_ = subject;
  wire::ToHost answer = wait_for_answer();
  reading_.clear();
  if (std::holds_alternative<wire::Refusal>(answer)) return std::nullopt;
  if (!std::holds_alternative<Answer>(answer)) fail_out_of_turn();
  return std::get<Answer>(std::move(answer));
}

std::optional<std::string> Agent::read(const wire::AskFile& question) {
  send(question);
  for (std::string bytes; const auto chunk = receive<wire::FileChunk>(question.path);) {
    bytes += chunk->bytes;
    if (chunk->last) return bytes;
    if (bytes.size() > kMaxFileSize) {
      throw LinkFailure(
          fmt::format("{} on {} is over {} MB", question.path, target_, kMaxFileSize >> 20));
    }
  }
  return std::nullopt;
}

std::optional<std::string> Agent::read_tracefs(const std::string& name) {
  return read({name, wire::AskFile::Source::Tracefs});
}

std::string Agent::kernel_code(const wire::AskKernelCode& range) {
  send(range);
  return receive<wire::FileChunk>("the kernel's code").value_or(wire::FileChunk{}).bytes;
}

std::optional<wire::FileIdentity> Agent::identify(const std::string& name) {
  send(wire::AskIdentity{name});
  const auto answer = receive<wire::FileIdentities>(name);
  return answer && !answer->files.empty() ? std::optional(answer->files[0]) : std::nullopt;
}

std::vector<wire::FileIdentity> Agent::other_copies(const wire::AskOtherCopies& question) {
  send(question);
  return receive<wire::FileIdentities>(question.path).value_or(wire::FileIdentities{}).files;
}

std::vector<std::string> Agent::list_directory(const std::string& path) {
  send(wire::AskDirectory{path});
  std::vector<std::string> names;
  for (size_t size = 0; const auto chunk = receive<wire::DirectoryChunk>(path);) {
    for (const std::string& name : chunk->names)
      size += sizeof name + names.emplace_back(name).size();
    if (chunk->last) break;
    if (size > kMaxFileSize) fail_out_of_turn();
  }
  return names;
}

wire::FeatureProbes Agent::feature_probes(bool tries_perf) {
  send(wire::AskFeatureProbes{tries_perf});
  return receive<wire::FeatureProbes>("the kernel's features").value_or(wire::FeatureProbes{});
}

void Agent::push(const std::string& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0)
    throw Failure(system_error("cannot push " + path));

  const auto has_backlog = [this] {
    const std::lock_guard lock(pulse_->channel);
    return channel_.backlog() > 0;
  };
  wire::PushChunk chunk{std::filesystem::path(path).filename(), status.st_mode & ACCESSPERMS};
  std::optional<wire::ToHost> answer;
  while (!chunk.last && !answer) {
    auto bytes = read_all(file.get(), wire::kChunkSize);
    if (!bytes) throw Failure(system_error("cannot push " + path));
    chunk.bytes = std::move(*bytes);
    chunk.last = chunk.bytes.size() < wire::kChunkSize;
    send(chunk);
    while (has_backlog() && !answer) {
      exchange();
      answer = take_answer();
    }
    if (const std::lock_guard lock(pulse_->channel); channel_.output_failed()) break;
    heed_interrupts();
  }
  if (!answer) answer = wait_for_answer();
  if (const auto* refusal = std::get_if<wire::Refusal>(&*answer)) {
    throw Failure(fmt::format("cannot push {} to {}: {}", path, target_, refusal->message));
  }
  if (!chunk.last || !std::holds_alternative<wire::Stored>(*answer)) fail_out_of_turn();
}

void Agent::start(const wire::Plan& plan, const wire::RunOptions& options) {
  heed_interrupts();
  const std::string payload = wire::encode_message(wire::Start{plan, options});
  if (payload.size() > wire::kMaxToAgent) {
    throw Failure(fmt::format("the compiled script is over {} MB", wire::kMaxToAgent >> 20),
                  {"name fewer probe points"});
  }
  const std::lock_guard lock(pulse_->channel);
  channel_.send(payload);
  activity_.note(wire::ToAgent(wire::Start{}));
  started_ = true;
  reads_input_ = std::ranges::any_of(plan.handlers, [](const wire::Handler& handler) {
    return handler.site.as<wire::StandardInput>() != nullptr;
  });
}

void Agent::forward_input() {
  if (!reads_input_) fail_out_of_turn();
  wants_input_ = true;
}

wire::ToHost Agent::next() {
  while (inbox_.empty()) exchange();
  wire::ToHost message = std::move(inbox_.front());
  inbox_.pop_front();
  return message;
}

void Agent::stop() {
  if (std::exchange(stopped_, true)) return;
  stopped_at_ = silence_.length();
  send(wire::Stop{});
}

void Agent::heed_interrupts() {
  const int count = interrupts();
  if (count > (started_ ? 1 : 0)) {
    if (!started_) say_what_is_awaited();
    throw Interrupted{};
  }
  if (count > 0) stop();
}

void Agent::send(const wire::ToAgent& message) {
  activity_.note(message);
  const std::lock_guard lock(pulse_->channel);
  channel_.send(wire::encode_message(message));
  channel_.write_some();
}

void Agent::exchange() {
  // A failure waits its turn behind the messages that came before it.
  if (fault_) {
    throw LinkFailure(fmt::format("cannot talk to the agent on {}: {}", target_, fault_->message),
                      Failure(*fault_).notes());
  }
  if (channel_.input_ended()) fail_ended();
  if (inbox_.size() > kMaxQueued) fail_out_of_turn();

  std::unique_lock lock(pulse_->channel);
  const auto [input, output] = channel_.watched();
  lock.unlock();
  const pollfd typed = {wants_input_ ? STDIN_FILENO : -1, POLLIN, 0};
  pollfd watched[] = {input, output, {interrupt_descriptor(), POLLIN, 0}, typed};
  const int64_t looked_at = monotonic_ns();
  const int64_t longest = std::min(silence_.next_wait(), kSecond);
  ::poll(watched, 4, static_cast<int>(longest / kMillisecond) + 1);
  const int64_t waited = std::min(monotonic_ns() - looked_at, longest);
  if (watched[0].revents != 0) {
    silence_.end();
    stopped_at_ = 0;
  } else {
    add_silence(waited);
  }
  heed_interrupts();
  if (watched[3].revents != 0) {
    wants_input_ = false;
    send(read_input());
  }
  lock.lock();
  // Bytes that have come since the poll are left for the next, so that they end the silence.
  watched[0].revents != 0 ? channel_.transfer() : channel_.write_some();
  receive_all();
}

void Agent::receive_all() {
  while (!fault_) {
    const auto payload = channel_.receive();
    if (!payload) {
      fault_ = payload.error();
      return;
    }
    const std::optional<std::string>& bytes = *payload;
    if (!bytes) return;
    if (auto message = wire::decode_to_host(*bytes)) {
      activity_.note(*message);
      if (!wire::is_only_a_sign(*message)) inbox_.push_back(std::move(*message));
    } else {
      fault_ = message.error();
    }
  }
}

std::optional<wire::ToHost> Agent::take_answer() {
  const auto found = std::ranges::find_if(inbox_, is_answer);
  if (found == inbox_.end()) return std::nullopt;
  wire::ToHost answer = std::move(*found);
  inbox_.erase(found);
  return answer;
}

wire::ToHost Agent::wait_for_answer() {
  for (;; exchange()) {
    if (auto answer = take_answer()) return std::move(*answer);
  }
}

void Agent::fail_ended() {
  std::vector<std::string> notes;
  for (const wire::ToHost& message : inbox_) {
    if (const auto* notice = std::get_if<wire::Notice>(&message)) notes.push_back(notice->message);
  }
  std::string words = link_.last_words();
  if (const std::optional<Error> death = agent_death(target_, words)) {
    if (!death->advice.empty()) {
      for (std::string& note : link::split(death->advice, '\n')) notes.push_back(std::move(note));
    }
    throw LinkFailure(death->message, notes);
  }
  if (!words.empty()) notes.push_back(std::move(words));
  throw LinkFailure("lost the link to " + target_, notes);
}

void Agent::fail_out_of_turn() const {
  throw LinkFailure("the agent on " + target_ + " sent a message out of turn");
}

}  // namespace boardtap::session
