// The front end's entry points, from a script's text to a typed program. All throw ScriptError.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "lang/diagnostic.h"
#include "lang/probe_point.h"
#include "lang/program.h"
#include "lang/source.h"
#include "wire/plan/limits.h"

namespace boardtap::lang {

struct Options {
  std::vector<std::string> arguments;  // $1, @1 and argv
  // These are called only if a conditional asks, so that -p1 may need no board.
  std::function<std::string()> arch;            // "arm", "arm64" or "x86_64"
  std::function<std::string()> kernel_release;  // "6.1.0-18-armmp"
  // The value of an option such as "CONFIG_SMP", or "" if it is not set. It is called only if a
  // conditional asks, and may throw Failure. Without it, asking is an error.
  std::function<std::string(const std::string&)> kernel_config;
  std::vector<Source> library;  // .stp and .stpm files. Of two equal definitions the first wins.
  std::vector<std::pair<std::string, std::string>> globals;  // -G NAME=VALUE
  uint32_t map_entries = wire::Limits().map_entries;         // For arrays declared with no size.
  // Whether a kernel probe's handler can read memory in a long loop. Also only if one asks.
  std::function<bool()> has_loops;
};

// Reads a script, or standard input for "-". Throws Failure.
Source read_script(const std::string& path);

// Reads every .stp and .stpm file under `directory`, the most specific first. Throws Failure.
std::vector<Source> read_library(const std::string& directory, Origin origin);

// -p1: the script after preprocessing, as text that parses to the same thing.
std::string print_parsed(Source script, const Options& options);

// Adds to `warnings` as it goes, so they are worth showing even after an error.
Program analyze(Source script, const Options& options, PointResolver& resolver, Warnings& warnings);

// -p2
std::string print_program(const Program& program);

struct ListedPoint {
  std::string alias;  // Empty for a built-in point, whose sites go by their own names.
  std::vector<SiteId> sites;
  std::vector<Local> variables;  // What the alias's prologues set. These have no location.
};

// -l and -L: what `points`, written as after the word `probe`, stands for. Each alias comes once.
// Throws if nothing matches, unless the point is optional.
std::vector<ListedPoint> list_points(const std::string& points, const Options& options,
                                     PointResolver& resolver);

}  // namespace boardtap::lang
