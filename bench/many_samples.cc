// Makes a large profile from a real one. usage: bench_many_samples FROM TO SAMPLES STACKS
//
// The samples are the real ones again and again. With STACKS above 0, that many stacks are made up
// instead, each of a real one with a few real frames on top, as in a program with many paths.
#include <fcntl.h>

#include <cstdio>
#include <random>
#include <string>
#include <utility>

#include "base/failure.h"
#include "recording/reader.h"
#include "recording/writer.h"

namespace boardtap::recording {
namespace {

constexpr size_t kBatch = 4096;
constexpr int kAddedFrames = 4;
constexpr uint64_t kInterval = 1'000'000;

void multiply(const std::string& from, const std::string& to, size_t count, size_t stacks) {
  const Reader reader(from);
  if (!reader.sampling()) throw Failure(from + " is not a profile");
  Profile profile = reader.profile();
  std::vector<Sample> real;
  reader.samples(profile, [&](const Sample& sample) {
    if (!sample.is_off_cpu) real.push_back(sample);
  });
  if (real.empty()) throw Failure(from + " has no samples");

  std::mt19937 random(1);
  std::vector<Sample> made;
  for (const size_t frames = profile.frames.size() - 1; made.size() < stacks;) {
    Sample& sample = made.emplace_back(real[random() % real.size()]);
    for (int added = 0; added < kAddedFrames; ++added) {
      Frame frame = profile.frames[random() % frames];
      frame.caller = std::exchange(sample.stack, profile.frames.size());
      profile.frames.push_back(frame);
    }
  }
  const std::vector<Sample>& choices = made.empty() ? real : made;

  Writer writer(Fd(::creat(to.c_str(), 0600)), to, reader.description());
  writer.write(profile.sampling);
  writer.write(SampleTables(profile));
  for (const ImageNames& names : profile.names) writer.write(names);
  uint64_t time = reader.description().start;
  for (size_t done = 0; done < count;) {
    std::vector<Sample> batch;
    for (; batch.size() < kBatch && done < count; ++done) {
      batch.emplace_back(choices[random() % choices.size()]).time = time += kInterval;
    }
    writer.write(batch);
  }
  writer.finish({time, ""});
}

}  // namespace
}  // namespace boardtap::recording

int main(int argc, char** argv) {
  try {
    if (argc != 5) throw boardtap::Failure("usage: bench_many_samples FROM TO SAMPLES STACKS");
    boardtap::recording::multiply(argv[1], argv[2], std::stoul(argv[3]), std::stoul(argv[4]));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
