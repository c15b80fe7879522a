// The grammar of a file: globals, functions, aliases and probes.
#include <cstdint>
#include <set>
#include <utility>

#include "base/near_names.h"
#include "lang/parser/grammar.h"

namespace boardtap::lang::parser {
namespace {

constexpr std::string_view kDeclarations[] = {"probe", "function", "global", "private"};

class FileParser {
 public:
  FileParser(const Source& source, Environment& environment)
      : cursor_(source, environment), file_{&source} {}

  syntax::File parse() {
    while (!cursor_.at_end()) {
      if (cursor_.accept(";")) continue;
      if (cursor_.accept("probe")) {
        probe_or_alias();
        continue;
      }
      const bool is_private = cursor_.accept("private");
      if (cursor_.accept("function")) {
        function(is_private);
      } else if (cursor_.accept("global") || is_private) {
        do {
          global(is_private);
        } while (cursor_.accept(","));
      } else {
        refuse(cursor_.peek());
      }
    }
    return std::move(file_);
  }

 private:
  [[noreturn]] static void refuse(const Token& token) {
    if (token.is("}")) {
      throw ScriptError(token.location, "this '}' has no '{' before it",
                        {"remove it, or look above for a missing '{'"});
    }
    std::vector<std::string> notes = did_you_mean(near_names(token.text, kDeclarations, 1));
    if (notes.empty()) notes.emplace_back("statements go inside a probe: probe begin { ... }");
    unexpected(token, "'probe', 'function' or 'global'", std::move(notes));
  }

  void global(bool is_private) {
    const Token name = cursor_.name("the name of a global");
    syntax::Global global{std::string(name.text), is_private};
    global.location = name.location;
    global.wraps = cursor_.accept("%");
    if (cursor_.accept("[")) {
      const Location start = cursor_.peek().location;
      const int64_t size = cursor_.signed_number();
      if (size < 1 || size > INT32_MAX) {
        throw ScriptError(cursor_.since(start), "an array's size must be from 1 to 2147483647");
      }
      global.capacity = static_cast<uint32_t>(size);
      cursor_.expect("]");
    }
    global.is_unlocked = file_.source->origin == Origin::Shipped && cursor_.accept("@unlocked");
    if (cursor_.accept("=")) {
      if (global.wraps || global.capacity) {
        throw ScriptError(cursor_.previous().location, "an array cannot have an initial value",
                          {"fill it in a begin probe"});
      }
      global.initial = initial_value();
    }
    file_.globals.push_back(std::move(global));
  }

  Expr initial_value() {
    Expr value = expression(cursor_);
    if (value.is(ExprKind::Number, ExprKind::String)) return value;
    throw ScriptError(value.location, "a global's initial value must be a literal number or string",
                      {"compute it in a begin probe"});
  }

  std::optional<Type> declared_type() {
    if (!cursor_.accept(":")) return std::nullopt;
    if (cursor_.accept("long")) return Type::Long;
    if (cursor_.accept("string")) return Type::String;
    unexpected(cursor_.peek(), "'long' or 'string'", {"those are the only types"});
  }

  void parameters(syntax::Function& function) {
    const Location opener = cursor_.open("(");
    if (cursor_.accept(")")) return;
    std::set<std::string_view> names;
    do {
      const Token name = cursor_.name("the name of a parameter");
      if (!names.insert(name.text).second) {
        throw ScriptError(name.location,
                          "there is already a parameter named " + in_quotes(name.text));
      }
      function.parameters.push_back({std::string(name.text), declared_type(), name.location});
    } while (cursor_.accept(","));
    cursor_.close(")", opener);
  }

  void function(bool is_private) {
    const Token name = cursor_.name("the name of a function");
    syntax::Function function{std::string(name.text), is_private, declared_type()};
    function.location = name.location;
    parameters(function);
    function.priority = file_.source->origin == Origin::Script ? 0 : 1;
    if (cursor_.accept(":")) {
      if (cursor_.peek().is_word()) {
        unexpected(cursor_.peek(), "a priority",
                   {"the result's type goes after the name: function f:long()"});
      }
      const Location start = cursor_.peek().location;
      function.priority = cursor_.signed_number();
      if (function.priority < 1) {
        throw ScriptError(cursor_.since(start), "a function's priority must be 1 or more");
      }
    }
    function.body = body(cursor_, BodyOf::Function);
    file_.functions.push_back(std::move(function));
  }

  Stmt handler() {
    if (!cursor_.at("{")) {
      unexpected(cursor_.peek(), "'{'",
                 {"a probe's points are separated by ',', and its statements go in braces"});
    }
    return body(cursor_, BodyOf::Probe);
  }

  void probe_or_alias() {
    std::vector<syntax::Point> points = probe_points(cursor_, brace_bytes_);
    if (!cursor_.at("=") && !cursor_.at("+=")) {
      file_.probes.push_back({std::move(points), handler()});
      return;
    }
    syntax::Alias alias;
    for (syntax::Point& name : points) alias.names.push_back(alias_name(std::move(name)));
    const bool epilogue_only = cursor_.take().is("+=");
    alias.points = probe_points(cursor_, brace_bytes_);
    (epilogue_only ? alias.epilogue : alias.prologue) = handler();
    if (cursor_.accept(",")) {
      if (epilogue_only) {
        throw ScriptError(cursor_.previous().location, "an alias made with '+=' has only one block",
                          {"for a prologue and an epilogue, write '='"});
      }
      alias.epilogue = handler();
    }
    file_.aliases.push_back(std::move(alias));
  }

  static ProbePoint alias_name(syntax::Point name) {
    bool plain = name.need == syntax::Point::Need::Required && name.condition.is_any();
    for (const Component& component : name.point.components) {
      plain = plain && component.name.find('*') == std::string::npos;
    }
    if (plain) return std::move(name.point);
    throw ScriptError(name.point.location, "the name of an alias cannot have '*', '?', '!' or 'if'",
                      {"those go on the points after the '='"});
  }

  Cursor cursor_;
  syntax::File file_;
  size_t brace_bytes_ = 0;
};

}  // namespace

syntax::File file(const Source& source, Environment& environment) {
  return FileParser(source, environment).parse();
}

}  // namespace boardtap::lang::parser
