// The places where a vmlinux is usually kept.
#pragma once

#include <string>
#include <vector>

namespace boardtap::symbols {

// The files that exist where one for this kernel would be, under `sysroot` and then on this
// machine. Either name may be empty, and neither is trusted. A build id alone also finds a module's
// debug file.
std::vector<std::string> installed_vmlinux_files(const std::string& release,
                                                 const std::string& build_id,
                                                 const std::string& sysroot);

// What -r may mean by `given`: one file, or for a release name, the best first. Throws Failure.
std::vector<std::string> vmlinux_files_for(const std::string& given, const std::string& sysroot);

}  // namespace boardtap::symbols
