// Every built-in probe point, and the sites found for them so far.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lang/probe_point.h"
#include "probes/site.h"
#include "symbols/kernel/kernel.h"

namespace boardtap::probes {

// Any callback may be empty.
struct CatalogOptions {
  // CONFIG_HZ, asked only for timer.jiffies. If it gives none, Kernel::ticks_per_second() is tried.
  std::function<std::optional<uint32_t>()> ticks_per_second;
  // Told once of each point that will miss some calls.
  std::function<void(const lang::Location&, const std::string& message)> warn;
  // Whether handlers can be given a tracepoint's arguments with no kprobe.
  std::function<bool()> raw_tracepoints;
  // For a listing with no variables: one site will do for all that have the same point.
  bool only_points = false;
  // Those that the run will use.
  std::function<wire::Features()> features;
  // Called for each point whose probes need the kernel, before its sites are looked for.
  std::function<void()> on_kernel_point;
};

class Catalog : public lang::PointResolver {
 public:
  // A script with no kernel probes asks nothing of `kernel`, so one with no sources will do.
  explicit Catalog(symbols::Kernel& kernel, CatalogOptions options = {});

  lang::Resolution resolve(const lang::ProbePoint& point) override;
  std::vector<std::string> shapes() const override;
  std::vector<lang::SharedSite> share(const std::vector<lang::SiteId>& sites,
                                      const std::vector<std::string>* names,
                                      const lang::Location& point) override;

  // The reference is good for as long as the catalog.
  const Site& site(lang::SiteId id) const { return sites_.at(id); }
  // Whether a vmlinux was fetched after some point had done without, and may add sites to it.
  bool is_outdated() const { return lacks_inlined_ && kernel_.debug_info_at_hand(); }

 private:
  symbols::Kernel& kernel_;
  CatalogOptions options_;
  std::deque<Site> sites_;
  std::map<std::string, lang::Resolution> resolved_;
  bool lacks_inlined_ = false;
};

}  // namespace boardtap::probes
