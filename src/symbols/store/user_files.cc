#include "symbols/store/user_files.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <gelf.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "symbols/elf/mapped_elf.h"
#include "symbols/kernel/kallsyms.h"
#include "wire/protocol/fingerprint.h"
#include "wire/protocol/frames.h"

namespace boardtap::symbols {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxLinks = 40;
constexpr const char* kDebugFolder = "/usr/lib/debug";

// What one file on the host has to offer.
struct ElfSummary {
  uint16_t machine = 0;  // 0 unless it is an ELF file.
  std::string build_id;
  std::string debug_link;
  uint32_t link_checksum = 0;
  uint32_t code_checksum = 0;
  std::string code_fingerprint;  // What its fingerprint is if it has no build id.
  bool has_code = false;
  int knowledge = 0;  // 1 with a symbol table, and 2 with DWARF.
};

std::string code_fingerprint_of(Elf* elf, const GElf_Ehdr& header) {
  size_t size = 0;
  const char* bytes = elf_rawfile(elf, &size);
  const uint64_t headers_end = header.e_phoff + uint64_t{header.e_phnum} * header.e_phentsize;
  wire::Checksum code;
  GElf_Phdr segment;
  for (int i = 0; bytes != nullptr && gelf_getphdr(elf, i, &segment) != nullptr; i++) {
    const uint64_t start = std::max(segment.p_offset, headers_end);
    const uint64_t end = std::min<uint64_t>(segment.p_offset + segment.p_filesz, size);
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0 || start >= end) continue;
    code.add({bytes + start, end - start});
  }
  return wire::fingerprint_of(code);
}

bool has_checksum(std::string_view bytes, const BoardFile& file) {
  wire::Checksum sum;
  sum.add(bytes);
  return bytes.size() == file.size && sum.value() == file.checksum;
}

ElfSummary summarize(const std::string& path, bool sums_code = false) {
  ElfSummary found;
  std::error_code unreadable;
  if (!fs::is_regular_file(path, unreadable)) return found;
  const MappedElf elf(Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC)));
  if (!elf.is_elf()) return found;
  found.machine = elf.header.e_machine;
  if (sums_code) found.code_fingerprint = code_fingerprint_of(elf.get(), elf.header);
  found.build_id = elf.build_id();
  if (const char* link = dwelf_elf_gnu_debuglink(elf.get(), &found.link_checksum)) {
    found.debug_link = fs::path(link).filename();
  }

  found.knowledge = elf.has_dwarf() ? 2 : elf.of_type(SHT_SYMTAB) != nullptr ? 1 : 0;
  found.has_code = elf.sections.size() == 1;  // As sstrip leaves a file.
  for (const ElfSection& section : elf.sections) {
    if (section.sh_type == SHT_NOBITS || !section.is_code()) continue;
    found.has_code = true;
    if (sums_code) found.code_checksum += wire::crc32(section.raw_bytes());
  }
  return found;
}

// Follows links as the board would, so that an absolute one does not lead out of the sysroot.
std::string follow_links(const std::string& sysroot, const std::string& path) {
  fs::path done = "/";
  fs::path rest = fs::path(path).relative_path();
  for (int links = 0; !rest.empty() && links < kMaxLinks;) {
    const fs::path next = (done / *rest.begin()).lexically_normal();
    fs::path later;
    for (auto part = std::next(rest.begin()); part != rest.end(); ++part) later /= *part;
    std::error_code is_no_link;
    const fs::path target = fs::read_symlink(sysroot + next.string(), is_no_link);
    if (is_no_link) {
      done = next;
      rest = later;
      continue;
    }
    ++links;
    if (target.is_absolute()) done = "/";
    rest = later.empty() ? target.relative_path() : target.relative_path() / later;
  }
  return done;
}

std::string by_build_id(const std::string& build_id) {
  return fmt::format("/.build-id/{}/{}", build_id.substr(0, 2), build_id.substr(2));
}

