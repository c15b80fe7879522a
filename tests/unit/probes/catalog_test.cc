// From probe points to sites and their variables, in the small kernel of the symbols' tests.
#include "probes/catalog.h"

#include <fmt/core.h>

#include <set>

#include "../symbols/small_kernel.h"
#include "probes/execution_context.h"

namespace boardtap::probes {
namespace {

using namespace symbols::test;
using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;
using Parts = std::vector<lang::Component>;
using Texts = std::vector<std::string>;

std::string at(const std::string& function, const std::string& mark) {
  return fmt::format("{}@fs/work.c:{}", function, line(mark));
}

Parts kernel_point(const char* kind, const std::string& text, const char* variant) {
  Parts parts{{"kernel"}, {kind, text}};
  if (variant != nullptr) parts.push_back({variant});
  return parts;
}
Parts function(const std::string& text, const char* variant = nullptr) {
  return kernel_point("function", text, variant);
}
Parts statement(const std::string& text, const char* variant = nullptr) {
  return kernel_point("statement", text, variant);
}

struct Resolver {
  explicit Resolver(symbols::KernelSources sources) : kernel(std::move(sources)) {}

  std::vector<Site> sites(const Parts& parts) {
    std::vector<Site> found;
    for (const lang::SiteId id : catalog.resolve({parts}).sites) found.push_back(catalog.site(id));
    return found;
  }

  static const wire::Site& wire(const Site& site) {
    if (!site.wire) throw std::logic_error("a site that never runs");
    return *site.wire;
  }

  template <class Describe>
  Texts each(const Parts& parts, const Describe& describe) {
    Texts texts;
    for (const Site& site : sites(parts)) texts.push_back(describe(site));
    return texts;
  }

  Texts points(const Parts& parts) {
    return each(parts, [&](const Site& site) { return full_point(site, kernel); });
  }

  // The symbols that the probes lie in.
  Texts hosts(const Parts& parts) {
    return each(parts, [&](const Site& site) {
      return std::string(kernel.symbols().containing({wire(site).kprobe()->offset})->name);
    });
  }

  // With 1000 in the first argument's register. An error is given as its message.
  Texts values(const Parts& parts, const std::string& name) {
    Machine machine(kernel);
    machine.registers[0] = 1000;
    return each(parts, [&](const Site& site) {
      try {
        return std::to_string(machine(scope_of(site, kernel).variable(name)));
      } catch (const symbols::Unreadable& why) {
        return std::string(why.what());
      }
    });
  }

  std::string refusal(const Parts& parts) {
    return failure_of([&] {
      const lang::Resolution found = catalog.resolve({parts});
      if (found.sites.empty()) throw Failure(found.message, found.notes);
    });
  }

  symbols::Kernel kernel;
  Texts warnings;
  Catalog catalog{kernel, {.warn = [this](auto&, auto& text) { warnings.push_back(text); }}};
};

class Points : public testing::TestWithParam<std::string>, public Resolver {
 protected:
  Points() : Resolver({.vmlinux = vmlinux(GetParam())}) {}
};

INSTANTIATE_TEST_SUITE_P(, Points,
                         testing::Values(kArm, kArm64, kThumb + " -gdwarf-4"s,
                                         kArm64 + " -fpatchable-function-entry=2 -gz"s));

TEST_P(Points, AreListedAlikeFromTheIndexAndFromItsCacheHoweverDamaged) {
  const std::string cache = scratch() + "/index";
  std::filesystem::remove_all(cache);
  const auto listed = [&](const std::string& pattern) {
    symbols::Kernel fresh({.vmlinux = vmlinux(GetParam()), .cache_directory = cache});
    Catalog quick(fresh, {.only_points = true});
    std::set<std::string> lines;
    for (const lang::SiteId id : quick.resolve({function(pattern)}).sites) {
      lines.insert(full_point(quick.site(id), fresh));
    }
    return lines;
  };
  // A file's name keeps the search away from the index.
  const Texts searched = points(function("*@*"));
  const std::set<std::string> all(searched.begin(), searched.end());
  ASSERT_THAT(all, testing::Contains("kernel.function(\"" + at("helper", "helper") + "\")"));
  EXPECT_EQ(listed("*@*"), all);

  const std::string name = "index/" + kernel.identity().build_id + ".functions";
  std::string kept = contents(scratch() + "/" + name);
  const auto written = std::filesystem::last_write_time(scratch() + "/" + name);
  EXPECT_EQ(listed("*@*"), all);
  EXPECT_EQ(std::filesystem::last_write_time(scratch() + "/" + name), written);
  write(name, kept.substr(0, kept.size() / 2));
  EXPECT_EQ(listed("*@*"), all);
  write(name, kept.replace(kept.find("helper"), 6, "broken"));
  EXPECT_EQ(listed("*@*"), all);
}

TEST_P(Points, AreOutOfInterruptsOnlyWhereThatIsKnown) {
  using enum wire::ExecutionContext;
  EXPECT_EQ(wire(sites(function("sys_open")).at(0)).context, SystemCall);
  const auto context_of = [&](const char* name) {
    return execution_context({.kind = wire::Kprobe(), .function = name}, kernel);
  };
  for (const char* name : {"vfs_read", "vfs_writev", "sys_read", "SyS_read", "__do_sys_openat"}) {
    EXPECT_EQ(context_of(name), SystemCall) << name;
  }
  for (const char* name : {"sys_imageblit", "fb_sys_read", "gic_cpu_sys_reg_init", "vfs_of_mine"}) {
    EXPECT_EQ(context_of(name), Any) << name;
  }
  EXPECT_EQ(execution_context({wire::Tracepoint{"sched/sched_process_fork"}}, kernel), Process);
  EXPECT_EQ(execution_context({wire::Tracepoint{"sched/sched_wakeup"}}, kernel), Any);
}

TEST_P(Points, NameFunctionsAndTheirReturns) {
  EXPECT_THAT(points(function("steps", "return")),
              ElementsAre("kernel.function(\"" + at("steps", "steps") + "\").return"));
  const wire::Site site = wire(sites(function("steps")).at(0));
  EXPECT_TRUE(site.is_entry());
  EXPECT_FALSE(site.optional);
  EXPECT_EQ(site.kprobe()->offset, kernel.symbols().find("steps")->offset.bytes);
  EXPECT_EQ(wire(sites(function("sys_open")).at(0)).function, "sys_open");
  EXPECT_THAT(hosts(function("cloned")), ElementsAre(testing::StartsWith("cloned.")));
  EXPECT_THAT(warnings, IsEmpty());
  sites(function("folded"));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("shares its code with original")));
}

