#include "symbols/btf/board_types.h"

#include "symbols/btf/btf.h"
#include "symbols/kernel/kallsyms.h"
#include "symbols/kernel/module.h"

namespace boardtap::symbols {
std::unique_ptr<ElfImage> image_of_board_types(Kernel& kernel, const KernelSources& sources) {
  constexpr size_t kMaxBtfSize = size_t{256} << 20;
  const arch::Architecture* cpu = arch::architecture(kernel.identity().cpu);
  if (cpu == nullptr || !kernel.has_board() || !sources.uses_btf) return nullptr;
  BtfInput input{.name = "the board's BTF"};
  std::optional<std::string> of_module;
  if (sources.module != nullptr) {
    of_module = kernel.read_board_file("/sys/kernel/btf/" + sources.module->name());
    if (!of_module || of_module->empty()) return nullptr;
    input.name += " for " + sources.module->name();
    input.module = *of_module;
    input.origin = sources.module->origin();
  }
  // It runs to 5 MB, which takes a slow link long.
  const auto stem = cache_path(sources.cache_directory, kernel.identity().build_id);
  Result<std::string> kept = read_file(stem ? *stem + ".btf" : "", kMaxBtfSize);
  const auto of_kernel =
      kept ? std::move(*kept) : kernel.read_board_file("/sys/kernel/btf/vmlinux");
  if (!of_kernel) return nullptr;
  input.kernel = *of_kernel;
  const std::optional<std::string> version = kernel.read_board_file("/proc/version");
  input.is_by_clang = !version || version->find("clang") != std::string::npos;

  std::unique_ptr<ElfImage> image = image_from_btf(input, *cpu, kernel.symbols());
  if (stem && !read_file(*stem + ".btf", 1)) write_cache_file(*stem + ".btf", *of_kernel);
  return image;
}

}  // namespace boardtap::symbols
