// Counts something that goes wrong in a run, and warns of it at the end.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <utility>

#include "compile/ir/build.h"

namespace boardtap::compile {

// Gives the statement that counts one.
inline Node add_counter(ir::Program& program, const std::string& name) {
  program.globals.push_back({.name = "@" + name, .origin = wire::Global::Origin::Compiler});
  return ir::indexed(Op::Increase, Type::Void, static_cast<uint32_t>(program.globals.size() - 1),
                     ir::number(1));
}

// `counting` is from add_counter(). The format takes the count, unless that is 0.
inline void add_warning(ir::Program& program, const Node& counting, const std::string& format,
                        wire::Place place = wire::kNoPlace) {
  const Node count = ir::indexed(Op::Load, Type::Long, counting.index);
  program.formats.push_back(format);
  Node warning = ir::intrinsic(
      Intrinsic::Warn, ir::indexed(Op::Format, Type::String,
                                   static_cast<uint32_t>(program.formats.size() - 1), count));
  ir::Handler end{
      {wire::Lifetime{wire::Lifetime::Phase::End, std::numeric_limits<int64_t>::max()}, "end"}};
  end.code.body = ir::when(count, ir::with_place(place, std::move(warning)));
  program.handlers.push_back(std::move(end));
}

}  // namespace boardtap::compile