TEST_P(Points, WithWildcardsAreOptionalAndLeaveOutTheUnsafe) {
  EXPECT_THAT(hosts(function("*ste[p]*")), ElementsAre("steps"));
  EXPECT_TRUE(wire(sites(function("step?")).at(0)).optional);
  EXPECT_THAT(hosts(function("*sys_open")), ElementsAre("sys_open"));
}

TEST_P(Points, SayWhyTheyHaveNoSites) {
  const std::pair<Parts, std::string> cases[] = {
      {function("stpes"), "did you mean 'steps'"},
      {function("head"), "is a variable"},
      {function("zz*"), "no kernel function matches"},
      {function("boot_step"), "is __init code"},
      {function("trap_step"), "part of the kprobes machinery"},
      {function("listed_step"), "blacklist"},
      {function("*_step"), "no function that matches"},
      {function("sys_read"), GetParam().starts_with("aarch64") ? "use __arm64_sys_read"
                                                               : "did you mean '__arm64_sys_read'"},
      {function("helper", "return"), "is inlined wherever it is called"},
      {function("steps", "inline"), "no call of 'steps' is inlined"},
      {function("steps@main.c"), at("", "steps").substr(1)},
      {function("*@ork.c"), "no kernel function matches '*' in ork.c"},
      {function(""), "needs a function's name"},
      {function("steps@"), "must follow the @"},
      {function("steps:12"), "has a line but no file"},
      {statement("steps@work.c:9-3"), "'9-3' is not a line number"},
      {statement("steps@work.c:99999999999"), "is not a line number"},
      {statement("steps@work.c:3,"), "is not a line number"},
      {statement("steps@work.c:9999"), "has code in work.c:9999"},
      {statement("stpes@work.c:*"), "did you mean 'steps'"},
      {statement(at("*", "blank")), fmt::format("try :{} or :{}", line("second"), line("third"))},
      {statement("boot_step@main.c:*"), "is __init code"},
      {{{"kernel"}, {"function", "steps"}, {"return"}, {"maxactive", 0}}, "out of range"},
      {{{"kernel"}, {"function", "both"}, {"inline"}, {"return"}}, "no single return point"},
  };
  for (const auto& [parts, message] : cases) EXPECT_THAT(refusal(parts), HasSubstr(message));
}

TEST_P(Points, ChooseFunctionsByFileAndLine) {
  for (const std::string& text :
       {at("*", "blank"), "st*@work.c"s, "st*@fs/*"s, "st*@./fs/w?rk.[ch]"s, "steps@work.c+2"s,
        "st*@/home/me/linux/fs/work.c"s, fmt::format("*@work.c:1-{}", line("first"))}) {
    EXPECT_THAT(hosts(function(text)), ElementsAre("steps")) << text;
  }
  EXPECT_THAT(hosts(function(at("*", "in_helper"))), ElementsAre("two_calls", "two_calls"));
  EXPECT_THAT(hosts(function("*@include/shared.h")),
              UnorderedElementsAre("start_kernel", "two_calls"));
}

