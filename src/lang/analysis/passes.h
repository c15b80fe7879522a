// The passes over a gathered program, in the order that they run. Each is a file of its own.
#pragma once

#include "lang/analysis/declarations.h"
#include "lang/analysis/warner.h"
#include "lang/front_end.h"
#include "lang/program.h"

namespace boardtap::lang {

// Warns of variables that are read but never assigned, and of globals that an alias overwrites.
void check_assignments(const Program& program, const Options& options, Warner& warner);

// Drops the statements that change nothing but locals that are never read.
Program elide(Program program, Warner& warner);

// Drops the functions, globals and locals that no handler reaches.
Program prune(Program program);

// Gives every variable, function and expression its type, and every array its keys.
Program infer_types(Program program);

// Refuses a change to an array inside a foreach over it.
void check_walks(const Program& program);

// Refuses a regular expression that the board could not run.
void check_patterns(const Program& program);

// Gives globals their capacities and histograms, and their values from -G.
Program describe_globals(Program program, const Declarations& declarations, const Options& options);

// Adds the end handlers that print the script's globals that are written but never read.
Program print_unread(Program program, PointResolver& resolver);

}  // namespace boardtap::lang
