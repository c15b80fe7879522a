// Macros, and the ones that .stpm files offer to every other file.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "lang/diagnostic.h"
#include "lang/front_end.h"
#include "lang/parser/token.h"

namespace boardtap::lang::parser {

struct Macro {
  Location location;                              // Of its name.
  std::map<std::string_view, size_t> parameters;  // Their positions, by name.
  std::vector<Token> body;
};

using Macros = std::map<std::string_view, Macro>;  // By name, without the @.

bool is_macro_file(const Source& source);

// If the fault is in a file from -I, adds a warning that the file is left out. Otherwise throws it.
void skip_library_file(const Source& source, const ScriptError& fault, Warnings& warnings);

// What all the files of one compilation are read with.
class Environment {
 public:
  Environment(const Options& options, Sources& sources, Warnings& warnings);

  const Options& options() const { return options_; }
  Sources& sources() { return sources_; }

  // Reads only the files that mention `name`, since their conditionals may need a board.
  const Macro* library_macro(std::string_view name);
  // Each with its @, whether or not a conditional leaves it out.
  std::vector<std::string> library_macro_names() const;

 private:
  struct File {
    const Source* source = nullptr;
    bool started = false;
    Macros macros;
  };

  void read(File& file);

  const Options& options_;
  Sources& sources_;
  Warnings& warnings_;
  std::vector<File> files_;
  std::map<std::string_view, const Macro*> found_;
};

}  // namespace boardtap::lang::parser
