// Finds this machine's copy of each image of a recording, by its build id.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "recording/samples.h"
#include "report/profile/options.h"
#include "symbols/elf/code_names.h"
#include "symbols/store/user_files.h"

namespace boardtap::report {

struct ImageFile {
  std::shared_ptr<const symbols::CodeNames> names;  // Null if no file was found.
  std::string path;                                 // Of the one with the most to say.
  std::vector<std::string> rejections;              // Why others would not do.
};

class ImageFiles {
 public:
  // Throws Failure if an option names something that is not there.
  ImageFiles(const ProfileOptions& options, std::string release);

  // `hint` is where the recording says that a copy was. Throws Failure if -r is another kernel.
  ImageFile find(const recording::Image& image, const std::string& hint);

 private:
  using Index = std::map<std::string, std::vector<std::string>>;  // Paths, by build id.

  static Index index_of(const std::vector<std::string>& places);
  std::vector<std::string> given_kernels(const recording::Image& image) const;
  std::vector<std::string> named_like(const recording::Image& image) const;

  const ProfileOptions& options_;
  std::string release_;
  Index given_;
  std::optional<Index> kernels_;
  std::vector<std::string> vmlinux_files_;
  symbols::UserFiles user_files_;
};

}  // namespace boardtap::report
