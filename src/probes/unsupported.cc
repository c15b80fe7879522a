// SystemTap's probe points that boardtap does not have.
#include <fmt/core.h>

#include <string_view>

#include "probes/family.h"

namespace boardtap::probes {
namespace {

struct Missing {
  std::string_view start;  // Of the point's shape.
  std::string_view what;
  std::string_view advice;
};

constexpr std::string_view kUseFunction = R"(kernel.function("NAME") probes a function's entry)";
constexpr std::string_view kUseLine = R"(kernel.statement("NAME@FILE:LINE") probes a line)";

constexpr Missing kMissing[] = {
    {"kernel.statement(number)", "a statement given by its address is", kUseLine},
    {"kernel.mark", "kernel.mark probes are"},
    {"kernel.data", "hardware breakpoint probes are"},
    {"kernel.function(number)", "a function given by its address is", kUseFunction},
    {"kernel.function(string).inline.return", ".return on inlined code is",
     "inlined code has no single return point: probe a line with kernel.statement"},
    {"kernel.function(string).label", ".label is", kUseLine},
    {"kernel.function(string).callee", ".callee is"},
    {"kernel.function(string).callees", ".callees is"},
    {"kernel.function(string).exported", ".exported is"},
    {"kprobe.statement", "a probe on a bare address is"},
    {"kernel.plt", ".plt is", R"(.library("*").function("NAME") probes the function itself)"},
    {"kernel.syscall", "process.syscall is", "use syscall.* or syscall_any, and test pid()"},
    {"kernel.insn", "stepping through a process is"},
    {"timer.hz(number).randomize", "randomizing timer.hz is", "use timer.us or timer.ms"},
    {"perf", "perf probes are"},
    {"netfilter", "netfilter probes are"},
    {"java", "Java probes are"},
    {"python2", "Python probes are"},
    {"python3", "Python probes are"},
};

bool starts_with_components(std::string_view shape, std::string_view start) {
  return shape.starts_with(start) &&
         (shape.size() == start.size() || shape[start.size()] == '.' || shape[start.size()] == '(');
}

}  // namespace

Match explain_unsupported(const lang::ProbePoint& point) {
  std::string shape = lang::shape_of(point);
  if (shape.starts_with("module(string).")) shape.replace(0, shape.find('.'), "kernel");
  if (const size_t dot = shape.find('.'); shape.starts_with("process") && dot != shape.npos) {
    constexpr std::string_view kLibrary = ".library(string)";
    shape.replace(0, dot + (shape.substr(dot).starts_with(kLibrary) ? kLibrary.size() : 0),
                  "kernel");
  }
  for (const Missing& missing : kMissing) {
    if (!starts_with_components(shape, missing.start)) continue;
    Match match = no_match(fmt::format("{} not supported", missing.what));
    if (!missing.advice.empty()) match.notes.emplace_back(missing.advice);
    return match;
  }
  return {};
}

}  // namespace boardtap::probes
