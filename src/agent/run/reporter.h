// The half of a run that tells the user what went wrong, and knows whether the run must stop.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "agent/core/run.h"
#include "agent/host/host.h"

namespace boardtap::agent {

class Reporter : public Run {
 public:
  Reporter(const wire::Plan& plan, Host& host) : plan_(plan), host_(host) {}

  void warn(std::string_view message, wire::Place place = wire::kNoPlace) override {
    host_.post({wire::Severity::Warning, std::string(message), "", place});
  }
  void request_exit() override { exiting_ = true; }
  void handler_failed(const wire::Handler& handler, const HandlerError& error) override {
    if (aborted_ && wire::in_kernel(handler.site.trigger())) return;  // It came after the end.
    ++errors_;
    if (!std::exchange(is_cut_short_, false) && plan_.limits.suppress_handler_errors) return;
    host_.post(
        {wire::Severity::Error, error.message, error.advice, error.place, handler.site.point});
    failed_ = true;
    if (errors_ > plan_.limits.errors) aborted_ = true;
  }
  bool stopping() const override { return exiting_ || aborted_ || host_.gone(); }
  void lost(const std::string& message, const std::string& advice) override {
    host_.post({.message = message, .advice = advice, .is_loss = true});
    failed_ = true;
  }
  void overran(uint64_t count, const std::string& advice) override {
    host_.post({.message = "lost " + counted(count, "hit") +
                           ": they came faster than the agent could read them",
                .advice = advice,
                .is_loss = true,
                .lost_hits = count});
    failed_ = true;
  }
  void missed(const std::string& message) override {
    host_.post({.severity = wire::Severity::Warning, .message = message, .is_loss = true});
  }
  void detail(const std::string& message) override {
    host_.post({wire::Severity::Detail, message});
  }
  bool progress(uint32_t done, uint32_t total) override {
    tell({done, total});
    return !host_.stop_requested() && !host_.gone();
  }
  void removal_progress(uint32_t done, uint32_t total) override { tell({done, total, true}); }

 protected:
  // A failure of the run itself, which no limit on errors excuses.
  bool check(const Status& status) {
    if (status) return true;
    lost(status.error().message, status.error().advice);
    aborted_ = true;
    return false;
  }

  void report_handler_errors() {
    if (plan_.limits.suppress_handler_errors && errors_ > 0) {
      warn("suppressed " + counted(errors_, "handler error"));
    } else if (errors_ > 1) {
      warn(counted(errors_, "handler error") + " in all");
    }
  }

  const wire::Plan& plan_;
  Host& host_;
  bool is_cut_short_ = false;  // The running handler is being ended, which is never suppressed.
  bool exiting_ = false;
  bool aborted_ = false;  // The error probes run in place of the end probes.
  bool failed_ = false;

 private:
  static constexpr int64_t kProgressPeriod = 100 * kMillisecond;

  void tell(const wire::Progress& progress) {
    const int64_t now = monotonic_ns();
    if (now < next_progress_) return;
    next_progress_ = now + kProgressPeriod;
    host_.send(progress);
    host_.wait(now);
  }

  int64_t next_progress_ = 0;
  uint64_t errors_ = 0;
};

}  // namespace boardtap::agent
