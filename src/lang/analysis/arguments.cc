#include "lang/analysis/arguments.h"

#include <algorithm>
#include <limits>

#include "lang/analysis/build.h"

namespace boardtap::lang {

syntax::File arguments_file(const std::vector<std::string>& arguments, Sources& sources) {
  constexpr size_t kMinCapacity = 32;
  const Source& source = sources.add(Source{"<arguments>", "global argc, argv", Origin::Shipped});
  const Location argc{&source, 7, 4};
  const Location argv{&source, 13, 4};
  const auto store = [&](size_t position, const std::string& text) {
    return build::assign({.kind = ExprKind::Name,
                          .text = "argv",
                          .args = {build::number(static_cast<int64_t>(position), argv)},
                          .location = argv},
                         build::string(text, argv));
  };

  Stmt body{.location = argv};
  for (size_t index = 0; index < arguments.size(); ++index) {
    body.body.push_back(store(index + 1, arguments[index]));
  }
  // This never runs, but gives argv its types.
  if (arguments.empty()) body.body.push_back(build::choose(build::number(0, argv), store(0, "")));

  syntax::File file{.source = &source};
  file.globals.push_back({.name = "argc",
                          .initial = build::number(static_cast<int64_t>(arguments.size()), argc),
                          .location = argc});
  file.globals.push_back(
      {.name = "argv",
       .capacity = static_cast<uint32_t>(std::max(kMinCapacity, arguments.size())),
       .location = argv});
  for (size_t position = 1; position <= kMinCapacity; ++position) {
    const std::string text = position <= arguments.size() ? arguments[position - 1] : "";
    file.globals.push_back({.name = "argv_" + std::to_string(position),
                            .initial = build::string(text, argv),
                            .location = argv});
  }
  const ProbePoint first{{{"begin", std::numeric_limits<int64_t>::min()}}, argv};
  file.probes.push_back({{{.point = first}}, std::move(body)});
  return file;
}

}  // namespace boardtap::lang
