// Turns a typed program into IR, with one handler for each site.
#pragma once

#include <functional>

#include "compile/defines.h"
#include "compile/ir.h"
#include "compile/places.h"
#include "lang/program.h"
#include "probes/site.h"
#include "symbols/kernel.h"

namespace boardtap::compile {

using SiteLookup = std::function<const probes::Site&(lang::SiteId)>;

// Throws lang::ScriptError.
ir::Program lower(const lang::Program& script, const SiteLookup& sites, symbols::Kernel& kernel,
                  const Defines& defines, Places& places);

}  // namespace boardtap::compile
