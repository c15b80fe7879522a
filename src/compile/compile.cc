// Compiles a script, and falls back on the capture engine if the kernel's BPF is too old for it.
#include "compile/compile.h"

#include <algorithm>

#include "compile/front_end.h"
#include "compile/pipeline.h"

namespace boardtap::compile {
namespace {

std::string running_code(symbols::Kernel& kernel, int64_t offset) {
  const symbols::Symbol* function = kernel.symbols().containing({offset});
  if (function == nullptr || function->offset.bytes != offset) return "";
  const std::string code = kernel.ask_board().kernel_code({offset, function->size});
  return code.size() == function->size ? code : "";
}

Target target_for(const Lowered& lowered, const Request& request, const Board& board,
                  symbols::Kernel& kernel) {
  Target target{.facts = board.facts, .engine = request.engine};
  target.facts.features = lowered.features;
  target.is_standalone = request.is_standalone;
  const bool has_returns = std::ranges::any_of(lowered.program.handlers, [](const auto& handler) {
    return handler.site.trigger() == wire::Trigger::KernelReturn;
  });
  if (has_returns) target.return_frame_size = kernel.return_frame_size();
  if (!lowered.defines.first_instruction && !request.is_standalone) {
    target.function_code = [&kernel](int64_t offset) { return running_code(kernel, offset); };
  }
  return target;
}

std::vector<uint32_t> settable_globals(const lang::Program& script) {
  std::vector<uint32_t> own;
  std::vector<uint32_t> of_library;
  for (uint32_t i = 0; i < script.globals.size(); i++) {
    const auto& [global, location] = script.globals[i];
    if (!global.keys.empty() || global.type == wire::Type::Stat) continue;
    if (location.source != nullptr && location.source->origin == lang::Origin::Script) {
      own.push_back(i);
    } else if (!global.name.starts_with('_')) {
      of_library.push_back(i);
    }
  }
  own.insert(own.end(), of_library.begin(), of_library.end());
  return own;
}

Compiled compile_with(const Request& request, const Board& board, symbols::Kernel& kernel,
                      lang::Warnings& warnings, const std::string& why_capture) {
  lang::Warnings of_capture = warnings;
  Lowered lowered = lower_script(request, board, kernel, warnings);
  Target target = target_for(lowered, request, board, kernel);
  target.why_capture = why_capture;
  const auto error_of = [&](const PlacedFailure& failure) {
    return lang::ScriptError(
        lowered.places.diagnostic(failure.place(), failure.what(), failure.notes()));
  };
  try {
    auto [plan, placements] =
        run_pipeline(std::move(lowered.program), target, kernel, lowered.places, warnings);
    Compiled compiled{std::move(plan), std::move(placements), std::move(lowered.places),
                      settable_globals(lowered.script)};
    for (const auto& function : lowered.script.functions) compiled.called.push_back(function.name);
    return compiled;
  } catch (const CodeFailure& failure) {
    const wire::Features& features = target.facts.features;
    const bool is_older = features.bpf && (!features.bounded_loops || !features.user_reads);
    if (!is_older || request.engine) throw error_of(failure);
    Request captured = request;
    captured.engine = Engine::Capture;
    try {
      Compiled compiled = compile_with(captured, board, kernel, of_capture,
                                       std::string("with BPF, ") + failure.what());
      warnings = std::move(of_capture);
      return compiled;
    } catch (const lang::ScriptError& other) {
      lang::Diagnostic both = error_of(failure).diagnostic();
      both.notes.push_back(
          std::string("the capture engine (ftrace) cannot run the script either: ") + other.what());
      throw lang::ScriptError(std::move(both));
    }
  } catch (const PlacedFailure& failure) {
    throw error_of(failure);
  }
}

}  // namespace

Compiled compile(const Request& request, const Board& board, symbols::Kernel& kernel,
                 lang::Warnings& warnings) {
  return compile_with(request, board, kernel, warnings, "");
}

}  // namespace boardtap::compile
