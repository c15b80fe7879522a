#include "fake_points.h"

#include "compile/compile.h"
#include "compile/lower/lower.h"
#include "lang/front_end.h"
#include "source_root.h"

namespace boardtap::compile {
namespace {

using wire::Position;

class FakePoints : public lang::PointResolver {
 public:
  lang::Resolution resolve(const lang::ProbePoint& point) override {
    const std::string& first = point.components.front().name;
    const lang::Component& last = point.components.back();
    if (first == "never") return {{add({})}};
    if (first == "begin")
      return {{add({wire::Site{wire::Lifetime{wire::Lifetime::Phase::Begin}}})}};
    if (first == "end") return {{add({wire::Site{wire::Lifetime{wire::Lifetime::Phase::End}}})}};
    if (first == "error")
      return {{add({wire::Site{wire::Lifetime{wire::Lifetime::Phase::Error}}})}};
    if (first == "timer") return {{add({wire::Site{wire::Timer()}})}};
    if (last.name == "trace") {
      wire::Site site{wire::Tracepoint{*last.text(), true}};
      if (last.text()->starts_with("raw_syscalls/"))
        site.context = wire::ExecutionContext::SystemCall;
      return {{add({site})}};
    }
    const Position position = last.name == "return" ? Position::Return : Position::Entry;
    return {{add({wire::Site{wire::Kprobe{.position = position, .offset = 16}}, "one"}),
             add({wire::Site{wire::Kprobe{.position = position, .offset = 32}}, "two"})}};
  }
  std::vector<std::string> shapes() const override { return {"begin", "never"}; }
  const probes::Site& site(lang::SiteId id) const { return sites_.at(id); }

 private:
  lang::SiteId add(probes::Site site) {
    sites_.push_back(std::move(site));
    return static_cast<lang::SiteId>(sites_.size() - 1);
  }

  std::vector<probes::Site> sites_;
};

}  // namespace

ir::Program lower_text(const std::string& text, Places& places) {
  const lang::Options options{.arch = [] { return "arm"; },
                              .kernel_release = [] { return "6.1.0"; },
                              .library = read_libraries({}, BOARDTAP_ROOT "/library")};
  FakePoints points;
  lang::Warnings warnings;
  const lang::Program script = lang::analyze({"test.stp", text}, options, points, warnings);
  symbols::Kernel kernel({.cpu = arch::Cpu::Arm});
  places = Places(script.sources);
  const auto sites = [&](lang::SiteId id) -> const probes::Site& { return points.site(id); };
  return lower(script, sites, kernel, {}, places);
}

}  // namespace boardtap::compile
