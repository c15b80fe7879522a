// timer.UNIT(N) and timer.UNIT(N).randomize(M).
#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string_view>

#include "probes/family.h"

namespace boardtap::probes {
namespace {

constexpr int64_t kSecond = 1'000'000'000;
constexpr int64_t kShortestPeriod = 100'000;  // The agent's loop could not keep up with less.
// Ten years: any longer is a mistake, and sums of times cannot overflow.
constexpr int64_t kMaxPeriod = kSecond * 3600 * 24 * 3650;
constexpr int64_t kMaxJiffies = 1'000'000;

struct Unit {
  std::string_view name;
  int64_t nanoseconds;
};

constexpr Unit kUnits[] = {
    {"s", kSecond}, {"sec", kSecond}, {"ms", 1'000'000}, {"msec", 1'000'000},
    {"us", 1'000},  {"usec", 1'000},  {"ns", 1},         {"nsec", 1},
};

Match timer(const lang::ProbePoint& point, int64_t period, int64_t jitter) {
  return match_of(point, wire::Timer{static_cast<uint64_t>(period), static_cast<uint64_t>(jitter)});
}

Match out_of_range(const lang::Component& unit, int64_t least, int64_t most) {
  return no_match(fmt::format("timer.{}({}) is out of range", unit.name, *unit.number()),
                  {fmt::format("timer.{} takes {} to {}", unit.name, least, most)});
}

Match periodic(const lang::ProbePoint& point, int64_t tick, int64_t most) {
  const lang::Component& unit = point.components[1];
  const int64_t count = *unit.number();
  const int64_t least = (kShortestPeriod + tick - 1) / tick;
  if (count < least || count > most) return out_of_range(unit, least, most);

  const int64_t spread = point.components.size() > 2 ? *point.components[2].number() : 0;
  if (spread < 0 || spread >= count) {
    return no_match(fmt::format("randomize({}) is out of range", spread),
                    {fmt::format("it must be less than the interval: 0 to {}", count - 1)});
  }
  return timer(point, count * tick, spread * tick);
}

Match in_jiffies(const lang::ProbePoint& point, const Context& context) {
  const std::optional<uint32_t> hz = context.ticks_per_second();
  if (!hz || *hz == 0 || *hz > kSecond) {
    return no_match(
        "timer.jiffies needs the kernel's CONFIG_HZ, and its configuration is not available",
        {"give the kernel's build tree with -r, or use timer.ms"});
  }
  return periodic(point, kSecond / *hz, kMaxJiffies);
}

Match match(const lang::ProbePoint& point, const Context& context) {
  const lang::Component& unit = point.components[1];
  if (unit.name == "jiffies") return in_jiffies(point, context);
  if (unit.name == "hz") {
    const int64_t most = kSecond / kShortestPeriod;
    if (*unit.number() < 1 || *unit.number() > most) return out_of_range(unit, 1, most);
    return timer(point, (kSecond + *unit.number() - 1) / *unit.number(), 0);
  }
  const int64_t tick = std::ranges::find(kUnits, unit.name, &Unit::name)->nanoseconds;
  return periodic(point, tick, kMaxPeriod / tick);
}

}  // namespace

Family timer_family() {
  Family family{{"timer.hz(number)"}, match};
  const auto add = [&](std::string_view unit) {
    family.shapes.push_back(fmt::format("timer.{}(number)", unit));
    family.shapes.push_back(fmt::format("timer.{}(number).randomize(number)", unit));
  };
  for (const Unit& unit : kUnits) add(unit.name);
  add("jiffies");
  return family;
}

}  // namespace boardtap::probes
