#include "symbols/user/programs.h"

#include <elf.h>
#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "arch/cpu.h"
#include "base/parse.h"
#include "linux/maps.h"
#include "linux/proc.h"
#include "symbols/dwarf/source_pattern.h"
#include "wire/runtime/command_line.h"

namespace boardtap::symbols {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxMatches = 4096;
constexpr const char* kLibraryFolders[] = {"/lib64", "/usr/lib64", "/lib", "/usr/local/lib",
                                           "/usr/lib"};

std::vector<std::string> parts_of(std::string_view text, std::string_view separators) {
  const std::vector<std::string_view> words = split_words(text, separators);
  return {words.begin(), words.end()};
}

std::string name_in(const std::string& path) { return fs::path(path).filename(); }

void add_once(std::vector<Program*>& all, Program& program) {
  if (std::ranges::count(all, &program) == 0) all.push_back(&program);
}

// "libc", "libc.so" and "libc.so.6" all name that one.
bool names_library(const std::string& pattern, const std::string& path) {
  const std::string text = pattern.find('/') == std::string::npos ? name_in(path) : path;
  return std::ranges::any_of(std::array{"", ".so", ".so.*", ".[0-9]*"}, [&](const char* ending) {
    return fnmatch((pattern + ending).c_str(), text.c_str(), 0) == 0;
  });
}

}  // namespace

std::optional<BoardFile> Programs::locate(const std::string& name) {
  if (const auto known = located_.find(name); known != located_.end()) return known->second;
  std::optional<BoardFile> file;
  if (const std::string pushed = files_.pushed(name); !pushed.empty()) {
    file = files_.identify_on_host(pushed);
    file->path = "./" + name_in(pushed);
  } else if (name.starts_with('/') || name.find('/') == std::string::npos) {
    file = files_.identify(name);
  }
  return located_[name] = file;
}

std::string Programs::path_of(const std::string& name) {
  if (const std::optional<BoardFile> file = locate(name)) return file->path;
  const bool is_relative = !name.starts_with('/') && name.find('/') != std::string::npos;
  if (!is_relative && !sources_.board && sources_.sysroot.empty()) {
    throw not_defined(fmt::format("'{}' cannot be found without a board", name),
                      {"name a board with -t, a copy of its files with --sysroot, or the file "
                       "itself with --push"});
  }
  const char* place = is_relative      ? "among the pushed files"
                      : sources_.board ? "on the board"
                                       : "in the sysroot";
  throw not_defined(
      fmt::format("there is no program '{}' {}", name, place),
      {fmt::format("give its full path on the board, or send it with --push and call it \"./{}\"",
                   name_in(name))});
}

Program& Programs::open(const BoardFile& file) {
  if (const auto known = opened_.find(file.path); known != opened_.end()) return *known->second;
  if (file.machine == 0) {
    throw not_defined(file.path + " is not an ELF program or library",
                      {"for a script, probe its interpreter"});
  }
  // The sysroot may have a replaced file under its old name, or the file that replaced it.
  const bool is_replaced = !file.former_path.empty() && !file.build_id.empty();
  HostCopy copy = files_.find(is_replaced ? file.former_path : file.path, file.build_id);
  if (is_replaced) copy.mismatches.clear();
  if (copy.code.empty() && copy.mismatches.empty()) {
    throw Failure(fmt::format("cannot get a copy of {}", file.path),
                  {"give --sysroot a folder that has it"});
  }
  auto program = copy.code.empty() ? nullptr : std::make_unique<Program>(file.path, copy, files_);
  if (!copy.mismatches.empty() && (!program || !program->file().has_debug_info())) {
    std::vector<std::string> notes = copy.mismatches;
    notes.emplace_back(
        "give the files from the board's build, or remove this copy so that the board's is used");
    throw Failure(fmt::format("the workstation's copy of {} is of another build", file.path),
                  notes);
  }
  const arch::Architecture* kernel =
      arch::architecture(sources_.board ? sources_.board->cpu : sources_.cpu);
  const arch::Architecture& own = program->file().cpu();
  if (kernel != nullptr && own.cpu != kernel->cpu && own.cpu != kernel->compat) {
    throw Failure(fmt::format("{} is an {} program, and the board's kernel is {}-bit", file.path,
                              own.name, 8 * kernel->word_size));
  }
  return *(opened_[file.path] = std::move(program));
}

std::vector<Program*> Programs::opened() const {
  std::vector<Program*> all;
  all.reserve(opened_.size());
  for (const auto& [path, program] : opened_) all.push_back(program.get());
  return all;
}

Program& Programs::named(const std::string& name) {
  path_of(name);
  return open(located_.at(name).value());  // NOLINT(bugprone-unchecked-optional-access)
}

