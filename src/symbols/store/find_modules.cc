#include "symbols/store/find_modules.h"

#include <algorithm>
#include <filesystem>

#include "base/file.h"
#include "base/parse.h"
#include "symbols/kernel/event_fields.h"

namespace boardtap::symbols {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxListSize = size_t{16} << 20;

void add_file(const fs::path& file, ModulePaths& paths) {
  const std::optional<std::string> name = module_name_of(file);
  std::error_code missing;
  if (!name || !is_regular_file(file, missing)) return;
  std::vector<std::string>& known = paths[*name];
  if (std::ranges::count(known, file.string()) == 0) known.push_back(file);
}

template <class Iterator>
void add_listed(const fs::path& folder, ModulePaths& paths) {
  std::vector<fs::path> files;
  std::error_code error;
  for (Iterator at(folder, fs::directory_options::skip_permission_denied, error);
       !error && at != Iterator(); at.increment(error)) {
    if (module_name_of(at->path())) files.push_back(at->path());
  }
  std::ranges::sort(files);
  for (const fs::path& file : files) add_file(file, paths);
}

// A build tree is large, and lists its modules: as NAME.ko, kernel/NAME.ko or NAME.o, by its age.
void add_build_tree(const fs::path& tree, ModulePaths& paths) {
  add_listed<fs::directory_iterator>(tree, paths);
  const Result<std::string> list = read_file(tree / "modules.order", kMaxListSize);
  if (!list) return;
  for (const std::string_view line : split_lines(*list)) {
    const fs::path file = fs::path(line).replace_extension(".ko");
    add_file(tree / file, paths);
    if (line.starts_with("kernel/")) add_file(tree / file.lexically_relative("kernel"), paths);
  }
}

}  // namespace

std::optional<std::string> module_name_of(const std::string& path) {
  const std::string file = path.substr(path.rfind('/') + 1);
  for (const std::string_view ending : {".ko", ".ko.gz", ".ko.xz", ".ko.zst", ".ko.debug"}) {
    if (!file.ends_with(ending)) continue;
    std::string name = file.substr(0, file.size() - ending.size());
    std::ranges::replace(name, '-', '_');
    if (is_plain_name(name)) return name;
  }
  return std::nullopt;
}

void add_modules_under(const std::string& folder, ModulePaths& paths) {
  add_listed<fs::recursive_directory_iterator>(folder, paths);
}

ModulePaths find_modules(const std::string& vmlinux, const std::string& release,
                         const std::string& sysroot) {
  ModulePaths paths;
  std::vector<fs::path> roots;
  if (!vmlinux.empty()) {
    const fs::path tree = fs::absolute(vmlinux).parent_path();
    add_build_tree(tree, paths);
    roots.push_back(tree.filename() == "boot" ? tree.parent_path() : tree);
  }
  if (release.empty() || release.starts_with('.') || release.find('/') != std::string::npos) {
    return paths;
  }
  for (const fs::path& top : {fs::path(sysroot), fs::path("/")}) {
    if (!top.empty()) roots.insert(roots.end(), {top, top / "usr/lib/debug"});
  }
  for (const fs::path& root : roots) {
    add_modules_under(root / "lib/modules" / release, paths);
    add_modules_under(root / "usr/lib/modules" / release, paths);
  }
  return paths;
}

}  // namespace boardtap::symbols
