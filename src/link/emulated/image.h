// The files of the emulated boards: made by the recipes in boards/, and cached for each user.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "link/link.h"

namespace boardtap::link {

// boardtap's folder in an XDG base directory: $`variable`, or else `fallback` in the home folder.
std::filesystem::path user_folder(const char* variable, const char* fallback);

std::vector<std::string> board_names(const Options& options);

// A recipe that has the line "# console only" makes a board with no network.
bool has_network(const std::string& board, const Options& options);

// Where the image of the board's present recipe is, or would be.
std::filesystem::path image_folder(const std::string& board, const Options& options);

// image_folder(), made first if need be. boards/common/recipe.sh says what it holds.
std::filesystem::path make_image(const std::string& board, const Options& options);

// The vmlinux of the kernel whose kernel-id file is in `image`.
std::optional<std::filesystem::path> find_vmlinux(const std::string& board,
                                                  const std::filesystem::path& image, bool fetch,
                                                  const Options& options);

// Where that and find_modules() keep what they have fetched, for every board.
std::vector<std::string> fetched_kernel_folders();

// A folder with the debug files of the modules that `image` loads.
std::optional<std::filesystem::path> find_modules(const std::string& board,
                                                  const std::filesystem::path& image, bool fetch,
                                                  const Options& options);

}  // namespace boardtap::link
