// A pprof profile: the message Profile of profile.proto, packed with gzip.
#include <zlib.h>

#include <algorithm>
#include <protozero/pbf_writer.hpp>
#include <unordered_map>

#include "base/failure.h"
#include "report/profile/profile.h"
#include "report/text.h"

namespace boardtap::report {
namespace {

using Message = protozero::pbf_writer;

enum : uint32_t {
  kSampleType = 1,
  kSample = 2,
  kMapping = 3,
  kLocation = 4,
  kFunction = 5,
  kStringTable = 6,
  kTime = 9,
  kDuration = 10,
  kDefaultSampleType = 14,
};

void write_packed(std::string_view bytes, Output& out) {
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  z_stream stream{};
  if (bytes.size() > INT32_MAX || deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindow,
                                               MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw Failure("the profile is too large for pprof", {"export a part, with -p or --to"});
  }
  out.bytes.resize(deflateBound(&stream, bytes.size()));
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = static_cast<uInt>(bytes.size());
  stream.next_out = reinterpret_cast<Bytef*>(out.bytes.data());
  stream.avail_out = static_cast<uInt>(out.bytes.size());
  deflate(&stream, Z_FINISH);
  out.bytes.resize(stream.total_out);
  deflateEnd(&stream);
  out.flush();
}

// An ID is an index plus one.
class Pprof {
 public:
  explicit Pprof(const Profile& profile) : profile_(profile) { text(""); }

  std::string write(const Trace& trace) {
    add_types();
    for (size_t which = 0; which < profile_.measures.size(); ++which) add_samples(which);
    add_mappings();
    add_locations();
    add_functions();
    const recording::Description& about = trace.description();
    top_.add_uint64(kTime, about.start + static_cast<uint64_t>(about.realtime_offset));
    if (const auto& ending = trace.reader().ending(); ending && ending->time > about.start) {
      top_.add_uint64(kDuration, ending->time - about.start);
    }
    return bytes_ + strings_;
  }

 private:
  uint64_t text(std::string_view raw) {
    const auto [entry, is_new] = indexes_.try_emplace(std::string(raw), indexes_.size());
    if (is_new) Message(strings_).add_string(kStringTable, printable(raw));
    return entry->second;
  }

  void add_types() {
    const auto add = [&](std::string_view name, std::string_view unit) {
      Message type(top_, kSampleType);
      type.add_uint64(1, text(name));
      type.add_uint64(2, text(unit));
    };
    for (const Measure& measure : profile_.measures) {
      const std::string name = measure.is_time && !measure.is_off_cpu ? "cpu" : measure.name;
      add(measure.is_off_cpu ? "waits" : "samples", "count");
      add(name, measure.is_time ? "nanoseconds" : "count");
      if (&measure == &profile_.measures.front()) top_.add_uint64(kDefaultSampleType, text(name));
    }
  }

  void add_samples(size_t which) {
    std::vector<uint32_t> lines;
    std::vector<uint64_t> locations;
    std::vector<uint64_t> values(2 * profile_.measures.size());
    for (const Tally& tally : profile_.measures[which].tallies) {
      profile_.lines_of(tally.stack, lines);
      locations.clear();
      for (const uint32_t line : lines) {
        const uint32_t place = profile_.lines[line].place;
        if (profile_.places[place].first_line == line) locations.push_back(place + 1);
      }
      values[2 * which] = tally.cost.samples;
      values[2 * which + 1] = tally.cost.weight;
      Message sample(top_, kSample);
      sample.add_packed_uint64(1, locations.begin(), locations.end());
      sample.add_packed_uint64(2, values.begin(), values.end());
      const auto add_label = [&](std::string_view key, std::string_view value) {
        Message label(sample, 3);
        label.add_uint64(1, text(key));
        label.add_uint64(2, text(value));
      };
      const recording::Task& task = profile_.tasks()[tally.task];
      add_label("process", task.process_name);
      add_label("thread", task.name);
      add_label("pid", std::to_string(task.pid));
    }
  }

  // pprof takes the first for the program. Each says that it is named already, so that pprof does
  // not look for the board's paths on this machine.
  void add_mappings() {
    std::map<uint32_t, uint64_t> ends;
    for (const Place& place : profile_.places) {
      if (place.image != kNone) ends[place.image] = std::max(ends[place.image], place.address + 1);
    }
    std::vector<std::pair<uint32_t, uint64_t>> ordered(ends.begin(), ends.end());
    std::stable_partition(ordered.begin(), ordered.end(), [&](const auto& each) {
      const recording::Image& image = profile_.images[each.first].recorded;
      return image.kind == recording::Image::Kind::File &&
             image.path.find(".so") == image.path.npos;
    });
    for (const auto& [index, end] : ordered) {
      Message mapping(top_, kMapping);
      mapping.add_uint64(1, index + 1);
      mapping.add_uint64(3, end);
      mapping.add_uint64(5, text(profile_.images[index].recorded.path));
      mapping.add_uint64(6, text(profile_.images[index].recorded.build_id));
      for (const uint32_t has : {7, 8, 9, 10}) mapping.add_bool(has, true);
    }
  }

  void add_locations() {
    for (size_t index = 0; index < profile_.places.size(); ++index) {
      const Place& place = profile_.places[index];
      Message location(top_, kLocation);
      location.add_uint64(1, index + 1);
      if (place.image != kNone) location.add_uint64(2, place.image + 1);
      location.add_uint64(3, place.address);
      for (uint32_t at = place.first_line; at < place.first_line + place.lines; ++at) {
        Message line(location, 4);
        const Line& each = profile_.lines[at];
        const uint32_t file = each.line != 0 ? each.file : profile_.functions[each.function].file;
        line.add_uint64(1, ids_.try_emplace({each.function, file}, ids_.size() + 1).first->second);
        line.add_uint64(2, each.line);
      }
    }
  }

  void add_functions() {
    for (const auto& [key, id] : ids_) {
      const Function& each = profile_.functions[key.first];
      Message function(top_, kFunction);
      function.add_uint64(1, id);
      function.add_uint64(2, text(profile_.label(each)));
      function.add_uint64(4, text(profile_.files[key.second]));
      if (key.second == each.file) function.add_uint64(5, each.line);
    }
  }

  const Profile& profile_;
  std::string bytes_;
  Message top_{bytes_};
  // By function and file, since a line has no file but its function's.
  std::map<std::pair<uint32_t, uint32_t>, uint64_t> ids_;
  std::string strings_;
  std::unordered_map<std::string, uint64_t> indexes_;
};

}  // namespace

void write_pprof(const Source& source, Destination& destination) {
  const Profile profile(source, true);
  Output out = destination.file();
  write_packed(Pprof(profile).write(source.trace), out);
}

}  // namespace boardtap::report
