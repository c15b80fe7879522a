#include "client/connection.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "base/unicode.h"

namespace boardtap::client {
namespace {

// An agent that waits for an answer says little else.
constexpr size_t kMaxQueued = 16384;
constexpr size_t kInputSize = 1024;

// std::mutex would link the code for its exceptions into a standalone file.
class Lock {
 public:
  explicit Lock(pthread_mutex_t& mutex) : mutex_(mutex) { ::pthread_mutex_lock(&mutex_); }
  Lock(const Lock&) = delete;
  ~Lock() { ::pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t& mutex_;
};

template <class... Kind>
bool is_any_of(const wire::ToHost& message) {
  return (std::holds_alternative<Kind>(message) || ...);
}

bool is_answer(const wire::ToHost& message) {
  return is_any_of<wire::Facts, wire::FileChunk, wire::DirectoryChunk, wire::FileIdentities,
                   wire::FeatureProbes, wire::Stored, wire::Refusal>(message);
}

// Input that cannot be read has ended.
wire::Input read_input() {
  std::string bytes(kInputSize, '\0');
  bytes.resize(std::max<ssize_t>(::read(STDIN_FILENO, bytes.data(), bytes.size()), 0));
  return {std::move(bytes)};
}

}  // namespace

Connection::Connection(Settings settings)
    : settings_(std::move(settings)),
      channel_(std::in_place, settings_.from_agent, settings_.to_agent, wire::kMaxToHost),
      silence_(settings_.silence_limit) {
  if (settings_.compresses) channel_->start_compressing();
}

std::string Connection::activity() const {
  return printable(reading_.empty() ? activity_ : "reading " + reading_);
}

Error Connection::out_of_turn() const { return {settings_.name + " sent an unexpected message"}; }

void Connection::send(const wire::ToAgent& message, const std::string& activity) {
  if (!activity.empty()) activity_ = activity;
  send_encoded(wire::encode_message(message));
}

void Connection::send_encoded(const std::string& payload) {
  const Lock lock(sending_);
  channel_->send(payload);
  channel_->write_some();
}

void Connection::send_if_idle(const wire::KeepAlive& sign) {
  const Lock lock(sending_);
  if (channel_->backlog() == 0) channel_->send(wire::encode_message(wire::ToAgent(sign)));
  channel_->write_some();
}

Result<wire::Facts> Connection::facts(bool features) {
  send(wire::AskFacts{features}, features ? "trying the kernel's features" : "starting");
  Result<wire::ToHost> answer = wait_for_answer("");
  BOARDTAP_TRY(answer);
  auto* facts = std::get_if<wire::Facts>(&*answer);
  if (facts == nullptr) return out_of_turn();
  cpu_ = facts->cpu;
  return std::move(*facts);
}

Result<std::optional<std::string>> Connection::read(const wire::AskFile& question) {
  send(question);
  for (std::string bytes; bytes.size() <= kMaxFileSize;) {
    const Result<std::optional<wire::FileChunk>> answer = receive<wire::FileChunk>(question.path);
    BOARDTAP_TRY(answer);
    const std::optional<wire::FileChunk>& chunk = *answer;
    if (!chunk) return std::optional<std::string>();
    bytes += chunk->bytes;
    if (chunk->last) return std::optional(std::move(bytes));
  }
  return Error{settings_.name + " sent over 256 MB for " + question.path};
}

Result<std::optional<std::string>> Connection::push(const wire::PushChunk& chunk) {
  send(chunk, "storing " + chunk.name);
  // An answer before the last chunk is a refusal, and a link that takes no more is about to end.
  while (!chunk.last && find_answer() == inbox_.end()) {
    if (const Lock lock(sending_); channel_->backlog() == 0) {
      if (channel_->output_failed()) break;
      return std::optional<std::string>();
    }
    BOARDTAP_TRY(exchange());
  }
  Result<wire::ToHost> answer = wait_for_answer("");
  BOARDTAP_TRY(answer);
  if (auto* refusal = std::get_if<wire::Refusal>(&*answer)) {
    return std::optional(std::move(refusal->message));
  }
  if (!chunk.last || !is_any_of<wire::Stored>(*answer)) return out_of_turn();
  return std::optional<std::string>();
}

Status Connection::start(wire::Start run) {
  reads_input_ = std::ranges::any_of(run.plan.handlers, [](const wire::Handler& handler) {
    return handler.site.as<wire::StandardInput>() != nullptr;
  });
  records_ = run.options.recording.has_value();
  const std::string payload = wire::encode_message(wire::ToAgent(std::move(run)));
  if (payload.size() > wire::kMaxToAgent) {
    return Error{"the compiled script is over " + std::to_string(wire::kMaxToAgent >> 20) + " MB",
                 "name fewer probe points"};
  }
  activity_ = "loading the probes or running the begin probes";
  send_encoded(payload);
  return ok();
}

void Connection::stop() {
  if (!std::exchange(is_stopped_, true)) send(wire::Stop{});
}

Result<wire::Outcome> Connection::follow(RunHandler& handler, Symbolizer& symbolizer) {
  while (true) {
    const Result<wire::ToHost> received = next();
    BOARDTAP_TRY(received);
    const wire::ToHost& message = *received;
    if (const auto* done = std::get_if<wire::Done>(&message)) return done->outcome;
    if (is_answer(message) || (is_any_of<wire::AskInput>(message) && !reads_input_) ||
        (is_any_of<wire::Recorded>(message) && !records_)) {
      return out_of_turn();
    }
    std::visit(
        [&](const auto& chosen) {
          if constexpr (requires { handler.on(chosen); }) handler.on(chosen);
        },
        message);
    if (const auto* symbol = std::get_if<wire::AskSymbol>(&message))
      send(name(*symbol, symbolizer));
    if (const auto* frame = std::get_if<wire::AskKernelFrame>(&message)) {
      const wire::AskKernelFrame asked{
          frame->address & arch::word_mask(arch::traits(cpu_).word_size), frame->text_address,
          frame->is_return};
      send(asked.text_address != 0 ? symbolizer.answer(asked)
                                   : wire::KernelFrameInfo{.error = wire::kNoKernelAddresses});
    }
    if (const auto* page = std::get_if<wire::AskUnwindTable>(&message))
      send(symbolizer.answer(*page));
    if (is_any_of<wire::AskToSymbolize>(message)) send(wire::Symbolized{});
    wants_input_ |= is_any_of<wire::AskInput>(message);
  }
}

wire::Symbol Connection::name(wire::AskSymbol question, Symbolizer& symbolizer) const {
  if (question.file) return symbolizer.answer(question);
  // A script may hold a 32-bit address with its sign extended.
  question.address &= arch::word_mask(arch::traits(cpu_).word_size);
  if (cpu_ == arch::Cpu::Other) {
    return {wire::symbol_text(question.topic, question.address, {})};
  }
  if (question.text_address == 0) return {.error = wire::kNoKernelAddresses};
  return symbolizer.answer(question);
}

Result<wire::ToHost> Connection::next() {
  while (inbox_.empty()) BOARDTAP_TRY(exchange());
  Result<wire::ToHost> message = std::move(inbox_.front());
  inbox_.pop_front();
  return message;
}

std::list<wire::ToHost>::iterator Connection::find_answer() {
  return std::ranges::find_if(inbox_, is_answer);
}

Result<wire::ToHost> Connection::wait_for_answer(const std::string& subject) {
  reading_ = subject;
  while (find_answer() == inbox_.end()) BOARDTAP_TRY(exchange());
  reading_.clear();
  inbox_.splice(inbox_.begin(), inbox_, find_answer());
  return next();
}

Status Connection::exchange() {
  // A failure waits its turn behind the messages that came before it.
  if (fault_)
    return Error{"cannot talk to " + settings_.name + ": " + fault_->message, fault_->advice};
  if (channel_->input_ended()) return why_ended(inbox_);
  if (inbox_.size() > kMaxQueued) return out_of_turn();

  const auto [input, output] = [this] {
    const Lock lock(sending_);
    return channel_->watched();
  }();
  const pollfd typed = {wants_input_ ? STDIN_FILENO : -1, POLLIN, 0};
  pollfd watched[] = {input, output, {interrupt_descriptor(), POLLIN, 0}, typed};
  const int64_t looked_at = monotonic_ns();
  const int64_t longest = std::min(silence_.next_wait(), settings_.max_wait);
  ::poll(watched, std::size(watched), static_cast<int>(longest / kMillisecond) + 1);
  const bool heard = watched[0].revents != 0;
  heard ? silence_.end() : silence_.add(std::min(monotonic_ns() - looked_at, longest));
  if (silence_.take_ping() && settings_.pings) send(wire::KeepAlive{});
  after_wait(heard);
  if (silence_.is_too_long()) {
    return Error{settings_.silent_name + " stopped answering while " + activity(),
                 "nothing came for " + std::to_string(silence_.limit() / kSecond) +
                     " s: it is stopped, stuck or starved of CPU time, or the board has hung\n"
                     "BOARDTAP_LINK_TIMEOUT=SECONDS sets this timeout to twice SECONDS"};
  }
  if (watched[3].revents != 0) {
    wants_input_ = false;
    send(read_input());
  }
  const Lock lock(sending_);
  // Bytes that have come since the poll are left for the next, so that they end the silence.
  heard ? channel_->transfer() : channel_->write_some();
  receive_all();
  return ok();
}

void Connection::take(wire::ToHost& message) {
  if (is_any_of<wire::Live>(message)) activity_ = "tracing";
  if (is_any_of<wire::Ending>(message)) activity_ = "ending the run";
  if (const auto* progress = std::get_if<wire::Progress>(&message)) {
    activity_ = (progress->removing ? "removing probes (" : "attaching probes (") +
                std::to_string(progress->done) + " of " + std::to_string(progress->total) + ")";
  }
  if (!is_any_of<wire::KeepAlive, wire::Ending>(message)) inbox_.push_back(std::move(message));
}

void Connection::receive_all() {
  while (!fault_) {
    const auto payload = channel_->receive();
    if (!payload) {
      fault_ = payload.error();
      return;
    }
    const std::optional<std::string>& bytes = *payload;
    if (!bytes) return;
    if (auto message = wire::decode_to_host(*bytes)) {
      take(*message);
    } else {
      fault_ = message.error();
    }
  }
}

}  // namespace boardtap::client
