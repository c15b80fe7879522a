// The functions, statements and markers of one program or library.
#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>

#include "arch/host/code.h"
#include "base/near_names.h"
#include "probes/location_sites.h"
#include "probes/user_place.h"
#include "symbols/dwarf/entries.h"
#include "symbols/dwarf/source_search.h"
#include "symbols/elf/code_names.h"
#include "symbols/user/program_code.h"

namespace boardtap::probes {
namespace {

using symbols::CodeLocation;
using symbols::LinkAddress;
using symbols::SourcePattern;
using symbols::SourceSearch;
using symbols::Symbol;
using symbols::SymbolName;

std::string name_of(std::string_view symbol) {
  return symbols::without_signature(symbols::demangle(SymbolName(symbol).function));
}

class Finder {
 public:
  Finder(UserPlace place, const lang::ProbePoint& rest)
      : place_(std::move(place)), program_(*place_.program), file_(program_.file()), rest_(rest) {
    place_.wire.cpu = file_.cpu().cpu;
    place_.wire.path = program_.path();
    if (!file_.cpu().has_uprobes) place_.wire.mechanism = wire::Mechanism::KprobeStub;
  }

  Match functions() && {
    const SourcePattern pattern(*rest_.components[0].text());
    const std::string variant = rest_.components.size() > 1 ? rest_.components[1].name : "";
    is_wild_ = symbols::has_wildcard(pattern.name.substr(0, pattern.name.find('(')));
    std::optional<SourceSearch> search;
    if (variant == "inline" || !pattern.file.empty() || file_.has_debug_info()) {
      search.emplace(
          program_.debug_info(variant == "inline" ? ".inline" : "finding a function by its file"),
          pattern);
    }
    std::vector<Symbol> named =
        variant == "inline" ? std::vector<Symbol>() : functions_named(pattern);
    std::erase_if(named, [&](const Symbol& each) {
      return (variant == "exported" && !each.is_global) ||
             (search && !pattern.file.empty() && !search->is_in_place(each));
    });
    const bool takes_inlined = variant.empty() || variant == "inline";
    std::vector<CodeLocation> calls;
    if (search && (takes_inlined || !is_wild_)) calls = search->inlined_calls();

    for (const Symbol& function : named) add_function(function, variant == "return");
    if (takes_inlined) {
      add_locations(calls, "function", variant.empty() ? "" : ".inline");
    } else if (!calls.empty() && named.empty()) {
      return no_match(
          fmt::format("every call of '{}' is inlined, so it has no .{}", pattern.name, variant),
          {fmt::format("leave out .{}, or probe a line with .statement", variant)});
    } else if (!calls.empty() && variant == "return") {
      result_.warn(
          fmt::format("{} is also inlined, and .return misses those calls ({} of its places)",
                      pattern.name, calls.size()));
    }
    if (result_.sites.empty() && refusals_.empty()) return no_function(pattern, variant);
    return finish();
  }

  Match statements() && {
    const SourcePattern pattern(*rest_.components[0].text());
    SourceSearch search(program_.debug_info(".statement"), pattern);
    std::vector<CodeLocation> locations =
        pattern.lines.empty() ? search.calls() : search.statements();
    if (locations.empty()) return no_function(pattern, "");
    if (auto refusal = choose_lines(locations, pattern, rest_.components.size() > 1))
      return *refusal;
    is_wild_ = locations.size() > 1;
    add_locations(locations, "statement", "");
    return finish();
  }

  Match markers() && {
    const std::string provider = rest_.components.size() > 1 ? *rest_.components[0].text() : "*";
    const std::string& name = *rest_.components.back().text();
    is_wild_ = symbols::has_wildcard(name);
    const auto matches = [](const std::string& pattern, std::string text) {
      if (fnmatch(pattern.c_str(), text.c_str(), 0) == 0) return true;
      // DTrace writes a dash where C needs two underscores.
      for (size_t at = 0; (at = text.find("__")) != std::string::npos;) text.replace(at, 2, "-");
      return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
    };
    NearNames near(name);
    std::set<uint64_t> seen;
    const std::vector<symbols::Marker> all = symbols::markers_in(file_);
    for (const symbols::Marker& marker : all) {
      near.consider(marker.name);
      if (!matches(provider, marker.provider) || !matches(name, marker.name)) continue;
      if (seen.insert(marker.address.value).second) add_marker(marker);
    }
    if (!seen.empty()) return finish();
    if (all.empty()) {
      return no_match(program_.path() + " has no markers",
                      {"USDT markers are defined with the macros in <sys/sdt.h>"});
    }
    return no_match(fmt::format("{} has no {}", program_.path(), lang::to_string(rest_)),
                    did_you_mean(near.best()));
  }

