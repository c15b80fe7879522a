// Turns a typed program into IR, with one handler for each site.
#pragma once

#include <functional>

#include "compile/defines.h"
#include "compile/ir/ir.h"
#include "compile/ir/places.h"
#include "lang/program.h"
#include "probes/site.h"
#include "symbols/kernel/kernel.h"

namespace boardtap::compile {

using SiteLookup = std::function<const probes::Site&(lang::SiteId)>;

// Throws lang::ScriptError.
ir::Program lower(const lang::Program& script, const SiteLookup& sites, symbols::Kernel& kernel,
                  const Defines& defines, Places& places);

}  // namespace boardtap::compile
