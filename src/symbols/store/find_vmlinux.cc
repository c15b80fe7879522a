#include "symbols/store/find_vmlinux.h"

#include <fmt/core.h>

#include <filesystem>
#include <string_view>

#include "base/failure.h"
#include "symbols/elf/image_kind.h"

namespace boardtap::symbols {
namespace {

namespace fs = std::filesystem;

// Those that are sure to have DWARF come first.
constexpr std::string_view kPlaces[] = {
    "/usr/lib/debug/boot/vmlinux-{}",
    "/usr/lib/debug/lib/modules/{}/vmlinux",
    "/usr/lib/debug/vmlinux-{}",
    "/lib/modules/{}/build/vmlinux",
    "/lib/modules/{}/vmlinux",
    "/boot/.debug/vmlinux-{}",
    "/boot/vmlinux-{}",
};

bool is_file_name(const std::string& name) {
  return !name.empty() && !name.starts_with('.') &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string::npos;
}

fs::file_type type_of(const std::string& path) {
  std::error_code ignored;
  return fs::status(path, ignored).type();
}

}  // namespace

std::vector<std::string> installed_vmlinux_files(const std::string& release,
                                                 const std::string& build_id,
                                                 const std::string& sysroot) {
  std::vector<std::string> places;
  if (is_file_name(release)) {
    for (const std::string_view place : kPlaces) {
      places.push_back(fmt::format(fmt::runtime(place), release));
    }
  }
  if (is_file_name(build_id) && build_id.size() > 2) {
    places.push_back(fmt::format("/usr/lib/debug/.build-id/{}/{}.debug", build_id.substr(0, 2),
                                 build_id.substr(2)));
  }

  std::vector<std::string> roots{""};
  if (!sysroot.empty()) roots.insert(roots.begin(), sysroot);
  std::vector<std::string> files;
  for (const std::string& root : roots) {
    for (const std::string& place : places) {
      if (type_of(root + place) == fs::file_type::regular) files.push_back(root + place);
    }
  }
  return files;
}

std::vector<std::string> vmlinux_files_for(const std::string& given, const std::string& sysroot) {
  const fs::file_type type = type_of(given);
  if (type == fs::file_type::directory) {
    const std::string path = (fs::path(given) / "vmlinux").string();
    if (type_of(path) != fs::file_type::not_found) return {path};
    throw Failure(fmt::format("the directory {} has no vmlinux", given), {kWhereVmlinuxIs});
  }
  if (type != fs::file_type::not_found || !is_file_name(given)) return {given};

  std::vector<std::string> files = installed_vmlinux_files(given, "", sysroot);
  if (!files.empty()) return files;
  throw Failure(
      fmt::format("'{}' is not a file, a build tree or the release of an installed kernel", given),
      {fmt::format(
           "a release's vmlinux is searched for in /usr/lib/debug, /lib/modules/{} and /boot{}",
           given, sysroot.empty() ? "" : ", also under " + sysroot),
       kWhereVmlinuxIs});
}

}  // namespace boardtap::symbols
