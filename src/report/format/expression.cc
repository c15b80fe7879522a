#include "report/format/expression.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "report/text.h"

namespace boardtap::report {
namespace {

using Kind = Expression::Kind;
using Op = Expression::Op;
using Use = Expression::Use;

constexpr size_t kMaxTerms = 600;  // Which bounds every recursion here.
constexpr Integer kInt{4, true};

struct Unsupported {};

struct BinaryOperator {
  std::string_view name;
  int precedence = 0;  // Higher binds tighter.
  Op op = Op::Add;
};
constexpr BinaryOperator kOperators[] = {
    {"||", 1, Op::Or},         {"&&", 2, Op::And},          {"|", 3, Op::BitOr},
    {"^", 4, Op::BitXor},      {"&", 5, Op::BitAnd},        {"==", 6, Op::Equal},
    {"!=", 6, Op::NotEqual},   {"<", 7, Op::Less},          {">", 7, Op::Greater},
    {"<=", 7, Op::LessEqual},  {">=", 7, Op::GreaterEqual}, {"<<", 8, Op::ShiftLeft},
    {">>", 8, Op::ShiftRight}, {"+", 9, Op::Add},           {"-", 9, Op::Subtract},
    {"*", 10, Op::Multiply},   {"/", 10, Op::Divide},       {"%", 10, Op::Modulo}};

// Its precedence is 0 if there is no such operator.
BinaryOperator binary_operator(std::string_view name) {
  const auto* found = std::ranges::find(kOperators, name, &BinaryOperator::name);
  return found != std::end(kOperators) ? *found : BinaryOperator{};
}

struct Tree {
  const Term* term;
  std::vector<Tree> operands;

  bool is(Term::Kind kind) const { return term->kind == kind; }
  bool is_operator(std::string_view name) const {
    return is(Term::Kind::Operator) && term->text == name;
  }
  const Tree& operand(size_t index) const {
    if (index >= operands.size()) throw Unsupported{};
    return operands[index];
  }
};

Tree take_tree(std::span<const Term>& terms, size_t& budget) {
  if (terms.empty() || budget-- == 0) throw Unsupported{};
  Tree tree{&terms.front(), {}};
  terms = terms.subspan(1);
  while (tree.operands.size() < tree.term->operands) {
    tree.operands.push_back(take_tree(terms, budget));
  }
  return tree;
}

// libtraceevent takes "a - b - c" as "a - (b - c)", and errs on "?:" too. This lays a run of
// operators out in a row again, and groups it as C does.
class Regrouping {
 public:
  static Tree of(const Tree& tree) {
    Regrouping row;
    row.lay_out(tree);
    Tree grouped = row.choice();
    if (row.next_ != row.operators_.size()) throw Unsupported{};
    return grouped;
  }

 private:
  void lay_out(const Tree& tree) {
    if (tree.is(Term::Kind::Operator) && tree.operands.size() == 2 && !tree.is_operator("[")) {
      lay_out(tree.operands[0]);
      operators_.push_back(tree.term);
      lay_out(tree.operands[1]);
      return;
    }
    Tree operand{tree.term, {}};
    for (const Tree& each : tree.operands) operand.operands.push_back(of(each));
    operands_.push_back(std::move(operand));
  }

  std::string_view peek() const {
    return next_ < operators_.size() ? operators_[next_]->text : std::string_view();
  }

  Tree binary(int lowest) {
    Tree left = std::move(operands_[next_]);
    for (int level = 0; (level = binary_operator(peek()).precedence) >= lowest;) {
      Tree joined{operators_[next_++], {}};
      joined.operands.push_back(std::move(left));
      joined.operands.push_back(binary(level + 1));
      left = std::move(joined);
    }
    return left;
  }

  Tree choice() {
    Tree condition = binary(1);
    if (peek() != "?") return condition;
    Tree chosen{operators_[next_++], {}};
    chosen.operands.push_back(std::move(condition));
    chosen.operands.push_back(choice());
    if (peek() != ":") throw Unsupported{};
    ++next_;
    chosen.operands.push_back(choice());
    return chosen;
  }

