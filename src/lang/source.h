// The text of scripts and library files, and places in it.
#pragma once

#include <compare>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

namespace boardtap::lang {

enum class Origin : uint8_t {
  Script,    // The user's script and its arguments.
  Included,  // A library file from a -I directory.
  Shipped,   // boardtap's own library, which alone may call intrinsics.
};

struct Source {
  std::string name;  // As messages show it: a path, or "<input>" for -e.
  std::string text;
  Origin origin = Origin::Script;
  std::string subfolder;  // Of a library file, within its directory: "", or such as "6.1/arm".
};

struct Expansion;

// A run of bytes in a source. It is valid for as long as the Sources that it points into.
struct Location {
  const Source* source = nullptr;  // Null for no place at all.
  uint32_t offset = 0;
  uint32_t length = 0;
  const Expansion* expansion = nullptr;  // The macro call that brought this text here, if any.

  bool in_library() const { return source != nullptr && source->origin != Origin::Script; }
  bool is_shipped() const { return source != nullptr && source->origin == Origin::Shipped; }
  // The outermost macro call that this came from, or itself.
  Location written() const;
  auto operator<=>(const Location&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct Expansion {
  std::string_view name;  // "@twice", or "$1" for a script argument.
  Location call;
};

// From the start of `first` to the end of `last`, if they lie in one text. Otherwise `first`.
Location span(const Location& first, const Location& last);

// Owns everything that locations point to.
class Sources {
 public:
  Sources() = default;
  Sources(const Sources&) = delete;
  Sources& operator=(const Sources&) = delete;

  const Source& add(Source source) { return sources_.emplace_back(std::move(source)); }
  const Expansion& add(const Expansion& expansion) { return expansions_.emplace_back(expansion); }

 private:
  std::deque<Source> sources_;
  std::deque<Expansion> expansions_;
};

}  // namespace boardtap::lang
