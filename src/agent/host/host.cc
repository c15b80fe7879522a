#include "agent/host/host.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "agent/core/liveness.h"
#include "agent/core/monitor.h"
#include "agent/core/signals.h"
#include "agent/host/feature_probes.h"
#include "agent/kernel/facts.h"
#include "agent/kernel/features.h"
#include "agent/kernel/hidden_addresses.h"
#include "agent/kernel/kernel_memory.h"
#include "agent/kernel/require_tracefs.h"
#include "agent/kernel/symbols.h"
#include "agent/process/program.h"
#include "agent/user/files.h"
#include "base/clock.h"
#include "linux/proc.h"
#include "linux/tracefs.h"

namespace boardtap::agent {
namespace {

// Every write to the link makes events of its own, which a script may be tracing.
constexpr int64_t kBatchTime = 50 * kMillisecond;
constexpr int64_t kMaxQuietTime = 20 * kSecond;
constexpr int64_t kServicePeriod = 200 * kMillisecond;  // In the middle of slow work.
constexpr int64_t kReceiptPeriod = 2 * kSecond;
constexpr size_t kMaxBacklog = 2 * wire::kChunkSize;
constexpr size_t kNamesInChunk = 1024;
constexpr size_t kMaxCachedSymbols = 32768;

void poll_until(std::vector<pollfd>& watched, int64_t until) {
  // The caller looks again, so a long wait can be cut to what any time_t holds.
  const int64_t left = std::clamp<int64_t>(until - monotonic_ns(), 0, 3600 * kSecond);
  timespec timeout{};
  timeout.tv_sec = static_cast<time_t>(left / kSecond);
  timeout.tv_nsec = static_cast<long>(left % kSecond);
  ::ppoll(watched.data(), watched.size(), &timeout, nullptr);
}

Result<std::string> kernel_code(int64_t offset, uint64_t size) {
  if (size > wire::kChunkSize) return Error{"that is too much code for one message"};
  const Result<uint64_t> text = kernel_text_address();
  BOARDTAP_TRY(text);
  const Result<KernelMemory> memory = KernelMemory::create();
  BOARDTAP_TRY(memory);
  return memory->bytes(*text + static_cast<uint64_t>(offset), static_cast<size_t>(size));
}

// The output of the board's gzip, which is not whole if that fails.
Fd gzip_of(const std::string& path, pid_t& packer) {
  const std::optional<std::string> program = search_path("gzip");
  const Fd file = open_with_addresses(linux::live_path(path));
  int ends[2];
  if (!program || !file || ::pipe2(ends, O_CLOEXEC) != 0) return {};
  packer = ::fork();
  if (packer == 0) {
    ::dup2(file.get(), STDIN_FILENO);
    ::dup2(ends[1], STDOUT_FILENO);
    ::execl(program->c_str(), "gzip", nullptr);
    ::_exit(127);
  }
  ::close(ends[1]);
  return Fd(ends[0]);
}

}  // namespace

Host::Host(int input, int output, Workspace& workspace)
    : channel_(input, output, wire::kMaxToAgent),
      workspace_(workspace),
      facts_(gather_facts()),
      pid_(::getpid()) {
  served_at_ = monotonic_ns();
  next_flush_ = served_at_;
  set_link_service([this] { serve_if_due(); });
}

Host::~Host() { set_link_service({}); }

// A forked helper has a copy of this object, and must leave the link alone.
void Host::serve_if_due() {
  if (monotonic_ns() - served_at_ >= kServicePeriod && ::getpid() == pid_) wait(0);
}

std::optional<wire::Start> Host::wait_for_start() {
  while (!start_ && !stop_requested_ && !clean_requested_ && !gone()) wait(kNever);
  return std::exchange(start_, std::nullopt);
}

const wire::Facts& Host::facts(bool with_features) {
  if (with_features && can_probe(facts_) && !std::exchange(tried_features_, true)) {
    facts_.features = try_features();
  }
  return facts_;
}

bool Host::gone() const {
  return channel_.input_ended() || channel_.output_failed() || host_is_silent_ || fault_ ||
         signals::fatal() != 0;
}

bool Host::is_behind() const { return channel_.backlog() > kMaxBacklog && !gone(); }

void Host::print(wire::Stream stream, std::string_view bytes) {
  while (!bytes.empty() && !gone()) {
    if (output_.stream != stream) queue_output();
    output_.stream = stream;
    const std::string_view part = bytes.substr(0, wire::kChunkSize - batch_size_);
    output_.bytes += part;
    bytes.remove_prefix(part.size());
    added_to_batch(part.size());
  }
}

void Host::post(wire::Notice notice) {
  if (gone()) return;
  for (std::string* text : {&notice.message, &notice.advice, &notice.point}) {
    if (text->size() > wire::kChunkSize) text->replace(wire::kChunkSize, std::string::npos, "...");
  }
  const size_t size = sizeof notice + notice.message.size() + notice.advice.size();
  queue(std::move(notice));
  added_to_batch(size);
}

void Host::send(const wire::ToHost& message) {
  queue(message);
  flush();
}

void Host::refuse(const Error& error) { send(wire::Refusal{error.message}); }

void Host::queue(const wire::ToHost& message) {
  queue_output();
  batch_.push_back(wire::encode_message(message));
}

void Host::queue_output() {
  if (!output_.bytes.empty()) queue(std::exchange(output_, {}));
}

void Host::added_to_batch(size_t size) {
  batch_size_ += size;
  if (batch_size_ >= wire::kChunkSize) flush();
  for (; is_behind(); blocked_until_ = monotonic_ns()) wait(kNever);
}

void Host::flush() {
  queue_output();
  for (const std::string& message : batch_) channel_.send(message);
  channel_.write_some();
  batch_.clear();
  batch_size_ = 0;
  next_flush_ = monotonic_ns() + kBatchTime;
}

uint64_t Host::text_address() {
  if (!text_address_) {
    const auto text = can_probe(facts_) ? kernel_text_address() : Result<uint64_t>(0);
    text_address_ = text ? *text : 0;
  }
  return *text_address_;
}

const wire::KernelFrameInfo& Host::kernel_frame(uint64_t address, bool is_return) {
  const uint64_t key = address - (is_return ? 1 : 0);
  if (const auto known = frames_.find(key); known != frames_.end()) return known->second;
  frame_.reset();
  send(wire::AskKernelFrame{address, text_address(), is_return});
  while (!frame_ && !gone()) wait(kNever);
  if (!frame_) frame_.emplace().error = "the host did not describe a frame";
  if (frames_.size() == kMaxCachedSymbols) frames_.clear();
  return frames_[key] = std::move(*frame_);
}

Result<std::string> Host::symbol(uint64_t address, wire::SymbolTopic topic,
                                 std::optional<wire::ProgramFile> file) {
  std::tuple key(address, topic, file ? file->build_id + file->path : "");
  auto known = symbols_.find(key);
  if (known == symbols_.end()) {
    symbol_.reset();
    send(wire::AskSymbol{address, file ? 0 : text_address(), topic, std::move(file)});
    while (!symbol_ && !gone()) wait(kNever);
    if (!symbol_) return Error{"the host did not name the symbol"};
    if (symbols_.size() == kMaxCachedSymbols) symbols_.clear();
    known = symbols_.emplace(std::move(key), std::move(*symbol_)).first;
  }
  if (!known->second.error.empty()) return Error{known->second.error};
  return known->second.text;
}

void Host::wait_until_symbolized() {
  send(wire::AskToSymbolize{});
  while (!is_symbolized_ && !gone()) wait(kNever);
}

void Host::wait(int64_t until, std::span<const int> others) {
  has_stalled_ |= is_behind();
  if (batch_size_ != 0) until = std::min(until, next_flush_);
  if (timeout_ != 0) until = std::min(until, heard_at_ + timeout_);
  const auto [input, output] = channel_.watched();
  std::vector<pollfd> watched = {input, output, {signals::descriptor(), POLLIN, 0}};
  const size_t first_monitor = watched.size();
  for (const Monitor* monitor : Monitor::all()) {
    watched.push_back({monitor->descriptor(), POLLIN, 0});
    until = std::min(until, monitor->due());
  }
  for (const int other : others) watched.push_back({other, POLLIN, 0});
  const int64_t looked_at = monotonic_ns();
  poll_until(watched, gone() ? 0 : until);
  served_at_ = monotonic_ns();
  Heartbeat::beat();
  for (size_t i = first_monitor; Monitor * monitor : Monitor::all()) {
    if (watched[i++].revents != 0 || served_at_ >= monitor->due()) monitor->check();
  }
  if (watched[0].revents != 0) heard_at_ = served_at_;
  host_is_silent_ |= timeout_ != 0 && looked_at >= heard_at_ + timeout_;

  if (watched[2].revents != 0) signals::drain();
  if (batch_size_ != 0 && monotonic_ns() >= next_flush_) flush();
  if (watched[0].revents != 0 || watched[1].revents != 0) {
    channel_.transfer();
    receive_all();
  }
  // The host's KeepAlive cannot overtake a large plan or file that is crossing a slow link.
  if (watched[0].revents != 0 && served_at_ >= next_flush_ + kReceiptPeriod) {
    send(wire::KeepAlive{});
  }
  send_file();
}

int64_t Host::test_link(int64_t now) {
  if (now >= next_flush_ + kMaxQuietTime) send(wire::Output{});
  return next_flush_ + kMaxQuietTime;
}

void Host::finish(wire::Outcome outcome) {
  if (const int number = signals::fatal(); number != 0) {
    send(wire::Notice{wire::Severity::Error,
                      "the agent was ended by signal " + std::to_string(number) + " on the board"});
  }
  send(wire::Done{outcome});
  while (channel_.backlog() > 0 && !gone()) wait(kNever);
}

void Host::receive_all() {
  while (!fault_) {
    auto payload = channel_.receive();
    if (!payload) {
      fault_ = payload.error();
      return;
    }
    const std::optional<std::string>& bytes = *payload;
    if (!bytes) return;
    if (auto message = wire::decode_to_agent(*bytes)) {
      std::visit([this](auto& chosen) { this->on(chosen); }, *message);
    } else {
      fault_ = message.error();
    }
  }
}

void Host::on(const wire::KeepAlive& sign) {
  timeout_ = sign.timeout * kSecond;
  heard_at_ = monotonic_ns();
  send(sign);
}

void Host::on(const wire::AskFacts& question) { send(facts(question.features)); }

void Host::on(const wire::AskFeatureProbes& question) {
  send(can_probe(facts_) ? run_feature_probes(question.tries_perf) : wire::FeatureProbes{});
}

void Host::on(const wire::AskKernelCode& question) {
  Result<std::string> code =
      can_probe(facts_) ? kernel_code(question.offset, question.size) : Error{};
  code ? send(wire::FileChunk{std::move(*code), true}) : refuse(code.error());
}

void Host::on(const wire::AskIdentity& question) {
  Result<wire::FileIdentity> identity = user::identify(question.name);
  if (!identity) return refuse(identity.error());
  send(wire::FileIdentities{{std::move(*identity)}});
}

void Host::on(const wire::AskOtherCopies& question) { send(user::other_copies(question)); }

void Host::on(const wire::AskDirectory& question) {
  std::vector<std::string> names;
  for (std::string& name : list_directory(AT_FDCWD, question.path.c_str())) {
    if (name[0] != '.') names.push_back(std::move(name));
    if (names.size() == kNamesInChunk) send(wire::DirectoryChunk{std::exchange(names, {})});
  }
  send(wire::DirectoryChunk{std::move(names), true});
}

void Host::on(const wire::AskFile& question) {
  using Source = wire::AskFile::Source;
  if (question.source == Source::Gzip) {
    file_ = gzip_of(question.path, packer_);
  } else if (question.source != Source::Tracefs) {
    file_ = open_with_addresses(linux::live_path(question.path));
  } else if (const Result<linux::Tracefs> tracefs =
                 can_probe(facts_) ? require_tracefs() : Error{}) {
    file_ = tracefs->open_to_read(question.path);
  } else {
    file_.reset();
  }
  if (!file_) refuse(system_error("cannot open " + question.path));
}

// Sends as much as the link has room for. Room for more will wake wait().
void Host::send_file() {
  while (file_ && channel_.backlog() < wire::kChunkSize && !gone()) {
    auto bytes = read_all(file_.get(), wire::kChunkSize);
    const bool last = !bytes || bytes->size() < wire::kChunkSize;
    if (last) file_.reset();
    if (last && packer_ > 0) kill_child(std::exchange(packer_, 0));
    if (bytes) {
      send(wire::FileChunk{std::move(*bytes), last});
    } else {
      refuse(bytes.error());
    }
  }
}

void Host::on(const wire::PushChunk& chunk) {
  if (push_failed_) return;  // The host sent this before it heard.
  if (const Status stored = workspace_.store(chunk); !stored) {
    push_failed_ = true;
    refuse(stored.error());
  } else if (chunk.last) {
    send(wire::Stored{});
  }
}

}  // namespace boardtap::agent
