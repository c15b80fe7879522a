#include "report/format/parser.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cctype>
#include <cerrno>
#include <csignal>
#include <span>

extern "C" {
#include <traceevent/event-parse.h>
}

#include "base/failure.h"
#include "base/file.h"
#include "report/format/field.h"
#include "wire/protocol/codec.h"

namespace boardtap::report {
namespace {

constexpr std::string_view kPrint = "\nprint fmt: ";
constexpr size_t kMaxFormatLength = 1 << 18;
constexpr size_t kMaxOutput = 1 << 28;
// Each costs a process, and perhaps a second. After these, the remaining formats are given up.
constexpr int kMaxDeaths = 16;

bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) || c == '_'; }

// Whether `text` ends with something like "(unsigned long)".
bool ends_with_cast(std::string_view text) {
  const size_t open = text.rfind('(');
  return text.ends_with(')') && open != std::string_view::npos &&
         integer_named(text.substr(open + 1, text.size() - open - 2), 8);
}

// The library regroups "a * (b + c)" as if it had no parentheses, reads 'x' as a name, and
// "(long)-1" as a subtraction. This rewrites each into a form that it keeps.
std::string protect(std::string_view print) {
  std::string out;
  char before = ',';
  for (size_t at = 0; at < print.size(); ++at) {
    const char c = print[at];
    if (c == '"') {
      const size_t start = at;
      for (++at; at < print.size() && print[at] != '"'; ++at) at += print[at] == '\\' ? 1 : 0;
      out += print.substr(start, at + 1 - start);
    } else if (c == '\'' && at + 2 < print.size() && print[at + 2] == '\'') {
      out += std::to_string(static_cast<unsigned char>(print[at + 1]));
      at += 2;
    } else if (c == '-' && ends_with_cast(out)) {
      const size_t start = at;
      while (at + 1 < print.size() && is_word_character(print[at + 1])) ++at;
      out.append("(").append(print.substr(start, at + 1 - start)).append(")");
    } else if (print.substr(at).starts_with("(REC)->")) {
      out += "REC";
      at += 4;
    } else {
      if (c == '(' && before != ')' && !is_word_character(before)) {
        out.append("(").append(kParentheses).append(")");
      }
      out += c;
    }
    if (c != ' ') before = c;
  }
  return out;
}

std::string text_of(const char* text) { return text != nullptr ? text : ""; }

void add_terms(const tep_print_arg* argument, std::vector<Term>& terms) {
  const auto add = [&](Term::Kind kind, const char* text,
                       std::initializer_list<const tep_print_arg*> operands = {},
                       const tep_print_flag_sym* names = nullptr) {
    Term term{kind, text_of(text), static_cast<uint32_t>(operands.size()), {}};
    for (; names != nullptr; names = names->next) {
      if (names->str != nullptr) term.names.emplace_back(text_of(names->value), names->str);
    }
    terms.push_back(std::move(term));
    for (const tep_print_arg* operand : operands) add_terms(operand, terms);
  };
  using Kind = Term::Kind;
  if (argument == nullptr) return add(Kind::Unknown, nullptr);
  const tep_print_arg& arg = *argument;
  switch (arg.type) {
    case TEP_PRINT_ATOM:
      return add(Kind::Atom, arg.atom.atom);
    case TEP_PRINT_FIELD:
      return add(Kind::Field, arg.field.name);
    case TEP_PRINT_STRING:
      return add(Kind::Field, arg.string.string);
    case TEP_PRINT_DYNAMIC_ARRAY:
      return add(Kind::Field, arg.dynarray.field->name);
    case TEP_PRINT_DYNAMIC_ARRAY_LEN:
      return add(Kind::Length, arg.dynarray.field->name);
    case TEP_PRINT_BITMASK:
    case TEP_PRINT_CPUMASK:
      return add(Kind::Bitmask, arg.bitmask.bitmask);
    case TEP_PRINT_TYPE:
      return add(Kind::Cast, arg.typecast.type, {arg.typecast.item});
    case TEP_PRINT_OP:
      if (arg.op.left == nullptr || arg.op.left->type == TEP_PRINT_NULL) {
        return add(Kind::Operator, arg.op.op, {arg.op.right});
      }
      return add(Kind::Operator, arg.op.op, {arg.op.left, arg.op.right});
    case TEP_PRINT_FLAGS:
      return add(Kind::Flags, arg.flags.delim, {arg.flags.field}, arg.flags.flags);
    case TEP_PRINT_SYMBOL:
      return add(Kind::Symbol, nullptr, {arg.symbol.field}, arg.symbol.symbols);
    case TEP_PRINT_HEX:
      return add(Kind::Hex, nullptr, {arg.hex.field, arg.hex.size});
    case TEP_PRINT_HEX_STR:
      return add(Kind::HexString, nullptr, {arg.hex.field, arg.hex.size});
    case TEP_PRINT_INT_ARRAY:
      return add(Kind::Array, nullptr,
                 {arg.int_array.field, arg.int_array.count, arg.int_array.el_size});
    default:
      return add(Kind::Unknown, nullptr);
  }
}