std::vector<std::string> Programs::expand(const std::string& pattern) {
  std::vector<std::string> paths;
  if (!pattern.starts_with('/')) {
    for (const std::string& pushed : sources_.pushed) {
      const std::string path = (pattern.starts_with("./") ? "./" : "") + name_in(pushed);
      if (fnmatch(pattern.c_str(), path.c_str(), 0) == 0) paths.push_back(path);
    }
    return paths;
  }
  paths = {""};
  for (const std::string& part : parts_of(pattern, "/")) {
    for (const std::string& folder : std::exchange(paths, {})) {
      const auto names = has_wildcard(part) ? files_.list(folder + "/") : std::vector{part};
      for (const std::string& name : names) {
        if (fnmatch(part.c_str(), name.c_str(), 0) != 0) continue;
        paths.push_back(fmt::format("{}/{}", folder, name));
      }
      if (paths.size() <= kMaxMatches) continue;
      throw Failure(fmt::format("'{}' matches over {} files", pattern, kMaxMatches));
    }
  }
  return paths;
}

std::vector<Program*> Programs::matching(const std::string& pattern) {
  if (!has_wildcard(pattern) || locate(pattern)) return {&named(pattern)};
  std::vector<Program*> found;
  for (const std::string& path : expand(pattern)) {
    const std::optional<BoardFile> file = locate(path);
    if (file && arch::architecture_of_elf(file->machine) != nullptr) add_once(found, open(*file));
  }
  if (!found.empty()) return found;
  throw not_defined(fmt::format("no program matches '{}'", pattern),
                    {"a wildcard must match a pushed file, or be part of an absolute path"});
}

const std::vector<BoardFile>& Programs::replaced_at(const std::string& path) {
  const auto [known, is_new] = replaced_.try_emplace(path);
  // A -c command can start only what has a name.
  if (is_new && finds_replaced_ && sources_.command.empty())
    known->second = files_.replaced_at(path, sources_.pid);
  return known->second;
}

std::vector<Program*> Programs::with_replaced(const std::string& pattern) {
  const bool is_deleted =
      !has_wildcard(pattern) && !locate(pattern) && !replaced_at(pattern).empty();
  std::vector<Program*> found = is_deleted ? std::vector<Program*>() : matching(pattern);
  std::vector<std::string> paths(is_deleted ? 1 : 0, pattern);
  for (const Program* program : found) paths.push_back(program->path());
  for (const std::string& path : paths) {
    for (const BoardFile& file : replaced_at(path)) {
      try {
        found.push_back(&open(file));
      } catch (const Failure& cause) {
        if (is_deleted) throw;
        if (!sources_.warn) continue;
        sources_.warn(
            fmt::format("an earlier {} still runs, and is not probed: {}", path, cause.what()));
      }
    }
  }
  return found;
}

Program& Programs::of_process(uint32_t pid) {
  const auto file = sources_.board ? locate(fmt::format("/proc/{}/exe", pid)) : std::nullopt;
  if (file) return open(*file);
  throw not_defined(fmt::format("there is no process {} with a program on the board", pid));
}

Program& Programs::of_target() {
  if (sources_.pid != 0) return of_process(sources_.pid);
  if (!sources_.command.empty()) {
    const wire::CommandLine line = value_or_throw(wire::parse_command_line(sources_.command));
    // The agent looks for a command in PATH, even if a pushed file has its name.
    const auto command = line.program && line.program->find('/') == std::string::npos
                             ? files_.identify(*line.program)
                             : std::nullopt;
    if (command) return open(*command);
    if (line.program) return named(*line.program);
  }
  throw not_defined(sources_.command.empty() ? "'process' with no name needs -c or -x"
                                             : "the -c command is not one program",
                    {"name the program: process(\"PATH\")"});
}

// The paths in glibc's cache, then the folders in musl's list, each with a slash at its end.
const std::vector<std::string>& Programs::listed_libraries(Program& user) {
  if (listed_libraries_) return *listed_libraries_;
  std::vector<std::string>& paths = listed_libraries_.emplace();
  const auto read = [&](const std::string& path) {
    if (sources_.read_board_file) return sources_.read_board_file(path).value_or("");
    Result<std::string> text = read_file(sources_.sysroot + path, size_t{16} << 20);
    return text && !sources_.sysroot.empty() ? std::move(*text) : "";
  };
  for (std::string& text : parts_of(read("/etc/ld.so.cache"), std::string_view("\0", 1))) {
    if (text.starts_with('/')) paths.push_back(std::move(text));
  }
  if (const std::string loader = name_in(user.interpreter()); loader.starts_with("ld-musl-")) {
    const std::string list = read("/etc/" + loader.substr(0, loader.find('.')) + ".path");
    for (const std::string& folder : parts_of(list, ":\n")) paths.push_back(folder + "/");
  }
  return paths;
}

