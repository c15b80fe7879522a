// The reports and exports of a profile whose every sample the test chose.
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <sstream>

#include "support/made_profile.h"
#include "support/readers.h"

namespace boardtap::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;
using testing::UnorderedElementsAre;

const std::string kHostile = "</script><img src=x onerror=document.title='run'><!--";

// Each line of `text`, with one space between its words.
Words squeezed(const std::string& text) {
  Words lines = lines_in(text);
  for (std::string& line : lines) {
    std::istringstream words(std::exchange(line, ""));
    for (std::string word; words >> word;) line += (line.empty() ? "" : " ") + word;
  }
  return lines;
}

// 100 samples, and two waits of 30 and 10 ms.
class Samples : public testing::Test {
 protected:
  Samples() {
    made_.contents.sampling.has_off_cpu = true;
    const uint32_t app = made_.task(10, 10, "app", "app");
    const uint32_t worker = made_.task(10, 11, "app", "worker");
    made_.add(app, made_.stack({"/bin/app!main", "/bin/app!parse", "/lib/libc.so!memcpy"}), 40);
    made_.add(worker,
              made_.stack({"/bin/app!main", "/bin/app!_ZN4tree4walkEi", "/bin/app!visit",
                           "/bin/app!_ZN4tree4walkEi", "/lib/libc.so!memcpy"}),
              20);
    made_.add(app, made_.stack({"/bin/app!main", "/bin/app!parse"}), 15);
    made_.add(app, made_.stack({"/bin/app!main", "/lib/libc.so!read", "kernel!vfs_read"}), 12);
    made_.add(made_.task(20, 20, "sh", "sh"), made_.stack({"cut", "/bin/sh!" + kHostile}), 8);
    made_.add(made_.task(21, 21, "sh", "sh"), made_.stack({"/bin/sh!a;b\n\x1b[2J"}), 5);
    const uint32_t wait = made_.stack({"/bin/app!main", "/lib/libc.so!read", "kernel!schedule"});
    made_.samples.push_back({1'100'000'000, 0, app, wait, 30'000'000, true});
    made_.samples.push_back({1'200'000'000, 0, app, wait, 10'000'000, true});
  }

  std::string saved() const { return made_.save(folder_.path() + "/made.btr"); }
  Outcome report(Words options) const {
    options.insert(options.begin(), {"report", saved()});
    return run_boardtap(options);
  }
  Words rows(const std::string& type, const Words& options, const Words& keys,
             const std::string& off_cpu = "false") const {
    std::vector<Row> all = report_rows(saved(), type, options);
    std::erase_if(all, [&](const Row& row) { return row.at("off_cpu") != off_cpu; });
    return columns(all, keys);
  }
  std::string exported(const std::string& format, const Words& options = {}) const {
    std::string path = folder_.path() + "/made." + format;
    Words words = boardtap_words({"export", "--force", "-f", format, saved(), "-o", path});
    words.insert(words.end(), options.begin(), options.end());
    output_of(words);
    return path;
  }

  Scratch folder_;
  MadeProfile made_;
};

TEST_F(Samples, AreAddedUpBySymbolWithRecursionCountedOnce) {
  EXPECT_THAT(
      rows("profile", {}, {"symbol", "image", "self_samples", "total_percent"}),
      ElementsAre("memcpy libc.so 60 60.00", "parse app 15 55.00", "vfs_read kernel 12 12.00",
                  kHostile + " sh 8 8.00", "a;b\n\x1b[2J sh 5 5.00", "main app 0 87.00",
                  "tree::walk(int) app 0 20.00", "visit app 0 20.00", "read libc.so 0 12.00"));
  EXPECT_THAT(rows("total", {}, {"event", "samples", "total", "cut"}),
              ElementsAre("cpu-clock 100 100000000 8"));

  const Outcome text = report({"--sort", "total", "--threshold", "50"});
  EXPECT_THAT(squeezed(text.out),
              IsSupersetOf({"0.00 87.00 0 87 app main", "6 more under 50%: --threshold 0 shows all",
                            "Off the CPU: 2 waits, 0.040 s",
                            "100.00 100.00 40.000 40.000 kernel schedule"}));
  EXPECT_EQ(lines_in(text.out).at(0),
            "100 samples of cpu-clock, by the timer at 1000 Hz: 0.100 s; 8 with a cut stack");
  EXPECT_EQ(text.err, "");
  EXPECT_THAT(report({}), Prints(AllOf(HasSubstr("a;b\\n\\x1b[2J"), Not(HasSubstr("\x1b")))));
}

TEST_F(Samples, AreAddedUpByAnyKeys) {
  EXPECT_THAT(rows("profile", {"--by", "process"}, {"pid", "comm", "self_samples"}),
              ElementsAre("10 app 87", "20 sh 8", "21 sh 5"));
  EXPECT_THAT(rows("profile", {"--by", "command"}, {"comm", "self_samples"}),
              ElementsAre("app 87", "sh 13"));
  EXPECT_THAT(rows("profile", {"--by", "image"}, {"path", "self_samples", "total_samples"}),
              ElementsAre("/lib/libc.so 60 72", "/bin/app 15 87", "/bin/sh 13 13", "kernel 12 12"));
  EXPECT_THAT(rows("profile", {"--by", "thread,symbol"}, {"thread", "symbol", "total_samples"}),
              IsSupersetOf({"app memcpy 40", "worker memcpy 20", "app main 67", "worker main 20"}));
}

TEST_F(Samples, HaveLongNamesShortenedInText) {
  const std::string type = "std::vector<std::pair<int, long>, std::allocator<int> >";
  const std::pair<std::string, std::string> names[] = {
      {"grow(" + type + "&)", "grow(std::vector<...>&)"},
      {"A::operator<<(" + type + ") const", "A::operator<<(std::vector<...>) const"},
      {type + " const& (anonymous namespace)::pick<int>(" + type + ", char)",
       "(anonymous namespace)::pick<...>(...)"},
      {"odd<" + type + "::name_of_it", "odd<" + type + "::name_of_it"}};
  for (const auto& [name, shown] : names) made_.add(0, made_.stack({"/lib/long.so!" + name}));
  const Words lines = squeezed(report({}).out);
  for (const auto& [name, shown] : names) {
    EXPECT_THAT(lines, Contains("0.96 0.96 1 1 long.so " + shown));
    EXPECT_THAT(rows("call", {"--callers", shown}, {"symbol"}), ElementsAre(name));
  }
}

TEST_F(Samples, AreSharedOutByWeight) {
  made_.contents.sampling = {.event = "cycles", .uses_pmu = true, .has_stacks = true};
  made_.samples.resize(41);
  made_.samples.back().weight = 120 * kSampleWeight;
  EXPECT_THAT(rows("profile", {"--by", "thread"}, {"thread", "self_percent", "self_samples"}),
              ElementsAre("worker 75.00 1", "app 25.00 40"));
  EXPECT_THAT(report({}), Prints(HasSubstr("41 samples of cycles, by the PMU: 160000000 events")));
}

TEST_F(Samples, AreFiltered) {
  EXPECT_THAT(rows("total", {"-p", "worker"}, {"samples"}), ElementsAre("20"));
  EXPECT_THAT(rows("total", {"-p", "10"}, {"samples"}), ElementsAre("87"));
  EXPECT_THAT(rows("total", {"-C", "1"}, {"samples"}), ElementsAre("25"));
  EXPECT_THAT(rows("total", {"--from", "+0.01", "--to", "+0.019"}, {"samples"}), ElementsAre("10"));
  EXPECT_THAT(rows("total", {"--off-cpu", "--from", "1.12", "--to", "1.205"}, {"total"}, "true"),
              ElementsAre("15000000"));
  EXPECT_THAT(report({"-p", "nobody"}).err, HasSubstr("there are no samples to show"));
}

TEST_F(Samples, GiveCallersAndCallees) {
  const Words keys{"depth", "symbol", "total_samples"};
  EXPECT_THAT(rows("call", {"--callers", "memcpy"}, keys),
              ElementsAre("0 memcpy 60", "1 parse 40", "2 main 40", "1 tree::walk(int) 20",
                          "2 visit 20", "3 tree::walk(int) 20", "4 main 20"));
  EXPECT_THAT(
      rows("call", {"--callees", "walk"}, keys),
      ElementsAre("0 tree::walk(int) 20", "1 visit 20", "2 tree::walk(int) 20", "3 memcpy 20"));
  EXPECT_THAT(rows("call", {"--callees", "pa*"}, {"symbol", "self_samples"}),
              ElementsAre("parse 15", "memcpy 40"));
  EXPECT_THAT(
      rows("call", {"--tree", "--threshold", "30"}, keys),
      ElementsAre("0 main 87", "1 parse 55", "2 memcpy 40", "0 [cut] 8", "0 a;b\n\x1b[2J 5"));
}

TEST_F(Samples, AreComparedWithThoseOfAnotherBuild) {
  MadeProfile earlier;
  const uint32_t app = earlier.task(77, 77, "app", "app");
  earlier.add(app, earlier.stack({"/tmp/1/app!main", "/tmp/1/app!gone"}), 4);
  earlier.add(app, earlier.stack({"/tmp/1/app!main", "/tmp/1/app!parse"}), 6);
  const std::string path = earlier.save(folder_.path() + "/earlier.btr");
  EXPECT_THAT(
      rows("difference", {"--diff", path, "--threshold", "13"},
           {"symbol", "change", "before_percent", "after_percent", "before", "after"}),
      ElementsAre("memcpy 60.00 0.00 60.00 0 60000000", "parse -45.00 60.00 15.00 6000000 15000000",
                  "gone -40.00 40.00 0.00 4000000 0"));
  EXPECT_THAT(rows("difference", {"--diff", path, "--by", "process"}, {"comm", "change"}),
              UnorderedElementsAre("app -13.00", "sh 13.00"));
  EXPECT_THAT(report({"--diff", path}).err, HasSubstr("its off-CPU time is left out"));

  earlier.contents.sampling.event = "cycles";
  EXPECT_THAT(report({"--diff", earlier.save(path)}), FailsWith("samples cycles and the other"));
}

TEST_F(Samples, ThatAreLostOrCutOffAreToldOf) {
  made_.losses.push_back({1'000'000'000, 1'050'000'000, 0, 7});
  EXPECT_THAT(report({}).err, HasSubstr("7 samples were lost"));
  const std::string path = saved();
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 20);
  const Outcome cut = run_boardtap({"report", path});
  EXPECT_THAT(cut, Prints(HasSubstr("memcpy")));
  EXPECT_THAT(cut.err, HasSubstr("cut"));
}

TEST_F(Samples, RefuseWhatCannotBeAnswered) {
  EXPECT_THAT(report({"--by", "colour"}), FailsWith("choose from command, "));
  EXPECT_THAT(report({"--callers", "memcyp"}), FailsWith("did you mean 'memcpy'"));
  EXPECT_THAT(report({"--tree", "--by", "line"}), FailsWith("--by cannot be used with --tree"));
  EXPECT_THAT(report({"--threshold", "nan"}), FailsWith("takes a percentage"));
  EXPECT_THAT(report({"--symbols", "/nowhere"}), FailsWith("does not exist"));
  EXPECT_THAT(report({"--symbols", saved()}), FailsWith("is not an ELF file"));
  EXPECT_THAT(report({"--html", saved(), "--force"}), FailsWith("the recording itself"));
  EXPECT_THAT(report({"--html", folder_.write("old.html", "")}), FailsWith("exists already"));
  EXPECT_THAT(run_boardtap({"export", "-f", "ctf", saved()}), FailsWith("has only samples"));
  made_.contents.sampling = {};
  EXPECT_THAT(report({"--callers", "memcpy"}), FailsWith("'profile -g'"));
  EXPECT_THAT(report({"--off-cpu"}), FailsWith("'profile --off-cpu'"));
  const std::string events = source_path("tests/recordings/format-1.btr");
  EXPECT_THAT(run_boardtap({"report", events, "--by", "image"}), FailsWith("has no samples"));
}

TEST_F(Samples, AreExportedAsFoldedStacks) {
  EXPECT_THAT(lines_in(file_text(exported("folded"))),
              UnorderedElementsAre("app;main;parse;memcpy 40", "app;main;parse 15",
                                   "app;main;tree::walk(int);visit;tree::walk(int);memcpy 20",
                                   "app;main;read;vfs_read 12", "sh;[cut];" + kHostile + " 8",
                                   "sh;a:b\\n\\x1b[2J 5"));
  EXPECT_EQ(file_text(exported("folded", {"--off-cpu"})), "app;main;read;schedule 40000000\n");
}

TEST_F(Samples, ThatStandForAPauseAreFoldedByItsLength) {
  made_.add(made_.task(0, 0, "swapper", "swapper"), made_.stack({"kernel!do_idle"}), 3);
  made_.samples.back().weight = 700 * kSampleWeight + kSampleWeight / 3;
  for (const uint32_t frequency : {1000, 0}) {
    made_.contents.sampling.frequency = frequency;
    EXPECT_THAT(lines_in(file_text(exported("folded"))),
                IsSupersetOf({"swapper;do_idle 702", "app;main;parse 15"}));
  }
}

TEST_F(Samples, HaveOurTotalsInCallgrindAnnotate) {
  const std::string path = exported("callgrind");
  for (const bool is_total : {false, true}) {
    const Outcome read =
        Job({"callgrind_annotate", "--threshold=100", "--show-percs=no", "--show=Samples",
             is_total ? "--inclusive=yes" : "--inclusive=no", path})
            .finish();
    EXPECT_EQ(read.err, "");
    Words expected{"100 PROGRAM TOTALS"};
    for (const Row& row : report_rows(saved(), "profile")) {
      const std::string& count = row.at(is_total ? "total_samples" : "self_samples");
      if (row.at("off_cpu") == "true" || count == "0" || row.at("symbol")[0] == 'a') continue;
      expected.push_back(count + " ???:" + row.at("symbol") + " [" + row.at("image") + "]");
    }
    EXPECT_GE(expected.size(), 5U);
    EXPECT_THAT(squeezed(read.out), IsSupersetOf(expected));
  }
}

TEST_F(Samples, OfNamesakesAreApartInCallgrind) {
  made_.add(0, made_.stack({"kernel!memcpy"}));
  Words defined = lines_in(file_text(exported("callgrind")));
  std::erase_if(defined, [](const std::string& line) { return !line.ends_with(") memcpy"); });
  EXPECT_EQ(defined.size(), 2U);
}

TEST_F(Samples, HaveOurTotalsInPprof) {
  const std::string path = exported("pprof");
  const auto top = [&](const Words& options) {
    Words words{"go", "tool", "pprof", "-top", "-nodefraction=0"};
    words.insert(words.end(), options.begin(), options.end());
    words.push_back(path);
    return squeezed(output_of(words, {.environment = {"HOME=" + folder_.path()}}));
  };
  EXPECT_THAT(top({"-sample_index=samples"}),
              IsSupersetOf({"File: app", "Showing nodes accounting for 100, 100% of 100 total",
                            "60 60.00% 60.00% 60 60.00% memcpy", "15 15.00% 75.00% 55 55.00% parse",
                            "0 0% 100% 87 87.00% main", "0 0% 100% 20 20.00% tree::walk(int)"}));
  EXPECT_THAT(top({"-tagfocus=thread=worker"}), Contains("20ms 20.00% 20.00% 20ms 20.00% memcpy"));
  EXPECT_THAT(top({"-sample_index=off-cpu"}), Contains("40ms 100% 100% 40ms 100% schedule"));
}

TEST_F(Samples, AreInThePerfettoExportWithTheirStacks) {
  folder_.write("trace.proto", R"(syntax = "proto2";
    message Text { optional uint64 iid = 1; optional string text = 2; }
    message Frame { optional uint64 iid = 1; optional uint64 name = 2; }
    message Stack { optional uint64 iid = 1; repeated uint64 frame = 2; }
    message Interned { repeated Text texts = 5; repeated Frame frames = 6; repeated Stack stacks = 7; }
    message Sample { optional uint32 tid = 3; optional uint64 stack = 4; }
    message Packet { optional Interned interned = 12; optional Sample sample = 66; }
    message Trace { repeated Packet packet = 1; })");
  const Words lines = squeezed(output_of({"protoc", "--decode=Trace", "trace.proto"},
                                         {file_text(exported("perfetto")), {}, folder_.path()}));
  std::map<std::string, std::string> texts;
  std::map<std::string, std::string> frames;
  std::map<std::string, std::string> stacks;
  std::map<std::string, int> counts;
  std::string id;
  for (const std::string& line : lines) {
    const std::string key = line.substr(0, line.find(':'));
    const std::string value = line.substr(std::min(key.size() + 2, line.size()));
    if (key == "iid" || key == "tid") id = value;
    if (key == "text") texts[id] = value.substr(1, value.size() - 2);
    if (key == "name") frames[id] = texts.at(value);
    if (key == "frame") stacks[id] += ";" + frames.at(value);
    if (key == "stack") ++counts[id + stacks.at(value)];
  }
  EXPECT_EQ(counts.size(), 6U);
  EXPECT_EQ(counts["10;main;parse;memcpy"], 40);
  EXPECT_EQ(counts["11;main;tree::walk(int);visit;tree::walk(int);memcpy"], 20);
  EXPECT_EQ(counts["10;main;read;vfs_read"], 12);
}

// It uses the page as a person would, and writes what it sees at each step.
constexpr const char* kUser = R"(<pre id="seen"></pre><script>
  const one = (id) => document.getElementById(id);
  const all = (selector) => [...document.querySelectorAll(selector)];
  const say = (what, seen) => one("seen").append(`\n@${what}: ${seen}`.replaceAll("<", "{").replaceAll(">", "}") + "\n");
  const box = (name) => all(".frame").find((each) => each.textContent === name);
  const place = (name) => box(name)?.getBoundingClientRect();
  const width = (name) => box(name) ? Math.round(100 * place(name).width / one("flame").clientWidth) : "none";
  const set = (id, key, value, event) => { one(id)[key] = value; one(id).dispatchEvent(new Event(event)); };
  const firstRow = () => [...all("#rows tr")[0].cells].map((cell) => cell.textContent).join(" ");
  say("start", [width("app"), width("parse"), width("[cut]"), place("parse").top < place("main").top]);
  say("table", firstRow());
  all("th")[1].click();
  say("sorted", firstRow());
  box("parse").click();
  say("zoomed", [width("parse"), width("memcpy"), width("sh")]);
  one("reset").click();
  say("reset", width("parse"));
  set("search", "value", "WALK(", "input");
  say("found", [one("matched").textContent, all(".found").length, all("#rows tr").length]);
  set("search", "value", "/^(read|parse)$/", "input");
  say("pattern", one("matched").textContent);
  set("search", "value", "<\/script>", "input");
  say("hostile", [all(".found")[0].textContent, document.images.length, document.title]);
  set("search", "value", "", "input");
  one("inverted").click();
  say("inverted", [width("memcpy"), place("memcpy").top < place("visit").top]);
  say("processes", all("#process option").map((each) => each.textContent));
  set("process", "selectedIndex", 2, "change");
  say("shells", [width("memcpy"), width("[cut]")]);
  set("process", "selectedIndex", 0, "change");
  set("measure", "selectedIndex", 1, "change");
  say("waits", [width("schedule"), firstRow()]);
</script>)";

TEST_F(Samples, MakeAPageThatWorksInChromium) {
  const std::string page = report({"--html", "-"}).out;
  EXPECT_THAT(page, Not(HasSubstr("http:")));
  Words browser{"chromium",
                "--headless",
                "--disable-gpu",
                "--disable-quic",
                "--no-first-run",
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
                "--user-data-dir=" + folder_.path() + "/browser",
                "--window-size=1200,800",
                "--dump-dom",
                "file://" + folder_.write("page.html", page + kUser)};
  if (::geteuid() == 0) browser.emplace_back("--no-sandbox");
  Words seen = lines_in(output_of(browser, {.environment = {"HOME=" + folder_.path()}}));
  std::erase_if(seen, [](const std::string& line) { return !line.starts_with('@'); });
  EXPECT_THAT(
      seen,
      ElementsAre(
          "@start: 87,55,8,true", "@table: 60.00 60.00 60 60 libc.so memcpy",
          "@sorted: 0.00 87.00 0 87 app main", "@zoomed: 100,73,none", "@reset: 55",
          "@found: 20.00% matched,2,1", "@pattern: 67.00% matched",
          "@hostile: {/script}{img src=x onerror=document.title='run'}{!--,0,boardtap profile",
          "@inverted: 60,true",
          "@processes: All processes,app (10),sh (2 processes),sh (20),sh (21)", "@shells: none,62",
          "@waits: 100,100.00 100.00 40.000 ms 40.000 ms kernel schedule"));
}

}  // namespace
}  // namespace boardtap::test
