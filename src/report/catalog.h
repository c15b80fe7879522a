// The reports and the export formats. Adding one takes a file of its own and a row in catalog.cc.
#pragma once

#include <span>
#include <string_view>

#include "report/gaps.h"
#include "report/output.h"
#include "report/profile/options.h"
#include "report/selection.h"
#include "report/trace.h"

namespace boardtap::report {

// Whoever is given this shows `gaps` every step of one walk, so that the user can be warned.
struct Source {
  const Trace& trace;
  const Selection& selection;
  Gaps& gaps;
  const ProfileOptions& profile;
};

struct Style {
  bool json = false;
  bool threads = false;  // A row for each thread, not for each process.
  ProfileStyle profile;
};

// Each throws Failure if the recording lacks the events that it needs.
struct Summary {
  std::string_view name;
  std::string_view help;
  void (*write)(const Source& source, const Style& style, Output& out);
};

struct ExportFormat {
  enum Holds : uint8_t { kEvents = 1, kSamples = 2 };

  std::string_view name;
  std::string_view help;
  std::string_view extension;
  Destination::IsOwnEntry is_own_entry;
  void (*write)(const Source& source, Destination& destination);
  uint8_t holds = kEvents;
  bool is_text = false;
};

std::span<const Summary> summaries();
std::span<const ExportFormat> export_formats();

void write_events(const Source& source, const Style& style, Output& out);

void write_info(const Source& source, const Style& style, Output& out);
void write_state(const Source& source, const Style& style, Output& out);
void write_cpu_time(const Source& source, const Style& style, Output& out);
void write_wakeups(const Source& source, const Style& style, Output& out);
void write_interrupts(const Source& source, const Style& style, Output& out);
void write_system_calls(const Source& source, const Style& style, Output& out);

void write_profile(const Source& source, const Style& style, Output& out);
void write_difference(const Source& before, const Source& after, const Style& style, Output& out);
void write_call_tree(const Source& source, const Style& style, Output& out);
void write_callers(const Source& source, const Style& style, Output& out);
void write_callees(const Source& source, const Style& style, Output& out);
void write_annotation(const Source& source, const Style& style, Output& out);
void write_page(const Source& source, const Style& style, Output& out);

bool is_ctf_entry(std::string_view name);
void write_ctf(const Source& source, Destination& destination);
void write_perfetto(const Source& source, Destination& destination);
void write_trace_dat(const Source& source, Destination& destination);
void write_callgrind(const Source& source, Destination& destination);
void write_pprof(const Source& source, Destination& destination);
void write_folded(const Source& source, Destination& destination);
// Appends the samples to a Perfetto trace.
void write_perfetto_samples(const Source& source, Output& out);

}  // namespace boardtap::report
