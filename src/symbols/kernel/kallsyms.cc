#include "symbols/kernel/kallsyms.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <memory>
#include <utility>
#include <vector>

#include "base/failure.h"
#include "base/file.h"
#include "base/parse.h"
#include "linux/kallsyms.h"
#include "wire/protocol/remedies.h"

namespace boardtap::symbols {
namespace {

constexpr size_t kMaxCacheSize = size_t{256} << 20;

constexpr size_t kMaxBuildIdLength = 128;
// The cache is kallsyms as it would read with _stext at this address, and a last line.
constexpr uint64_t kCachedTextStart = 0x100000000;
constexpr std::string_view kCacheEnd = "end of boardtap symbols 1\n";

// These mark a place in the image. Nothing that follows belongs to them.
bool is_boundary(std::string_view name) {
  if (!name.starts_with('_')) return false;
  return name.ends_with("text_start") || name.ends_with("text_end") ||
         name.ends_with("text_begin") || name == "_text" || name == "_stext" || name == "_etext" ||
         name == "_sinittext" || name == "_einittext" || name == "__init_begin" ||
         name == "__init_end" || name == "__bss_stop" || name == "_end";
}

// The symbol's offset is its whole address as yet.
std::optional<Symbol> parse_line(std::string_view line) {
  const auto parsed = linux::parse_kallsyms_line(line);
  if (!parsed || !parsed->module.empty() || parsed->is_absolute() || is_marker(parsed->name))
    return {};
  const auto& [address, type, name, module] = *parsed;

  Symbol symbol{.name = name, .offset = {static_cast<int64_t>(address)}};
  symbol.is_weak = type == 'w' || type == 'W';
  symbol.is_global = type >= 'A' && type <= 'Z';
  if (type != 't' && type != 'T' && !symbol.is_weak) {
    symbol.kind = Symbol::Kind::Data;
  } else if (is_boundary(name)) {
    symbol.kind = Symbol::Kind::Label;
  }
  return symbol;
}

void set_sizes(std::vector<Symbol>& symbols) {
  std::ranges::stable_sort(symbols, {}, &Symbol::offset);
  uint64_t gap = 0;
  for (size_t i = symbols.size() - 1; i-- > 0;) {
    const uint64_t step =
        static_cast<uint64_t>(symbols[i + 1].offset.bytes) - symbols[i].offset.bytes;
    if (step != 0) gap = step;
    if (!is_boundary(symbols[i].name)) symbols[i].size = gap;
  }
}

char type_letter(const Symbol& symbol) {
  if (symbol.kind == Symbol::Kind::Data) return symbol.is_global ? 'D' : 'd';
  if (symbol.is_weak) return symbol.is_global ? 'W' : 'w';
  return symbol.is_global ? 'T' : 't';
}

}  // namespace

SymbolTable parse_kallsyms(std::string text) {
  auto names = std::make_shared<const std::string>(std::move(text));
  std::vector<Symbol> symbols;
  // A last line with no newline may be cut.
  for (const std::string_view line : split_lines({names->data(), names->rfind('\n') + 1})) {
    if (const auto symbol = parse_line(line)) symbols.push_back(*symbol);
  }

  const auto start = std::ranges::find(symbols, "_stext", &Symbol::name);
  if (start == symbols.end() ||
      std::ranges::find(symbols, "_etext", &Symbol::name) == symbols.end()) {
    throw Failure("the board's /proc/kallsyms is incomplete: it lacks _stext or _etext",
                  {"give the kernel's vmlinux with -r"});
  }
  const auto text_start = static_cast<uint64_t>(start->offset.bytes);
  if (text_start == 0) {
    throw Failure("the board's /proc/kallsyms shows every address as zero",
                  {wire::advice(wire::remedy::kAddresses)});
  }
  for (Symbol& symbol : symbols) {
    symbol.offset = {static_cast<int64_t>(symbol.offset.bytes - text_start)};
  }
  set_sizes(symbols);
  return SymbolTable(std::move(symbols), std::move(names));
}

std::optional<std::string> cache_path(const std::string& directory, const std::string& build_id) {
  if (directory.empty() || build_id.empty() || build_id.size() > kMaxBuildIdLength ||
      build_id.find_first_not_of("0123456789abcdef") != std::string::npos) {
    return std::nullopt;
  }
  return directory + "/" + build_id;
}

std::optional<SymbolTable> load_cached_symbols(const std::string& directory,
                                               const std::string& build_id) {
  const auto path = cache_path(directory, build_id);
  if (!path) return std::nullopt;
  const Result<std::string> text = read_file(*path, kMaxCacheSize);
  if (!text || !text->ends_with(kCacheEnd)) return std::nullopt;
  try {
    return parse_kallsyms(*text);
  } catch (const Failure&) {
    return std::nullopt;
  }
}

void cache_symbols(const std::string& directory, const std::string& build_id,
                   const SymbolTable& table) {
  const auto path = cache_path(directory, build_id);
  if (!path) return;
  std::string text;
  for (const Symbol& symbol : table.all()) {
    fmt::format_to(std::back_inserter(text), "{:x} {} {}\n", kCachedTextStart + symbol.offset.bytes,
                   type_letter(symbol), symbol.name);
  }
  write_cache_file(*path, text.append(kCacheEnd));
}

void write_cache_file(const std::string& path, std::string_view bytes) {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  std::string draft = path + ".XXXXXX";
  const Fd file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file) return;
  if (!write_all(file.get(), bytes) || std::rename(draft.c_str(), path.c_str()) != 0) {
    unlink(draft.c_str());
  }
}

}  // namespace boardtap::symbols
