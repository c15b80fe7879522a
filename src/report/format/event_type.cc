#include "report/format/event_type.h"

#include <algorithm>
#include <utility>

#include "report/text.h"

namespace boardtap::report {
namespace {

constexpr size_t kMaxFields = 512;
constexpr int64_t kDeepestIndent = 64;

bool is_integer_size(uint32_t size) { return size == 1 || size == 2 || size == 4 || size == 8; }

Field field_of(const ParsedField& parsed, uint32_t word_size) {
  Field field{parsed.name, Field::Kind::Numbers, Field::Place::Fixed, parsed.offset, parsed.size};
  std::string_view type = parsed.type;
  if (type.starts_with("__data_loc ") || type.starts_with("__rel_loc ")) {
    field.place = type.starts_with("__data") ? Field::Place::Located : Field::Place::Relative;
    type.remove_prefix(type.find(' ') + 1);
  } else if (parsed.size == 0) {
    field.place = Field::Place::Rest;
  }
  const std::string_view element = type.substr(0, type.find('['));
  field.is_pointer = element.find('*') != std::string_view::npos;
  if (field.place == Field::Place::Fixed && element == type && is_integer_size(parsed.size)) {
    field.kind = type == "const char *" ? Field::Kind::TextAddress : Field::Kind::Number;
    field.integer = {parsed.size, parsed.is_signed && !field.is_pointer};
    return field;
  }
  if (element == "char" || element == "const char") field.kind = Field::Kind::Text;
  const bool is_sized = element != type && is_integer_size(parsed.element_size);
  field.integer =
      integer_named(element, word_size)
          .value_or(is_sized ? Integer{parsed.element_size, parsed.is_signed} : Integer{1, false});
  return field;
}

// Takes what vbin_printf() packed for trace_printk(): each number is aligned to its size, up to 4.
int64_t take_packed(std::string_view bytes, size_t& at, Integer type) {
  const size_t alignment = std::min<size_t>(type.size, 4);
  at = (at + alignment - 1) / alignment * alignment + type.size;
  return type.read(bytes, at - type.size);
}

}  // namespace

EventType::EventType(std::string system_name, const ParsedFormat& format, uint32_t word_size)
    : system(std::move(system_name)),
      name(format.name),
      full_name(system + ":" + name),
      id(static_cast<uint32_t>(format.id)),
      word_size_(word_size) {
  for (const ParsedField& member : format.members) {
    if (member.is_common || fields.size() == kMaxFields) continue;
    // The kernel fills these with one register each. A 64-bit argument of a 32-bit call takes an
    // aligned pair, so it and those after it hold something else.
    const bool is_pair = integer_named(member.type, word_size).value_or(Integer{}).size > word_size;
    if (system == "syscalls" && is_pair) break;
    Field made = field_of(member, word_size);
    // JSON and CTF both need names to differ.
    const auto is_taken = [&](const Field& other) { return other.name == made.name; };
    if (std::ranges::any_of(fields, is_taken)) made.name += "_" + std::to_string(fields.size());
    fields.push_back(std::move(made));
  }
  // Kernels print this event's addresses as names, though before 5.x its format says otherwise.
  const bool hides_names = full_name == "ftrace:function" && format.print == " %lx <-- %lx";
  if (format.print && compile(hides_names ? " %ps <-- %ps" : *format.print, format.arguments)) {
    style_ = Style::Pieces;
  }
  if (system != "ftrace") return;
  // The kernel prints these with code of their own, not by their formats.
  const bool is_graph = field("func") != nullptr && field("depth") != nullptr;
  if (name == "funcgraph_entry" && is_graph) style_ = Style::Call;
  if (name == "funcgraph_exit" && is_graph) style_ = Style::Return;
  if (name == "bprint") style_ = Style::Printk;
}

bool EventType::compile(const std::string& print, const std::vector<Term>& arguments) {
  using Use = Expression::Use;
  const std::string unescaped = unescape(print);
  std::string_view format = unescaped;
  std::span<const Term> terms = arguments;
  while (!format.empty()) {
    if (pieces_.size() == kMaxFields) return false;
    Piece& piece = pieces_.emplace_back();
    std::optional<Conversion> conversion = take_conversion(format, piece.before, word_size_);
    if (!conversion) return false;
    if (conversion->letter == 0) break;
    const auto take = [&](Use use) {
      std::optional<Expression> argument = take_expression(terms, use, fields, word_size_);
      if (argument) piece.arguments.push_back(std::move(*argument));
      return argument.has_value();
    };
    if (conversion->width == Conversion::kFromArgument && !take(Use::Number)) return false;
    if (conversion->precision == Conversion::kFromArgument && !take(Use::Number)) return false;
    const bool is_text = conversion->letter == 's';
    if (take(is_text ? Use::Text : conversion->takes_bytes() ? Use::Bytes : Use::Number)) {
      piece.conversion = std::move(*conversion);
    } else if (piece.before.ends_with("page=") && field("pfn") != nullptr) {
      piece.before += '?';  // The address of a struct page takes the kernel's own variables.
    } else {
      return false;
    }
  }
  return terms.empty();
}

const Field* EventType::field(std::string_view wanted, Field::Kind kind) const {
  for (const Field& each : fields) {
    if (each.name == wanted && each.kind == kind) return &each;
  }
  return nullptr;
}

bool EventType::fits(std::string_view record) const {
  return std::ranges::all_of(fields, [&](const Field& each) { return each.fits(record); });
}

void EventType::append_text(std::string& out, std::string_view record,
                            const KernelNames& kernel) const {
  const size_t start = out.size();
  if (style_ == Style::Pieces) {
    append_pieces(out, record, kernel);
  } else if (style_ == Style::Call || style_ == Style::Return) {
    append_graph(out, record, kernel);
  } else if (style_ == Style::Fields || !append_printk(out, record, kernel)) {
    out.resize(start);
    append_fields(out, record, kernel);
  }
  // A recording of markers alone has no symbols, and trace_marker is what writes this event.
  if (full_name == "ftrace:print" && out.compare(start, 2, "0x") == 0) {
    out.replace(start, out.find(':', start) - start, "tracing_mark_write");
  }
  if (out.size() > start && out.back() == '\n') out.pop_back();
}

void EventType::append_pieces(std::string& out, std::string_view record,
                              const KernelNames& kernel) const {
  const auto append = [&](const Conversion& how, const Expression& value) {
    if (how.letter == 's') {
      const size_t start = out.size();
      value.append_text(out, record, kernel);
      how.fit_text(out, start);
    } else if (how.letter == 'p' && how.takes_bytes()) {
      how.append_bytes(out, value.bytes(record));
    } else {
      how.append_value(out, value.number(record), kernel);
    }
  };
  for (const Piece& piece : pieces_) {
    out += piece.before;
    if (piece.conversion.letter == 0) continue;
    if (piece.arguments.size() == 1) {
      append(piece.conversion, piece.arguments[0]);
      continue;
    }
    Conversion how = piece.conversion;
    auto next = piece.arguments.begin();
    if (how.width == Conversion::kFromArgument) how.set_width(next++->number(record));
    if (how.precision == Conversion::kFromArgument) how.set_precision(next++->number(record));
    append(how, *next);
  }
}

void EventType::append_fields(std::string& out, std::string_view record,
                              const KernelNames& kernel) const {
  for (const Field& each : fields) {
    if (&each != &fields.front()) out += ' ';
    out.append(each.name) += '=';
    if (each.is_text()) {
      out += kernel.text_in(each, record);
    } else if (each.kind == Field::Kind::Numbers) {
      out += '[';
      each.each_number(record, [&](int64_t value) {
        if (out.back() != '[') out += ',';
        append_integer(out, value, each.integer.is_signed);
      });
      out += ']';
    } else if (each.is_pointer) {
      append_address(out, static_cast<uint64_t>(each.number(record)));
    } else {
      append_integer(out, each.number(record), each.integer.is_signed);
    }
  }
}

bool EventType::append_printk(std::string& out, std::string_view record,
                              const KernelNames& kernel) const {
  const Field* caller = field("ip");
  const Field* format_at = field("fmt", Field::Kind::TextAddress);
  const Field* packed = field("buf", Field::Kind::Numbers);
  if (caller == nullptr || format_at == nullptr || packed == nullptr) return false;
  std::optional<std::string_view> format =
      kernel.string_at(static_cast<uint64_t>(format_at->number(record)));
  if (!format) return false;
  out.append(kernel.function_in(*caller, record)) += ": ";
  const std::string_view bytes = packed->bytes(record);
  for (size_t at = 0; at <= bytes.size();) {
    std::optional<Conversion> how = take_conversion(*format, out, word_size_);
    // Kernels differ in whether they pack the pointer or the text for %pM and the like.
    if (!how || how->takes_bytes()) return false;
    if (how->letter == 0) return true;
    if (how->width == Conversion::kFromArgument) how->set_width(take_packed(bytes, at, {}));
    if (how->precision == Conversion::kFromArgument) how->set_precision(take_packed(bytes, at, {}));
    if (how->letter != 's') {
      const Integer type = how->letter == 'c' ? Integer{1, false} : how->type;
      how->append_value(out, take_packed(bytes, at, type), kernel);
    } else if (const size_t end = bytes.find('\0', at); end != std::string_view::npos) {
      const size_t start = out.size();
      out += bytes.substr(at, end - at);
      how->fit_text(out, start);
      at = end + 1;
    } else {
      return false;
    }
  }
  return false;
}

void EventType::append_graph(std::string& out, std::string_view record,
                             const KernelNames& kernel) const {
  const auto number = [&](std::string_view wanted) {
    const Field* found = field(wanted);
    return found != nullptr ? found->number(record) : 0;
  };
  out.append(2 * static_cast<size_t>(std::clamp<int64_t>(number("depth"), 0, kDeepestIndent)), ' ');
  if (style_ == Style::Return) out += "} ";
  kernel.append_function(out, static_cast<uint64_t>(number("func")), false);
  if (style_ == Style::Call) {
    out += "() {";
  } else if (field("calltime") != nullptr) {
    const uint64_t took =
        static_cast<uint64_t>(number("rettime")) - static_cast<uint64_t>(number("calltime"));
    append_number(out += ' ', took);
    out += " ns";
  }
}

}  // namespace boardtap::report
