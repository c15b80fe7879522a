// Short ways to make and inspect IR nodes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "compile/ir/ir.h"

namespace boardtap::compile::ir {

template <class... Nodes>
Node make(Op op, Type type, Nodes... args) {
  Node node{op, type};
  (node.args.push_back(std::move(args)), ...);
  return node;
}

template <class... Nodes>
Node indexed(Op op, Type type, uint32_t index, Nodes... args) {
  Node node = make(op, type, std::move(args)...);
  node.index = index;
  return node;
}

inline Node number(int64_t value) {
  return {.op = Op::Number, .type = Type::Long, .number = value};
}
inline Node string(std::string text) {
  return {.op = Op::String, .type = Type::String, .text = std::move(text)};
}
inline Node zero(Type type) { return type == Type::String ? string("") : number(0); }
inline Node nothing() { return {}; }
inline Node local(uint32_t index, Type type) { return indexed(Op::Local, type, index); }
inline Node set_local(uint32_t index, Node value) {
  return indexed(Op::SetLocal, Type::Void, index, std::move(value));
}
inline Node binary(Op op, Node a, Node b) {
  return make(op, Type::Long, std::move(a), std::move(b));
}
inline Node block(uint32_t label, Node body) {
  return indexed(Op::Block, Type::Void, label, std::move(body));
}
inline Node leave(uint32_t label) { return indexed(Op::Leave, Type::Void, label); }
inline Node when(Node condition, Node then, Node otherwise = nothing()) {
  return make(Op::If, Type::Void, std::move(condition), std::move(then), std::move(otherwise));
}
template <class... Nodes>
Node statements(Nodes... args) {
  return make(Op::Sequence, Type::Void, std::move(args)...);
}
template <class... Nodes>
Node intrinsic(wire::Intrinsic id, Nodes... args) {
  const char result = wire::info(id).signature[0];
  const Type type = result == 'l' ? Type::Long : result == 's' ? Type::String : Type::Void;
  return indexed(Op::Intrinsic, type, static_cast<uint32_t>(id), std::move(args)...);
}

inline Node choice(Node test, Node then, Node otherwise) {
  return make(Op::If, Type::Long, std::move(test), std::move(then), std::move(otherwise));
}
inline Node attempt(Node body, Node handler) {
  return indexed(Op::Try, Type::Void, kNone, std::move(body), std::move(handler));
}
inline Node with_place(wire::Place place, Node node) {
  node.place = place;
  return node;
}

inline Node register_word(uint32_t index) { return indexed(Op::Register, Type::Long, index); }
inline Node read_number(Node address, int64_t size, bool user, bool is_signed = false) {
  Node node = make(Op::ReadNumber, Type::Long, std::move(address));
  node.number = size;
  node.user = user;
  node.is_signed = is_signed;
  return node;
}
// Of memory that the kernel or a stub has just written.
inline Node read_certain(Node base, uint32_t offset, uint32_t size, bool user,
                         bool is_signed = false) {
  Node node = read_number(binary(Op::Add, std::move(base), number(offset)), size, user, is_signed);
  node.is_certain = true;
  return node;
}

inline uint32_t add_local(Function& function, Type type) {
  function.locals.push_back(type);
  return static_cast<uint32_t>(function.locals.size() - 1);
}

inline wire::Intrinsic intrinsic_of(const Node& node) {
  return static_cast<wire::Intrinsic>(node.index);
}
inline bool has_purity(const Node& node, wire::Purity purity) {
  return node.op == Op::Intrinsic && wire::info(intrinsic_of(node)).purity == purity;
}

// Calls `visit` on every node of a tree, parents first.
template <class N, class Visit>
void for_each(N& node, const Visit& visit) {
  visit(node);
  for (auto& arg : node.args) for_each(arg, visit);
}

// The same with children first, so `visit` can replace a node and not meet what it puts there.
template <class Visit>
void rewrite(Node& node, const Visit& visit) {
  for (Node& arg : node.args) rewrite(arg, visit);
  visit(node);
}

template <class Test>
bool any_of(const Node& node, const Test& test) {
  return test(node) || std::any_of(node.args.begin(), node.args.end(),
                                   [&](const Node& arg) { return any_of(arg, test); });
}

// Whether a tree has any of these operations or intrinsics.
bool contains(const Node& tree, auto... kinds) {
  return any_of(tree, [=](const Node& node) { return node.is(kinds...); });
}

// A label above all that a tree uses.
inline uint32_t unused_label(const Node& body) {
  uint32_t label = 0;
  for_each(body, [&](const Node& node) {
    if (node.op == Op::Block) label = std::max(label, node.index + 1);
  });
  return label;
}

}  // namespace boardtap::compile::ir
