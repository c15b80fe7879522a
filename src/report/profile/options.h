// What the user asks of a recording's samples.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace boardtap::report {

struct ProfileOptions {
  std::string sysroot;
  std::string kernel;                // As -r takes it.
  std::vector<std::string> files;    // Files and folders, of which only the build ids matter.
  std::vector<std::string> kernels;  // Likewise, but searched only for the kernel and its modules.
  bool inlines = true;               // An inlined call is a frame of its own.
  bool off_cpu = false;              // Only the time spent blocked.
};

struct ProfileStyle {
  std::vector<std::string> keys;  // What makes a row. Empty for the symbol.
  bool sorts_by_total = false;
  std::optional<double> threshold;  // In percent.
  std::string function;
  std::vector<std::string> source_folders;
};

}  // namespace boardtap::report
