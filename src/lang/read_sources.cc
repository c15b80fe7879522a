// Reads scripts and library directories from the workstation's files.
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <system_error>

#include "base/file.h"
#include "base/near_names.h"
#include "lang/front_end.h"
#include "lang/parser/library_folders.h"
#include "lang/parser/limits.h"

namespace boardtap::lang {
namespace {

namespace fs = std::filesystem;

// One byte past the limit is enough for the parser to refuse the file.
constexpr size_t kReadLimit = parser::kMaxFileBytes + 1;

std::vector<std::string> advice_for_missing(const std::string& path) {
  if (path.find('{') != std::string::npos) return {"to give a script's text, put -e before it"};
  const fs::path folder = fs::path(path).parent_path();
  NearNames near(fs::path(path).filename().string());
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    if (entry->path().extension() == ".stp") near.consider(entry->path().filename().string());
  }
  std::vector<std::string> names = near.best();
  for (std::string& name : names) name = (folder / name).string();
  return did_you_mean(names);
}

}  // namespace

Source read_script(const std::string& path) {
  if (path == "-") return {"<input>", value_or_throw(read_all(STDIN_FILENO, kReadLimit))};
  std::error_code error;
  if (fs::is_directory(path, error)) {
    throw Failure(in_quotes(path) + " is a directory, not a script",
                  {"name a script file; a directory of library files goes after -I"});
  }
  Result<std::string> text = read_file(path, kReadLimit);
  if (text) return {path, std::move(*text)};
  if (fs::exists(path, error)) throw Failure(text.error());
  throw Failure(printable(text.error().message), advice_for_missing(path));
}

std::vector<Source> read_library(const std::string& directory, Origin origin) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(directory,
                                              fs::directory_options::skip_permission_denied, error);
       !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    const fs::path& path = entry->path();
    std::error_code dangling;
    // Editors and macOS leave hidden files beside the real ones.
    if (path.filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if ((path.extension() == ".stp" || path.extension() == ".stpm") &&
               entry->is_regular_file(dangling)) {
      paths.push_back(path.string());
    }
  }
  if (error) {
    throw Failure(
        "cannot read the library directory " + in_quotes(directory) + ": " + error.message(),
        {origin == Origin::Included ? "-I takes a directory of .stp and .stpm files"
                                    : "boardtap needs its 'library' directory beside it"});
  }
  std::ranges::sort(paths);
  std::vector<Source> sources;
  sources.reserve(paths.size());
  for (const std::string& path : paths) {
    const fs::path subfolder = fs::path(path).lexically_relative(directory).parent_path();
    sources.push_back(
        {path, value_or_throw(read_file(path, kReadLimit)), origin, subfolder.string()});
  }
  std::ranges::stable_sort(sources, std::greater(), parser::specificity);
  return sources;
}

}  // namespace boardtap::lang
