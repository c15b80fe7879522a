// What a client does with the messages of a run, and the exit status that it ends with.
#pragma once

#include "client/interrupt.h"
#include "wire/protocol/messages.h"

namespace boardtap::client {

class RunHandler {
 public:
  virtual void on(const wire::Output& output) = 0;
  virtual void on(const wire::NextFile& request) = 0;
  virtual void on(const wire::Notice& notice) = 0;
  virtual void on(const wire::Progress& progress) = 0;
  virtual void on(const wire::Live& live) = 0;
  virtual void on(const wire::Recorded& part) = 0;  // Only if the run records.
  virtual void on(const wire::AskToSymbolize& request) = 0;

 protected:
  ~RunHandler() = default;
};

// Answers the agent's questions about addresses.
class Symbolizer {
 public:
  // A kernel address comes with that of _stext.
  virtual wire::Symbol answer(const wire::AskSymbol& question) = 0;
  virtual wire::KernelFrameInfo answer(const wire::AskKernelFrame& question) = 0;
  virtual wire::UnwindPage answer(const wire::AskUnwindTable& question) = 0;

 protected:
  ~Symbolizer() = default;
};

// What a shell shows for a program that SIGPIPE ended.
inline constexpr int kClosedOutputStatus = 141;

constexpr int exit_status(wire::Outcome outcome, bool is_output_closed) {
  if (outcome == wire::Outcome::Cancelled) return kInterruptedStatus;
  if (outcome != wire::Outcome::Succeeded) return 1;
  return is_output_closed ? kClosedOutputStatus : 0;
}

}  // namespace boardtap::client