// The library brings curl and TLS with it, which would slow the start of every command.
std::string ask_debuginfod(const std::string& build_id, const char* question) {
  const char* servers = std::getenv(DEBUGINFOD_URLS_ENV_VAR);
  void* library =
      servers != nullptr && *servers != '\0' ? ::dlopen(DEBUGINFOD_SONAME, RTLD_LAZY) : nullptr;
  if (library == nullptr) return "";
  const auto begin =
      reinterpret_cast<decltype(&debuginfod_begin)>(::dlsym(library, "debuginfod_begin"));
  const auto end = reinterpret_cast<decltype(&debuginfod_end)>(::dlsym(library, "debuginfod_end"));
  const auto find =
      reinterpret_cast<decltype(&debuginfod_find_debuginfo)>(::dlsym(library, question));
  if (begin == nullptr || end == nullptr || find == nullptr) return "";
  const std::unique_ptr<debuginfod_client, decltype(end)> client(begin(), end);
  if (!client) return "";
  char* path = nullptr;
  const Fd file(
      find(client.get(), reinterpret_cast<const unsigned char*>(build_id.c_str()), 0, &path));
  const std::unique_ptr<char, void (*)(void*)> owned(path, std::free);
  return file && path != nullptr ? path : "";
}

}  // namespace

class UserFiles::Search {
 public:
  Search(UserFiles& files, std::string path, std::string build_id, Fetching fetching)
      : files_(files),
        sources_(files.sources_),
        path_(std::move(path)),
        wanted_code_(build_id.starts_with(wire::kCodeSumMark) ? build_id : ""),
        build_id_(wanted_code_.empty() ? std::move(build_id) : ""),
        fetching_(fetching),
        cached_(cache_path(sources_.cache_directory, build_id_).value_or("")),
        is_sought_by_id_(build_id_.size() > 2 && cache_path(".", build_id_)) {}

  HostCopy run(const std::string& hint) && {
    copy_.fingerprint = build_id_;
    if (build_id_.empty()) find_unmarked(hint);
    consider(hint, true);
    for (const std::string& pushed : sources_.pushed) consider(pushed);
    consider_sysroot();
    if (!cached_.empty()) {
      consider(cached_ + ".elf");
      consider(cached_ + ".debug");
    }
    if (is_sought_by_id_) consider(kDebugFolder + by_build_id(build_id_) + ".debug");
    if (copy_.code.empty() && is_sought_by_id_ && !fetch(path_, ".elf")) {
      for (const BoardFile& file : files_.other_copies({path_, 0, true})) {
        if (copy_.code.empty()) fetch(file, ".elf");
      }
    }
    if (knowledge_ < 2) follow_debug_link();
    if (is_sought_by_id_) ask_others();
    return std::move(copy_);
  }

 private:
  // A file with no build id is known by all its bytes, and other copies of it by their code.
  void find_unmarked(const std::string& hint) {
    const bool is_known = !wanted_code_.empty();
    if (path_.starts_with("./") && take_unmarked(files_.pushed(path_))) return;
    if (is_known && take_unmarked(files_.pushed(fs::path(path_).filename()))) return;
    if (sources_.read_board_file) {
      const std::optional<BoardFile> file = files_.identify(path_);
      if (file && take_unmarked(fetch_by_sum(*file))) return;
      // Something must tell which of the others is meant.
      for (const BoardFile& other : is_known || fetching_.size != 0
                                        ? files_.other_copies({path_, 0, true})
                                        : std::vector<BoardFile>()) {
        if (take_unmarked(fetch_by_sum(other))) return;
      }
    }
    if (take_unmarked(hint)) return;
    if (is_known || (hint.empty() && !sources_.read_board_file)) take_unmarked(in_sysroot(path_));
  }

  bool take_unmarked(const std::string& path) {
    const ElfSummary found = summarize(path, true);
    if (!found.has_code || !found.build_id.empty()) return false;
    if (!wanted_code_.empty() && found.code_fingerprint != wanted_code_) return false;
    code_checksum_ = found.code_checksum;
    copy_.fingerprint = found.code_fingerprint;
    take(path, found);
    return true;
  }

  std::string fetch_by_sum(const BoardFile& file) {
    if (file.machine == 0 || !file.build_id.empty()) return "";
    if (fetching_.size != 0 && file.size != fetching_.size) return "";
    const auto kept = cache_path(sources_.cache_directory, fmt::format("{:016x}", file.checksum));
    std::string path = kept ? *kept + ".sum" : "";
    if (const Result<std::string> old = read_file(path, SIZE_MAX);
        old && has_checksum(*old, file)) {
      return path;
    }
    if (file.size > fetching_.largest) return "";
    // The file may have been replaced since it was identified.
    const std::optional<std::string> bytes = sources_.read_board_file(file.path);
    return bytes && has_checksum(*bytes, file) ? keep(*bytes, path) : "";
  }

