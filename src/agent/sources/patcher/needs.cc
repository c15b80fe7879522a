#include "agent/sources/patcher/needs.h"

#include <unistd.h>

#include <algorithm>

#include "agent/sources/patcher/image.h"
#include "agent/user/files.h"
#include "base/file.h"
#include "linux/maps.h"
#include "linux/proc.h"

namespace boardtap::agent::patcher {
namespace {

using linux::Mapping;
using wire::StubImage;

bool is_named(const StubImage& image, pid_t pid) {
  return std::ranges::count(image.pids, static_cast<uint32_t>(pid)) > 0;
}

bool is_for(const StubImage& image, pid_t pid, bool is_in_target) {
  return !image.is_guard && (is_named(image, pid) || (is_in_target && !image.is_only_for_pids));
}

class NeedsFinder {
 public:
  NeedsFinder(const Job& job, PatchedProcess& process) : job_(job), process_(process) {}

  Needs run(bool is_in_target) && {
    const std::string* served = nullptr;
    for (const StubImage& image : job_.plan.images) {
      if (!is_for(image, process_.pid(), is_in_target) ||
          header_of(image).word_size != process_.word_size() ||
          (served != nullptr && *served == image.path) || !runs_program(image)) {
        continue;
      }
      served = &image.path;
      if (note_copies(image)) {
        note_guard(image);
      } else if (image.is_library) {
        needs_.lacks_library = true;
      } else if (has_lost_patches(image)) {
        needs_.replaced = job_.file_of(image).path;
      }
    }
    for (const Mapping* mapping : namesakes_) {
      if (std::ranges::count(found_, mapping->inode) == 0) needs_.other_build = mapping->path;
    }
    return std::move(needs_);
  }

 private:
  bool runs_program(const StubImage& image) const {
    if (image.program.empty()) return true;
    const Identity& program = job_.program_of(image);
    const std::string link = linux::proc_path(process_.live_thread(), "exe");
    const std::string path = link_target(link);
    return user::key_of(link).second == program.inode || path == program.path ||
           path == program.path + " (deleted)";
  }

  bool has_lost_patches(const StubImage& image) {
    return std::ranges::any_of(process_.stubs(), [&](const Stub& stub) {
      return stub.state.owner == static_cast<uint32_t>(::getpid()) &&
             std::ranges::equal(stub.header.hash, header_of(image).hash) &&
             process_.patched(stub) != PatchedProcess::Patched::All;
    });
  }

  // With no build id, only all of a file's code tells.
  bool is_same_build(const StubImage& image, const Mapping& mapping, Word bias) const {
    const Identity& file = job_.file_of(image);
    const auto elf = process_.elf_at(bias + image.header_address);
    if (!elf || elf->build_id() != image.build_id) return false;
    return !image.build_id.empty() || mapping.inode == file.inode ||
           user::fingerprint_of(linux::open_mapped_file(
               static_cast<uint32_t>(process_.live_thread()), mapping)) == file.fingerprint;
  }

  bool has_semaphores_mapped(const StubImage& image, Word bias) const {
    if (header_of(image).semaphores == 0) return true;
    const wire::StubSemaphore first = semaphore_of(image, 0);
    const Mapping* data = process_.mapping_at(first.address + bias);
    return data != nullptr && !data->is_executable &&
           data->offset + (first.address + bias - data->start) == first.offset;
  }

  // Gives whether the process has the image's file. Another inode has its path on an overlay, and
  // after an update. A guard serves any copy of its library, as in a chroot.
  bool note_copies(const StubImage& image) {
    const Identity& file = job_.file_of(image);
    bool has_any = false;
    for (const Mapping& mapping : process_.mappings()) {
      if (!mapping.is_executable || mapping.inode == 0) continue;
      const bool is_namesake = mapping.inode != file.inode && mapping.path == file.path;
      if (is_namesake && !image.is_guard) namesakes_.push_back(&mapping);
      const uint64_t into = image.first_offset - mapping.offset;
      const bool may_be =
          mapping.inode == file.inode || is_namesake || (image.is_guard && !image.build_id.empty());
      if (!may_be || into >= mapping.end - mapping.start) continue;
      const Word bias = process_.tracee().as_word(static_cast<Word>(mapping.start + into) -
                                                  arch::code_address(patch_of(image, 0).address));
      if (!is_same_build(image, mapping, bias)) continue;
      has_any = true;
      found_.push_back(mapping.inode);
      const Stub* stub = find_stub(process_, image, bias);
      const auto is_listed = [&](const Needs::Install& other) {
        return other.image == &image && other.bias == bias;
      };
      if (!has_semaphores_mapped(image, bias)) {
        needs_.is_loading = true;
      } else if ((stub == nullptr || process_.patched(*stub) != PatchedProcess::Patched::All ||
                  (!image.is_guard && stub->state.owner != static_cast<uint32_t>(::getpid()))) &&
                 std::ranges::none_of(needs_.installs, is_listed)) {
        needs_.installs.insert(image.is_guard ? needs_.installs.begin() : needs_.installs.end(),
                               {&image, bias, Word(mapping.start), Word(mapping.end)});
      }
    }
    return has_any;
  }

  void note_guard(const StubImage& image) {
    const char* risk = "an exception could not pass a return probe, since ";
    const bool has_thunks = header_of(image).thunks != 0;
    const std::vector<Mapping>& mappings = process_.mappings();
    if (has_thunks && std::ranges::any_of(mappings, [](const Mapping& mapping) {
          return mapping.path.find("/libunwind.so.1") != std::string::npos;
        })) {
      needs_.obstacle = std::string(risk) + "it has LLVM's libunwind";
    }
    if (!image.why_unguarded.empty()) needs_.unguarded = image.why_unguarded;
    if (image.guard == wire::kNoGuard || note_copies(job_.plan.images[image.guard])) return;
    const auto library = std::ranges::find_if(mappings, process::is_c_library);
    if (library == mappings.end()) {
      needs_.is_loading = true;
      needs_.awaits_guard |= has_thunks;
      return;
    }
    needs_.unguarded =
        "its C library is " + library->path + " and not " + job_.plan.images[image.guard].path;
    if (has_thunks) needs_.obstacle = risk + needs_.unguarded;
  }

  const Job& job_;
  PatchedProcess& process_;
  Needs needs_;
  std::vector<const Mapping*> namesakes_;
  std::vector<uint64_t> found_;
};

}  // namespace

bool is_in_scope(const Job& job, pid_t pid, bool is_in_target) {
  return std::ranges::any_of(
      job.plan.images, [&](const StubImage& image) { return is_for(image, pid, is_in_target); });
}

bool is_named(const Job& job, pid_t pid) {
  return std::ranges::any_of(job.plan.images,
                             [&](const StubImage& image) { return is_named(image, pid); });
}

Needs needs_of(const Job& job, PatchedProcess& process, bool is_in_target) {
  return process.mappings().empty() ? Needs() : NeedsFinder(job, process).run(is_in_target);
}

}  // namespace boardtap::agent::patcher
