// The part of a standalone file that is read on demand: tables, and the files that it carries.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/kernel/addresses.h"
#include "wire/protocol/standalone.h"

namespace boardtap::session {

class Store {
 public:
  wire::Piece add(std::string_view bytes);
  // `walk` gives its visitor every step, in order.
  std::vector<wire::StoredBlock> add_table(
      const std::function<void(const symbols::StepVisitor&)>& walk);
  // Throws Failure.
  wire::CarriedFile add_file(const std::string& path);

  // The whole standalone file.
  std::string join(std::string program, const wire::Standalone& contents) const;

 private:
  std::string bytes_;
};

// Writes the file whole or not at all. Throws Failure.
void write_standalone_file(const std::string& path, std::string_view bytes);

// Throws Failure if `path` holds anything but an earlier standalone file.
void check_is_replaceable(const std::string& path);

}  // namespace boardtap::session