 private:
  // One for each address, under the best of the names that match.
  std::vector<Symbol> functions_named(const SourcePattern& pattern) {
    const bool names_clone = pattern.name.find('.') != std::string::npos;
    const auto matches = [&](const Symbol& symbol) {
      const SymbolName parts(symbol.name);
      return symbol.kind == Symbol::Kind::Function && !parts.is_fragment &&
             pattern.matches_symbol(names_clone ? symbol.name : parts.function);
    };
    std::map<int64_t, Symbol> found;
    const auto add = [&](const Symbol& symbol) {
      Symbol& kept = found.emplace(symbol.offset.bytes, symbol).first->second;
      if (is_better_name(symbol, kept)) kept = symbol;
    };
    for (const Symbol& symbol : file_.symbols().all()) {
      if (matches(symbol)) add(symbol);
    }
    for (const Symbol& chooser : file_.indirect_functions()) {
      if (!matches(chooser)) continue;
      if (chooser.name.find("gettimeofday") != std::string_view::npos) {
        refuse(name_of(chooser.name), "it is an IFUNC that selects the vDSO, which is not a file");
        continue;
      }
      const std::vector<Symbol> chosen = implementations_of(file_, chooser);
      std::ranges::for_each(chosen, add);
      if (!chosen.empty()) continue;
      refuse(name_of(chooser.name),
             "it is an IFUNC, and its resolver does not show which functions it selects");
    }
    std::vector<Symbol> functions;
    for (const auto& [address, symbol] : found) {
      if (!is_deleting_twin(symbol)) {
        functions.push_back(symbol);
      } else if (!is_wild_ && (!file_.has_debug_info() || rest_.components.size() > 1)) {
        result_.warn(fmt::format("`delete` goes through {}, and is missed if that has {} inlined",
                                 symbol.name, name_of(symbol.name)));
      }
    }
    std::ranges::stable_sort(functions, {}, &Symbol::name);
    return functions;
  }

  // For `delete`, a virtual destructor has a second function, which calls or inlines the first.
  bool is_deleting_twin(const Symbol& symbol) const {
    return symbol.name.starts_with("_Z") && symbol.name.ends_with("D0Ev") &&
           !rest_.components[0].text()->starts_with("_Z");
  }

  void refuse(const std::string& what, const std::string& why) {
    refusals_.push_back(fmt::format("{}: {}", what, why));
  }

  // Null if nothing can be probed there. `tail` follows the head of its point.
  Site* add_site(UserPlace place, LinkAddress address, const std::string& tail,
                 std::string function) {
    const std::optional<uint64_t> offset = program_.file_offset_of(address);
    std::optional<std::string> why;
    if (!offset) {
      why = "its code is not in the file";
    } else if (place.wire.mechanism != wire::Mechanism::KprobeStub &&
               place.wire.position != wire::Position::Return) {
      why = why_no_uprobe(file_, address);
    }
    if (why) {
      refuse(tail, *why);
      return nullptr;
    }
    place.wire.address = address.value;
    place.wire.offset = offset.value_or(0);
    Site& site = result_.sites.emplace_back();
    site.wire = {.kind = place.wire,
                 .point = place.head + "." + tail,
                 .function = std::move(function),
                 .optional = is_wild_};
    site.user = std::make_shared<const UserPlace>(std::move(place));
    return &site;
  }

  void add_function(const Symbol& function, bool is_return) {
    const std::string name = name_of(function.name);
    const std::string suffix = lang::suffix_of(rest_, 1);
    const std::string tail = fmt::format("function({}){}", lang::string_literal(name), suffix);
    UserPlace place = place_;
    place.wire.is_thumb = function.is_thumb;
    if (is_return) place.wire.position = wire::Position::Return;
    if (is_return && place.wire.mechanism == wire::Mechanism::Uprobe) {
      if (!exits_) exits_.emplace(file_);
      const symbols::ExitFinder::Exits exits = exits_->exits_of(function);
      if (!exits.hazard.empty()) return refuse(tail, exits.hazard);
      if (exits.needs_stub) place.wire.mechanism = wire::Mechanism::UprobeStub;
      for (const auto& [address, is_tail] : exits.ways) {
        if (const auto why = is_tail ? why_no_uprobe(file_, address) : std::nullopt) {
          return refuse(tail, *why);
        }
        place.wire.exits.push_back({program_.file_offset_of(address).value_or(0), is_tail});
      }
    }
    Site* site = add_site(std::move(place), file_.address_of(function.offset), tail, name);
    if (site == nullptr) return;
    site->symbol = function.name;
    site->suffix = suffix;
    if (!is_wild_ && !is_return && loops_to_entry(file_, function)) {
      result_.warn(name + " loops back to its first instruction, so each iteration is also a hit");
    }
  }

