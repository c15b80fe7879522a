// A function's source and instructions, with the samples of each line.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/failure.h"
#include "base/parse.h"
#include "report/profile/cells.h"
#include "report/profile/disassembly.h"
#include "report/text.h"

namespace boardtap::report {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxSourceSize = size_t{64} << 20;
constexpr uint32_t kMaxSkipLength = 12;  // More lines than this with no code are left out.

using FileLine = std::pair<std::string, uint32_t>;  // A file and a line.

class SourceFiles {
 public:
  SourceFiles(const Source& source, const Style& style)
      : source_(source), folders_(style.profile.source_folders) {
    for (const std::string& folder : folders_) {
      std::error_code missing;
      if (fs::is_directory(folder, missing)) continue;
      throw Failure(fmt::format("--source-dir takes a folder, and '{}' is not one", folder));
    }
    std::error_code missing;
    for (const std::string& folder : {source.profile.kernel, source.profile.sysroot}) {
      if (fs::is_directory(folder, missing)) roots_.push_back(folder);
    }
  }

  // `built` is the file that was made from it.
  Cell text(const FileLine& file_line, const std::string& built) {
    if (file_line.second == 0) return {"", "null", true};
    const auto [entry, is_new] = files_.try_emplace(file_line.first);
    if (is_new) entry->second = read(file_line.first, built);
    if (file_line.second > entry->second.size()) return {"", "null", true};
    const std::string& line = entry->second[file_line.second - 1];
    std::string spaced;
    for (const char c : line)
      spaced.append(c == '\t' ? 8 - spaced.size() % 8 : 1, c == '\t' ? ' ' : c);
    return {printable(spaced), json_string(line), true};
  }

 private:
  // In a folder that the user names, the longest ending of the path that is there.
  std::optional<fs::path> find(const fs::path& path) const {
    std::vector<fs::path> candidates;
    for (const std::string& folder : folders_) {
      for (std::string rest = path.relative_path(); !rest.empty();) {
        candidates.push_back(fs::path(folder) / rest);
        rest.erase(0, std::min(rest.find('/'), rest.size() - 1) + 1);
      }
    }
    candidates.push_back(path);
    for (const std::string& root : roots_) candidates.push_back(root / path.relative_path());
    for (const fs::path& candidate : candidates) {
      std::error_code missing;
      if (fs::is_regular_file(candidate, missing)) return candidate;
    }
    return std::nullopt;
  }

  std::vector<std::string> read(const std::string& path, const std::string& built) const {
    const std::optional<fs::path> found = find(path);
    const Result<std::string> bytes = read_file(found.value_or(""), kMaxSourceSize);
    if (!bytes) {
      source_.gaps.add({"cannot read the source " + path, {"give its tree with --source-dir"}});
      return {};
    }
    std::error_code unknown;
    if (fs::last_write_time(*found, unknown) > fs::last_write_time(built, unknown)) {
      source_.gaps.add({fmt::format("{} is newer than {}, so its lines may have moved",
                                    found->string(), built)});
    }
    std::vector<std::string> lines;
    for (const std::string_view line : split_lines(*bytes)) {
      lines.emplace_back(line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0)));
    }
    return lines;
  }

  const Source& source_;
  const std::vector<std::string>& folders_;
  std::vector<std::string> roots_;
  std::map<std::string, std::vector<std::string>> files_;
};

class Annotation {
 public:
  Annotation(const Profile& profile, const Measure& measure, uint32_t function)
      : profile_(profile),
        measure_(measure),
        function_(profile.functions[function]),
        image_(profile.images[function_.image]) {
    std::vector<uint32_t> stack;
    for (const Tally& tally : measure.tallies) {
      profile.lines_of(tally.stack, stack);
      std::set<Costs*> charged;  // Recursion counts once.
      bool is_innermost = true;
      for (size_t depth = 0; depth < stack.size(); ++depth) {
        const Line& line = profile.lines[stack[depth]];
        if (line.function != function) continue;
        const bool is_self =
            std::exchange(is_innermost, false) && depth < profile.place_of(stack[0]).lines;
        const Place& place = profile.places[line.place];
        if (place.in_file) in_file_[*place.in_file] = place.address;
        for (Costs* costs : {&sum, &by_address_[place.address],
                             &by_line_[{profile.files[line.file], line.line}]}) {
          if (is_self) costs->self += tally.cost;
          if (charged.insert(costs).second) costs->total += tally.cost;
        }
      }
    }
  }

