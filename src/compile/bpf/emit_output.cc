// A printf of binary values, whose bytes the kernel lays out itself and the agent only passes on.
#include <algorithm>

#include "compile/bpf/emitter.h"

namespace boardtap::compile::bpf {
namespace {

using wire::FormatPiece;
using Kind = FormatPiece::Kind;

constexpr size_t kMaxFormatSize = 256;

bool is_plain(const FormatPiece& piece) {
  return piece.kind == Kind::Text || piece.text == "%s" || piece.text == "%c" ||
         piece.text == "%1b" || piece.text == "%2b" || piece.text == "%4b" || piece.text == "%8b";
}

// Of any piece but a string.
uint32_t size_of(const FormatPiece& piece) {
  if (piece.kind == Kind::Text) return static_cast<uint32_t>(piece.text.size());
  return piece.kind == Kind::Binary ? piece.width : 1;
}

}  // namespace

// None unless the format has a binary conversion, and no other that needs the agent.
std::optional<wire::Format> Emitter::binary_format(const Node& print) const {
  const std::string& text = program_.formats[print.index];
  if (is_stack_only() || text.size() > kMaxFormatSize) return std::nullopt;
  Result<wire::Format> format = wire::parse_format(text);
  if (!format || !std::ranges::all_of(format->pieces, is_plain) ||
      std::ranges::count(format->pieces, Kind::Binary, &FormatPiece::kind) == 0) {
    return std::nullopt;
  }
  return std::move(*format);
}

// Each string is an item, and so is each run of other pieces.
void Emitter::print_binary(const wire::Format& format, const std::vector<Saved>& arguments) {
  auto argument = arguments.begin();
  for (auto piece = format.pieces.begin(); piece != format.pieces.end();) {
    if (piece->kind == Kind::String) {
      append(wire::ItemKind::Output, 0, &*argument++);
      ++piece;
      continue;
    }
    const auto end =
        std::ranges::find(piece, format.pieces.end(), Kind::String, &FormatPiece::kind);
    uint32_t size = 0;
    for (auto each = piece; each != end; ++each) size += size_of(*each);
    Address to = open_item(wire::ItemKind::Output, 0, size, false) + sizeof(wire::ItemHeader);
    for (; piece != end; to = to + size_of(*piece++)) {
      if (piece->kind == Kind::Text) {
        for (uint32_t i = 0; i < size_of(*piece); i++) code_.store(to + i, piece->text[i], 1);
        continue;
      }
      code_.load(R0, (argument++)->buffer.at, size_of(*piece));
      store_unaligned(to, size_of(*piece));
    }
    grow_record(sizeof(wire::ItemHeader) + align8(size));
  }
}

// Stores R0. The base of `to` is aligned to 8 bytes, and some verifiers allow only aligned stores.
void Emitter::store_unaligned(Address to, uint32_t size) {
  uint32_t part = size;
  while (to.offset % part != 0) part /= 2;
  for (uint32_t at = 0; at < size; at += part) {
    if (at > 0) code_.alu(BPF_RSH, R0, static_cast<int32_t>(8 * part));
    code_.store(to + at, R0, part);
  }
}

}  // namespace boardtap::compile::bpf
