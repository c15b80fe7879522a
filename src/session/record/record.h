// The host's side of `boardtap record`: writes what the agent sends, and keeps the user informed.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/output_file.h"
#include "recording/writer.h"
#include "session/board/board.h"
#include "session/record/options.h"
#include "session/record/samples.h"
#include "session/record/state.h"
#include "session/terminal/console.h"

namespace boardtap::session {

// The board's list of its tracepoints. Throws Failure.
std::string available_events(Board& board);
recording::Selection selection_of(const wire::RecordingPlan& plan);
// Filters out the system call by which a stub enters the kernel.
void hide_stubs(wire::RecordingPlan& plan);

// For --list: a line for each event that `options` names, or for all. Throws Failure.
std::string list_events(const RecordOptions& options, Board& board);

class Recording {
 public:
  // Claims the file. Throws Failure.
  Recording(const RecordOptions& options, Console& console);

  // For wire::RunOptions. Throws Failure if the board cannot record what was asked.
  wire::RecordingPlan plan(Board& board, bool hides_stubs = false);
  // In place of plan(), for parts that a standalone file has kept. Every trouble is then thrown.
  void replay(wire::Facts facts, recording::Selection selection);
  // If the file cannot be written it says so, stops the run and drops all that follows.
  void take(const wire::Recorded& message);
  // Keeps a warning of missing data in the file, for those who read it later.
  void keep_warning(const std::string& text);
  // Stores the names of the sampled code, while the board's files can still be read.
  void name_samples();
  // Tells the user that it has begun.
  void announce();
  // Ends the file and sums it up. `failure` says why the run was cut short, if it was.
  void finish(const std::string& failure);

 private:
  struct Lost {
    uint64_t events = 0;
    uint64_t gaps = 0;
    uint64_t from = UINT64_MAX;
    uint64_t to = 0;
  };

  bool has_events() const { return !options_.plan.sampling || !options_.plan.sampling->is_alone; }
  void prepare_to_sample(Board& board, wire::SamplingPlan& plan);
  void on(std::vector<wire::BoardFile>& files);
  void on(const wire::RecordingBegan& began);
  void on(const wire::RecordedPages& pages);
  void on(const std::vector<wire::ThreadChange>& changes);
  void on(std::vector<wire::ScriptText>& output);
  void on(const wire::RecordingEnded& ended);
  void on(const wire::ClockStepped& step);
  void on(const wire::SamplingBegan& began);
  void on(const wire::Sampled& batch);
  // Runs `write`. If the file cannot be written it says so and stops the run.
  template <class Write>
  void guard(const Write& write);
  [[noreturn]] void fail_out_of_turn() const;
  void count(const recording::Loss& loss);
  std::string counts() const;
  void show_counts();
  void sum_up();
  void sum_up_samples();
  uint64_t on_page_clock(int64_t time) const;

  const RecordOptions& options_;
  Console& console_;
  client::RecordFile file_;
  Agent* agent_ = nullptr;             // Null in a replay.
  symbols::Kernel* kernel_ = nullptr;  // Only on a slow link.
  bool has_symbols_ = false;
  wire::Facts facts_;
  recording::Selection selection_;
  BoardFiles files_;
  size_t files_size_ = 0;
  std::vector<recording::Module> modules_;  // At the start.
  std::optional<wire::RecordingBegan> began_;
  std::optional<recording::Writer> writer_;
  std::optional<ThreadHistory> threads_;
  SampleWriter::Setting sampling_;
  std::optional<SampleWriter> samples_;
  std::map<recording::Cause, Lost> samples_lost_;
  uint64_t sample_bytes_ = 0;
  bool is_broken_ = false;
  uint64_t end_ = 0;
  uint64_t events_ = 0;
  uint64_t events_lost_ = 0;
  uint64_t page_bytes_ = 0;
  uint64_t link_bytes_ = 0;
  std::map<std::pair<recording::Cause, uint32_t>, Lost> lost_;  // By cause and CPU.
  int64_t host_start_ = 0;
  int64_t next_status_ = 0;
};

}  // namespace boardtap::session
