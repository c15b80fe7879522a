#include "session/record/record.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/parse.h"
#include "symbols/kernel/kallsyms.h"
#include "wire/plan/user_plan.h"
#include "wire/protocol/remedies.h"

namespace boardtap::session {
namespace {

using recording::Cause;

constexpr size_t kMaxBoardFilesSize = size_t{512} << 20;
constexpr uint32_t kSlowLinkFrequency = 199;
constexpr int64_t kStatusPeriod = 200 * kMillisecond;
constexpr int64_t kLogPeriod = 10 * kSecond;  // Where there is no terminal.

std::string counted(uint64_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string size_text(uint64_t bytes) {
  if (bytes < 1 << 20) return fmt::format("{} KB", (bytes + 1023) >> 10);
  return fmt::format("{:.1f} MB", static_cast<double>(bytes) / (1 << 20));
}

std::string time_text(uint64_t time) {
  return fmt::format("{}.{:06}", time / kSecond, time % kSecond / 1000);
}

// /proc/kallsyms takes a serial line over a minute, so these two keep it from crossing twice.
bool has_symbols_at_hand(symbols::Kernel& kernel) {
  return kernel.debug_info_at_hand() ||
         symbols::load_cached_symbols(symbols::default_symbol_cache(), kernel.identity().build_id);
}

// `kallsyms` is what the agent has sent. If `is_partial`, this adds the lines that it left out.
// Otherwise it keeps them for the next run.
void share_symbols(symbols::Kernel& kernel, bool is_partial, std::string& kallsyms) {
  if (!is_partial) {
    try {
      symbols::cache_symbols(symbols::default_symbol_cache(), kernel.identity().build_id,
                             symbols::parse_kallsyms(kallsyms));
    } catch (const Failure&) {
      // The addresses are hidden, which the recording tells of.
    }
    return;
  }
  // The first line is that of _stext.
  const uint64_t start = leading_number(kallsyms, 16);
  if (start == 0) return;
  kallsyms.erase(0, kallsyms.find('\n') + 1);
  const symbols::SymbolTable& table = kernel.symbols();
  for (const symbols::Symbol& symbol : table.all()) {
    if (symbol.kind == symbols::Symbol::Kind::Data) continue;
    // Of the names of one address, only the one that the kernel would print.
    const symbols::Symbol* best = table.containing(symbol.offset);
    if (best != nullptr && best != &symbol && best->offset == symbol.offset) continue;
    kallsyms += fmt::format("{:x} {} {}\n", start + static_cast<uint64_t>(symbol.offset.bytes),
                            symbol.is_global ? 'T' : 't', symbol.name);
  }
}

}  // namespace

std::string available_events(Board& board) {
  const wire::Facts facts = board.agent().facts(false);
  check_is_root_on_arm(facts, board.target(), "recordings");
  const auto list = board.agent().read_tracefs("available_events");
  if (list) return *list;
  check_not_locked_down(board.agent(), board.target());
  throw Failure(fmt::format("the kernel on {} has no tracefs", board.target()),
                {wire::advice(wire::remedy::kTracepoints), kAskTheDoctor});
}

recording::Selection selection_of(const wire::RecordingPlan& plan) {
  recording::Selection selection{.is_followed = plan.target_only};
  for (wire::ChosenEvent event : plan.events) {
    std::ranges::replace(event.name, '/', ':');
    if (!event.filter.empty()) selection.filters.push_back({event.name, event.filter});
  }
  return selection;
}

void hide_stubs(wire::RecordingPlan& plan) {
  for (wire::ChosenEvent& event : plan.events) {
    if (!event.name.starts_with("raw_syscalls/")) continue;
    event.filter = fmt::format("id != {}", wire::kStubCall) +
                   (event.filter.empty() ? "" : " && (" + event.filter + ")");
  }
}

std::string list_events(const RecordOptions& options, Board& board) {
  const std::vector<EventPattern> all{{"*"}};
  std::string lines;
  for (wire::ChosenEvent& event :
       choose_events(options.events.empty() ? all : options.events, available_events(board))) {
    std::ranges::replace(event.name, '/', ':');
    lines += printable(event.name) + "\n";
  }
  return lines;
}

Recording::Recording(const RecordOptions& options, Console& console)
    : options_(options), console_(console), file_(options.path) {
  value_or_throw(file_.claim(options.may_overwrite, "--force"));
}

wire::RecordingPlan Recording::plan(Board& board, bool hides_stubs) {
  wire::RecordingPlan plan = options_.plan;
  if (plan.sampling) prepare_to_sample(board, *plan.sampling);
  if (has_events()) plan.events = choose_events(options_.events, available_events(board));
  selection_ = selection_of(plan);
  if (hides_stubs) hide_stubs(plan);
  agent_ = &board.agent();
  facts_ = agent_->facts(false);
  if (agent_->link_is_slow()) {
    kernel_ = &board.kernel();
    plan.host_has_symbols = has_symbols_ = has_symbols_at_hand(*kernel_);
  }
  if (has_events()) {
    console_.detail(fmt::format("recording {}", counted(plan.events.size(), "tracepoint")));
  }
  return plan;
}

void Recording::replay(wire::Facts facts, recording::Selection selection) {
  facts_ = std::move(facts);
  selection_ = std::move(selection);
}

void Recording::fail_out_of_turn() const {
  if (agent_ != nullptr) agent_->fail_out_of_turn();
  throw LinkFailure("a part of the recording is out of place");
}

void Recording::prepare_to_sample(Board& board, wire::SamplingPlan& plan) {
  check_is_root_on_arm(board.agent().facts(false), board.target(), "profiles");
  if (board.has_slow_link() && !options_.has_sampling_rate) plan.frequency = kSlowLinkFrequency;
  sampling_ = {.board = &board, .plan = plan};
  sampling_.files["/proc/modules"] = board.agent().read_file("/proc/modules").value_or("");
  // Reading kallsyms later would show in the samples.
  symbols::Kernel& kernel = board.kernel();
  try {
    kernel.symbols();
  } catch (const LinkFailure&) {
    throw;
  } catch (const Failure& failure) {
    console_.warning({{},
                      fmt::format("the kernel's functions will have no names: {}", failure.what()),
                      failure.notes()});
  }
}

template <class Write>
void Recording::guard(const Write& write) {
  try {
    write();
  } catch (const LinkFailure&) {
    throw;
  } catch (const MalformedSamples&) {
    throw LinkFailure("the agent sent malformed samples");
  } catch (const Failure& failure) {
    if (agent_ == nullptr) throw;
    is_broken_ = true;
    console_.error(failure);
    agent_->stop();
  }
}

void Recording::take(const wire::Recorded& message) {
  Result<wire::RecordingPart> part = wire::unpack(message);
  if (!part) throw LinkFailure("the agent sent a malformed part of the recording");
  if (!std::holds_alternative<std::vector<wire::BoardFile>>(*part) &&
      std::holds_alternative<wire::RecordingBegan>(*part) == began_.has_value()) {
    fail_out_of_turn();
  }
  if (is_broken_) return;
  if (std::holds_alternative<wire::RecordedPages>(*part)) link_bytes_ += message.bytes.size();
  if (std::holds_alternative<wire::Sampled>(*part)) sample_bytes_ += message.bytes.size();
  guard([&] { std::visit([this](auto& chosen) { this->on(chosen); }, *part); });
  if (writer_ && !is_broken_ && agent_ != nullptr) show_counts();
}

void Recording::keep_warning(const std::string& text) {
  if (writer_ && !is_broken_) guard([&] { writer_->write_warning(text); });
}

void Recording::on(std::vector<wire::BoardFile>& files) {
  for (const wire::BoardFile& file : files) {
    files_size_ += file.name.size() + file.bytes.size();
    if (files_size_ > kMaxBoardFilesSize) fail_out_of_turn();
    files_[file.name] += file.bytes;
  }
}

void Recording::on(const wire::RecordingBegan& began) {
  if (began.word_size != sizeof(uint32_t) && began.word_size != sizeof(uint64_t))
    fail_out_of_turn();
  began_ = began;
  recording::Description description{
      .writer = options_.writer,
      .command_line = options_.command_line,
      .machine = facts_.machine,
      .release = facts_.release,
      .build_id = facts_.build_id,
      .cpus = facts_.cpus,
      .word_size = began.word_size,
      .page_size = began.page_size,
      .clock = options_.plan.clock,
      .realtime_offset = static_cast<int64_t>(static_cast<uint64_t>(began.to_realtime) -
                                              static_cast<uint64_t>(began.to_page_clock)),
      .start = on_page_clock(began.time),
      .is_flight = options_.plan.flight,
      .selection = selection_};
  BoardFiles files = std::exchange(files_, {});
  if (const auto found = files.find("/proc/kallsyms"); kernel_ != nullptr && found != files.end()) {
    share_symbols(*kernel_, has_symbols_, found->second);
  }
  describe_from(files, description);
  const recording::State state = state_from(files, on_page_clock(began.state_time));
  modules_ = state.modules;
  // Only a 64-bit kernel has programs of two word sizes.
  const bool is_known = began.word_size == sizeof(uint32_t) || began.sees_compat;
  threads_.emplace(state, is_known ? began.word_size : 0);
  const std::vector<recording::KernelSymbol> symbols = symbols_from(files);
  if (symbols.empty() && files.contains("/proc/kallsyms")) {
    console_.warning(
        {{},
         "the board hides the addresses of its kernel, so functions will have no names",
         {wire::advice(wire::remedy::kAddresses)}});
  }

  sampling_.description = description;
  sampling_.to_page_clock = began.to_page_clock;
  for (const auto& [name, bytes] : files) {
    const std::string_view folder = wire::kForSamples;
    if (name.starts_with(folder)) sampling_.files[name.substr(folder.size())] = bytes;
  }
  writer_.emplace(value_or_throw(file_.take()), file_.path(), description);
  writer_->write(state);
  writer_->write(symbols);
  host_start_ = monotonic_ns();
  if (::isatty(STDERR_FILENO) == 0) next_status_ = host_start_ + kLogPeriod;
}

// The agent has sent its modules again if they have changed.
void Recording::on(const wire::RecordingEnded& ended) {
  end_ = on_page_clock(ended.time);
  if (files_.empty()) return;
  const LaterModules later = later_modules(std::exchange(files_, {}), modules_);
  writer_->write(later.symbols);
  for (const std::string& warning : later.warnings) {
    writer_->write_warning(warning);
    if (agent_ != nullptr) console_.warning({{}, warning});
  }
}

void Recording::on(const wire::ClockStepped& step) {
  writer_->write(
      recording::ClockStep{on_page_clock(step.time),
                           static_cast<int64_t>(static_cast<uint64_t>(step.to_realtime) -
                                                static_cast<uint64_t>(began_->to_page_clock))});
}

void Recording::on(const wire::SamplingBegan& began) {
  if (samples_ || !options_.plan.sampling) throw MalformedSamples{};
  if (sampling_.board == nullptr) sampling_.plan = *options_.plan.sampling;
  sampling_.event = options_.sampled_event;
  samples_.emplace(sampling_, began, *writer_);
}

void Recording::on(const wire::Sampled& batch) {
  if (!samples_) throw MalformedSamples{};
  for (const recording::Loss& loss : samples_->take(batch)) {
    Lost& lost = samples_lost_[loss.cause];
    lost.events += loss.count;
    lost.gaps += loss.count == 0 ? 1 : 0;
  }
}

void Recording::name_samples() {
  if (samples_ && !is_broken_) guard([&] { samples_->write_names(); });
}

void Recording::announce() {
  if (!writer_ || is_broken_) return;
  if (samples_) console_.say(samples_->method());
  console_.say(options_.plan.flight
                   ? "recording in the board's memory; Ctrl-C saves it to " + file_.path()
                   : "recording to " + file_.path() + "; Ctrl-C ends it");
}

void Recording::on(const wire::RecordedPages& pages) {
  if (pages.cpu >= facts_.cpus) fail_out_of_turn();
  const auto buffer = pages.is_top_level ? recording::Buffer::TopLevel : recording::Buffer::Own;
  Cause cause = pages.link_was_behind ? Cause::SlowLink : Cause::SmallBuffer;
  if (options_.plan.flight) cause = Cause::Overwritten;
  if (!pages.follows_gap && pages.lost != 0) {
    const recording::Loss loss{on_page_clock(began_->time), end_, pages.cpu, pages.lost, cause};
    writer_->write_loss(buffer, loss);
    return count(loss);
  }
  const bool is_uncounted = pages.follows_gap && pages.lost == 0;
  const recording::Writer::Added added =
      writer_->write_pages(buffer, pages.cpu, pages.pages,
                           is_uncounted ? recording::Writer::kUncounted : pages.lost, cause);
  events_ += added.events;
  page_bytes_ += pages.pages.size();
  for (const recording::Loss& loss : added.losses) count(loss);
}

void Recording::on(const std::vector<wire::ThreadChange>& changes) {
  std::vector<recording::Thread> threads;
  for (const wire::ThreadChange& change : changes) {
    auto thread = threads_->apply(change, on_page_clock(change.time));
    if (thread) threads.push_back(std::move(*thread));
  }
  writer_->write(threads);
}

void Recording::on(std::vector<wire::ScriptText>& output) {
  std::vector<recording::Text> texts;
  texts.reserve(output.size());
  for (wire::ScriptText& text : output) {
    texts.push_back({on_page_clock(text.time), text.cpu, std::move(text.text)});
  }
  writer_->write(texts);
}

uint64_t Recording::on_page_clock(int64_t time) const {
  return static_cast<uint64_t>(time) + static_cast<uint64_t>(began_->to_page_clock);
}

void Recording::count(const recording::Loss& loss) {
  Lost& lost = lost_[{loss.cause, loss.cpu}];
  lost.events += loss.count;
  lost.gaps++;
  lost.from = std::min(lost.from, loss.from);
  lost.to = std::max(lost.to, loss.to);
  if (loss.cause != Cause::Overwritten) events_lost_ += loss.count;
}

std::string Recording::counts() const {
  std::string kept = has_events() ? counted(events_, "event") + ", " : "";
  if (samples_) kept += counted(samples_->samples(), "sample") + ", ";
  uint64_t lost = events_lost_;
  for (const auto& [cause, some] : samples_lost_) lost += some.events;
  return fmt::format("{}{}, {} lost", kept, size_text(writer_->size()), lost);
}

void Recording::show_counts() {
  const int64_t now = monotonic_ns();
  if (now < next_status_) return;
  const std::string line = fmt::format("{} s: {}", (now - host_start_) / kSecond, counts());
  if (::isatty(STDERR_FILENO) != 0) {
    console_.status("boardtap: " + line);
    next_status_ = now + kStatusPeriod;
  } else {
    console_.say(line);
    next_status_ = now + kLogPeriod;
  }
}

void Recording::finish(const std::string& failure) {
  console_.status("");
  if (!writer_ || std::exchange(is_broken_, true)) return;
  try {
    writer_->finish({end_, failure.empty() && end_ == 0 ? "the run failed on the board" : failure});
  } catch (const Failure& cause) {
    return console_.error(cause);
  }
  if (agent_ != nullptr) sum_up();
}

void Recording::sum_up_samples() {
  for (const auto& [cause, lost] : samples_lost_) {
    console_.warning(
        {{},
         fmt::format("lost {}{}: {}", counted(lost.events, "sample"),
                     lost.gaps != 0 ? ", and perhaps more at the end" : "",
                     recording::explain(cause)),
         {cause == Cause::SlowLink ? "lower the rate"
                                   : "raise it with -s, or lower the rate or --stack-size"}});
  }
  samples_->advise(console_);
  console_.detail(fmt::format("{} took {} bytes on the link",
                              counted(samples_->samples(), "sample"), sample_bytes_));
}

void Recording::sum_up() {
  for (const auto& [where, lost] : lost_) {
    const auto [cause, cpu] = where;
    const std::string span =
        fmt::format("from {} to {} s", time_text(lost.from), time_text(lost.to));
    const std::string advice(recording::remedy(cause));
    if (cause == Cause::Overwritten) {
      console_.say(fmt::format("CPU {} overwrote {} {}; {}", cpu,
                               counted(lost.events, "older event"), span, advice));
    } else if (cause == Cause::ClockBackwards) {
      console_.warning({{},
                        fmt::format("on CPU {} {} {}, {}", cpu, recording::explain(cause),
                                    counted(lost.gaps, "time"), span),
                        {advice}});
    } else {
      console_.warning(
          {{},
           fmt::format("CPU {} lost {} in {} {}: {}", cpu, counted(lost.events, "event"),
                       counted(lost.gaps, "gap"), span, recording::explain(cause)),
           {advice}});
    }
  }
  if (samples_) sum_up_samples();
  if (has_events()) {
    console_.detail(
        fmt::format("{} bytes of pages took {} bytes on the link", page_bytes_, link_bytes_));
  }
  console_.say(fmt::format("wrote {}: {}", file_.path(), counts()));
}

}  // namespace boardtap::session
