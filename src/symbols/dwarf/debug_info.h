// The DWARF of a vmlinux or a program, read one unit at a time as questions come.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "symbols/dwarf/die.h"
#include "symbols/dwarf/file_names.h"
#include "symbols/dwarf/line_table.h"
#include "symbols/elf/address.h"
#include "symbols/elf/elf_image.h"
#include "symbols/store/function_index.h"
#include "symbols/values/type.h"

namespace boardtap::symbols {

class DebugInfo {
 public:
  // Throws Failure if the DWARF cannot be opened. `file` must outlive it.
  // For a module, `base` gives the kernel's, or null.
  explicit DebugInfo(const ElfImage& file, std::function<const DebugInfo*()> base = {});
  void keep_index_in(std::string directory) { cache_directory_ = std::move(directory); }

  const DebugInfo* base() const { return base_ ? base_() : nullptr; }
  const ElfImage& file() const { return file_; }
  const arch::Architecture& cpu() const { return file_.cpu(); }

  Dwarf* dwarf() const { return dwarf_.get(); }

  Dwarf_Die entry(const void* address) const;  // From Dwarf_Die::addr.
  Type type_of(Dwarf_Die die) const;           // By its DW_AT_type.
  std::span<const Dwarf_Die> units() const;

  std::optional<Dwarf_Die> unit_of_function(LinkAddress entry) const;
  // The C function whose code starts at `entry`. Of several, the one called `name`.
  std::optional<Dwarf_Die> function_at(LinkAddress entry, std::string_view name) const;
  // Where DWARF starts that code. On arm64 that can be after ftrace's two NOPs.
  LinkAddress described_entry(Dwarf_Die function, LinkAddress entry) const;

  // With its namespaces and classes: "ns::Shape::area".
  std::string_view full_name(Dwarf_Die die) const;
  // Whether `name` is that, or an ending of it.
  bool is_called(Dwarf_Die die, std::string_view name) const;

  // From the top of the kernel's source tree. Empty if unknown.
  std::string_view file_of(Dwarf_Die die) const;
  std::string_view source_path(const char* path, Dwarf_Die unit) const;  // `path` is libdw's.
  std::string file_of_unit(Dwarf_Die unit) const;
  // "fs/read_write.c:450"
  std::string source_of(Dwarf_Die die) const;

  // The first call may take seconds.
  const FunctionIndex& index() const;
  bool has_index() const { return index_.has_value(); }

  const LineTable& lines_of(Dwarf_Die unit) const;
  Dwarf_CFI* call_frames() const { return dwarf_getcfi(dwarf_.get()); }  // Null if there are none.
  Dwarf_CFI* exception_frames() const;  // Likewise. A program has most of its frames there.

  // The first top-level entry, in any unit, that is called `name` and is `wanted`.
  std::optional<Dwarf_Die> find(std::string_view name,
                                const std::function<bool(Dwarf_Die)>& wanted) const;
  // The definition of a type. `tag` is 0 for any kind. Of private types that share the name, the
  // one in `header` is taken. Throws Unreadable if that leaves a choice.
  std::optional<Dwarf_Die> find_type(int tag, std::string_view name,
                                     std::string_view header = "") const;

 private:
  struct Files {
    std::vector<FileName> names;
    std::map<uint64_t, std::string> paths;
  };

  std::optional<Dwarf_Die> unit_at(LinkAddress address) const;
  const std::vector<CodeRange>& functions_of(Dwarf_Die unit) const;
  uint64_t slack_at(LinkAddress entry) const;
  std::string relative_path(std::string_view path, Dwarf_Die unit) const;
  std::optional<std::string_view> listed_file(Dwarf_Die unit, uint64_t index) const;
  const std::string& source_root() const;
  std::vector<Dwarf_Die> distinct_definitions(int tag, std::string_view name) const;

  const ElfImage& file_;
  std::function<const DebugInfo*()> base_;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_;
  mutable std::optional<std::vector<Dwarf_Die>> units_;
  mutable std::optional<std::vector<CodeRange>> unit_code_;
  mutable std::map<const void*, std::vector<CodeRange>> functions_;
  mutable std::map<std::pair<int, std::string>, std::vector<Dwarf_Die>> definitions_;
  mutable std::optional<std::string> source_root_;
  mutable std::unordered_map<const char*, std::string> paths_;
  mutable std::map<const void*, LineTable> lines_;
  mutable std::unordered_map<const void*, Files> files_;
  mutable std::map<const void*, std::unordered_map<const void*, std::string>> full_names_;
  mutable std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> exception_frames_{nullptr, dwarf_cfi_end};
  std::string cache_directory_;
  mutable std::optional<FunctionIndex> index_;
};

// Whether `die` defines a type with `tag`, or with 0, any type that has a name.
bool defines_type(Dwarf_Die die, int tag);

// Whether `path` is `ending`, or ends with it after a slash.
bool path_ends_with(std::string_view path, std::string_view ending);

}  // namespace boardtap::symbols