  std::string in_sysroot(const std::string& path) const {
    if (sources_.sysroot.empty()) return "";
    return sources_.sysroot + follow_links(sources_.sysroot, path);
  }

  void consider_sysroot() {
    if (sources_.sysroot.empty()) return;
    consider(in_sysroot(path_), true);
    // One of the two may have /lib and /bin merged into /usr.
    consider(in_sysroot(path_.starts_with("/usr/") ? path_.substr(4) : "/usr" + path_));
    consider(in_sysroot(fs::path(path_).filename()));
    for (const char* ending : {"", ".debug"}) {
      consider(in_sysroot(kDebugFolder + path_ + ending));
      if (!is_sought_by_id_) continue;
      consider(in_sysroot(kDebugFolder + by_build_id(build_id_) + ending));
      consider(in_sysroot(by_build_id(build_id_) + ending));
    }
  }

  void follow_debug_link() {
    const ElfSummary code = summarize(copy_.code);
    if (code.debug_link.empty()) return;
    const std::string beside = fs::path(copy_.code).replace_filename("");
    const std::string folder = fs::path(path_).replace_filename("");
    for (const std::string& name : {code.debug_link, ".debug/" + code.debug_link}) {
      consider(beside + name, true, code.link_checksum);
      consider(in_sysroot(folder + name), true, code.link_checksum);
    }
    const std::string installed = kDebugFolder + folder + code.debug_link;
    consider(in_sysroot(installed), true, code.link_checksum);
    if (!is_sought_by_id_ || !path_.starts_with('/')) return;
    for (const std::string& path :
         {folder + code.debug_link, folder + ".debug/" + code.debug_link, installed}) {
      if (knowledge_ < 2 && path != path_) fetch(path, ".debug");
    }
  }

  void ask_others() {
    if (knowledge_ < 2) consider(ask_debuginfod(build_id_, "debuginfod_find_debuginfo"));
    if (knowledge_ < 2) fetch(kDebugFolder + by_build_id(build_id_) + ".debug", ".debug");
    if (!copy_.code.empty()) return;
    consider(ask_debuginfod(build_id_, "debuginfod_find_executable"));
  }

  // False if the board has no file of this build there.
  bool fetch(const std::string& path, const char* ending) {
    const std::optional<BoardFile> file =
        sources_.read_board_file ? files_.identify(path) : std::nullopt;
    return file && fetch(*file, ending);
  }

  bool fetch(const BoardFile& file, const char* ending) {
    if (file.build_id != build_id_) return false;
    if (file.size > fetching_.largest) return true;
    const std::optional<std::string> bytes = sources_.read_board_file(file.path);
    if (!bytes) return true;
    if (bytes->size() != file.size || summarize(in_memory(*bytes)).build_id != build_id_)
      return false;
    files_.uncached_.pop_back();
    consider(keep(*bytes, cached_.empty() ? "" : cached_ + ending));
    return true;
  }

  // Gives a path to the bytes, even if the cache cannot be written.
  std::string keep(const std::string& bytes, const std::string& path) {
    if (!path.empty()) write_cache_file(path, bytes);
    const Result<std::string> written = read_file(path, SIZE_MAX);
    return written && *written == bytes ? path : in_memory(bytes);
  }

  std::string in_memory(const std::string& bytes) {
    const Fd& file = files_.uncached_.emplace_back(::memfd_create("boardtap", MFD_CLOEXEC));
    return write_all(file.get(), bytes) ? fmt::format("/proc/self/fd/{}", file.get()) : "";
  }

  bool is_same_build(const std::string& path, const ElfSummary& found,
                     std::optional<uint32_t> link_checksum) const {
    if (!build_id_.empty() || !found.build_id.empty()) return found.build_id == build_id_;
    if (found.has_code) return found.code_checksum == code_checksum_;
    if (!link_checksum) return false;
    const Result<std::string> bytes = read_file(path, SIZE_MAX);
    return bytes && wire::crc32(*bytes) == link_checksum;
  }