  std::vector<Tree> operands_;
  std::vector<const Term*> operators_;
  size_t next_ = 0;
};

Integer promoted(Integer type) { return type.size < 4 ? kInt : type; }

Integer common(Integer a, Integer b) {
  a = promoted(a);
  b = promoted(b);
  if (a.size != b.size) return a.size > b.size ? a : b;
  return {a.size, a.is_signed && b.is_signed};
}

// The type that C converts the operands to.
Integer operand_type(Op op, const std::vector<Expression>& operands) {
  const bool is_shift = op == Op::ShiftLeft || op == Op::ShiftRight;
  return is_shift ? promoted(operands[0].type) : common(operands[0].type, operands[1].type);
}

Expression node(Kind kind, Integer type, std::vector<Expression> operands = {}, int64_t value = 0) {
  return {.kind = kind, .type = type, .value = value, .operands = std::move(operands)};
}

std::optional<Expression> constant(const std::string& text, uint32_t word_size) {
  char* end = nullptr;
  errno = 0;
  const uint64_t value = std::strtoull(text.c_str(), &end, 0);
  const std::string_view suffix = end;
  if (errno != 0 || end == text.c_str() || suffix.find_first_not_of("uUlL") != std::string::npos) {
    return std::nullopt;
  }
  const bool is_unsigned = suffix.find_first_of("uU") != std::string::npos;
  const size_t longs = suffix.size() - (is_unsigned ? 1 : 0);
  Integer type{longs == 0 ? 4 : longs == 1 ? word_size : 8, !is_unsigned};
  const auto fits = [&] {
    return static_cast<uint64_t>(type.wrap(static_cast<int64_t>(value))) == value;
  };
  if (!fits() && value <= UINT32_MAX && text[0] == '0') type.is_signed = false;
  if (!fits()) type.size = 8;
  if (value > INT64_MAX && text[0] != '-') type.is_signed = false;
  return node(Kind::Constant, type, {}, static_cast<int64_t>(value));
}

struct Builder {
  const std::vector<Field>& fields;
  uint32_t word_size;

  Expression number(const Tree& tree) const {
    const std::string& text = tree.term->text;
    switch (tree.term->kind) {
      case Term::Kind::Atom:
        if (std::optional<Expression> value = constant(text, word_size)) return std::move(*value);
        throw Unsupported{};
      case Term::Kind::Field:
        if (field(tree).is_array()) throw Unsupported{};
        return of_field(Kind::Field, tree);
      case Term::Kind::Length:
        return {.kind = Kind::Length, .type = {4, false}, .field = field(tree)};
      case Term::Kind::Cast:
        return cast(text, number(tree.operand(0)));
      case Term::Kind::Operator:
        return operation(tree);
      default:
        throw Unsupported{};
    }
  }

  Expression text(const Tree& tree) const {
    switch (tree.term->kind) {
      case Term::Kind::Atom:
        return with_literal(node(Kind::Literal, kInt), tree.term->text);
      case Term::Kind::Cast:
        return text(tree.operand(0));
      case Term::Kind::Field:
        return of_field(Kind::Text, tree);
      case Term::Kind::Bitmask:
        return of_field(Kind::Bitmask, tree);
      case Term::Kind::Flags:
        return with_literal(named(Kind::Flags, tree), tree.term->text);
      case Term::Kind::Symbol:
        return named(Kind::Symbol, tree);
      case Term::Kind::Hex:
        return with_literal(counted(Kind::Hex, tree), " ");
      case Term::Kind::HexString:
        return counted(Kind::Hex, tree);
      case Term::Kind::Array:
        return counted(Kind::Array, tree);
      default:
        if (!tree.is_operator("?")) throw Unsupported{};
        return node(Kind::Choice, kInt,
                    {number(tree.operand(0)), text(tree.operand(1)), text(tree.operand(2))});
    }
  }

  Expression bytes(const Tree& tree) const {
    if (tree.is(Term::Kind::Cast)) return bytes(tree.operand(0));
    if (!tree.is(Term::Kind::Field) || !field(tree).is_array()) throw Unsupported{};
    return of_field(Kind::Text, tree);
  }

