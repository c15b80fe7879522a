// What is written is read back, and what is cut or damaged costs no more than it must.
#include <fcntl.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <csignal>
#include <map>
#include <random>

#include "base/failure.h"
#include "linux/page_builder.h"
#include "recording/chunk.h"
#include "recording/reader.h"
#include "recording/writer.h"
#include "source_root.h"
#include "wire/protocol/codec.h"

namespace boardtap::recording {
namespace {

using testing::_;
using testing::Contains;
using testing::ElementsAre;
using testing::EndsWith;
using testing::Field;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;
using Lines = std::vector<std::string>;

class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes = "") {
    value_or_throw(write_all(file_.get(), bytes));
  }
  std::string path() const { return "/proc/self/fd/" + std::to_string(file_.get()); }
  Fd open() const { return Fd(::open(path().c_str(), O_WRONLY | O_CLOEXEC)); }
  std::string bytes() const { return value_or_throw(read_file(path(), SIZE_MAX)); }

 private:
  Fd file_{::memfd_create("recording", MFD_CLOEXEC)};
};

Description board(uint32_t word_size = 4) {
  return {.hostname = "board", .cpus = 3, .word_size = word_size, .start = 100};
}

std::string record_of(uint32_t tid, const std::string& text) {
  return std::string("\7\0\0\0", 4) + std::string(reinterpret_cast<const char*>(&tid), 4) + text;
}

std::string pages_of(const std::vector<std::pair<uint64_t, std::string>>& records,
                     uint32_t word_size = 4) {
  linux::PageBuilder page(word_size, 4096);
  std::string pages;
  for (const auto& [time, text] : records) {
    while (!page.add(time, record_of(9, text))) pages += page.trimmed();
  }
  return pages + page.trimmed();
}

std::string line_of(const Item& item) {
  if (const auto* event = std::get_if<Event>(&item)) {
    return fmt::format("{} [{}] {}", event->time, event->cpu,
                       std::string(event->bytes.substr(8)).c_str());
  }
  if (const auto* loss = std::get_if<Loss>(&item)) {
    return fmt::format("{}-{} [{}] {} {}", loss->from, loss->to, loss->cpu, keyword(loss->cause),
                       loss->count);
  }
  if (const auto* text = std::get_if<Text>(&item)) {
    return fmt::format("{} [{}] printed {}", text->time, text->cpu, text->text);
  }
  const auto& thread = std::get<Thread>(item);
  return fmt::format("{} {} is {}", thread.time, thread.tid, thread.name);
}

Lines lines_of(const Reader& reader) {
  Lines lines;
  Items items = reader.items();
  while (const Item* item = items.next()) lines.push_back(line_of(*item));
  return lines;
}

TEST(Recording, MergesEveryStreamByTime) {
  for (const uint32_t word_size : {4, 8}) {
    const MemoryFile file;
    Writer writer(file.open(), "f", board(word_size));
    const std::string big(300, 'x');
    writer.write_pages(Buffer::Own, 2, pages_of({{150, "b"}, {1ULL << 40, big}}, word_size));
    writer.write_pages(Buffer::Own, 0, pages_of({{110, "a"}}, word_size));
    writer.write(std::vector<Text>{{160, 1, "hello"}});
    writer.write_pages(Buffer::TopLevel, 0, pages_of({{170, "c"}}, word_size));
    writer.write_pages(Buffer::Own, 0, pages_of({{200, "d"}}, word_size), 5, Cause::SlowLink);
    writer.write_pages(Buffer::Own, 0, pages_of({{210, "e"}}, word_size), Writer::kUncounted);
    writer.write_loss(Buffer::Own, {100, 300, 1, 2});
    writer.finish({400});

    const Reader reader(file.path());
    EXPECT_THAT(lines_of(reader),
                ElementsAre("110 [0] a", "150 [2] b", "160 [1] printed hello", "170 [0] c",
                            "110-200 [0] slow-link 5", "200 [0] d", "200-210 [0] small-buffer 0",
                            "210 [0] e", "100-300 [1] small-buffer 2", "1099511627776 [2] " + big));
    EXPECT_THAT(reader.problems(), IsEmpty());
    EXPECT_EQ(reader.ending().value_or(Ending{}).time, 400);
  }
}

