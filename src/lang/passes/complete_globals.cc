// Completes the globals: their capacities, what is kept of each statistic, and values from -G.
#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "base/near_names.h"
#include "base/parse.h"
#include "lang/analysis/visit.h"
#include "lang/passes/passes.h"

namespace boardtap::lang {
namespace {

constexpr size_t kMaxHistograms = 16;

wire::Histogram checked_histogram(const Expr& expr) {
  if (expr.args.size() == 1) return {};
  const wire::Histogram histogram{true, expr.args[1].number, expr.args[2].number,
                                  expr.args[3].number};
  if (histogram.step <= 0) {
    throw ScriptError(expr.args[3].location, "the width of a bucket must be at least 1");
  }
  if (histogram.high < histogram.low) {
    throw ScriptError(expr.args[2].location, "the histogram ends below its start",
                      {"write @hist_linear(STATISTIC, START, END, WIDTH)"});
  }
  if (wire::bucket_count(histogram) > wire::kMaxLinearBuckets + 2) {
    throw ScriptError(expr.location,
                      fmt::format("the histogram has over {} buckets", wire::kMaxLinearBuckets),
                      {"make the buckets wider, or use @hist_log"});
  }
  return histogram;
}

void add_histogram(Expr& expr, wire::Global& global) {
  const wire::Histogram histogram = checked_histogram(expr);
  std::vector<wire::Histogram>& all = global.histograms;
  expr.index = static_cast<uint32_t>(std::ranges::find(all, histogram) - all.begin());
  expr.args.resize(1);
  if (expr.index == all.size()) all.push_back(histogram);
  if (all.size() <= kMaxHistograms) return;
  throw ScriptError(expr.location, fmt::format("{} has over {} different histograms",
                                               in_quotes(global.name), kMaxHistograms));
}

void describe_statistics(Stmt& code, std::vector<Global>& globals) {
  const auto global_of = [&](const Expr& use) -> wire::Global& {
    return globals[use.index].description;
  };
  each_expr(code, [&](Expr& expr) {
    if (expr.kind == ExprKind::Histogram) add_histogram(expr, global_of(expr.args[0]));
    if (expr.kind == ExprKind::Extract &&
        static_cast<Extractor>(expr.index) == Extractor::Variance) {
      global_of(expr.args[0]).variance = true;
    }
  });
  each_stmt(code, [&](const Stmt& stmt) {
    if (stmt.kind == StmtKind::Foreach && stmt.foreach_array().kind == ExprKind::Global &&
        stmt.sort.extractor == Extractor::Variance) {
      global_of(stmt.foreach_array()).variance = true;
    }
  });
}

// As a script writes a number: in decimal, octal or hexadecimal, and in 64 bits of either sign.
std::optional<int64_t> parse_literal(std::string_view text) {
  const bool is_negative = text.starts_with('-');
  if (is_negative || text.starts_with('+')) text.remove_prefix(1);
  int base = text.starts_with('0') ? 8 : 10;
  if (text.starts_with("0x") || text.starts_with("0X")) {
    base = 16;
    text.remove_prefix(2);
  }
  const std::optional<uint64_t> size = parse_number<uint64_t>(text, base);
  if (!size || (is_negative && *size > uint64_t{1} << 63)) return std::nullopt;
  return static_cast<int64_t>(is_negative ? 0 - *size : *size);
}

void set_value(Global& global, const std::string& value) {
  wire::Global& description = global.description;
  const std::string name = in_quotes(description.name);
  if (!description.keys.empty() || description.type == Type::Stat) {
    throw ScriptError(global.location,
                      fmt::format("-G cannot set {}, which is {}", name,
                                  description.keys.empty() ? "a statistic" : "an array"));
  }
  if (description.type == Type::String) {
    const bool is_quoted = value.size() >= 2 && value.starts_with('"') && value.ends_with('"');
    description.initial_text = is_quoted ? value.substr(1, value.size() - 2) : value;
  } else if (const std::optional<int64_t> number = parse_literal(value)) {
    description.initial_number = *number;
  } else {
    throw ScriptError(
        global.location,
        fmt::format("-G gives {} the value {}, but it is a number", name, in_quotes(value)),
        {"write a whole number that fits in 64 bits, such as 42, -7 or 0x1f"});
  }
}

void apply_settings(Program& program, const Declarations& declarations, const Options& options) {
  for (const auto& [name, value] : options.globals) {
    const syntax::Global* declared = declarations.global(name, declarations.script(), false).item;
    if (declared == nullptr) {
      throw ScriptError({}, fmt::format("-G names {}, which is not a global", in_quotes(name)),
                        did_you_mean(near_names(name, declarations.global_names())));
    }
    const auto used = std::ranges::find(program.globals, declared->location, &Global::location);
    if (used != program.globals.end()) set_value(*used, value);
  }
}

}  // namespace

void complete_globals(Program& program, const PassContext& context) {
  for (Global& global : program.globals) {
    wire::Global& description = global.description;
    if (description.keys.empty()) {
      description.capacity = 1;
      description.wraps = false;
    } else if (description.capacity == 0) {
      description.capacity = context.options.map_entries;
    }
  }
  each_body(program, [&](Body& body) { describe_statistics(body.code, program.globals); });
  apply_settings(program, context.declarations, context.options);
}

}  // namespace boardtap::lang