  const Field& field(const Tree& tree) const {
    for (const Field& each : fields) {
      if (each.name == tree.term->text) return each;
    }
    throw Unsupported{};
  }

  Expression of_field(Kind kind, const Tree& tree) const {
    return {.kind = kind, .type = field(tree).integer, .field = field(tree)};
  }

  static Expression with_literal(Expression made, std::string_view text) {
    made.literal = unescape(text);
    return made;
  }

  // A cast to a typedef that is not known here is taken to change nothing.
  Expression cast(std::string_view to, Expression operand) const {
    const std::optional<Integer> type = integer_named(to, word_size);
    if (!type) return operand;
    return node(Kind::Cast, *type, {std::move(operand)});
  }

  // The library binds a cast more tightly than "[", so the casts are found on the array.
  Expression element(const Tree& array, const Tree& index, std::optional<Integer> type) const {
    if (!array.is(Term::Kind::Cast)) {
      Expression made = bytes(array);
      made.kind = Kind::Element;
      made.type = type.value_or(made.type);
      made.operands.push_back(number(index));
      return made;
    }
    const std::string& to = array.term->text;
    if (!to.ends_with('*')) return cast(to, element(array.operand(0), index, type));
    if (!type) type = integer_named(std::string_view(to).substr(0, to.size() - 1), word_size);
    if (!type) throw Unsupported{};
    return element(array.operand(0), index, type);
  }

  Expression operation(const Tree& tree) const {
    const std::string& name = tree.term->text;
    if (name == "[") return element(tree.operand(0), tree.operand(1), std::nullopt);
    std::vector<Expression> operands;
    operands.reserve(tree.operands.size());
    for (const Tree& each : tree.operands) operands.push_back(number(each));
    if (operands.size() == 3 && name == "?") {
      const Integer type = common(operands[1].type, operands[2].type);
      return node(Kind::Choice, type, std::move(operands));
    }
    if (operands.size() == 1 && name.size() == 1 && name.find_first_of("!~-+") == 0) {
      // As 0 == x, -1 ^ x, 0 - x and 0 + x.
      operands.insert(operands.begin(), node(Kind::Constant, kInt, {}, name == "~" ? -1 : 0));
      return binary(name == "!" ? "==" : name == "~" ? "^" : name, std::move(operands));
    }
    return binary(name, std::move(operands));
  }

  static Expression binary(const std::string& name, std::vector<Expression> operands) {
    const BinaryOperator found = binary_operator(name);
    if (operands.size() != 2 || found.precedence == 0) throw Unsupported{};
    const bool is_test = is_comparison(found.op) || found.op == Op::And || found.op == Op::Or;
    const bool is_constant =
        operands[0].kind == Kind::Constant && operands[1].kind == Kind::Constant;
    const Integer type = is_test ? kInt : operand_type(found.op, operands);
    Expression made = node(Kind::Binary, type, std::move(operands));
    made.op = found.op;
    if (is_constant) return node(Kind::Constant, type, {}, made.number({}));
    return made;
  }

  // A name whose value the kernel left as an enumerator is dropped, so the number is printed.
  Expression named(Kind kind, const Tree& tree) const {
    Expression made = node(kind, kInt, {number(tree.operand(0))});
    made.type = {promoted(made.operands[0].type).size, false};
    for (const auto& [value, name] : tree.term->names) {
      if (name == "0" && &name == &tree.term->names.back().second) break;  // A closing NULL.
      if (const std::optional<Expression> number = constant(value, word_size)) {
        made.names.emplace_back(made.type.wrap(number->value), unescape(name));
      }
    }
    return made;
  }