TEST(Recording, KnowsEachThreadAsItWasAtTheTime) {
  const MemoryFile file;
  Writer writer(file.open(), "f", board());
  writer.write(State{.threads = {{.tid = 9, .name = "sh"}}});
  writer.write_pages(Buffer::Own, 0, pages_of({{110, "a"}, {120, "b"}}));
  writer.write(std::vector<Thread>{{.time = 120, .tid = 9, .name = "ls"}});
  const Reader reader(file.path());
  Items items = reader.items();
  Lines names;
  while (const Item* item = items.next()) {
    if (const auto* event = std::get_if<Event>(item))
      names.push_back(items.thread(event->tid)->name);
  }
  EXPECT_THAT(names, ElementsAre("sh", "ls"));
  EXPECT_EQ(items.thread(10), nullptr);
}

TEST(Recording, TellsOnceOfAClockThatGoesBack) {
  const MemoryFile file;
  Writer writer(file.open(), "f", board());
  writer.write_pages(Buffer::Own, 1, pages_of({{500, "a"}}));
  const Writer::Added added =
      writer.write_pages(Buffer::Own, 1, pages_of({{300, "b"}, {400, "c"}, {600, "d"}}));
  ASSERT_EQ(added.losses.size(), 1);
  EXPECT_EQ(line_of(added.losses.front()), "300-500 [1] clock-backwards 0");
  EXPECT_THAT(lines_of(Reader(file.path())),
              ElementsAre("500 [1] a", "300-500 [1] clock-backwards 0", "500 [1] b", "500 [1] c",
                          "600 [1] d"));
}

std::string error_of(const std::string& bytes) {
  try {
    const Reader reader(MemoryFile(bytes).path());
  } catch (const Failure& failure) {
    return failure.what();
  }
  return "";
}

TEST(Recording, RefusesOnlyOtherFilesAndLaterFormats) {
  EXPECT_THAT(error_of(""), HasSubstr("is empty"));
  EXPECT_THAT(error_of("#!/bin/sh\n"), HasSubstr("is not a recording"));
  const std::string start = std::string(wire::kFileMark) + std::string("\2\0\0\0", 4);
  EXPECT_THAT(error_of(start + Packer().pack({.version = 2}, "")), HasSubstr("is in format 2"));
  EXPECT_THAT([] { Reader("/"); }, ThrowsMessage<Failure>(HasSubstr("it is a directory")));
}

TEST(Recording, PassesOverKindsOfALaterRelease) {
  const MemoryFile file;
  Writer writer(file.open(), "f", board());
  const size_t middle = writer.size();
  writer.write_pages(Buffer::Own, 0, pages_of({{110, "a"}}));
  writer.finish({});
  std::string bytes = file.bytes();
  ChunkHeader header = decode_header(bytes.substr(middle)).value_or(ChunkHeader{});
  header.kind = static_cast<ChunkKind>(200);
  bytes.insert(middle, Packer().pack(header, "samples"));
  const Reader reader(MemoryFile(bytes).path());
  EXPECT_THAT(lines_of(reader), ElementsAre("110 [0] a"));
  EXPECT_THAT(reader.problems(), ElementsAre(HasSubstr("only a later boardtap")));
}

TEST(Recording, KeepsWhatWasLeftOutAndItsWarnings) {
  const MemoryFile file;
  Description description = board();
  description.selection = {true, {{"sched:sched_switch", "prev_pid == 1"}}};
  Writer writer(file.open(), "f", description);
  writer.write_warning("lost 3 changes to threads");
  writer.finish({});
  const Reader reader(file.path());
  EXPECT_THAT(reader.description().selection,
              FieldsAre(true, ElementsAre(FieldsAre("sched:sched_switch", "prev_pid == 1"))));
  EXPECT_THAT(reader.problems(), ElementsAre(EndsWith("recorded: lost 3 changes to threads")));
}

TEST(Recording, DamageToTheLastPagesOfACpuIsALossUpToTheEnd) {
  const MemoryFile file;
  Writer writer(file.open(), "f", board());
  writer.write_pages(Buffer::Own, 1, pages_of({{110, "a"}}));
  writer.write_pages(Buffer::Own, 1, pages_of({{120, "b"}, {130, "c"}}), 5);
  const size_t last = writer.size() - 1;
  writer.finish({400});
  std::string bytes = file.bytes();
  bytes[last] = static_cast<char>(~bytes[last]);
  EXPECT_THAT(lines_of(Reader(MemoryFile(bytes).path())),
              ElementsAre("110 [1] a", "110-400 [1] damage 7"));
}

