// Carries values from a function's entry to a probe on its return, through hidden arrays.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "compile/lower/body.h"
#include "compile/lower/unit.h"

namespace boardtap::compile::lowering {

// The arrays of one probe, which all its sites share.
class EntryArrays {
 public:
  explicit EntryArrays(Unit& unit) : unit_(unit) {}

  // The global that holds a site's value number `ordinal` of that type.
  uint32_t array(Type type, uint32_t ordinal, bool is_own);
  // Gives the next site arrays of its own, which are faster. For memory's sake, only a few get
  // them.
  bool add_owner() { return ++owners_ <= kMaxOwners; }
  // A statement that counts a return whose entry left no values.
  Node count_miss();
  // Adds the handler that tells of those, if any can be counted. `owner` is the probe point.
  void warn_of_misses(const lang::Location& owner);

 private:
  static constexpr uint32_t kMaxOwners = 3;

  Unit& unit_;
  uint32_t owners_ = 0;
  std::map<std::tuple<Type, uint32_t, uint32_t>, uint32_t> arrays_;  // By type, ordinal and owner.
  std::optional<Node> count_miss_;
};

// What one return site wants saved.
class EntryValues {
 public:
  struct Linked {
    ir::Handler entry;
    Node return_body;
  };

  // `owner` is the probe point.
  EntryValues(Unit& unit, const probes::Site& return_site, const lang::Location& owner);
  EntryValues(const EntryValues&) = delete;
  EntryValues& operator=(const EntryValues&) = delete;

  // The value that `expr` had at the entry, as the return handler `user` reads it.
  Typed use(const Expr& expr, const std::optional<lang::Location>& blame, wire::Place place,
            BodyLowering& user);

  size_t size() const { return values_.size(); }
  void truncate(size_t size);
  uint32_t call_depth() const { return code_.call_depth(); }

  // Makes the entry handler, and puts the taking of the values before `body`. No two sites that
  // share `arrays` may have one `site_number`.
  Linked link(Node body, EntryArrays& arrays, int64_t site_number);

 private:
  struct Saved {
    Expr expr;
    Typed at_entry;
    uint32_t local = 0;  // In the return handler.
    int64_t bit = 0;     // Set in the mask if it was read. 0 if reading it cannot fail.
  };

  const Saved& find_or_add(const Expr& expr, const std::optional<lang::Location>& blame,
                           wire::Place place, BodyLowering& user);
  int64_t used_bits() const;

  Unit& unit_;
  probes::Site site_;
  wire::Place place_;
  BodyLowering code_;
  std::vector<Saved> values_;
  uint32_t mask_ = ir::kNone;  // A local of the return handler.
};

}  // namespace boardtap::compile::lowering