  void consider(const std::string& path, bool should_match = false,
                std::optional<uint32_t> link_checksum = {}) {
    if (path.empty() || (knowledge_ == 2 && !copy_.code.empty())) return;
    const ElfSummary found = summarize(path, build_id_.empty());
    if (found.machine == 0) return;
    if (is_same_build(path, found, link_checksum)) return take(path, found);
    if (!should_match) return;
    const auto shown = [](const std::string& id) { return id.empty() ? "none" : id; };
    const std::string why =
        build_id_.empty() && found.build_id.empty()
            ? fmt::format("the code of {} differs from that of {}, and neither has a build id",
                          path, path_)
            : fmt::format("the build id of {} is {}, and that of {} is {}", path,
                          shown(found.build_id), path_, shown(build_id_));
    if (std::ranges::count(copy_.mismatches, why) == 0) copy_.mismatches.push_back(why);
  }

  void take(const std::string& path, const ElfSummary& found) {
    const bool knows_more = found.knowledge > knowledge_;
    if (found.has_code && (copy_.code.empty() || knows_more)) copy_.code = path;
    if (!knows_more) return;
    knowledge_ = found.knowledge;
    copy_.debug = path;
  }

  UserFiles& files_;
  const UserFileSources& sources_;
  const std::string path_;
  const std::string wanted_code_;  // A fingerprint that is no build id.
  const std::string build_id_;
  const Fetching fetching_;
  const std::string cached_;
  const bool is_sought_by_id_;
  std::optional<uint32_t> code_checksum_;
  int knowledge_ = 0;
  HostCopy copy_;
};

const HostCopy& UserFiles::find(const std::string& board_path, const std::string& build_id,
                                const std::string& hint, Fetching fetching) {
  const std::tuple key(board_path, build_id, fetching.largest, fetching.size);
  if (const auto known = found_.find(key); known != found_.end()) return known->second;
  return found_[key] = Search(*this, board_path, build_id, fetching).run(hint);
}

std::optional<BoardFile> UserFiles::identify(const std::string& name) const {
  if (sources_.read_board_file) return sources_.queries->identify(name);
  if (sources_.sysroot.empty()) return std::nullopt;
  const bool is_command = name.find('/') == std::string::npos;
  for (const char* folder : {"/usr/sbin/", "/usr/bin/", "/sbin/", "/bin/"}) {
    const std::string path = follow_links(sources_.sysroot, is_command ? folder + name : name);
    std::error_code unreadable;
    if (!fs::is_regular_file(sources_.sysroot + path, unreadable)) continue;
    const ElfSummary found = summarize(sources_.sysroot + path);
    return BoardFile{path, found.build_id, found.machine};
  }
  return std::nullopt;
}

std::vector<BoardFile> UserFiles::other_copies(const wire::AskOtherCopies& question) const {
  const std::string& path = question.path;
  if (!sources_.read_board_file || !path.starts_with('/') || path.starts_with("/proc/")) return {};
  return sources_.queries->other_copies(question);
}

BoardFile UserFiles::identify_on_host(const std::string& path) const {
  const ElfSummary found = summarize(path);
  return {path, found.build_id, found.machine};
}

std::vector<std::string> UserFiles::list(const std::string& folder) const {
  std::vector<std::string> names;
  if (sources_.read_board_file) {
    names = sources_.queries->list_directory(folder);
  } else if (!sources_.sysroot.empty()) {
    std::error_code unreadable;
    const std::string path = sources_.sysroot + follow_links(sources_.sysroot, folder);
    for (const auto& entry : fs::directory_iterator(path, unreadable)) {
      names.push_back(entry.path().filename());
    }
  }
  std::ranges::sort(names);
  return names;
}

std::string UserFiles::pushed(const std::string& name) const {
  const std::string bare = name.starts_with("./") ? name.substr(2) : name;
  for (const std::string& path : sources_.pushed) {
    if (fs::path(path).filename() == bare) return path;
  }
  return "";
}

std::string build_id_of(const std::string& path) { return summarize(path).build_id; }

}  // namespace boardtap::symbols