TEST_P(Points, CoverInlinedCalls) {
  EXPECT_THAT(values(function("both"), "given"), ElementsAre("1000", "7"));
  EXPECT_THAT(hosts(function("both", "call")), ElementsAre("both"));
  EXPECT_THAT(points(function("both", "inline")),
              ElementsAre("kernel.function(\"" + at("both", "both") + "\").inline"));
  EXPECT_FALSE(wire(sites(function("both", "inline")).at(0)).is_entry());
  EXPECT_THAT(values(function("helper"), "given"), ElementsAre("5", "8"));
  EXPECT_THAT(warnings, IsEmpty());

  EXPECT_THAT(values(function("in_header"), "given"), UnorderedElementsAre("4", "6"));
  sites(function("both", "return"));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("1 of 4 places cannot be probed"),
                                    HasSubstr("is also inlined into calls_both")));
}

TEST_P(Points, SeeEachCallOnceThoughItIsDuplicatedOrSplit) {
  EXPECT_THAT(hosts(function("repeated")), ElementsAre("unrolled", "unrolled", "unrolled"));
  ASSERT_NE(kernel.symbols().find("split.part.0"), nullptr);
  EXPECT_THAT(hosts(function("split")), ElementsAre("split", "calls_split", "calls_split"));
}

TEST_P(Points, NameLines) {
  const auto named = [](const char* mark) {
    return "kernel.statement(\"" + at("steps", mark) + "\")";
  };
  EXPECT_THAT(points(statement("steps@work.c+2")), ElementsAre(named("first")));
  EXPECT_THAT(points(statement(at("*", "blank"), "nearest")), ElementsAre(named("third")));
  EXPECT_THAT(points(statement(at("*", "macro"))), ElementsAre(named("macro")));
  EXPECT_THAT(points(statement("steps")), ElementsAre(named("steps")));
  EXPECT_THAT(points(statement("steps@work.c+2,3-5")),
              ElementsAre(named("first"), named("second"), named("third")));
  EXPECT_THAT(points(statement("steps@work.c:*")),
              testing::IsSupersetOf({named("first"), named("macro"), named("late")}));
}

TEST_P(Points, SeeLocalsAsTheyAreBeforeTheLineRuns) {
  EXPECT_THAT(values(statement("steps@work.c+2-5"), "value"), ElementsAre("1001", "1011", "1111"));
  EXPECT_THAT(values(statement("steps@work.c+1"), "value"),
              ElementsAre(HasSubstr("optimised out")));
  EXPECT_THAT(values(statement(at("steps", "late")), "start"),
              ElementsAre(HasSubstr("'$start' is optimised out of steps")));
  EXPECT_THAT(values(statement(at("helper", "in_helper")), "doubled"), ElementsAre("10", "16"));
}

TEST_P(Points, SeeTheInnermostVariableOfAName) {
  const auto value = [&](const char* mark, const char* name) {
    return values(statement(at("blocks", mark)), name).at(0);
  };
  EXPECT_EQ(value("before", "name"), "1");
  EXPECT_EQ(value("within", "name"), "2");
  EXPECT_EQ(value("after", "name"), "1");
  EXPECT_EQ(value("before", "outer"), "99");
  EXPECT_EQ(value("within", "outer"), "3");
  EXPECT_EQ(value("after", "outer"), "99");
  EXPECT_THAT(value("before", "slot"), HasSubstr("optimised out"));
  const Site site = sites(statement(at("blocks", "slot"))).at(0);
  EXPECT_THAT(to_string(scope_of(site, kernel).variable("slot").number()),
              testing::MatchesRegex(R"(s32\[\(?r(13|31).*)"));
}

TEST(ConditionalInstructions, AreProbedSoThatNoHitIsLost) {
  Resolver arm({.vmlinux = vmlinux(kArm)});
  const auto offsets = [&](const char* mark) {
    return arm.each(statement(at("conditions", mark)), [&](const Site& site) {
      return std::to_string(Resolver::wire(site).kprobe()->offset -
                            arm.kernel.symbols().find("conditions")->offset.bytes);
    });
  };
  EXPECT_THAT(offsets("after_compare"), ElementsAre("0"));
  EXPECT_THAT(offsets("after_subtract"), ElementsAre("12", "16"));
  EXPECT_THAT(arm.warnings, IsEmpty());
  EXPECT_THAT(offsets("predicated"), ElementsAre("20"));
  EXPECT_THAT(arm.warnings, ElementsAre(HasSubstr("only when the condition holds")));
  EXPECT_THAT(arm.refusal(statement(at("conditions", "faults"))),
              HasSubstr("exception table entry"));
}

