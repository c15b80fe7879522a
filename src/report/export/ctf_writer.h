// Writes a trace in the Common Trace Format 1.8, laid out as LTTng's kernel tracer does.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "report/format/field.h"
#include "report/output.h"
#include "report/trace.h"

namespace boardtap::report {

class CtfWriter {
 public:
  CtfWriter(const recording::Description& about, const Destination& folder)
      : about_(about), folder_(folder) {}

  // Starts an event, whose fields follow. The first of each `kind` declares them, so later ones
  // must have the same. `kind` tells apart events that have one name and different fields.
  void begin(const Event& event, std::string_view name, size_t kind = 0);
  void number(std::string_view name, Integer type, int64_t value, bool in_hex = false);
  void text(std::string_view name, std::string_view value);
  // `bytes` is the numbers as the board stores them.
  void numbers(std::string_view name, Integer type, std::string_view bytes, bool in_hex);

  void lose(const Loss& loss);
  // Writes the metadata, and what is left of the streams.
  void finish();

 private:
  struct Class {
    uint32_t id = 0;
    std::vector<std::string> names;
    std::string fields;
  };
  struct Stream {
    Output out;
    std::string events;  // Of the packet that is open.
    uint64_t begin = 0;
    uint64_t end = 0;
    uint64_t packets = 0;
    uint64_t discarded = 0;
  };

  Stream& stream_of(uint32_t cpu);
  void write_packet(uint32_t cpu, Stream& stream);
  std::string declare(std::string_view type, std::string_view name, std::string_view suffix = "");

  const recording::Description& about_;
  const Destination& folder_;
  std::map<uint32_t, Stream> streams_;
  std::map<size_t, std::map<std::string, Class, std::less<>>> classes_;
  uint32_t class_count_ = 0;
  Class* declaring_ = nullptr;
  std::string* payload_ = nullptr;
};

}  // namespace boardtap::report
