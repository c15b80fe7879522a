// The conversions of the kernel's printf, such as %08lx and %pI4.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "report/format/field.h"
#include "report/format/kernel_names.h"

namespace boardtap::report {

struct Conversion {
  static constexpr int kAbsent = -1;
  static constexpr int kFromArgument = -2;
  static constexpr int kWidest = 4096;

  char letter = 0;        // 0 for none, at the end of a format.
  std::string extension;  // The "I4" of %pI4.
  Integer type;
  int width = kAbsent;
  int precision = kAbsent;
  bool left = false;
  bool zeros = false;
  bool alternate = false;
  char sign = 0;

  // Whether it prints what its pointer points to, as %pM does.
  bool takes_bytes() const;

  void set_width(int64_t argument);
  void set_precision(int64_t argument);

  void append_value(std::string& out, int64_t value, const KernelNames& kernel) const;
  void append_bytes(std::string& out, std::string_view bytes) const;
  // Applies the precision and the width to the text that was appended since `start`.
  void fit_text(std::string& out, size_t start) const;
};

// Moves the text before the next conversion from `format` to `text`, and takes that conversion.
// Nothing if it is one that cannot be printed from a record.
std::optional<Conversion> take_conversion(std::string_view& format, std::string& text,
                                          uint32_t word_size);

}  // namespace boardtap::report
