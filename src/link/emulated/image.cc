#include "link/emulated/image.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/failure.h"
#include "base/parse.h"
#include "link/process.h"
#include "link/text.h"
#include "link/upload.h"
#include "link/wait.h"

namespace boardtap::link {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxRecipeSize = 1 << 20;
constexpr int kKernelIsGone = 66;  // As in recipe.sh.

fs::path cache() { return user_folder("XDG_CACHE_HOME", ".cache"); }

fs::path recipe(const std::string& board, const Options& options) {
  return options.boards / (board + ".sh");
}

// Of the board's own files, NAME.*, of a recipe that it builds on, and of those that all share.
std::string recipe_hash(const std::string& board, const Options& options) {
  const Result<std::string> own = read_file(recipe(board, options), kMaxRecipeSize);
  std::vector<fs::path> files;
  for (const fs::path& file : fs::recursive_directory_iterator(options.boards)) {
    const bool used =
        file.stem() == board || file.parent_path().filename() == "common" ||
        (own && own->find(")/" + file.filename().string() + '"') != std::string::npos);
    if (used && is_regular_file(file)) files.push_back(file);
  }
  std::ranges::sort(files);
  std::string text;
  for (const fs::path& file : files) text += value_or_throw(read_file(file, kMaxRecipeSize));
  return sha256_of(text).substr(0, 12);
}

std::string kernel_id(const fs::path& image) {
  const auto id = read_file(image / "kernel-id", 200);
  return id ? split(*id, '\n').front() : "";
}

struct Outcome {
  int status = 0;
  std::vector<std::string> complaints;
};

// Has a recipe fill `folder`, which appears whole or not at all, and is made once however many ask.
Outcome run_recipe(const std::string& board, const std::string& verb, const fs::path& folder,
                   const fs::path& image, const Options& options) {
  create_directories(folder.parent_path());
  const Fd lock = lock_file(folder.string() + ".lock",
                            board + ": waiting for another boardtap to fetch its files", options);
  if (exists(folder)) return {};
  const fs::path partial = folder.string() + ".partial";
  remove_all(partial);
  create_directory(partial);
  // It will hold private keys, also inside the initrd.
  permissions(partial, fs::perms::owner_all);

  Pipe progress;
  const Log errors;
  // With the lock, so that if we are killed the next maker waits for what is left of this one.
  Process process({.words = {"bash", recipe(board, options), verb, partial, image},
                   .output = progress.writer.get(),
                   .errors = errors.fd(),
                   .inherited = lock.get()});
  progress.writer.reset();
  for (std::string line; read_line(progress.reader.get(), line, options);) {
    tell(options.progress, board + ": " + printable(line));
  }
  while (!process.ended()) pause_briefly(options);
  if (process.status() != 0) {
    remove_all(partial);
    return {process.status(), last_lines(errors.text(), 8)};
  }
  // Or a crash of this machine could leave empty files under the final name.
  for (const fs::path& file : fs::directory_iterator(partial)) {
    ::fsync(Fd(::open(file.c_str(), O_RDONLY | O_CLOEXEC)).get());
  }
  rename(partial, folder);
  return {};
}

// Debian drops a kernel's packages some time after the next one comes out.
Failure outdated(const std::string& board, const std::string& id, const Options& options) {
  const fs::path image = image_folder(board, options);
  if (kernel_id(image) == id) remove_all(image);
  return Failure(
      fmt::format("Debian's mirror no longer has the vmlinux of {}'s kernel, {}", board, id),
      {fmt::format("the board will get the current kernel at its next boot: run this again, "
                   "after 'boardtap board stop {}' if it is running",
                   board)});
}

void fetch_into(const fs::path& folder, const std::string& board, const std::string& what,
                const fs::path& image, const Options& options) {
  const Outcome outcome = run_recipe(board, what, folder, image, options);
  if (outcome.status == kKernelIsGone) throw outdated(board, kernel_id(image), options);
  if (outcome.status != 0) {
    throw Failure(fmt::format("cannot fetch the {} of {}", what, board), outcome.complaints);
  }
}

}  // namespace

fs::path user_folder(const char* variable, const char* fallback) {
  const char* base = std::getenv(variable);
  if (base != nullptr && *base == '/') return fs::path(base) / "boardtap";
  const char* home = std::getenv("HOME");
  if (home != nullptr && *home == '/') return fs::path(home) / fallback / "boardtap";
  throw Failure("there is no folder for the emulated boards",
                {fmt::format("set HOME or {}", variable)});
}

std::vector<std::string> board_names(const Options& options) {
  std::vector<std::string> names;
  for (const fs::path& file : fs::directory_iterator(options.boards)) {
    if (file.extension() == ".sh") names.push_back(file.stem());
  }
  std::ranges::sort(names);
  return names;
}

bool has_network(const std::string& board, const Options& options) {
  const auto text = read_file(recipe(board, options), kMaxRecipeSize);
  return !text || text->find("\n# console only\n") == std::string::npos;
}

fs::path image_folder(const std::string& board, const Options& options) {
  return cache() / "boards" / (board + "-" + recipe_hash(board, options));
}

fs::path make_image(const std::string& board, const Options& options) {
  fs::path folder = image_folder(board, options);
  if (exists(folder)) return folder;
  tell(options.progress, board + ": building the board from Debian's packages (first use only)");
  const Outcome outcome = run_recipe(board, "make", folder, folder, options);
  if (outcome.status != 0) throw Failure("cannot make the board " + board, outcome.complaints);
  return folder;
}

std::optional<fs::path> find_vmlinux(const std::string& board, const fs::path& image, bool fetch,
                                     const Options& options) {
  const std::string id = kernel_id(image);
  if (id.empty()) return std::nullopt;
  const fs::path folder = cache() / "vmlinux" / id;
  if (exists(folder / "vmlinux")) return folder / "vmlinux";
  if (!fetch) return std::nullopt;
  std::error_code unless_empty;
  remove(folder, unless_empty);  // The user may have deleted the file alone.
  fetch_into(folder, board, "vmlinux", image, options);
  return folder / "vmlinux";
}

std::vector<std::string> fetched_kernel_folders() {
  try {
    return {cache() / "vmlinux", cache() / "modules"};
  } catch (const Failure&) {
    return {};  // The user has no home folder.
  }
}

std::optional<fs::path> find_modules(const std::string& board, const fs::path& image, bool fetch,
                                     const Options& options) {
  const std::string id = kernel_id(image);
  if (id.empty()) return std::nullopt;
  fs::path folder = cache() / "modules" / id;
  if (exists(folder)) return folder;
  if (!fetch || !exists(image / "modules")) return std::nullopt;
  fetch_into(folder, board, "modules", image, options);
  return folder;
}

}  // namespace boardtap::link
