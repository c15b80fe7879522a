// Counts something that goes wrong in a run, and warns of it at the end.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <utility>

#include "compile/ir/build.h"

namespace boardtap::compile {

// Gives the statement that counts one.
inline ir::Node add_counter(ir::Program& program, const std::string& name) {
  program.globals.push_back({.name = "@" + name, .type = ir::Type::Long});
  return ir::indexed(ir::Op::Increase, ir::Type::Void,
                     static_cast<uint32_t>(program.globals.size() - 1), ir::number(1));
}

// `counting` is from add_counter(). The format takes the count, unless that is 0.
inline void add_warning(ir::Program& program, const ir::Node& counting, const std::string& format,
                        wire::Place place = wire::kNoPlace) {
  const ir::Node count = ir::indexed(ir::Op::Load, ir::Type::Long, counting.index);
  program.formats.push_back(format);
  ir::Node warning = ir::intrinsic(
      wire::Intrinsic::Warn, ir::indexed(ir::Op::Format, ir::Type::String,
                                         static_cast<uint32_t>(program.formats.size() - 1), count));
  warning.place = place;
  ir::Handler end{
      {wire::Lifetime{wire::Lifetime::Phase::End, std::numeric_limits<int64_t>::max()}, "end"}};
  end.code.body = ir::when(count, std::move(warning));
  program.handlers.push_back(std::move(end));
}

}  // namespace boardtap::compile
