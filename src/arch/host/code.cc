#include "arch/host/code.h"

namespace boardtap::arch {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define BOARDTAP_DECLARATION(name, folder) \
  namespace folder {                       \
  extern const CodeTraits kCodeTraits;     \
  }
#define BOARDTAP_DESCRIPTOR(name, folder) &folder::kCodeTraits,
// NOLINTEND(bugprone-macro-parentheses)
BOARDTAP_CPUS(BOARDTAP_DECLARATION)

const CodeTraits& code_traits(Cpu cpu) {
  static constexpr const CodeTraits* kAll[] = {nullptr, BOARDTAP_CPUS(BOARDTAP_DESCRIPTOR)};
  return *kAll[static_cast<size_t>(traits(cpu).cpu)];
}

}  // namespace boardtap::arch
