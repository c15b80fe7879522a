// The code of a program or library, where stubs can patch it, and the stub that does.
//
// This is all that the rest of the host knows of stubs. Each CPU's stub/ folder derives a CodeFile.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "arch/instruction.h"
#include "arch/stub/layout.h"

namespace boardtap::arch::stub {

struct Segment {
  uint32_t address = 0;  // The link address.
  uint32_t offset = 0;   // In the file.
  bool is_code = false;
  std::string bytes;
};

struct Function {
  std::string name;
  uint32_t address = 0;  // With the Thumb bit.
  uint32_t size = 0;
  bool is_exported = false;
};

struct Range {
  uint32_t start = 0;
  uint32_t end = 0;
};

struct FileContents {
  std::vector<Segment> segments;
  std::vector<Function> functions;
  // The rest matter only where data and two instruction sets are mixed.
  std::vector<Range> not_thumb;  // What the file marks as data or as ARM code.
  Range exidx;
  std::map<uint32_t, std::string> imports;  // By their slots in the GOT.
  std::string machine;                      // The board's, as uname -m gives it.
};

// Words to follow "cannot probe SITE: ". None if there is no obstacle.
using Reason = std::optional<std::string>;

// A function of the C library at which a stub must step in.
// In AArch64 code, FindTable is _dl_find_object and SearchTable is dl_iterate_phdr.
enum class Hook : uint8_t { None, FindTable, SearchTable, Prctl, Syscall, Advise };

inline constexpr const char* kHookIsThere =
    "boardtap hooks this function itself, to keep exceptions and seccomp working";

struct Probe {
  uint32_t address = 0;             // With the Thumb bit.
  bool is_entry = false;            // Each hit must be a call of a function.
  std::vector<uint32_t> selectors;  // As in wire/plan/user_plan.h.
  std::vector<uint32_t> return_selectors;
  Hook hook = Hook::None;
};

struct Patch {
  // The instructions between these run in the stub. A branch replaces their first four bytes.
  uint32_t address = 0;
  uint32_t end = 0;
  uint32_t original = 0;      // Those bytes.
  std::vector<Probe> probes;  // Each is at one of the instructions, or at their end.
  bool is_thumb = false;
  bool may_be_big_endian = false;
};

struct Patches {
  std::vector<Patch> hooks;  // Nothing else is patched within these.
  std::vector<Patch> all;

  Reason why_not_beside_hooks(const Patch& patch) const;
};

// On a CPU that has_uprobes, a stub enters the kernel by jumping to a uprobe. That is on an
// indirect jump that the program seldom runs, by whose register the stub gets back.
struct UprobeTrigger {
  uint32_t address = 0;
  uint32_t link = 0;
  uint32_t selector_register = 0;
};

struct ImageOptions {
  uint32_t lost_selector = 0;
  uint32_t confined_selector = 0;
  std::vector<std::pair<uint32_t, uint32_t>> semaphores;  // Link address and offset in the file.
  UprobeTrigger trigger;
};

class CodeFile {
 public:
  virtual ~CodeFile() = default;

  const Architecture& cpu() const { return cpu_; }
  // The four bytes at an address of the code. Those past its end are 0.
  std::optional<uint32_t> word(uint32_t address) const;
  uint32_t offset_of(uint32_t address) const;
  const std::vector<Function>& functions() const { return contents_.functions; }  // By address.
  // Those that start there, which is one for each of a function's names.
  std::vector<const Function*> functions_at(uint32_t address) const;
  const Function* function(std::string_view name) const;

  // The address of the Probe for a site.
  virtual uint32_t probe_address(uint32_t site, bool is_thumb, bool is_inside) const = 0;
  // Takes probes by rising address.
  virtual Reason add(const Probe& probe, Patches& patches) const = 0;
  // Why the first instruction of a function is no sign of a call.
  Reason why_not_entry(uint32_t address) const;
  // Why a function's return address must not be replaced.
  Reason why_not_return(uint32_t address) const;
  // For a C library, or for a static program.
  std::vector<Probe> hooks() const;
  virtual std::optional<UprobeTrigger> find_trigger(const std::set<uint32_t>& /*taken*/) const {
    return std::nullopt;
  }

  // Fills in the code, as wire/plan/user_plan.h lays it out, and what it takes to find the patches.
  // There must be at least one. Throws Failure if they are too many.
  void make_image(const std::vector<Patch>& patches, const ImageOptions& options,
                  wire::StubImage& image) const;

  // Of the longest function that starts there.
  uint32_t size_at(uint32_t address) const;

 protected:
  CodeFile(const Architecture& cpu, FileContents contents);

  const FileContents& contents() const { return contents_; }
  std::optional<size_t> code_segment(uint32_t address) const;

 private:
  virtual bool loops_to_entry(uint32_t address) const = 0;
  virtual Reason why_return_address_matters(uint32_t address) const = 0;
  virtual std::vector<std::pair<std::string_view, Hook>> hooked_functions() const = 0;
  // Writes all that follows the header, up to the table of patches, which it gives.
  virtual std::vector<wire::StubPatch> write_stub(const std::vector<Patch>& patches,
                                                  const UprobeTrigger& trigger,
                                                  wire::StubHeader& header, Buffer& code) const = 0;

  const Architecture& cpu_;
  FileContents contents_;
};

// For the CPUs' folders.
inline constexpr const char* kNotAnInstruction = "it is not at an instruction";
inline constexpr const char* kUnmovable = "an instruction there cannot run at another address";
inline constexpr const char* kInSystemCall = "a thread may be waiting in the system call there";
inline constexpr const char* kStartsAtomic = "an atomic operation starts there";
inline constexpr const char* kReadsReturnAddress =
    "reads its return address, which a return probe replaces";
std::string_view without_underscores(std::string_view name);

}  // namespace boardtap::arch::stub
