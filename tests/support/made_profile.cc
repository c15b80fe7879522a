#include "support/made_profile.h"

#include <fcntl.h>

#include <algorithm>
#include <sstream>

#include "recording/writer.h"

namespace boardtap::test {
namespace {

using Kind = recording::Image::Kind;

constexpr uint64_t kStart = 1'000'000'000;
constexpr uint64_t kSymbolSize = 0x100;

std::string build_id_of(const std::string& path) {
  const std::string notes = output_of({"readelf", "--notes", path});
  const std::string label = "Build ID: ";
  const size_t at = notes.find(label);
  return at == notes.npos ? "" : lines_in(notes.substr(at + label.size())).front();
}

}  // namespace

MadeProfile::MadeProfile() { contents.sampling = {.frequency = 1000, .has_stacks = true}; }

uint32_t MadeProfile::task(uint32_t pid, uint32_t tid, const std::string& process,
                           const std::string& thread) {
  contents.tasks.push_back({pid, tid, thread, process});
  return contents.tasks.size() - 1;
}

uint32_t MadeProfile::image(Kind kind, const std::string& path, const std::string& host_path,
                            uint64_t base) {
  const auto index = static_cast<uint32_t>(contents.images.size());
  contents.images.push_back(
      {kind, path, host_path.empty() ? "00c0ffee" : build_id_of(host_path), 4, base});
  contents.names.push_back({index, host_path});
  return index;
}

uint32_t MadeProfile::frame(uint32_t caller, uint32_t image, uint64_t address, bool is_return) {
  contents.frames.push_back({caller, image, address, is_return});
  return contents.frames.size() - 1;
}

uint32_t MadeProfile::stack(const Words& frames) {
  uint32_t caller = recording::kNone;
  for (const std::string& text : frames) {
    if (text == "cut") {
      caller = frame(caller, recording::kNone, 0);
      continue;
    }
    const std::string path = text.substr(0, text.find('!'));
    const std::string name = text.substr(path.size() + 1);
    const size_t index =
        std::ranges::find(contents.images, path, &recording::Image::path) - contents.images.begin();
    if (index == contents.images.size()) image(path == "kernel" ? Kind::Kernel : Kind::File, path);
    auto& symbols = contents.names[index].symbols;
    auto found = std::ranges::find(symbols, name, &recording::ImageSymbol::name);
    if (found == symbols.end()) {
      found = symbols.insert(found, {2 * kSymbolSize * (symbols.size() + 1), kSymbolSize, name});
    }
    // A caller's call is its last instruction, so it returns to an address outside it.
    const bool is_return = &text != &frames.back();
    caller = frame(caller, index, found->address + (is_return ? kSymbolSize : 0), is_return);
  }
  return caller;
}

void MadeProfile::add(uint32_t task, uint32_t stack, int count) {
  for (int i = 0; i < count; ++i) {
    samples.push_back(
        {kStart + samples.size() * kSampleWeight, task % 2, task, stack, kSampleWeight});
  }
}

std::string MadeProfile::save(const std::string& path) const {
  recording::Writer writer(Fd(::creat(path.c_str(), 0600)), path,
                           {.command_line = "boardtap profile", .cpus = 2, .start = kStart});
  writer.write(contents.sampling);
  writer.write(recording::SampleTables(contents));
  writer.write(samples, losses);
  for (const recording::ImageNames& names : contents.names) writer.write(names);
  writer.finish({kStart + samples.size() * kSampleWeight, ""});
  return path;
}

std::string output_of(const Words& words, const Setting& setting) {
  const Outcome outcome = Job(words, setting).finish();
  EXPECT_EQ(outcome.status, 0) << words.front() << ": " << outcome.err;
  return outcome.out;
}

Words lines_in(const std::string& text) {
  Words lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

}  // namespace boardtap::test
