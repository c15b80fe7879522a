// Lowers the print family. A format with %m or %M becomes reads of memory, and prints of numbers.
#include <fmt/core.h>

#include <algorithm>

#include "base/failure.h"
#include "compile/lower/body.h"
#include "compile/lower/nodes.h"
#include "wire/runtime/format.h"

namespace boardtap::compile::lowering {

using wire::FormatPiece;

namespace {

constexpr int64_t kWord = 8;
// Up to this many bytes are read with no loop, which lets the handler stay in the kernel.
constexpr int64_t kMaxUnrolled = 64;

Node choose(Node condition, Node then, Node otherwise) {
  if (const auto truth = known_truth(condition)) return *truth ? then : otherwise;
  return ir::choice(std::move(condition), std::move(then), std::move(otherwise));
}

Node not_negative(const Node& number) {
  return choose(combine(Operator::Less, number, ir::number(0)), ir::number(0), number);
}

Node minus(Node a, Node b) { return combine(Operator::Subtract, std::move(a), std::move(b)); }

}  // namespace

class BodyLowering::Printer {
 public:
  Printer(BodyLowering& code, const Expr& call) : code_(code), call_(call) {
    given_ = code.values(call.args);
    code.make_repeatable(given_, steps_);
    if (call.type == Type::Void) return;
    text_ = code.saved(ir::string(""), steps_);
    ended_ = code.saved(ir::number(0), steps_);
  }

  void add(const FormatPiece& piece) {
    if (piece.kind == FormatPiece::Kind::Text) {
      for (const char c : piece.text) format_.append(c == '%' ? 2 : 1, c);
    } else if (piece.reads_memory()) {
      add_memory(piece);
    } else {
      format_ += piece.text;
      if (piece.width == FormatPiece::kFromArgument) args_.push_back(take());
      if (piece.precision == FormatPiece::kFromArgument) args_.push_back(take());
      args_.push_back(take());
    }
  }

  Node finish() {
    flush(output_);
    steps_.push_back(in_order(std::move(output_)));
    return after(std::move(steps_), std::move(text_));
  }

 private:
  Node take() { return std::move(given_[taken_++]); }

  Node take_size(int32_t size, int64_t if_absent) {
    if (size == FormatPiece::kFromArgument) return take();
    return ir::number(size == FormatPiece::kAbsent ? if_absent : size);
  }

  void add_memory(const FormatPiece& piece) {
    const Node width = take_size(piece.width, 0);
    const Node size = not_negative(take_size(piece.precision, 1));
    const Node address = take();
    const bool is_hex = piece.kind == FormatPiece::Kind::HexMemory;
    const Node shown = is_hex ? combine(Operator::Add, size, size) : size;
    const Node before = not_negative(minus(width, shown));
    const Node behind = not_negative(minus(minus(ir::number(0), width), shown));

    if (!piece.left) add_spaces(before);
    if (size.op == Op::Number && size.number <= kMaxUnrolled) {
      add_words(piece, address, size.number);
    } else {
      check_ends(piece, address, size);
      add_loop(piece, address, size);
    }
    add_spaces(piece.left ? combine(Operator::Add, before, behind) : behind);
  }

  void add_spaces(Node count) {
    if (count.op == Op::Number && count.number == 0) return;
    format_ += "%*s";
    args_.push_back(std::move(count));
    args_.push_back(ir::string(""));
  }

  Node read(const FormatPiece& piece, const Node& address, Node offset, int64_t size) {
    Node node =
        ir::read_number(combine(Operator::Add, address, std::move(offset)), size, piece.alternate);
    return code_.placed(std::move(node), call_.location);
  }

  void gather(const FormatPiece& piece, const Node& address, Node offset, int64_t size,
              Nodes& reads) {
    format_ += fmt::format("%.{}{}", size, piece.text.back());
    args_.push_back(code_.saved(read(piece, address, std::move(offset), size), reads));
  }

