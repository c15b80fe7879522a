// bench_repeat IN OUT COUNT: makes a recording of COUNT events by playing IN's again and again.
#include <fcntl.h>
#include <fmt/core.h>

#include <map>
#include <string>

#include "base/failure.h"
#include "linux/page_builder.h"
#include "recording/reader.h"
#include "recording/writer.h"

namespace boardtap::recording {
namespace {

constexpr size_t kBatch = 256 << 10;

struct Cpu {
  linux::PageBuilder page;
  std::string pages;
};

void repeat(const std::string& from, const std::string& to, uint64_t count) {
  const Reader reader(from);
  const Description& about = reader.description();
  Fd file(::open(to.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file) throw Failure(system_error("cannot write " + to));
  Writer writer(std::move(file), to, about);
  writer.write(reader.state());
  writer.write(reader.symbols());

  std::map<uint32_t, Cpu> cpus;
  std::vector<Thread> changes;
  uint64_t last = about.start;
  while (count > 0) {
    const uint64_t shift = last - about.start;
    const uint64_t before = count;
    Items items = reader.items();
    for (const Item* item = nullptr; count > 0 && (item = items.next()) != nullptr;) {
      if (const auto* thread = std::get_if<Thread>(item); thread != nullptr && shift == 0) {
        changes.push_back(*thread);
      }
      const auto* event = std::get_if<Event>(item);
      if (event == nullptr) continue;
      --count;
      last = event->time + shift;
      Cpu& cpu =
          cpus.try_emplace(event->cpu, Cpu{{about.word_size, about.page_size}}).first->second;
      if (cpu.page.add(last, event->bytes)) continue;
      cpu.pages += cpu.page.trimmed();
      cpu.page.add(last, event->bytes);
      if (cpu.pages.size() < kBatch) continue;
      writer.write_pages(Buffer::Own, event->cpu, cpu.pages);
      cpu.pages.clear();
    }
    if (count == before) throw Failure(from + " has no events");
  }
  for (auto& [number, cpu] : cpus) {
    writer.write_pages(Buffer::Own, number, cpu.pages + cpu.page.trimmed());
  }
  writer.write(changes);
  writer.finish({last, ""});
}

}  // namespace
}  // namespace boardtap::recording

int main(int argc, char** argv) {
  try {
    if (argc != 4) throw boardtap::Failure("usage: bench_repeat IN OUT COUNT");
    boardtap::recording::repeat(argv[1], argv[2], std::stoull(argv[3]));
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
  return 0;
}