  void write(SourceFiles& sources, Gaps& gaps, const Style& style, Output& out) {
    write_head(style, out);
    Table code = list_instructions(sources, gaps);
    write_source(sources, style, out);
    code.write(style, out);
  }

  Costs sum;

 private:
  // Shares are of the function's own samples here, and an empty row is left blank.
  std::vector<Cell> cells(const Costs& costs) const {
    std::vector<Cell> row = cost_cells(measure_, costs);
    row[1] = Cell::percent(costs.self.weight, sum.self.weight);
    row[2] = Cell::percent(costs.total.weight, sum.total.weight);
    for (size_t at = 1; at < row.size(); ++at) {
      if ((at % 2 == 1 ? costs.self : costs.total).samples == 0) row[at].text.clear();
    }
    return row;
  }

  void write_head(const Style& style, Output& out) const {
    Table head(
        "function", profile_.describe(measure_),
        with_cost_columns(measure_, {{"image", "IMAGE"}, {"", "SYMBOL"}, {"symbol"}, {"inlined"}}));
    head.add(cost_cells(measure_, sum),
             {Cell::words(image_.name), Cell::words(shown_name(function_)),
              Cell::words(function_.name), Cell::flag(function_.is_inlined)});
    head.write(style, out);
  }

  // The line that the function is at. None if this is the code of another.
  std::optional<FileLine> file_line_at(uint64_t address) const {
    const std::vector<symbols::SourceFrame> frames = image_.file.names->frames_at(address);
    const auto own = std::ranges::find_if(frames, [&](const symbols::SourceFrame& frame) {
      return function_.is_inlined ? frame.is_inlined && frame.function == function_.name &&
                                        frame.definition.line == function_.line
                                  : !frame.is_inlined;
    });
    if (own == frames.end()) return std::nullopt;
    return FileLine{own->at.file, own->at.line};
  }

  Table list_instructions(SourceFiles& sources, Gaps& gaps) {
    Table table("instruction", "Instructions, with shares of this function",
                with_cost_columns(measure_, {{"address", "ADDRESS"},
                                             {"file"},
                                             {"line", "LINE"},
                                             {"text", "INSTRUCTION"},
                                             {"", "SOURCE"}}));
    std::map<uint64_t, std::vector<Cell>> rows;
    const auto add = [&](const Instruction& each, const Costs& costs, const FileLine& file_line,
                         bool is_new_line) {
      std::vector<Cell>& row = rows[each.address] = cells(costs);
      const bool has_line = file_line.second != 0;
      Cell source = is_new_line ? sources.text(file_line, image_.file.path) : Cell{"", "", true};
      source.text.erase(0, source.text.find_first_not_of(' '));
      row.insert(row.end(),
                 {Cell::address(each.address), has_line ? Cell::words(file_line.first) : Cell{},
                  has_line ? Cell::count(file_line.second) : Cell{},
                  each.text.empty() ? Cell{} : Cell::words(each.text), std::move(source)});
    };

    std::set<uint64_t> listed;
    for (const auto& [in_file, shown] : in_file_) {
      const std::optional<symbols::CodeSymbol> symbol = image_.file.names->symbol_at(in_file);
      if (!symbol || !listed.insert(symbol->address).second) continue;
      const uint64_t shift = shown - in_file;
      FileLine last;
      for (const Instruction& each : disassemble(*image_.file.names, *symbol, shift)) {
        const std::optional<FileLine> file_line = file_line_at(each.address - shift);
        if (!file_line) continue;
        by_line_.try_emplace(*file_line);
        add(each, take_costs(each), *file_line, std::exchange(last, *file_line) != *file_line);
      }
    }
    for (const auto& [address, costs] : by_address_) add({address}, costs, {}, false);
    if (!by_address_.empty() && function_.name != kUnknownName) {
      gaps.add({fmt::format("no instructions for {}: the code of {} was not found", function_.name,
                            image_.name),
                {"a separate debug file has no code: give the program or library too, with "
                 "--symbols or --sysroot"}});
    }
    for (auto& [address, row] : rows) table.add(std::move(row));
    return table;
  }