  void add_words(const FormatPiece& piece, const Node& address, int64_t size) {
    int64_t offset = 0;
    for (int64_t step = kWord; step > 0; step /= 2) {
      for (; size - offset >= step; offset += step) {
        gather(piece, address, ir::number(offset), step, steps_);
      }
    }
  }

  // The bytes lie on two pages at most, so this finds a fault before any of the line is printed.
  void check_ends(const FormatPiece& piece, const Node& address, const Node& size) {
    const std::string message =
        fmt::format("{} can show at most {} bytes", piece.text, wire::kMaxMemoryShown);
    steps_.push_back(
        ir::when(combine(Operator::Greater, size, ir::number(wire::kMaxMemoryShown)),
                 code_.placed(ir::intrinsic(Intrinsic::Error, code_.unit_.string(message)),
                              call_.location)));
    steps_.push_back(
        ir::when(size, ir::statements(read(piece, address, ir::number(0), 1),
                                      read(piece, address, minus(size, ir::number(1)), 1))));
  }

  // The kernel's verifier follows every way through a loop, so this one has no branch.
  void add_loop(const FormatPiece& piece, const Node& address, const Node& size) {
    flush(output_);
    const auto masked = [&](int64_t mask) {
      return combine(Operator::BitAnd, size, ir::number(mask));
    };
    const Node offset = code_.saved(ir::number(0), output_);
    const uint32_t done = code_.add_label();
    Nodes each;
    each.push_back(
        ir::when(combine(Operator::GreaterEqual, offset, masked(-kWord)), ir::leave(done)));
    gather(piece, address, offset, kWord, each);
    flush(each);
    each.push_back(ir::set_local(offset.index, combine(Operator::Add, offset, ir::number(kWord))));
    Node loop = ir::make(Op::Loop, Type::Void, in_order(std::move(each)));
    output_.push_back(ir::block(done, code_.placed(std::move(loop), call_.location)));

    for (int64_t step = kWord / 2; step > 0; step /= 2) {
      Nodes rest;
      gather(piece, address, masked(-2 * step), step, rest);
      flush(rest);
      output_.push_back(ir::when(masked(step), in_order(std::move(rest))));
    }
  }

  // Prints what has been gathered, or adds it to the string.
  void flush(Nodes& into) {
    if (format_.empty()) return;
    const std::string format = std::exchange(format_, {});
    Nodes args = std::exchange(args_, {});
    if (call_.type == Type::Void) {
      into.push_back(code_.placed(
          node_with(Op::Print, Type::Void, code_.unit_.format(format), std::move(args)),
          call_.location));
      return;
    }
    // A NUL ends the string for good. It shows by cutting off a character that is put after it.
    const auto appended = [&](const std::string& suffix) {
      return combine(
          Operator::Concat, text_,
          node_with(Op::Format, Type::String, code_.unit_.format(format + suffix), args));
    };
    Node longer = ir::set_local(text_.index, appended(""));
    Node check = ir::set_local(ended_.index, combine(Operator::Equal, appended(""), appended(".")));
    into.push_back(
        ir::when(ended_, ir::nothing(), ir::statements(std::move(check), std::move(longer))));
  }

  BodyLowering& code_;
  const Expr& call_;
  Nodes given_;
  size_t taken_ = 0;
  Nodes steps_;  // All that can fail, which comes first.
  Nodes output_;
  std::string format_;  // Gathered for the next print, with `args_`.
  Nodes args_;
  Node text_;  // The locals of an sprintf.
  Node ended_;
};

Node BodyLowering::print(const Expr& expr) {
  const wire::Format format = value_or_throw(wire::parse_format(expr.text));
  if (std::ranges::none_of(format.pieces, &FormatPiece::reads_memory)) {
    return node_with(expr.type == Type::Void ? Op::Print : Op::Format, expr.type,
                     unit_.format(expr.text), values(expr.args));
  }
  Printer printer(*this, expr);
  for (const FormatPiece& piece : format.pieces) printer.add(piece);
  return printer.finish();
}

}  // namespace boardtap::compile::lowering
