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
using WriteReport = void(const Source& source, const Style& style, Output& out);
using WriteExport = void(const Source& source, Destination& destination);

struct Summary {
  std::string_view name;
  std::string_view help;
  WriteReport* write;
};

struct ExportFormat {
  enum Holds : uint8_t { kEvents = 1, kSamples = 2 };

  std::string_view name;
  std::string_view help;
  std::string_view extension;
  Destination::IsOwnEntry is_own_entry;
  WriteExport* write;
  uint8_t holds = kEvents;
  bool is_text = false;
};

std::span<const Summary> summaries();
std::span<const ExportFormat> export_formats();

WriteReport write_events;

WriteReport write_info;
WriteReport write_state;
WriteReport write_cpu_time;
WriteReport write_wakeups;
WriteReport write_interrupts;
WriteReport write_system_calls;

WriteReport write_profile;
void write_difference(const Source& before, const Source& after, const Style& style, Output& out);
WriteReport write_call_tree;
WriteReport write_callers;
WriteReport write_callees;
WriteReport write_annotation;
WriteReport write_page;

bool is_ctf_entry(std::string_view name);
WriteExport write_ctf;
WriteExport write_perfetto;
WriteExport write_trace_dat;
WriteExport write_callgrind;
WriteExport write_pprof;
WriteExport write_folded;
// Appends the samples to a Perfetto trace.
void write_perfetto_samples(const Source& source, Output& out);

}  // namespace boardtap::report
