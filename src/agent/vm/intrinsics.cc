#include "agent/vm/intrinsics.h"

#include <time.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "agent/vm/arithmetic.h"
#include "agent/vm/text.h"
#include "base/clock.h"
#include "wire/runtime/call_text.h"
#include "wire/runtime/errno_names.h"

namespace boardtap::agent {
namespace {

using wire::Intrinsic;
using Call = IntrinsicCall;

int64_t number(const Call& call, size_t index) { return call.arguments[index].number; }
const std::string& text(const Call& call, size_t index) { return call.arguments[index].text; }

void fail(Call& call, const Error& error) { call.error = {error.message, error.advice}; }

void abort_run(Call& call) {
  call.hit.environment.request_exit();
  call.ends_handler = true;
}

void symbol(Call& call) {
  call.hit.allow_backtraces();
  const Result<std::string> name = call.hit.environment.symbol(
      bits(number(call, 0)), static_cast<wire::SymbolTopic>(number(call, 1)));
  if (!name) return fail(call, name.error());
  call.result.text = *name;
}

void from_board(Call& call) {
  Result<Value> value = call.hit.environment.serve(call.id, call.arguments);
  if (!value) return fail(call, value.error());
  call.result = std::move(*value);
}

void user_frame(Call& call) {
  call.hit.allow_backtraces();
  from_board(call);
}

// A script that takes a backtrace apart names each word just after strtol(). The word says more
// than its number does.
void user_symbol(Call& call) {
  Hit& hit = call.hit;
  hit.allow_backtraces();
  Value arguments[] = {call.arguments[0], call.arguments[1], call.arguments[2]};
  if (!wire::in_kernel(hit.site.trigger())) arguments[0].number = -1;
  if (call.id == Intrinsic::UserSymbol && !hit.parsed_word.empty() &&
      leading_number(hit.parsed_word, 16) == number(call, 1)) {
    call.id = Intrinsic::KeptSymbol;
    arguments[1].text = hit.parsed_word;
  }
  const Value* given = std::exchange(call.arguments, arguments);
  from_board(call);
  call.arguments = given;
}

void parse_number(Call& call) {
  call.result.number = leading_number(text(call, 0), number(call, 1));
  if (number(call, 1) == 16) call.hit.parsed_word = text(call, 0);
}

void stack_frame(Call& call) {
  Hit& hit = call.hit;
  hit.allow_backtraces();
  if (hit.frames.empty()) {
    auto frames = hit.environment.backtrace(hit.event.context(Intrinsic::Stack).text, hit.site);
    if (!frames) return fail(call, frames.error());
    hit.frames = std::move(*frames);
  }
  const uint64_t depth = bits(number(call, 0));
  call.result.number =
      depth < hit.frames.size() ? static_cast<int64_t>(hit.frames[static_cast<size_t>(depth)]) : -1;
}

// The coarse clocks advance once a tick.
void tick_rate(Call& call) {
  timespec tick{};
  if (clock_getres(CLOCK_MONOTONIC_COARSE, &tick) != 0 || tick.tv_nsec <= 0) {
    return fail(call, {"the kernel does not report its tick length"});
  }
  call.result.number = (kSecond + tick.tv_nsec / 2) / tick.tv_nsec;
}

// Other handlers are run in the order of their times, so their clock must stand still.
void now(Call& call) {
  call.result.number = is_interruptible(call.hit.site.trigger())
                           ? monotonic_ns()
                           : call.hit.event.context(Intrinsic::Now).number;
}

void substring(Call& call) {
  const std::string& whole = text(call, 0);
  const uint64_t start = bits(number(call, 1));
  if (start >= whole.size() || number(call, 2) <= 0) return;
  const uint64_t length = std::min<uint64_t>(bits(number(call, 2)), whole.size());
  call.result.text = whole.substr(static_cast<size_t>(start), static_cast<size_t>(length));
}

void position_of(Call& call) {
  const size_t position = text(call, 0).find(text(call, 1));
  call.result.number = position == std::string::npos ? -1 : static_cast<int64_t>(position);
}

void character_at(Call& call) {
  const uint64_t position = bits(number(call, 1));
  if (position >= text(call, 0).size()) return;
  call.result.number = static_cast<unsigned char>(text(call, 0)[static_cast<size_t>(position)]);
}

void replace(Call& call) {
  call.result.text =
      replace_all(text(call, 0), text(call, 1), text(call, 2), call.hit.longest_string);
}

void escape_text(Call& call) {
  const uint64_t asked = bits(number(call, 1));
  size_t longest = call.hit.longest_string;
  if (asked != 0 && asked < longest) longest = static_cast<size_t>(asked);
  call.result.text = escape(text(call, 0), longest, number(call, 2) != 0);
}

void call_name(Call& call) { call.result.text = wire::call_name(call.hit.calls, number(call, 0)); }

// Of calls that share a name, such as getuid and getuid32, programs make the later one.
void call_number(Call& call) {
  call.result.number = -1;
  for (const wire::CallDescription& each : call.hit.calls.calls) {
    if (each.key < wire::kCompatCall && each.name == text(call, 0)) {
      call.result.number = each.key;
    }
  }
}

void call_text(Call& call) {
  const Value* next = call.arguments;
  const wire::CallDescription* found = wire::find_call(call.hit.calls, (next++)->number);
  const int64_t argument = (next++)->number;
  wire::CallValues values;
  for (int64_t& word : values.words) word = (next++)->number;
  values.result = (next++)->number;
  for (std::string_view& slot : values.slots) slot = (next++)->text;
  if (found == nullptr || argument >= std::ssize(found->arguments)) return;
  call.result.text = argument < 0 ? wire::arguments_text(call.hit.calls, *found, values)
                                  : wire::argument_text(call.hit.calls, *found,
                                                        static_cast<size_t>(argument), values);
}

void tokenize(Call& call) {
  if (!text(call, 0).empty()) call.hit.untokenized = text(call, 0);
  call.result.text = take_token(call.hit.untokenized, text(call, 1));
}

const wire::Pattern* latest_match(Call& call) {
  if (call.hit.matched_pattern == nullptr) {
    call.error = {"there is no match to read: the latest =~ failed, or the handler has run none",
                  "call matched() and ngroups() only where =~ was true"};
  }
  return call.hit.matched_pattern;
}

void matched(Call& call) {
  const wire::Pattern* pattern = latest_match(call);
  if (pattern == nullptr) return;
  const int64_t group = number(call, 0);
  if (bits(group) < pattern->group_count()) {
    call.result.text = pattern->group(call.hit.matched_subject, static_cast<size_t>(group));
  } else {
    call.error = {"the regular expression has no group " + std::to_string(group),
                  "its groups are 0 to " + std::to_string(pattern->group_count() - 1)};
  }
}

void match_groups(Call& call) {
  const wire::Pattern* pattern = latest_match(call);
  if (pattern != nullptr) call.result.number = static_cast<int64_t>(pattern->group_count());
}

// Knuth's 64-bit linear congruential generator, of which only the high bits are good.
void random_below(Call& call) {
  uint64_t& state = call.hit.random_state;
  state = state * 6364136223846793005U + 1442695040888963407U;
  if (number(call, 0) > 0) call.result.number = static_cast<int64_t>(state >> 24) % number(call, 0);
}

struct Row {
  Intrinsic id;
  IntrinsicFunction function;
};

constexpr Row kRows[] = {
    {Intrinsic::Exit, [](Call& call) { call.hit.environment.request_exit(); }},
    {Intrinsic::Abort, abort_run},
    {Intrinsic::Error, [](Call& call) { call.error = HandlerError{text(call, 0)}; }},
    {Intrinsic::Warn, [](Call& call) { call.hit.environment.warn(text(call, 0), call.place); }},
    {Intrinsic::ProbePoint, [](Call& call) { call.result.text = call.hit.site.point; }},
    {Intrinsic::ProbeName, [](Call& call) { call.result.text = call.hit.site.name; }},
    {Intrinsic::ProbeFunction, [](Call& call) { call.result.text = call.hit.site.function; }},
    {Intrinsic::AtEntry, [](Call& call) { call.result.number = call.hit.site.is_entry(); }},
    {Intrinsic::AtReturn, [](Call& call) { call.result.number = call.hit.site.is_return(); }},
    {Intrinsic::AtUser, [](Call& call) { call.result.number = call.hit.site.user_word_size(); }},
    {Intrinsic::AtProfile,
     [](Call& call) { call.result.number = call.hit.site.trigger() == wire::Trigger::Profile; }},
    {Intrinsic::Now, now},
    {Intrinsic::CurrentTask, from_board},
    {Intrinsic::KernelNumber, from_board},
    {Intrinsic::KernelString, from_board},
    {Intrinsic::Anchor, from_board},
    {Intrinsic::ProcessName, from_board},
    {Intrinsic::UserSymbol, user_symbol},
    {Intrinsic::KeepAddress, from_board},
    {Intrinsic::KeptSymbol, user_symbol},
    {Intrinsic::IsProgram, from_board},
    {Intrinsic::TargetThread, from_board},
    {Intrinsic::System, from_board},
    {Intrinsic::SwitchFile, from_board},
    {Intrinsic::SaveRecording, [](Call& call) { call.hit.environment.save_recording(); }},
    {Intrinsic::FileText, from_board},
    {Intrinsic::SetFileText, from_board},
    {Intrinsic::Symbol, symbol},
    {Intrinsic::StackFrame, stack_frame},
    {Intrinsic::UserFrame, user_frame},
    {Intrinsic::TickRate, tick_rate},
    {Intrinsic::PageSize, [](Call& call) { call.result.number = sysconf(_SC_PAGESIZE); }},
    {Intrinsic::Strlen, [](Call& call) { call.result.number = std::ssize(text(call, 0)); }},
    {Intrinsic::Substr, substring},
    {Intrinsic::Strpos, position_of},
    {Intrinsic::CharAt, character_at},
    {Intrinsic::Strtol, parse_number},
    {Intrinsic::Replace, replace},
    {Intrinsic::Escape, escape_text},
    {Intrinsic::ErrnoName,
     [](Call& call) { call.result.text = wire::errno_name(magnitude(number(call, 0))); }},
    {Intrinsic::AtCall, [](Call& call) { call.result.number = 0; }},
    {Intrinsic::CallName, call_name},
    {Intrinsic::CallNumber, call_number},
    {Intrinsic::CallText, call_text},
    {Intrinsic::Tokenize, tokenize},
    {Intrinsic::Matched, matched},
    {Intrinsic::MatchGroups, match_groups},
    {Intrinsic::Random, random_below},
};

void from_startup(Call& call) { call.result.number = call.hit.environment.startup(call.id); }
void from_event(Call& call) { call.result = call.hit.event.context(call.id); }

constexpr auto kById = [] {
  std::array<IntrinsicFunction, std::size(wire::kIntrinsics)> functions{};
  for (const wire::IntrinsicInfo& info : wire::kIntrinsics) {
    IntrinsicFunction& function = functions[static_cast<size_t>(info.id)];
    if (info.purity == wire::Purity::Startup) function = from_startup;
    if (info.purity == wire::Purity::Context) function = from_event;
  }
  for (const Row& row : kRows) functions[static_cast<size_t>(row.id)] = row.function;
  return functions;
}();

}  // namespace

IntrinsicFunction implementation_of(Intrinsic id) { return kById[static_cast<size_t>(id)]; }

}  // namespace boardtap::agent
