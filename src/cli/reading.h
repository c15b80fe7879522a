// What report, annotate and export share: their filters, symbols and warnings.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/parser.h"
#include "report/catalog.h"

namespace boardtap::cli {

class Reading {
 public:
  explicit Reading(Parser& parser) : parser_(parser) {}

  void declare(bool has_events = true);
  // The recording, and then up to `more` operands.
  std::vector<std::string> parse(size_t more = 0);

  const report::Filters& filters() const { return filters_; }
  // One that was given and is only for samples. Empty if there is none.
  std::string sample_option() const;

  // Calls `use`, and keeps its warnings. If it fails they are shown: it may lack events because the
  // file is cut short. `prefix` tells the warnings of two recordings apart.
  void read(const report::Trace& trace, const std::function<void(const report::Source&)>& use,
            const std::string& prefix = "");
  void show_warnings();

 private:
  Parser& parser_;
  report::Filters filters_;
  report::ProfileOptions options_;
  Text kernel_;
  Text sysroot_;
  bool no_inline_ = false;
  std::vector<report::Warning> warnings_;
};

// Throws Failure if they are one file.
void refuse_to_replace(const std::string& recording, const std::string& output);

}  // namespace boardtap::cli