  void add_inside(UserPlace place, LinkAddress address, const std::string& tail,
                  std::string function, const std::optional<CodeLocation>& location) {
    const Symbol* holder = file_.symbols().containing(file_.offset_of(address));
    place.wire.is_thumb = holder != nullptr && holder->is_thumb;
    if (function.empty() && holder != nullptr) function = name_of(holder->name);
    if (holder == nullptr) {
      place.wire.is_thumb =
          arch::code_traits(file_.cpu().cpu)
              .is_thumb_nop(address.value, arch::word_at(file_.bytes_at(address), 0));
    }
    place.wire.position = wire::Position::Inside;
    if (Site* site = add_site(std::move(place), address, tail, std::move(function)))
      site->location = location;
  }

  void add_locations(const std::vector<CodeLocation>& locations, const char* kind,
                     const char* suffix) {
    std::vector<std::string> conditional;
    std::vector<std::string> repeating;
    for (const CodeLocation& location : locations) {
      const std::string line = fmt::format("{}:{}", location.definition.file, location.line);
      const std::string text = lang::string_literal(fmt::format("{}@{}", location.name, line));
      add_inside(place_, {location.moment.address}, fmt::format("{}({}){}", kind, text, suffix),
                 std::string(location.name), location);
      if (location.is_conditional) conditional.push_back(line);
      if (location.may_repeat) repeating.push_back(line);
    }
    if (!conditional.empty()) {
      result_.warn(
          fmt::format("{} of {} places, such as {}, begin with a conditional instruction: "
                      "a probe there is hit even when the condition fails",
                      conditional.size(), locations.size(), conditional[0]));
    }
    if (!repeating.empty()) {
      result_.warn(
          fmt::format("{} of {} places, such as {}, may be hit twice or more each time "
                      "that their line runs",
                      repeating.size(), locations.size(), repeating[0]));
    }
  }

  void add_marker(const symbols::Marker& marker) {
    std::string tail = fmt::format("mark({})", lang::string_literal(marker.name));
    if (rest_.components.size() > 1) {
      tail.insert(0, fmt::format("provider({}).", lang::string_literal(marker.provider)));
    }
    UserPlace place = place_;
    place.marker = marker;
    if (marker.semaphore.value != 0) {
      const std::optional<uint64_t> offset = program_.file_offset_of(marker.semaphore);
      if (!offset) return refuse(tail, "its semaphore is not in the .probes section");
      place.wire.semaphore_address = marker.semaphore.value;
      place.wire.semaphore_offset = *offset;
    }
    add_inside(std::move(place), marker.address, tail, "", std::nullopt);
  }

  Match finish() {
    if (result_.sites.empty()) return no_match("cannot probe " + refusals_.at(0));
    if (refusals_.empty()) return std::move(result_);
    result_.warn(fmt::format("{} of {} sites in {} are left out, such as {}", refusals_.size(),
                             refusals_.size() + result_.sites.size(), program_.path(),
                             refusals_[0]));
    return std::move(result_);
  }

  Match no_function(const SourcePattern& pattern, const std::string& variant) const {
    const std::string& path = program_.path();
    if (!pattern.file.empty() || variant == "inline" || variant == "exported") {
      const char* kind = variant == "inline"     ? "inlined "
                         : variant == "exported" ? "exported "
                                                 : "";
      return no_match(
          fmt::format("{} has no {}function '{}'{}", path, kind, pattern.name,
                      pattern.file.empty() ? "" : " at " + pattern.place),
          {fmt::format("boardtap list '{}.function(\"*\")' shows what it has", place_.head)});
    }
    NearNames near(pattern.name);
    for (const Symbol& symbol : file_.symbols().all()) {
      if (symbol.kind == Symbol::Kind::Function) near.consider(name_of(symbol.name));
    }
    std::vector<std::string> notes = did_you_mean(near.best());
    const auto is_named = [&](const auto& slot) { return pattern.matches_symbol(slot.second); };
    if (std::ranges::any_of(file_.got(), is_named)) {
      notes = {"it is in a library: add .library(\"*\"), or the library's name, before .function"};
    } else if (program_.debug_path().empty()) {
      notes.emplace_back(
          "the file is stripped: give --sysroot a folder that has its unstripped copy");
    }
    return no_match(fmt::format("no function '{}' in {}", pattern.name, path), notes);
  }

  UserPlace place_;
  symbols::Program& program_;
  const symbols::ElfImage& file_;
  const lang::ProbePoint& rest_;
  bool is_wild_ = false;
  std::optional<symbols::ExitFinder> exits_;
  std::vector<std::string> refusals_;
  Match result_;
};

}  // namespace

Match match_in_program(const UserPlace& file, const lang::ProbePoint& rest) {
  const std::string& kind = rest.components[0].name;
  if (kind == "function") return Finder(file, rest).functions();
  return kind == "statement" ? Finder(file, rest).statements() : Finder(file, rest).markers();
}

}  // namespace boardtap::probes
