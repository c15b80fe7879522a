// The samples in a Perfetto trace: PerfSample packets, on a sequence of their own.
#include <algorithm>
#include <protozero/pbf_writer.hpp>
#include <set>

#include "report/profile/profile.h"
#include "report/text.h"

namespace boardtap::report {
namespace {

using Message = protozero::pbf_writer;

// Each namespace is a message of the schema.
namespace packet {
enum : uint32_t {
  kProcessTree = 2,
  kTimestamp = 8,
  kSequenceId = 10,
  kInternedData = 12,
  kSequenceFlags = 13,
  kPerfSample = 66,
};
}
namespace interned {
enum : uint32_t { kFunctionName = 5, kFrame = 6, kCallstack = 7, kPath = 17, kMapping = 19 };
}
namespace perf_sample {
enum : uint32_t { kCpu = 1, kPid = 2, kTid = 3, kCallstack = 4, kMode = 5, kCount = 6, kLost = 17 };
}

constexpr uint32_t kSequence = 2;
constexpr uint32_t kStartsInterning = 1;
constexpr uint32_t kUsesInterning = 2;
constexpr uint32_t kKernelMode = 1;
constexpr uint32_t kUserMode = 2;

// An interned ID is an index plus one. Each inlined call is a frame.
class SampleWriter {
 public:
  SampleWriter(const Profile& profile, Output& out, bool describes_tasks)
      : profile_(profile), out_(out), describes_tasks_(describes_tasks) {}

  void write(uint64_t start) {
    write_packet(start, packet::kInternedData, kStartsInterning,
                 [&](Message& data) { intern_frames(data); });
    std::map<uint32_t, uint64_t> counts;  // For each CPU.
    std::vector<recording::Sample> samples;
    const std::vector<Loss> losses = profile_.each_sample([&](const recording::Sample& sample) {
      if (!sample.is_off_cpu) samples.push_back(sample);
    });
    std::ranges::stable_sort(samples, {}, &recording::Sample::time);
    for (const recording::Sample& sample : samples) {
      const recording::Task& task = profile_.tasks()[sample.task];
      if (task.pid != 0 && described_.insert(sample.task).second) describe(task, sample.time);
      const uint32_t mode = intern_stack(sample);
      write_packet(sample.time, packet::kPerfSample, kUsesInterning, [&](Message& message) {
        message.add_uint32(perf_sample::kCpu, sample.cpu);
        message.add_uint32(perf_sample::kPid, task.pid);
        message.add_uint32(perf_sample::kTid, task.tid);
        message.add_uint64(perf_sample::kCallstack, sample.stack + uint64_t{1});
        message.add_uint32(perf_sample::kMode, mode);
        message.add_uint64(perf_sample::kCount, counts[sample.cpu] += sample.weight);
      });
    }
    for (const Loss& loss : losses) {
      if (!drops_events(loss)) continue;
      write_packet(std::max(loss.to, start), packet::kPerfSample, kUsesInterning,
                   [&](Message& message) {
                     message.add_uint32(perf_sample::kCpu, loss.cpu);
                     message.add_uint64(perf_sample::kLost, std::max<uint64_t>(loss.count, 1));
                   });
    }
    out_.flush();
  }

 private:
  template <class Fill>
  void write_packet(uint64_t time, uint32_t field, uint32_t flags, Fill fill) {
    {
      Message file(out_.bytes);
      Message top(file, 1);
      top.add_uint64(packet::kTimestamp, time);
      top.add_uint32(packet::kSequenceId, kSequence);
      top.add_uint32(packet::kSequenceFlags, flags);
      Message body(top, field);
      fill(body);
    }
    out_.drain();
  }

  static void intern_text(Message& data, uint32_t table, size_t index, std::string_view text) {
    Message entry(data, table);
    entry.add_uint64(1, index + 1);
    entry.add_string(2, printable(text));
  }

  // The mapping after the last image's is for the frames that have none.
  void intern_frames(Message& data) const {
    const size_t images = profile_.images.size();
    for (size_t at = 0; at <= images; ++at) {
      const std::string_view path =
          at < images ? std::string_view(profile_.images[at].recorded.path) : kUnknownName;
      intern_text(data, interned::kPath, at, path.substr(path.starts_with('/') ? 1 : 0));
      Message mapping(data, interned::kMapping);
      mapping.add_uint64(1, at + 1);
      mapping.add_uint64(7, at + 1);
    }
    for (size_t at = 0; at < profile_.functions.size(); ++at) {
      intern_text(data, interned::kFunctionName, at, profile_.label(profile_.functions[at]));
    }
    for (size_t at = 0; at < profile_.lines.size(); ++at) {
      const Place& place = profile_.place_of(at);
      Message frame(data, interned::kFrame);
      frame.add_uint64(1, at + 1);
      frame.add_uint64(2, profile_.lines[at].function + 1);
      frame.add_uint64(3, std::min<size_t>(place.image, images) + 1);
      frame.add_uint64(4, place.address);
    }
  }

  uint32_t intern_stack(const recording::Sample& sample) {
    const auto [entry, is_new] = modes_.try_emplace(sample.stack);
    if (!is_new) return entry->second;
    profile_.lines_of(sample.stack, lines_);
    write_packet(sample.time, packet::kInternedData, kUsesInterning, [&](Message& data) {
      Message stack(data, interned::kCallstack);
      stack.add_uint64(1, sample.stack + uint64_t{1});
      for (size_t at = lines_.size(); at-- > 0;) stack.add_uint64(2, lines_[at] + 1);
    });
    const uint32_t image = profile_.place_of(lines_[0]).image;
    const bool is_kernel = image != kNone && profile_.images[image].is_kernel();
    return entry->second = is_kernel ? kKernelMode : kUserMode;
  }

  void describe(const recording::Task& task, uint64_t time) {
    if (!describes_tasks_) return;
    write_packet(time, packet::kProcessTree, kUsesInterning, [&](Message& tree) {
      {
        Message process(tree, 1);
        process.add_uint32(1, task.pid);
        process.add_string(3, printable(task.process_name));
      }
      Message thread(tree, 2);
      thread.add_uint32(1, task.tid);
      thread.add_string(2, printable(task.name));
      thread.add_uint32(3, task.pid);
    });
  }

  const Profile& profile_;
  Output& out_;
  bool describes_tasks_;
  std::set<uint32_t> described_;
  std::map<uint32_t, uint32_t> modes_;  // By stack.
  std::vector<uint32_t> lines_;
};

}  // namespace

void write_perfetto_samples(const Source& source, Output& out) {
  const Profile profile(source, false);
  if (profile.measures.size() > 1) {
    source.gaps.add({"off-CPU time is left out: Perfetto would count it as running"});
  }
  // Where there is a state dump, the events have described every thread, and better.
  const bool describes_tasks = source.trace.reader().state().threads.empty();
  SampleWriter(profile, out, describes_tasks).write(source.trace.description().start);
}

}  // namespace boardtap::report