  // A caller's address is the last byte of its call.
  Costs take_costs(const Instruction& instruction) {
    Costs costs;
    for (auto at = by_address_.lower_bound(instruction.address);
         at != by_address_.end() && at->first - instruction.address < instruction.size;
         at = by_address_.erase(at)) {
      costs.self += at->second.self;
      costs.total += at->second.total;
    }
    return costs;
  }

  void write_source(SourceFiles& sources, const Style& style, Output& out) {
    if (function_.line != 0) by_line_.try_emplace({profile_.files[function_.file], function_.line});
    const Costs unplaced = by_line_[{}];
    by_line_.erase(FileLine{});
    for (auto at = by_line_.begin(); at != by_line_.end();) {
      const std::string& file = at->first.first;
      Table table("source", printable(file) + ", with shares of this function",
                  with_cost_columns(measure_, {{"file"}, {"line", "LINE"}, {"text", "SOURCE"}}));
      const auto add = [&](uint32_t line, const Costs& costs) {
        table.add(cells(costs), {Cell::words(file), Cell::count(line),
                                 sources.text({file, line}, image_.file.path)});
      };
      for (uint32_t last = at->first.second; at != by_line_.end() && at->first.first == file;
           ++at) {
        const uint32_t line = at->first.second;
        while (line - last <= kMaxSkipLength && last + 1 < line) add(++last, {});
        add(last = line, at->second);
      }
      if (at == by_line_.end() && unplaced.total.samples != 0) {
        table.note(fmt::format("{} of its samples have no line.", unplaced.total.samples));
      }
      table.write(style, out);
    }
  }

  const Profile& profile_;
  const Measure& measure_;
  const Function& function_;
  const NamedImage& image_;
  std::map<FileLine, Costs> by_line_;
  std::map<uint64_t, Costs> by_address_;
  std::map<uint64_t, uint64_t> in_file_;  // The sampled addresses, and how each is shown.
};

std::vector<bool> hottest(const Profile& profile) {
  std::vector<uint64_t> weights(profile.functions.size());
  std::vector<uint32_t> stack;
  for (const Tally& tally : profile.measures.front().tallies) {
    profile.lines_of(tally.stack, stack);
    const Place& place = profile.place_of(stack[0]);
    if (place.image != kNone) weights[profile.outermost_function(place)] += tally.cost.weight;
  }
  std::vector<bool> chosen(weights.size());
  if (!weights.empty()) chosen[std::ranges::max_element(weights) - weights.begin()] = true;
  return chosen;
}

}  // namespace

void write_annotation(const Source& source, const Style& style, Output& out) {
  Profile profile(source, true, false);
  SourceFiles sources(source, style);
  const std::vector<bool> is_chosen = style.profile.function.empty()
                                          ? hottest(profile)
                                          : profile.functions_named(style.profile.function);
  std::vector<Annotation> all;
  std::vector<bool> is_shown(profile.images.size());
  for (const Measure& measure : profile.measures) {
    for (uint32_t at = 0; at < is_chosen.size(); ++at) {
      if (!is_chosen[at] || profile.functions[at].image == kNone) continue;
      Annotation annotation(profile, measure, at);
      if (annotation.sum.total.samples == 0) continue;
      is_shown[profile.functions[at].image] = true;
      all.push_back(std::move(annotation));
    }
  }
  if (all.empty()) throw Failure("there is no function with samples to annotate");
  std::erase_if(profile.missing, [&](const auto& each) { return !is_shown[each.image]; });
  profile.warn_of_missing();
  write_json_head(profile, style, out);
  for (Annotation& annotation : all) annotation.write(sources, source.gaps, style, out);
}

}  // namespace boardtap::report
