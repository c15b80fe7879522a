#include "report/profile/image_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/failure.h"
#include "symbols/kernel/kernel.h"
#include "symbols/store/find_modules.h"
#include "symbols/store/find_vmlinux.h"

namespace boardtap::report {
namespace {

namespace fs = std::filesystem;
using Kind = recording::Image::Kind;

bool is_file(const fs::path& path) {
  std::error_code missing;
  return fs::is_regular_file(path, missing);
}

}  // namespace

ImageFiles::ImageFiles(const ProfileOptions& options, std::string release)
    : options_(options),
      release_(std::move(release)),
      user_files_(
          {.sysroot = options.sysroot, .cache_directory = symbols::default_symbol_cache()}) {
  std::error_code error;
  if (!options.sysroot.empty() && !fs::is_directory(options.sysroot, error)) {
    throw Failure(fmt::format("--sysroot takes a folder, and '{}' is not one", options.sysroot));
  }
  for (const std::string& path : options.files) {
    if (!fs::exists(path, error)) {
      throw Failure(fmt::format("--symbols names '{}', which does not exist", path));
    }
    if (is_file(path) && symbols::build_id_of(path).empty()) {
      const symbols::CodeNames throws_unless_elf(path, "");
    }
  }
  given_ = index_of(options.files);
  if (!options.kernel.empty()) {
    vmlinux_files_ = symbols::vmlinux_files_for(options.kernel, options.sysroot);
  }
}

ImageFiles::Index ImageFiles::index_of(const std::vector<std::string>& places) {
  Index index;
  for (const std::string& place : places) {
    if (is_file(place)) index[symbols::build_id_of(place)].push_back(place);
    std::error_code error;
    fs::recursive_directory_iterator at(place, fs::directory_options::skip_permission_denied,
                                        error);
    for (; !error && at != fs::recursive_directory_iterator(); at.increment(error)) {
      const fs::path& path = at->path();
      if (path.extension() == ".o" || !is_file(path)) continue;
      if (const std::string id = symbols::build_id_of(path); !id.empty()) index[id].push_back(path);
    }
  }
  return index;
}

std::vector<std::string> ImageFiles::given_kernels(const recording::Image& image) const {
  if (image.kind != Kind::Kernel || vmlinux_files_.empty()) return {};
  for (const std::string& path : vmlinux_files_) {
    if (image.build_id.empty() || symbols::build_id_of(path) == image.build_id) return {path};
  }
  const symbols::CodeNames throws_unless_elf(vmlinux_files_[0], "");
  throw Failure(fmt::format("{} is not the kernel that was recorded", vmlinux_files_[0]),
                {fmt::format("that was {}, with the build id {}", release_, image.build_id)});
}

// Files that may be of another build.
std::vector<std::string> ImageFiles::named_like(const recording::Image& image) const {
  std::vector<std::string> paths;
  if (image.kind == Kind::Kernel) {
    paths = symbols::installed_vmlinux_files(release_, image.build_id, options_.sysroot);
  } else if (image.kind == Kind::Module) {
    const std::string vmlinux = vmlinux_files_.empty() ? "" : vmlinux_files_[0];
    paths = symbols::find_modules(vmlinux, release_, options_.sysroot)[image.path];
  }
  for (const std::string& path : options_.files) {
    const bool is_alike = fs::path(path).filename() == fs::path(image.path).filename() ||
                          symbols::module_name_of(path) == image.path;
    if (is_alike && is_file(path)) paths.insert(paths.begin(), path);
  }
  return paths;
}

ImageFile ImageFiles::find(const recording::Image& image, const std::string& hint) {
  ImageFile found;
  if (image.kind == Kind::Unknown || image.kind == Kind::Unread) return found;
  const bool has_id = !image.build_id.empty();
  // The first file that has code, and the one that names it best.
  std::string code;
  std::string debug;
  constexpr int kBest = 2;
  int debug_worth = 0;
  const auto is_complete = [&] { return !code.empty() && debug_worth == kBest; };
  const auto consider = [&](const std::vector<std::string>& paths) {
    for (const std::string& path : paths) {
      if (path.empty() || is_complete()) continue;
      try {
        const symbols::CodeNames names(path, "");
        const int worth = names.has_debug_info() ? kBest : names.has_symbol_table() ? 1 : 0;
        if (code.empty() && names.has_code()) code = path;
        if (worth > debug_worth) debug = path;
        debug_worth = std::max(worth, debug_worth);
      } catch (const Failure& failure) {
        found.rejections.emplace_back(failure.what());
      }
    }
  };

  consider(given_kernels(image));
  if (has_id) consider(given_[image.build_id]);
  std::vector<std::string> doubtful = named_like(image);
  // With no build id to tell, the file there may have been rebuilt. The recorded symbols show it.
  if (is_file(hint)) doubtful.push_back(hint);
  for (const std::string& path : doubtful) {
    const std::string id = symbols::build_id_of(path);
    if (id == image.build_id || (!has_id && image.kind != Kind::File)) {
      consider({path});
    } else {
      found.rejections.push_back(
          fmt::format("{} {}", path, id.empty() ? "shows no build id" : "is of another build"));
    }
  }
  if (has_id && !is_complete() && (image.kind == Kind::Kernel || image.kind == Kind::Module)) {
    if (!kernels_) kernels_ = index_of(options_.kernels);
    consider((*kernels_)[image.build_id]);
  }
  if (!is_complete() && (has_id || image.kind == Kind::File)) {
    const symbols::HostCopy& copy = user_files_.find(image.path, image.build_id, code);
    consider({copy.code, copy.debug});
    found.rejections.insert(found.rejections.end(), copy.mismatches.begin(), copy.mismatches.end());
  }

  found.path = debug.empty() ? code : debug;
  if (found.path.empty()) return found;
  found.names = std::make_shared<symbols::CodeNames>(code, debug);
  return found;
}

}  // namespace boardtap::report
