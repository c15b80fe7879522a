// Finding tracepoints, and their arguments or recorded fields.
#include "probes/tracepoint.h"

#include <fmt/core.h>

#include "../symbols/fake_board.h"
#include "../symbols/small_kernel.h"
#include "probes/catalog.h"

namespace boardtap::probes {
namespace {

using namespace symbols::test;
using symbols::EventField;
using testing::ElementsAre;
using testing::HasSubstr;
using Texts = std::vector<std::string>;

const std::string& kernel_with_events() {
  return vmlinux(std::string(kArm) + " ../parts/events.c");
}

// Or the error.
Texts points(symbols::Kernel& kernel, const std::string& text) {
  Catalog catalog(kernel);
  const lang::Resolution found = catalog.resolve({{{"kernel"}, {"trace", text}}});
  Texts texts = found.notes;
  if (!found.message.empty()) texts.insert(texts.begin(), found.message);
  for (const lang::SiteId id : found.sites) texts.push_back(full_point(catalog.site(id), kernel));
  return texts;
}

TEST(Tracepoint, IsFoundOnTheBoardAmongOtherEvents) {
  FakeBoard board;
  board.tracefs = {{"available_events",
                    "sched:sched_switch\nsched:sched_wakeup\nirq:softirq_entry\nmine:open\n"
                    "syscalls:sys_enter_read\nsched:../x\njunk\n"},
                   {"kprobe_events", "p:mine/open do_sys_open\n"}};
  symbols::Kernel kernel(board.sources());
  EXPECT_THAT(points(kernel, "*"), testing::SizeIs(3));
  EXPECT_THAT(points(kernel, "s*:*up"), ElementsAre(R"(kernel.trace("sched:sched_wakeup"))"));
  EXPECT_THAT(points(kernel, "sched_swich"),
              ElementsAre("no tracepoint 'sched_swich'", "did you mean 'sched_switch'?"));
  EXPECT_THAT(points(kernel, "irq:sched_switch").back(), HasSubstr("'sched:sched_switch'"));
  EXPECT_THAT(points(kernel, "sys_enter_read").back(), HasSubstr("raw_syscalls:sys_enter"));
}

TEST(Tracepoint, IsFoundInAVmlinux) {
  symbols::Kernel kernel({.vmlinux = kernel_with_events()});
  EXPECT_THAT(points(kernel, "*"),
              ElementsAre(R"(kernel.trace("demo:modern"))", R"(kernel.trace("demo:older"))"));
}

TEST(Tracepoint, HasTheSameArgumentsRawAndThroughAKprobe) {
  symbols::Kernel kernel({.vmlinux = kernel_with_events()});
  for (const bool raw : {true, false}) {
    Tracepoint modern({"demo", "modern"}, kernel, raw);
    Machine machine(kernel);
    if (raw) {
      machine.registers = {0xfffffffe, 0x100000002, 0x400000003};
    } else {
      machine.registers = {99, 0xfffffffe, 2, 1};
      machine.registers[13] = Machine::kStack;
      machine.push(0x400000003, 8);
    }
    EXPECT_EQ(modern.variables().site.trigger(),
              raw ? wire::Trigger::Tracepoint : wire::Trigger::KernelEntry);
    EXPECT_EQ(machine(modern.argument("small")), -2);
    EXPECT_EQ(machine(modern.argument("wide")), 0x100000002);
    EXPECT_EQ(machine(modern.argument("span").member("from")), 3);
    EXPECT_EQ(machine(modern.argument("span").member("to")), 4);
    EXPECT_THAT(failure_of([&] { modern.argument("__data"); }),
                HasSubstr("here you can read $small, $wide, $span"));
  }
}

TEST(Tracepoint, IsAlsoProbedWhereItsIteratorIsInlined) {
  symbols::Kernel kernel({.vmlinux = kernel_with_events()});
  EXPECT_THAT(Tracepoint({"demo", "near"}, kernel, true).variables().copies, testing::IsEmpty());
  Tracepoint near({"demo", "near"}, kernel, false);
  ASSERT_EQ(near.variables().copies.size(), 1U);
  Tracepoint& copy = *near.variables().copies[0];
  EXPECT_EQ(kernel.symbols().containing({copy.variables().site.kprobe()->offset})->name,
            "hits_near");
  Machine machine(kernel);
  machine.registers[0] = 42;
  EXPECT_EQ(machine(copy.argument("number")), 42);
}

TEST(Tracepoint, OfAnOlderKernelIsToldFromTheRestOfItsClass) {
  symbols::Kernel kernel({.vmlinux = kernel_with_events()});
  Tracepoint older({"demo", "older"}, kernel, false);
  EXPECT_EQ(older.variables().site.kprobe()->offset,
            kernel.symbols().find("perf_trace_both")->offset.bytes);
  EXPECT_EQ(older.variables().selector, kernel.symbols().find("event_older")->offset);
  EXPECT_EQ(older.variables().site.tracepoint(), "demo/older");
}

TEST(EventFormat, TellsEachKindOfField) {
  using enum EventField::Kind;
  struct Case {
    const char* declaration;
    int size;
    const char* type;
    EventField::Kind kind;
  };
  for (const Case& each : {Case{"pid_t x", 4, "pid_t", Number},
                           {"const char * x", 8, "const char *", Number},
                           {"struct page *x", 4, "struct page *", Number},
                           {"char x[TASK_COMM_LEN]", 16, "char[TASK_COMM_LEN]", Text},
                           {"__data_loc char[] x", 4, "char[]", DynamicText},
                           {"unsigned long x[6]", 24, "unsigned long[6]", Numbers},
                           {"__u8 x[sizeof(struct in)]", 28, "__u8[sizeof(struct in)]", Numbers},
                           {"u32 x[MANY]", 24, "u32[MANY]", Other},
                           {"u32 x[0]", 0, "u32[0]", Other},
                           {"__data_loc u8[] x", 4, "u8[]", Other},
                           {"struct pair x", 8, "struct pair", Other},
                           {"odd x", 3, "odd", Other}}) {
    const std::vector<EventField> fields = symbols::parse_event_format(fmt::format(
        "format:\n\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n"
        "\tfield:{};\toffset:8;\tsize:{};\tsigned:0;\n"
        "\tfield:int far;\toffset:4294967295;\tsize:4;\tsigned:1;\n"
        "\tfield:int %s;\toffset:8;\tsize:4;\tsigned:1;\n\tfield:];\n\tfield:int cut;\toff",
        each.declaration, each.size));
    ASSERT_EQ(fields.size(), 1U) << each.declaration;
    EXPECT_EQ(fields[0].name, "x");
    EXPECT_EQ(fields[0].type, each.type);
    EXPECT_EQ(fields[0].kind, each.kind) << each.declaration;
  }
}

}  // namespace
}  // namespace boardtap::probes