TEST(Recording, AStateThatUnpacksBeyondReasonIsDamage) {
  const MemoryFile file;
  Writer writer(file.open(), "f", board());
  for (int i = 0; i < 3; i++) writer.write(State{.processes = {{1, std::string(5 << 20, 'x')}}});
  writer.finish({});
  const Reader reader(file.path());
  EXPECT_EQ(reader.state().processes.size(), 1);
  EXPECT_THAT(reader.problems(), ElementsAre(HasSubstr("is damaged")));
}

TEST(Recording, AFullDiskLeavesWhatFitted) {
  const MemoryFile file;
  Writer writer(file.open(), "f", board());
  writer.write_pages(Buffer::Own, 0, pages_of({{110, "a"}}));
  rlimit before{};
  ::getrlimit(RLIMIT_FSIZE, &before);
  const rlimit tight{writer.size() + 50, before.rlim_max};
  ::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &tight);
  std::string error;
  try {
    writer.write_pages(Buffer::Own, 0, pages_of({{120, "b"}}));
  } catch (const Failure& failure) {
    error = failure.what();
  }
  ::setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_EQ(error, "cannot write 'f': File too large");
  const Reader reader(file.path());
  EXPECT_THAT(lines_of(reader), ElementsAre("110 [0] a"));
  EXPECT_THAT(reader.problems(), ElementsAre(HasSubstr(fmt::format("byte {} of", writer.size()))));
}

// A recording in which it is known where each event is stored.
class Harm : public testing::Test {
 protected:
  struct Piece {
    size_t start = 0;
    size_t end = 0;
    uint32_t cpu = 0;
    Lines events;
    uint64_t lost = 0;
  };

  Harm() {
    const MemoryFile file;
    Writer writer(file.open(), "f", board());
    writer.write(State{.threads = {{.tid = 9, .name = std::string(200, 'n')}}});
    writer.write(std::vector<Text>{});
    uint64_t time = 100;
    for (int i = 0; i < 40; i++) {
      Piece piece{
          writer.size(), 0, static_cast<uint32_t>(below(3)), {}, below(4) == 0 ? below(9) : 0};
      std::vector<std::pair<uint64_t, std::string>> records(1 + below(12));
      for (auto& [when, text] : records) {
        when = time += 1 + below(1000);
        text = std::to_string(random_());
        piece.events.push_back(fmt::format("{} [{}] {}", when, piece.cpu, text));
      }
      writer.write_pages(Buffer::Own, piece.cpu, pages_of(records), piece.lost);
      piece.end = writer.size();
      pieces_.push_back(piece);
    }
    writer.finish({time});
    bytes_ = file.bytes();
    // Each stream is closed by a chunk with no events.
    for (size_t at = pieces_.back().end; at < bytes_.size();) {
      const ChunkHeader header = decode_header(bytes_.substr(at)).value_or(ChunkHeader{});
      const size_t end = at + wire::kChunkHeaderSize + header.stored_size;
      if (header.kind == ChunkKind::Pages) pieces_.push_back({at, end, header.stream});
      at = end;
    }
  }

  size_t below(size_t limit) { return random_() % limit; }

  // `harmed` lacks the bytes from `start` to `end`, or has others there.
  void expect_all_else(const std::string& harmed, size_t start, size_t end) {
    SCOPED_TRACE(fmt::format("harm from {} to {}", start, end));
    Lines expected;
    std::map<uint32_t, uint64_t> made;
    std::map<uint32_t, uint64_t> made_up_to_last_kept;
    for (const Piece& piece : pieces_) {
      made[piece.cpu] += piece.events.size() + piece.lost;
      if (piece.start < end && start < piece.end) continue;
      expected.insert(expected.end(), piece.events.begin(), piece.events.end());
      made_up_to_last_kept[piece.cpu] = made[piece.cpu];
    }

    const Reader reader(MemoryFile(harmed).path());
    Lines found;
    std::map<uint32_t, uint64_t> told;
    Items items = reader.items();
    while (const Item* item = items.next()) {
      if (const auto* loss = std::get_if<Loss>(item)) {
        told[loss->cpu] += loss->count;
      } else {
        told[std::get<Event>(*item).cpu]++;
        found.push_back(line_of(*item));
      }
    }
    EXPECT_EQ(found, expected);
    EXPECT_EQ(told, made_up_to_last_kept);
    EXPECT_THAT(reader.problems(), testing::Not(IsEmpty()));
  }

