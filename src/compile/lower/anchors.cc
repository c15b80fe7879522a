// Turns the text offsets of modules, which mean something only to the host, into anchors.
#include <algorithm>

#include "compile/ir/build.h"
#include "compile/lower/finish.h"
#include "symbols/kernel/modules.h"

namespace boardtap::compile::lowering {

void anchor_modules(ir::Program& program, symbols::Kernel& kernel) {
  const symbols::Modules& modules = kernel.modules();
  const auto anchor_address = [&](Node& node) {
    if (node.op != Op::KernelAddress) return;
    if (const symbols::Module* module = modules.at({node.number})) {
      symbols::Anchored found = module->address_anchor({node.number});
      std::vector<wire::Anchor>& all = program.anchors;
      node.index = static_cast<uint32_t>(std::ranges::find(all, found.anchor) - all.begin());
      if (node.index == all.size()) all.push_back(std::move(found.anchor));
      node.number = found.offset;
    }
  };
  for (ir::Function& function : program.functions) ir::for_each(function.body, anchor_address);
  for (ir::Handler& handler : program.handlers) {
    ir::for_each(handler.code.body, anchor_address);
    wire::Kprobe* kprobe = handler.site.kprobe();
    if (kprobe == nullptr) continue;
    if (symbols::Module* module = modules.at({kprobe->offset})) {
      symbols::Anchored found = module->probe_anchor({kprobe->offset});
      kprobe->anchor = std::move(found.anchor);
      kprobe->offset = found.offset;
    }
  }
}

}  // namespace boardtap::compile::lowering