std::optional<BoardFile> Programs::locate_library(Program& user, const std::string& name) {
  std::vector<std::string> paths;
  if (name.find('/') != std::string::npos) paths.push_back(name);
  if (!files_.pushed(name).empty()) paths.push_back("./" + name);
  // musl's loader is its C library.
  if (name_in(user.interpreter()).starts_with("ld-musl-") && name.starts_with("libc.")) {
    paths.push_back(user.interpreter());
  }
  bool is_beside = false;
  std::optional<BoardFile> found;
  constexpr std::string_view kOrigins[] = {"$ORIGIN", "${ORIGIN}"};
  for (const int64_t tag : {DT_RUNPATH, DT_RPATH}) {
    for (const std::string& list : user.dynamic_strings(tag)) {
      for (std::string folder : parts_of(list, ":")) {
        for (const std::string_view origin : kOrigins) {
          if (!folder.starts_with(origin)) continue;
          folder.replace(0, origin.size(), fs::path(user.path()).parent_path());
        }
        is_beside |= folder == ".";
        paths.push_back(fs::path(folder) / name);
      }
    }
  }
  for (const std::string& path : listed_libraries(user)) {
    if (path.ends_with('/')) paths.push_back(path + name);
    if (name_in(path) == name) paths.push_back(path);
  }
  for (const char* parent : {"/lib", "/usr/lib"}) {
    for (const char* folder : arch::host_traits(user.file().cpu()).multiarch_folders) {
      paths.push_back(fs::path(parent) / folder / name);
    }
  }
  for (const char* folder : kLibraryFolders) paths.push_back(fs::path(folder) / name);
  for (const std::string& path : paths) {
    std::optional<BoardFile> file = locate(path);
    if (!file || file->machine != user.file().cpu().elf_machine) continue;
    if (!found) found = file;
    // The loader takes a pushed library only if it is told where that is.
    if (!found->path.starts_with("./") || is_beside) break;
    if (file->path == found->path || !sources_.warn) continue;
    sources_.warn(
        fmt::format("the pushed {} is probed, but unless LD_LIBRARY_PATH=. is set, {} loads {}",
                    name, user.path(), file->path));
    break;
  }
  return found;
}

std::set<std::pair<std::string, std::string>> Programs::mapped_by(uint32_t pid) const {
  std::set<std::pair<std::string, std::string>> files;
  if (pid == 0 || !sources_.read_board_file) return files;
  const auto maps = sources_.read_board_file(fmt::format("/proc/{}/maps", pid));
  std::set<std::pair<std::string, bool>> seen;
  for (const linux::Mapping& mapping : linux::parse_maps(maps.value_or(""))) {
    const bool is_private_code = mapping.is_executable && mapping.permissions[3] == 'p';
    if (!is_private_code || !mapping.path.starts_with('/') ||
        !seen.emplace(mapping.path, mapping.is_deleted).second)
      continue;
    files.emplace(mapping.path, mapping.is_deleted
                                    ? linux::proc_path(pid, linux::map_files_name(mapping))
                                    : mapping.path);
  }
  return files;
}

std::vector<Program*> Programs::libraries(Program& user, const std::string& pattern, uint32_t pid) {
  std::vector<Program*> found;
  const auto add = [&](const std::optional<BoardFile>& file) {
    if (file && file->path != user.path() && file->machine != 0) add_once(found, open(*file));
  };
  for (const auto& [path, way] : mapped_by(pid)) {
    if (!names_library(pattern, path)) continue;
    const std::optional<BoardFile> file = locate(way);
    if (!file) {
      throw Failure(fmt::format("process {} has loaded {}, which boardtap cannot open", pid, path),
                    {"for a process in a chroot, give the library's full path"});
    }
    add(file);
  }
  const bool is_one = !has_wildcard(pattern);
  if (!found.empty()) return found;
  if (is_one && pattern.find('/') != std::string::npos) return {&named(pattern)};

  // A library is fetched to see what it needs only if the name has not been found without that.
  std::set<std::string> seen;
  std::vector<BoardFile> next;
  for (std::vector<Program*> level{&user}; !level.empty();) {
    for (Program* each : std::exchange(level, {})) {
      for (const std::string& name : each->dynamic_strings(DT_NEEDED)) {
        const auto file = seen.insert(name).second ? locate_library(*each, name) : std::nullopt;
        if (!file) continue;
        if (names_library(pattern, name) || names_library(pattern, file->path)) add(file);
        next.push_back(*file);
      }
    }
    if (is_one && !found.empty()) return found;
    for (const BoardFile& file : std::exchange(next, {})) level.push_back(&open(file));
  }
  // These may be loaded by dlopen.
  for (const std::string& pushed : sources_.pushed) {
    if (names_library(pattern, "./" + name_in(pushed)) && pushed.find(".so") != std::string::npos) {
      add(locate("./" + name_in(pushed)));
    }
  }
  if (found.empty() && is_one) add(locate_library(user, pattern));
  if (!found.empty()) return found;
  std::string names;
  for (const std::string& name : seen) names += (names.empty() ? "it needs " : ", ") + name;
  throw not_defined(fmt::format("{} has no library that matches '{}'", user.path(), pattern),
                    {names.empty() ? "it is linked statically: leave out .library" : names,
                     "for a library that it loads with dlopen, give the full path"});
}

Program* Programs::c_library(Program& user) {
  const auto is_c = [](const std::string& name) { return name.starts_with("libc."); };
  if (std::ranges::any_of(user.dynamic_strings(DT_SONAME), is_c)) return &user;
  for (const std::string& name : user.dynamic_strings(DT_NEEDED)) {
    const std::optional<BoardFile> file = is_c(name) ? locate_library(user, name) : std::nullopt;
    if (file) return &open(*file);
  }
  return nullptr;
}

}  // namespace boardtap::symbols
