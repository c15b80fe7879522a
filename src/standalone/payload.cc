#include "standalone/payload.h"

#include <fcntl.h>
#include <unistd.h>

#include <utility>

#include "agent/kernel/facts.h"
#include "linux/elf_file.h"
#include "wire/protocol/codec.h"
#include "wire/protocol/features.h"
#include "wire/protocol/frames.h"
#include "wire/protocol/remedies.h"

namespace boardtap::standalone {
namespace {

constexpr size_t kMaxNotesLength = 4096;

Error damaged() {
  return {"this file is damaged or cut short", "copy it again, and do not strip it"};
}

Result<std::string> read_at(const Fd& file, uint64_t offset, size_t size) {
  if (::lseek(file.get(), static_cast<off_t>(offset), SEEK_SET) < 0) return damaged();
  Result<std::string> bytes = read_all(file.get(), size);
  return bytes && bytes->size() != size ? damaged() : bytes;
}

std::string described(const std::string& name, const std::string& build_id) {
  return name + (build_id.empty() ? ", with no build id" : ", build id " + build_id);
}

Status check_kernel(const wire::Standalone& built, const wire::Facts& board) {
  const wire::Facts& wanted = built.facts;
  bool is_same = wanted.cpu == board.cpu;
  if (!wanted.build_id.empty() && !board.build_id.empty()) {
    is_same &= wanted.build_id == board.build_id;
  } else if (!wanted.release.empty() || !wanted.build_id.empty()) {
    const Result<std::string> version = read_file("/proc/version", kMaxNotesLength);
    is_same &= wanted.release == board.release && version && version->starts_with(built.banner);
  }
  if (is_same) return ok();
  const auto kernel = [](const wire::Facts& facts) {
    if (facts.release.empty() && facts.build_id.empty()) return "any Linux on " + facts.machine;
    return described("Linux " + facts.release + " on " + facts.machine, facts.build_id);
  };
  return Error{"this file was built for another kernel",
               "it is for " + kernel(wanted) + "\nthe board runs " + kernel(board) +
                   "\nbuild it again, and " + wire::advice(wire::remedy::kVmlinux)};
}

Status check_module(const wire::ProbedModule& module) {
  const std::string folder = "/sys/module/" + module.name;
  if (::access((folder + "/initstate").c_str(), F_OK) != 0) {
    return Error{"the module '" + module.name + "' is not loaded",
                 "run 'modprobe " + module.name + "' first"};
  }
  const auto notes = read_file(folder + "/notes/.note.gnu.build-id", kMaxNotesLength);
  const std::string loaded = notes ? linux::build_id_in_notes(*notes) : "";
  if (loaded == module.build_id) return ok();
  return Error{"this file was built for another " + module.name + ".ko",
               "it is for " + described(module.name, module.build_id) + "\nthe board has " +
                   described(module.name, loaded)};
}

Status check_features(const wire::Features& wanted, const wire::Facts& board) {
  if (wanted.kprobe_events && board.uid != 0) {
    return Error{"kernel probes need root", "run this file as root"};
  }
  if (wanted.kprobe_events && !board.features.kprobe_events) {
    return Error{"this kernel does not offer kprobes",
                 "'boardtap doctor' says why; it must not be locked down"};
  }
  for (const auto& [name, feature] : wire::kOptionalFeatures) {
    if (!(wanted.*feature) || board.features.*feature) continue;
    return Error{
        std::string("this file relies on ") + name + ", which the kernel refuses",
        std::string("build it again with --without ") + name + ", or ask 'boardtap doctor' why"};
  }
  return ok();
}

}  // namespace

Result<Payload> Payload::open(const std::string& path) {
  Payload payload;
  payload.file_.reset(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!payload.file_) {
    return Error{system_error("cannot read " + path).message, wire::advice(wire::remedy::kProc)};
  }
  wire::Trailer trailer;
  const off_t end = ::lseek(payload.file_.get(), -static_cast<off_t>(sizeof trailer), SEEK_END);
  if (end < 0 || ::read(payload.file_.get(), &trailer, sizeof trailer) != sizeof trailer ||
      std::string_view(trailer.mark, sizeof trailer.mark) != wire::kStandaloneMark ||
      trailer.size > end) {
    return damaged();
  }
  const auto bytes =
      read_at(payload.file_, static_cast<uint64_t>(end) - trailer.size, trailer.size);
  BOARDTAP_TRY(bytes);
  if (wire::crc32(*bytes) != trailer.checksum) return damaged();
  Result<wire::Standalone> contents = wire::decode<wire::Standalone>(*bytes);
  if (!contents) return damaged();
  payload.contents = std::move(*contents);
  payload.store_ = trailer.store;
  return payload;
}

Result<std::string> Payload::read(const wire::Piece& piece) const {
  Result<std::string> bytes = read_at(file_, store_ + piece.offset, piece.size);
  return bytes && wire::crc32(*bytes) != piece.checksum ? damaged() : bytes;
}

Status check_board(const wire::Standalone& built, const wire::Facts& board) {
  BOARDTAP_TRY(check_kernel(built, board));
  BOARDTAP_TRY(check_features(built.facts.features, board));
  for (const wire::ProbedModule& module : built.modules) BOARDTAP_TRY(check_module(module));
  if (built.start.plan.kernel.empty() || board.cpus <= built.facts.cpus) return ok();
  const std::string cpus = std::to_string(board.cpus);
  return Error{"this file has room for " + std::to_string(built.facts.cpus) +
                   " CPUs, and the board can have " + cpus,
               "build it again with --cpus " + cpus};
}

}  // namespace boardtap::standalone