  std::mt19937 random_{7};  // NOLINT(cert-msc51-cpp)
  std::vector<Piece> pieces_;
  std::string bytes_;
};

TEST_F(Harm, ACutLeavesEveryWholeChunkAndSaysWhere) {
  for (size_t size = 1; size < bytes_.size(); size += size < 200 ? 1 : 1 + below(30)) {
    expect_all_else(bytes_.substr(0, size), size, bytes_.size());
  }
  const Reader reader(MemoryFile(bytes_.substr(0, pieces_[5].end + 9)).path());
  EXPECT_THAT(reader.problems(),
              ElementsAre(HasSubstr(fmt::format("stops at byte {} ", pieces_[5].end))));
}

TEST_F(Harm, AChangedBitCostsOnlyItsChunk) {
  for (size_t at = 0; at < bytes_.size(); at += at < 200 ? 1 : 1 + below(30)) {
    std::string harmed = bytes_;
    harmed[at] = static_cast<char>(harmed[at] ^ (1 << below(8)));
    expect_all_else(harmed, at, at + 1);
  }
}

TEST_F(Harm, BytesThatAreGoneOrReplacedCostOnlyTheirChunks) {
  for (int round = 0; round < 300; round++) {
    const size_t start = below(bytes_.size());
    const size_t end = std::min(bytes_.size(), start + 1 + below(600));
    std::string other(round % 2 == 0 ? end - start : below(50), '\0');
    for (char& byte : other) byte = static_cast<char>(random_());
    const std::string harmed = std::string(bytes_).replace(start, end - start, other);
    // A chunk may be whole by chance, if its first or last byte is what it was.
    const bool starts_alike = harmed[start] == bytes_[start];
    const bool ends_alike =
        start + other.size() > 0 && harmed[start + other.size() - 1] == bytes_[end - 1];
    if (!starts_alike && !ends_alike) expect_all_else(harmed, start, end);
  }
}

// Each sample as "TIME TASK: ADDRESS < CALLER...", with a gap as "...", and then each loss.
Lines samples_in(const std::string& bytes) {
  const MemoryFile file(bytes);
  const Reader reader(file.path());
  const Profile profile = reader.profile();
  Lines lines;
  const std::vector<Loss> losses = reader.samples(profile, [&](const Sample& sample) {
    std::string line = fmt::format("{} {}:", sample.time, profile.tasks[sample.task].name);
    for (uint32_t at = sample.stack; at != kNone; at = profile.frames[at].caller) {
      const Frame& frame = profile.frames[at];
      line += frame.is_gap() ? " ..." : fmt::format(" {}", frame.address);
    }
    lines.push_back(line);
  });
  for (const Loss& loss : losses) lines.push_back(line_of(loss));
  return lines;
}

TEST(Samples, LoseToDamageOnlyWhatItHolds) {
  const MemoryFile file;
  Writer writer(file.open(), "file", board());
  writer.write(Sampling{.has_stacks = true});
  writer.write(SampleTables{{Image{}}, {{1, 1, "one"}}, {{kNone, 0, 10}, {0, 0, 11}}});
  writer.write({Sample{300, 0, 0, 1}, Sample{200, 1, 0, 0}}, {Loss{150, 160, 2, 7}});
  const size_t tables = writer.size();
  writer.write(SampleTables{{}, {{2, 2, "two"}}, {{1, 0, 12}}});
  writer.write(SampleTables{{}, {}, {{2, 0, 13}}});
  const size_t samples = writer.size();
  writer.write({Sample{400, 0, 1, 3}});
  writer.finish({500});
  const auto damaged_at = [&](size_t chunk) {
    std::string bytes = file.bytes();
    bytes[chunk + wire::kChunkHeaderSize] ^= 1;
    return samples_in(bytes);
  };
  const std::string loss = "150-160 [2] small-buffer 7";
  EXPECT_THAT(samples_in(file.bytes()),
              ElementsAre("300 one: 11 10", "200 one: 10", "400 two: 13 12 11 10", loss));
  EXPECT_THAT(damaged_at(tables), ElementsAre(_, _, "400 [damaged]: 13 ...", loss));
  EXPECT_THAT(damaged_at(samples), ElementsAre(_, _, loss, EndsWith("damage 1")));
}