  Expression counted(Kind kind, const Tree& tree) const {
    Expression made = bytes(tree.operand(0));
    made.kind = kind;
    made.operands.push_back(number(tree.operand(1)));
    if (kind == Kind::Array) made.operands.push_back(number(tree.operand(2)));
    return made;
  }
};

int64_t apply(Op op, int64_t a, int64_t b, bool is_signed) {
  if (op == Op::And) return a != 0 && b != 0;
  if (op == Op::Or) return a != 0 || b != 0;
  if (op == Op::Divide && b == 0) return 0;
  if (op == Op::Modulo && b == 0) return a;
  if (is_signed) return evaluate(op, a, b);
  const auto left = static_cast<uint64_t>(a);
  const auto right = static_cast<uint64_t>(b);
  if (op == Op::Divide) return static_cast<int64_t>(left / right);
  if (op == Op::Modulo) return static_cast<int64_t>(left % right);
  // With their top bits flipped, unsigned numbers compare as signed ones.
  if (is_comparison(op)) return evaluate(op, a ^ INT64_MIN, b ^ INT64_MIN);
  return evaluate(op == Op::ShiftRight ? Op::ShiftRightUnsigned : op, a, b);
}

void append_flags(std::string& out, const Expression& flags, int64_t value) {
  const size_t start = out.size();
  for (const auto& [mask, name] : flags.names) {
    if (value == 0) return;
    if ((value & mask) != mask) continue;
    if (out.size() != start) out += flags.literal;
    out += name;
    value &= ~mask;
  }
  if (value == 0) return;
  if (out.size() != start) out += flags.literal;
  append_address(out, static_cast<uint64_t>(value));
}

void append_array(std::string& out, std::string_view bytes, int64_t count, int64_t size) {
  const Integer element{size == 2 || size == 4 || size == 8 ? static_cast<uint32_t>(size) : 1,
                        false};
  out += '{';
  for (size_t at = 0; count > 0 && at + element.size <= bytes.size(); at += element.size, --count) {
    if (at != 0) out += ',';
    append_address(out, static_cast<uint64_t>(element.read(bytes, at)));
  }
  out += '}';
}

}  // namespace

int64_t Expression::compute(std::string_view record) const {
  const auto operand = [&](size_t index) { return operands[index].number(record); };
  switch (kind) {
    case Kind::Length:
      return static_cast<int64_t>(field.bytes(record).size());
    case Kind::Element:
      return type.read(field.bytes(record), static_cast<size_t>(operand(0)) * type.size);
    case Kind::Cast:
      return type.wrap(operand(0));
    case Kind::Choice:
      return type.wrap(operand(operand(0) != 0 ? 1 : 2));
    case Kind::Binary: {
      const Integer in = operand_type(op, operands);
      return type.wrap(apply(op, in.wrap(operand(0)), in.wrap(operand(1)), in.is_signed));
    }
    default:
      return value;
  }
}

void Expression::append_text(std::string& out, std::string_view record,
                             const KernelNames& kernel) const {
  const auto operand = [&](size_t index) { return operands[index].number(record); };
  switch (kind) {
    case Kind::Choice:
      return operands[operand(0) != 0 ? 1 : 2].append_text(out, record, kernel);
    case Kind::Text:
      out += kernel.text_in(field, record);
      return;
    case Kind::Flags:
      return append_flags(out, *this, type.wrap(operand(0)));
    case Kind::Symbol: {
      const int64_t wanted = type.wrap(operand(0));
      const auto found = std::ranges::find(names, wanted, &std::pair<int64_t, std::string>::first);
      if (found == names.end()) return append_address(out, static_cast<uint64_t>(wanted));
      out += found->second;
      return;
    }
    case Kind::Hex: {
      const auto count = static_cast<size_t>(std::max<int64_t>(operand(0), 0));
      return append_hex(out, bytes(record).substr(0, count), literal);
    }
    case Kind::Array:
      return append_array(out, bytes(record), operand(0), operand(1));
    case Kind::Bitmask:
      return append_bitmask(out, bytes(record));
    default:
      out += literal;
  }
}

std::optional<Expression> take_expression(std::span<const Term>& terms, Use use,
                                          const std::vector<Field>& fields, uint32_t word_size) {
  std::optional<Tree> tree;
  try {
    size_t budget = kMaxTerms;
    tree = take_tree(terms, budget);
    const Tree grouped = Regrouping::of(*tree);
    const Builder build{fields, word_size};
    if (use == Use::Number) return build.number(grouped);
    return use == Use::Text ? build.text(grouped) : build.bytes(grouped);
  } catch (const Unsupported&) {
    if (!tree) terms = {};  // Where the next argument starts is not known.
    return std::nullopt;
  }
}

}  // namespace boardtap::report