TEST(ConditionalInstructions, KeepTheirVariablesWhenTheComparisonIsProbed) {
  Resolver arm({.vmlinux = vmlinux(kArm)});
  const Parts point = statement(at("compared", "moved_back"));
  EXPECT_EQ(Resolver::wire(arm.sites(point).at(0)).kprobe()->offset,
            arm.kernel.symbols().find("compared")->offset.bytes);
  EXPECT_THAT(arm.values(point, "later"), ElementsAre("1001"));
}

TEST_P(Points, AgreeOnWhereTheStackIs) {
  const Site site = sites(statement(at("points_at_stack", "pointed"))).at(0);
  const symbols::Scope seen = scope_of(site, kernel);
  Machine machine(kernel);
  EXPECT_EQ(machine(seen.variable("pointer")), machine(seen.variable("slots").address()));
}

TEST_P(Points, WarnOfALineThatMayCountTwice) {
  for (const char* mark : {"straight", "loop", "round", "macro"}) {
    EXPECT_THAT(sites(statement(at("*", mark))), testing::Not(IsEmpty())) << mark;
    EXPECT_THAT(warnings, testing::Not(testing::Contains(HasSubstr("count twice")))) << mark;
  }
  for (const char* mark : {"shared", "keyed"}) {
    warnings.clear();
    EXPECT_EQ(sites(statement(at("*", mark))).size(), 2) << mark;
    EXPECT_THAT(warnings, testing::Contains(HasSubstr("count twice"))) << mark;
  }
}

TEST(WithNoVmlinux, FunctionsAreFoundByName) {
  Resolver board({.board = wire::Facts{arch::Cpu::Arm64}, .read_board_file = [](auto&) {
                    return "1000 T _stext\n1010 T vfs_read\n1020 t vfs_read.part.0\n"
                           "1030 T __arm64_sys_openat\n1040 T _etext\n";
                  }});
  EXPECT_THAT(board.points(function("vfs_read")), ElementsAre("kernel.function(\"vfs_read\")"));
  EXPECT_THAT(board.warnings, ElementsAre(HasSubstr("partly inlined")));
  EXPECT_THAT(board.refusal(function("sys_open")), HasSubstr("on arm64, use __arm64_sys_openat"));
  for (const Parts& parts : {function("f@a.c"), function("f", "inline"), statement("f@a.c:1")}) {
    EXPECT_THAT(board.refusal(parts), HasSubstr("needs the kernel's vmlinux: give it with -r"));
  }
  EXPECT_THAT(Resolver({}).refusal(function("f")), HasSubstr("need an arm or arm64 board"));
}

TEST(WithAVmlinuxFetchedLate, PointsAreOutdatedAndRulesAreNot) {
  Resolver board(
      {.board = wire::Facts{.cpu = arch::Cpu::Arm,
                            .build_id = symbols::ElfImage(vmlinux(kArm)).build_id()},
       .board_vmlinux =
           [](bool fetch) { return fetch ? std::optional(vmlinux(kArm)) : std::nullopt; },
       .read_board_file = [](auto&) { return "1000 T _stext\n1010 T both\n9000 T _etext\n"; }});
  EXPECT_EQ(board.sites(function("both")).size(), 1);
  EXPECT_FALSE(board.catalog.is_outdated());
  EXPECT_THAT(board.refusal(statement(at("conditions", "faults"))),
              HasSubstr("exception table entry"));
  EXPECT_TRUE(board.catalog.is_outdated());
}

TEST(Timers, HaveTheirPeriodsChecked) {
  write("hz/vmlinux", contents(vmlinux(kArm)));
  write("hz/.config", "\nCONFIG_HZ=250\n");
  Resolver tree({.vmlinux = scratch() + "/hz"});
  const auto period = [&](const char* unit, int64_t count) {
    return Resolver::wire(tree.sites({{"timer"}, {unit, count}}).at(0))
        .as<wire::Timer>()
        ->period_ns;
  };
  EXPECT_EQ(period("ms", 3), 3'000'000);
  EXPECT_EQ(period("hz", 4), 250'000'000);
  EXPECT_EQ(period("jiffies", 2), 8'000'000);
  EXPECT_THAT(tree.refusal({{"timer"}, {"ns", 5}}), HasSubstr("takes 100000 to"));
  EXPECT_THAT(tree.refusal({{"timer"}, {"s", INT64_MAX}}), HasSubstr("out of range"));
  EXPECT_THAT(tree.refusal({{"timer"}, {"ms", 5}, {"randomize", 5}}), HasSubstr("less than"));
  EXPECT_THAT(Resolver({}).refusal({{"timer"}, {"jiffies", 1}}), HasSubstr("CONFIG_HZ"));
}

}  // namespace
}  // namespace boardtap::probes