TEST(Samples, PointOnlyIntoTheirTables) {
  const MemoryFile file;
  Writer writer(file.open(), "file", board());
  writer.write(SampleTables{{Image{}}, {}, {{0, 0, 10}, {kNone, 5, 11}}});
  writer.write({Sample{1, 0, 9, 0}, Sample{2, 0, 9, 1}, Sample{3, 0, 9, 99}});
  EXPECT_THAT(samples_in(file.bytes()),
              testing::AllOf(testing::SizeIs(3), testing::Each(EndsWith("[damaged]: ..."))));
}

// `profile --off-cpu` recorded it on the vendor board. It must never be made again.
TEST(Samples, OfTheirFirstReleaseStayReadable) {
  const Reader reader(BOARDTAP_ROOT "/tests/recordings/samples-1.btr");
  EXPECT_THAT(reader.problems(), IsEmpty());
  const Profile profile = reader.profile();
  EXPECT_THAT(profile.sampling, FieldsAre("cpu-clock", false, 199, true, true, true));
  EXPECT_THAT(profile.images, Contains(FieldsAre(Image::Kind::File, EndsWith("/stacks"),
                                                 testing::SizeIs(40), 4, 0, 0)));
  EXPECT_THAT(profile.names,
              Contains(Field(&ImageNames::symbols, Contains(Field(&ImageSymbol::name, "naps")))));
  EXPECT_THAT(profile.mappings, testing::Not(IsEmpty()));
  std::map<bool, uint64_t> counts;
  EXPECT_THAT(reader.samples(profile, [&](const Sample& sample) { counts[sample.is_off_cpu]++; }),
              IsEmpty());
  EXPECT_EQ(counts, (std::map<bool, uint64_t>{{false, 61}, {true, 4}}));
}

// Release 0.1.0 recorded it on the vendor board, and all but one chunk of its symbols were taken
// out. It must never be made again.
TEST(Recording, OfFormat1StaysReadable) {
  const Reader reader(BOARDTAP_ROOT "/tests/recordings/format-1.btr");
  EXPECT_THAT(reader.problems(), IsEmpty());
  const Description& description = reader.description();
  EXPECT_EQ(description.hostname + " " + description.machine, "vendor armv7l");
  EXPECT_EQ(description.start, 249024187936);
  EXPECT_THAT(description.events, Contains(Field(&EventType::system, "raw_syscalls")));
  EXPECT_THAT(reader.symbols(),
              Contains(FieldsAre(0xc03e6a5e, 0x16, 'T', "init_per_zone_wmark_min", "")));
  EXPECT_GT(reader.ending().value_or(Ending{}).time, 249887985488);

  const State& state = reader.state();
  EXPECT_THAT(state.threads, Contains(FieldsAre(_, Thread::Change::Found, 2, 2, 0, "kthreadd", true,
                                                0, 'S', 120, _)));
  EXPECT_THAT(state.processes, Contains(FieldsAre(1, EndsWith("busybox"), ElementsAre("init"))));
  EXPECT_THAT(state.mappings, Contains(FieldsAre(1, _, _, 0, "r-xp", _, EndsWith("busybox"))));
  EXPECT_THAT(state.files, Contains(FieldsAre(190, 0, _, "/dev/null")));
  EXPECT_THAT(state.interrupts, Contains(FieldsAre(28, "GIC-0", "uart-pl011")));
  EXPECT_THAT(state.interfaces, Contains(FieldsAre("lo", _, ElementsAre("127.0.0.1"))));

  Lines others;
  std::map<std::string, int> events;
  Items items = reader.items();
  while (const Item* item = items.next()) {
    if (const auto* event = std::get_if<Event>(item)) {
      events[items.thread(event->tid)->name]++;
    } else if (!std::holds_alternative<Thread>(*item)) {
      others.push_back(line_of(*item));
    }
  }
  EXPECT_THAT(events, ElementsAre(FieldsAre("sh", 1), FieldsAre("workload", 490)));
  EXPECT_THAT(others, ElementsAre("249025725744 [0] printed begin\n",
                                  "249024187936-249813681616 [1] small-buffer 408",
                                  "249024187936-249826118800 [0] small-buffer 102",
                                  "250033265648 [0] printed end\n"));
}

}  // namespace
}  // namespace boardtap::recording
