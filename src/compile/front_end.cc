#include "compile/front_end.h"

#include <algorithm>
#include <iterator>

#include "arch/cpu.h"
#include "base/parse.h"
#include "compile/listing.h"
#include "compile/lower/lower.h"
#include "lang/front_end.h"
#include "probes/catalog.h"
#include "wire/protocol/features.h"

namespace boardtap::compile {
namespace {

std::string arch_name(const wire::Facts& facts) {
  const arch::Architecture* cpu = arch::architecture(facts.cpu);
  return cpu != nullptr ? std::string(cpu->name) : facts.machine;
}

lang::Options options_for(const Request& request, const std::function<const Board&()>& board,
                          const wire::Limits& limits) {
  return {.arguments = request.arguments,
          .arch = [board] { return arch_name(board().facts); },
          .kernel_release = [board] { return board().facts.release; },
          .kernel_config =
              [board](const std::string& option) {
                if (!board().kernel_config) throw Failure("the kernel's configuration is unknown");
                return board().kernel_config(option);
              },
          .library = request.library,
          .globals = request.globals,
          .map_entries = limits.map_entries};
}

lang::Options options_for(const Request& request, const Board& board, const wire::Limits& limits) {
  return options_for(
      request, [&board]() -> const Board& { return board; }, limits);
}

bool uses_raw_tracepoints(const wire::Features& features, const Request& request) {
  const Engine engine = request.engine.value_or(Engine::Kernel);
  return features.bpf && features.raw_tracepoints &&
         (engine == Engine::Kernel || engine == Engine::Split);
}

wire::Features used_features(wire::Features features, const Request& request) {
  // With no board at hand, no feature is known.
  if (!features.kprobe_events && !features.bpf) {
    features.bpf = features.map_arguments = features.bounded_loops = features.raw_tracepoints =
        true;
  }
  if (request.engine == Engine::Capture || !features.bpf) return {.kprobe_events = true};
  return features;
}

probes::CatalogOptions catalog_options(const Request& request, const Board& board,
                                       lang::Warnings& warnings) {
  const auto ticks_per_second = [&board]() -> std::optional<uint32_t> {
    try {
      const std::string text = board.kernel_config ? board.kernel_config("CONFIG_HZ") : "";
      const auto rate = static_cast<uint32_t>(leading_number(text));
      return rate > 0 ? std::optional(rate) : std::nullopt;
    } catch (const Failure&) {
      return std::nullopt;  // The catalog has other places to look.
    }
  };
  const auto warn = [&warnings](const lang::Location& location, const std::string& message) {
    warnings.emplace_back(location, message);
  };
  const auto raw_tracepoints = [&request, &board] {
    return !board.kernel_features ||
           uses_raw_tracepoints(wire::usable(board.kernel_features()), request);
  };
  const auto features = [&request, &board] {
    return used_features(board.kernel_features ? board.kernel_features() : board.facts.features,
                         request);
  };
  return {.ticks_per_second = ticks_per_second,
          .warn = warn,
          .raw_tracepoints = raw_tracepoints,
          .features = features};
}

SiteLookup sites_of(const probes::Catalog& catalog) {
  return [&catalog](lang::SiteId id) -> const probes::Site& { return catalog.site(id); };
}

}  // namespace

std::vector<lang::Source> read_libraries(const std::vector<std::string>& included,
                                         const std::string& shipped) {
  std::vector<lang::Source> all;
  const auto add = [&](const std::string& directory, lang::Origin origin) {
    std::ranges::move(lang::read_library(directory, origin), std::back_inserter(all));
  };
  for (const std::string& directory : included) add(directory, lang::Origin::Included);
  add(shipped, lang::Origin::Shipped);
  return all;
}

Lowered lower_script(const Request& request, const Board& board, symbols::Kernel& kernel,
                     lang::Warnings& warnings) {
  const lang::Warnings earlier = warnings;
  Defines defines = read_defines(request.defines, board.facts.cpu, warnings);
  defines.limits.suppress_handler_errors = request.suppress_handler_errors;
  std::optional<wire::Features> usable;
  const auto features = [&]() -> const wire::Features& {
    if (usable) return *usable;
    return usable.emplace(
        wire::usable(board.kernel_features ? board.kernel_features() : board.facts.features));
  };
  probes::CatalogOptions options = catalog_options(request, board, warnings);
  options.raw_tracepoints = [&] { return uses_raw_tracepoints(features(), request); };
  options.features = [&] { return used_features(features(), request); };
  // So a user who is not root hears of that, and not of the kernel symbols that it hides.
  options.on_kernel_point = [&] {
    if (board.facts.cpu != arch::Cpu::Other) features();
  };
  probes::Catalog catalog(kernel, std::move(options));

  lang::Options language = options_for(request, board, defines.limits);
  language.has_loops = [&] { return used_features(features(), request).bounded_loops; };
  lang::Program script = lang::analyze(request.script, language, catalog, warnings);
  Places places(script.sources);
  ir::Program program = lower(script, sites_of(catalog), kernel, defines, places);
  if (catalog.is_outdated()) {
    warnings = earlier;
    return lower_script(request, board, kernel, warnings);
  }
  const bool has_probes = std::ranges::any_of(program.handlers, [](const auto& handler) {
    return wire::in_kernel(handler.site.trigger());
  });
  return {std::move(script), defines, std::move(places), std::move(program),
          has_probes ? features() : board.facts.features};
}

std::string print_parsed(const Request& request, const std::function<Board()>& board) {
  std::optional<Board> reached;
  const auto once = [&]() -> const Board& { return reached ? *reached : reached.emplace(board()); };
  return lang::print_parsed(request.script, options_for(request, once, wire::Limits()));
}

std::string print_analyzed(const Request& request, const Board& board, symbols::Kernel& kernel,
                           lang::Warnings& warnings) {
  const Defines defines = read_defines(request.defines, board.facts.cpu, warnings);
  probes::Catalog catalog(kernel, catalog_options(request, board, warnings));
  const lang::Program script =
      lang::analyze(request.script, options_for(request, board, defines.limits), catalog, warnings);
  Places places(script.sources);
  lower(script, sites_of(catalog), kernel, defines, places);
  return lang::print_program(script);
}

std::string list(const Request& request, bool variables, const Board& board,
                 symbols::Kernel& kernel, lang::Warnings& warnings) {
  probes::CatalogOptions options = catalog_options(request, board, warnings);
  options.only_points = !variables;
  probes::Catalog catalog(kernel, std::move(options));
  const std::vector<lang::ListedPoint> points =
      lang::list_points(request.script.text, options_for(request, board, wire::Limits()), catalog);
  if (points.empty())
    throw Failure("no probe point matches " + lang::in_quotes(request.script.text));
  std::string text = format_listing(points, variables, sites_of(catalog), kernel, warnings);
  return catalog.is_outdated() ? list(request, variables, board, kernel, warnings) : text;
}

}  // namespace boardtap::compile
