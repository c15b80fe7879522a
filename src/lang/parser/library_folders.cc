#include "lang/parser/library_folders.h"

#include <algorithm>
#include <string_view>

#include "base/parse.h"

namespace boardtap::lang::parser {
namespace {

constexpr std::string_view kArchitectures[] = {"arm",     "arm64", "i386", "ia64",  "mips",
                                               "powerpc", "riscv", "s390", "x86_64"};

bool is_architecture(std::string_view folder) {
  return std::ranges::count(kArchitectures, folder) > 0;
}

bool is_version(std::string_view folder) {
  const size_t digits = folder.find_first_not_of("0123456789");
  return digits > 0 && digits != std::string_view::npos && folder[digits] == '.';
}

bool is_version_of(std::string_view folder, std::string_view release) {
  if (!release.starts_with(folder)) return false;
  return release.size() == folder.size() ||
         release.find_first_of(".-+", folder.size()) == folder.size();
}

}  // namespace

size_t specificity(const Source& source) {
  size_t score = 0;
  for (const std::string_view folder : split_words(source.subfolder, "/")) {
    if (is_version(folder)) score += 2 * folder.size();
    if (is_architecture(folder)) ++score;
  }
  return score;
}

bool is_for_board(const Source& source, const Options& options) {
  return std::ranges::all_of(
      split_words(source.subfolder, "/"), [&options](std::string_view folder) {
        if (is_architecture(folder)) return options.arch && options.arch() == folder;
        if (!is_version(folder)) return folder != "bpf" && folder != "dyninst";  // Other runtimes.
        return options.kernel_release && is_version_of(folder, options.kernel_release());
      });
}

}  // namespace boardtap::lang::parser