// What it allocates goes when the process does.
std::optional<ParsedFormat> parse(tep_handle* library, const FormatText& format, bool with_print) {
  if (format.text.size() > kMaxFormatLength) return std::nullopt;
  const size_t print_at = format.text.find(kPrint);
  with_print = with_print && print_at != std::string_view::npos;
  std::string text(format.text.substr(0, print_at));
  text += kPrint;
  text += with_print ? protect(format.text.substr(print_at + kPrint.size())) : "\"\"\n";

  tep_event* event = nullptr;
  const std::string system(format.system);
  if (tep_parse_format(library, &event, text.data(), text.size(), system.c_str()) != 0 ||
      event == nullptr || (event->flags & TEP_EVENT_FL_FAILED) != 0) {
    return with_print ? parse(library, format, false) : std::nullopt;
  }
  ParsedFormat parsed{text_of(event->name), event->id, {}, {}, {}};
  for (const bool common : {true, false}) {
    const tep_format_field* field = common ? event->format.common_fields : event->format.fields;
    for (; field != nullptr; field = field->next) {
      parsed.members.push_back({text_of(field->name), text_of(field->type),
                                static_cast<uint32_t>(field->offset),
                                static_cast<uint32_t>(field->size), field->elementsize,
                                (field->flags & TEP_FIELD_IS_SIGNED) != 0, common});
    }
  }
  if (!with_print) return parsed;
  parsed.print = text_of(event->print_fmt.format);
  for (const tep_print_arg* each = event->print_fmt.args; each != nullptr; each = each->next) {
    add_terms(each, parsed.arguments);
  }
  return parsed;
}

// Writes each result as an encoded string, so that those before a crash can be read. A first text
// that was fatal is tried without its "print fmt".
[[noreturn]] void work(std::span<const FormatText> texts, uint32_t word_size, bool first_was_fatal,
                       int out) noexcept {
  ::prctl(PR_SET_DUMPABLE, 0);
  (void)std::signal(SIGPROF, SIG_DFL);
  const int nowhere = ::open("/dev/null", O_WRONLY);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(nowhere, stream);
  tep_handle* library = tep_alloc();
  tep_set_long_size(library, static_cast<int>(word_size));
  for (const FormatText& text : texts) {
    const itimerval cpu_limit{{0, 0}, {1, 0}};
    ::setitimer(ITIMER_PROF, &cpu_limit, nullptr);
    const bool with_print = !std::exchange(first_was_fatal, false);
    const std::string result = wire::encode(parse(library, text, with_print));
    if (!write_all(out, wire::encode(result))) break;
  }
  ::_exit(0);
}

std::string output_of(std::span<const FormatText> texts, uint32_t word_size, bool first_was_fatal) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) throw Failure(system_error("cannot make a pipe"));
  Fd from(ends[0]);
  Fd to(ends[1]);
  const pid_t child = ::fork();
  if (child < 0) throw Failure(system_error("cannot start a process to read the event formats"));
  if (child == 0) {
    from.reset();
    work(texts, word_size, first_was_fatal, to.get());
  }
  to.reset();
  Result<std::string> output = read_all(from.get(), kMaxOutput);
  ::kill(child, SIGKILL);
  while (::waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  return value_or_throw(std::move(output));
}

}  // namespace

std::vector<std::optional<ParsedFormat>> parse_formats(const std::vector<FormatText>& texts,
                                                       uint32_t word_size) {
  std::vector<std::optional<ParsedFormat>> results;
  bool retrying = false;
  for (int deaths = 0; results.size() < texts.size() && deaths < kMaxDeaths; ++deaths) {
    const size_t first = results.size();
    const std::string output = output_of(std::span(texts).subspan(first), word_size, retrying);
    wire::Decoder rest(output);
    for (std::string bytes; results.size() < texts.size() && rest.get(bytes);) {
      auto result = wire::decode<std::optional<ParsedFormat>>(bytes);
      if (!result) break;
      results.push_back(std::move(*result));
    }
    const bool failed_twice = retrying && results.size() == first;
    if (failed_twice) results.emplace_back();
    retrying = !failed_twice;
  }
  results.resize(texts.size());
  return results;
}

}  // namespace boardtap::report
