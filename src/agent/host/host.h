// The host, as the agent sees it: somewhere to send output, and a source of requests.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "agent/core/workspace.h"
#include "base/file.h"
#include "base/result.h"
#include "wire/protocol/channel.h"
#include "wire/protocol/messages.h"

namespace boardtap::agent {

class Host {
 public:
  Host(int input, int output, Workspace& workspace);
  ~Host();

  // Answers questions until the host starts a run. None if it leaves, stops or cleans instead.
  std::optional<wire::Start> wait_for_start();
  const wire::Facts& facts(bool with_features);
  Workspace& workspace() { return workspace_; }

  // These keep their order. The first two are batched, and wait while the link is behind.
  void print(wire::Stream stream, std::string_view bytes);
  void post(wire::Notice notice);
  void send(const wire::ToHost& message);

  // Of the kernel, or of a program's `file`.
  Result<std::string> symbol(uint64_t address, wire::SymbolTopic topic,
                             std::optional<wire::ProgramFile> file = {});
  // Likewise. It is good until the next call.
  const wire::KernelFrameInfo& kernel_frame(uint64_t address, bool is_return);
  // The answer to AskInput, once it has come.
  bool has_input() const { return input_.has_value(); }
  std::optional<std::string> take_input() { return std::exchange(input_, std::nullopt); }
  // Gives the number by which to take the answer, once that has come.
  size_t ask_for_table(const wire::AskUnwindTable& question) {
    send(question);
    return tables_asked_++;
  }
  std::optional<wire::UnwindPage> take_table(size_t number) {
    if (number >= tables_.size()) return std::nullopt;
    return std::move(tables_[number]);
  }
  // After the last samples: serves the host while it reads the files that were sampled.
  void wait_until_symbolized();

  // Serves the link once. It waits at most until the time `until`, a signal, or one of `others`
  // is readable, and may return sooner.
  void wait(int64_t until, std::span<const int> others = {});
  // Writes to a link that has long been quiet, since only then does TCP notice a lost peer.
  // Returns when it should next be called.
  int64_t test_link(int64_t now);
  // Sends Done and waits until it has left.
  void finish(wire::Outcome outcome);

  // Whether so much is unsent that a recording should stay in the kernel's buffers for now.
  bool is_behind() const;
  // Whether it has waited in that state since the last call.
  bool take_stall() { return std::exchange(has_stalled_, false); }
  // When print() or post() last stopped waiting for the link.
  int64_t blocked_until() const { return blocked_until_; }
  bool stop_requested() const { return stop_requested_; }
  bool clean_requested() const { return clean_requested_; }
  // The link has ended or fallen silent, or a signal has told the agent to.
  bool gone() const;
  bool is_silent() const { return host_is_silent_; }
  // What was wrong with the host's bytes, if anything.
  const std::optional<Error>& fault() const { return fault_; }

 private:
  void serve_if_due();
  void queue(const wire::ToHost& message);
  void queue_output();
  void flush();
  void added_to_batch(size_t size);
  void receive_all();
  void send_file();
  void refuse(const Error& error);
  void on(const wire::AskFacts& question);
  void on(const wire::AskFile& question);
  void on(const wire::AskKernelCode& question);
  void on(const wire::AskIdentity& question);
  void on(const wire::AskOtherCopies& question);
  void on(const wire::AskDirectory& question);
  void on(const wire::AskFeatureProbes& question);
  void on(const wire::PushChunk& chunk);
  void on(wire::Start& start) { start_ = std::move(start); }
  void on(const wire::Stop& /*stop*/) { stop_requested_ = true; }
  void on(const wire::KeepAlive& sign);
  void on(const wire::Clean& /*clean*/) { clean_requested_ = true; }
  void on(wire::UnwindPage& answer) { tables_.push_back(std::move(answer)); }
  void on(const wire::Symbolized& /*answer*/) { is_symbolized_ = true; }
  void on(wire::Input& input) { input_ = std::move(input.bytes); }
  void on(wire::Symbol& answer) { symbol_ = std::move(answer); }
  void on(wire::KernelFrameInfo& answer) { frame_ = std::move(answer); }
  uint64_t text_address();

  wire::Channel channel_;
  Workspace& workspace_;
  wire::Facts facts_;
  bool tried_features_ = false;
  std::vector<std::string> batch_;  // Encoded messages.
  wire::Output output_;             // Follows them, and may still grow.
  size_t batch_size_ = 0;
  int64_t next_flush_ = 0;
  Fd file_;           // The one that the host asked for, until all of it is sent.
  pid_t packer_ = 0;  // The process that is writing it, if one is.
  int64_t blocked_until_ = 0;
  bool has_stalled_ = false;
  bool push_failed_ = false;
  std::optional<wire::Start> start_;
  std::optional<wire::Symbol> symbol_;
  std::optional<wire::KernelFrameInfo> frame_;
  std::optional<std::string> input_;
  std::vector<wire::UnwindPage> tables_;
  size_t tables_asked_ = 0;
  bool is_symbolized_ = false;
  std::map<std::tuple<uint64_t, wire::SymbolTopic, std::string>, wire::Symbol> symbols_;
  std::map<uint64_t, wire::KernelFrameInfo> frames_;  // For a return address, 1 less than that.
  std::optional<uint64_t> text_address_;
  bool stop_requested_ = false;
  bool clean_requested_ = false;
  int64_t timeout_ = 0;  // With a host that says nothing. 0 for no limit.
  int64_t heard_at_ = 0;
  int64_t served_at_ = 0;
  pid_t pid_;
  bool host_is_silent_ = false;
  std::optional<Error> fault_;
};

}  // namespace boardtap::agent
