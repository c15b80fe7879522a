// Finds what the script and the library declare, by name and as each file sees it.
#pragma once

#include <compare>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "lang/parse.h"
#include "lang/syntax.h"

namespace boardtap::lang {

template <class T>
struct Declared {
  const T* item = nullptr;
  const syntax::File* file = nullptr;
  bool operator==(const Declared&) const = default;
  auto operator<=>(const Declared& other) const {
    return std::compare_three_way()(item, other.item);
  }
};

struct AliasName {
  const ProbePoint* name = nullptr;
  std::string shape;
  std::vector<Declared<syntax::Alias>> definitions;  // All of them apply.
};

// boardtap's own functions see nothing of the user's, so no script can break them by its choice of
// names. The code of an alias becomes part of the user's probe, and does see the user's globals.
class Declarations {
 public:
  explicit Declarations(const Parsed& parsed);

  const syntax::File& script() const { return script_; }

  // Its item is null if there is none.
  Declared<syntax::Global> global(std::string_view name, const syntax::File& from,
                                  bool in_function) const;
  // Of every arity, with the script's first.
  std::vector<Declared<syntax::Function>> functions(std::string_view name,
                                                    const syntax::File& from) const;
  // By the text of the name.
  const std::map<std::string, AliasName>& aliases() const { return aliases_; }

  // Those that the script can use.
  std::vector<std::string_view> global_names() const;
  std::vector<std::string_view> function_names() const;

 private:
  void add(const syntax::File& file);

  const syntax::File& script_;
  std::map<std::string_view, std::vector<Declared<syntax::Global>>> globals_;
  std::map<std::string_view, std::vector<Declared<syntax::Function>>> functions_;
  std::map<std::string, AliasName> aliases_;
};

}  // namespace boardtap::lang
