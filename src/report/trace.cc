#include "report/trace.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/failure.h"

namespace boardtap::report {
namespace {

constexpr uint32_t kIds = 1 << 16;
// So that a record of boardtap's own fits any page of a trace.dat.
constexpr size_t kMaxPayloadLength = 3000;

struct OwnType {
  std::string_view name;
  std::string_view element;
  std::string_view field;
  std::string_view print;
};
constexpr OwnType kOutput{"output", "char", "text", "__get_str(text)"};
constexpr OwnType kUndecoded{
    "undecoded", "u8", "bytes",
    "__print_hex(__get_dynamic_array(bytes), __get_dynamic_array_len(bytes))"};

std::string own_format(const OwnType& type, uint32_t id) {
  return fmt::format(
      "name: {}\nID: {}\nformat:\n"
      "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"
      "\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;\n"
      "\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;\n"
      "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n"
      "\tfield:__data_loc {}[] {};\toffset:8;\tsize:4;\tsigned:0;\n\n"
      "print fmt: \"%s\", {}\n",
      type.name, id, type.element, type.field, type.print);
}

}  // namespace

Trace::Trace(const std::string& path, Fd file)
    : reader_(path, std::move(file)),
      kernel_([this] { return reader_.symbols(); }, description().printk_formats),
      by_id_(kIds) {
  // Ours go first, where no other format can keep them from being parsed.
  const std::string output = own_format(kOutput, 1);
  const std::string undecoded = own_format(kUndecoded, 2);
  std::vector<FormatText> texts{{"boardtap", output}, {"boardtap", undecoded}};
  for (const recording::EventType& each : description().events) {
    texts.push_back({each.system, each.format});
  }
  std::vector<std::optional<ParsedFormat>> formats = parse_formats(texts, description().word_size);

  for (size_t index = 2; index < formats.size() && types_.size() < kIds - 3; ++index) {
    const std::optional<ParsedFormat>& format = formats[index];
    const auto id = static_cast<uint32_t>(format ? format->id : -1);
    if (!format || id >= kIds || by_id_[id] != nullptr) continue;
    by_id_[id] = add(std::string(texts[index].system), *format, std::string(texts[index].text));
  }
  uint32_t free_id = kIds;
  const auto add_own = [&](const OwnType& type, std::optional<ParsedFormat>& format) {
    if (!format) throw Failure("libtraceevent cannot parse any event format");
    while (by_id_[--free_id] != nullptr) {
    }
    format->id = static_cast<int32_t>(free_id);
    return add("boardtap", *format, own_format(type, free_id));
  };
  output_ = add_own(kOutput, formats[0]);
  undecoded_ = add_own(kUndecoded, formats[1]);
}

const EventType* Trace::add(const std::string& system, const ParsedFormat& format,
                            std::string text) {
  EventType& type = types_.emplace_back(system, format, description().word_size);
  type.index = types_.size() - 1;
  type.format_text = std::move(text);
  return &type;
}

const EventType* Trace::type_named(std::string_view full_name) const {
  const auto found = std::find_if(types_.rbegin(), types_.rend(), [&](const EventType& type) {
    return type.full_name == full_name;
  });
  return found != types_.rend() ? &*found : nullptr;
}

bool Walk::next() {
  if (!lines_.empty()) {
    take_line();
    return true;
  }
  event_.type = nullptr;
  item_ = items_.next();
  if (const auto* raw = std::get_if<recording::Event>(item_)) {
    const EventType* type = raw->id < kIds ? trace_.by_id_[raw->id] : nullptr;
    event_ = {raw->time, raw->cpu, raw->tid, type, raw->bytes, thread(raw->tid)};
    if (type == nullptr || !type->fits(raw->bytes)) {
      make_own(*trace_.undecoded_, raw->bytes.substr(0, kMaxPayloadLength));
    }
  } else if (const auto* output = std::get_if<recording::Text>(item_)) {
    event_ = {output->time, output->cpu, 0, nullptr, {}, &trace_.script_};
    lines_ = output->text;
    take_line();
  }
  return item_ != nullptr;
}

void Walk::take_line() {
  size_t size = std::min({lines_.find('\n'), lines_.size(), kMaxPayloadLength});
  // A line that is too long goes on in the next event, from the start of a character.
  while (size > kMaxPayloadLength - 3 && size < lines_.size() && (lines_[size] & 0xc0) == 0x80)
    --size;
  // A NUL would hide the rest of the line, so it ends one too.
  size = std::min(size, lines_.substr(0, size).find('\0'));
  make_own(*trace_.output_, std::string(lines_.substr(0, size)) + '\0');
  lines_.remove_prefix(size);
  if (lines_.starts_with('\n') || lines_.starts_with('\0')) lines_.remove_prefix(1);
}

void Walk::make_own(const EventType& type, std::string_view payload) {
  const uint32_t head[] = {type.id, event_.tid, static_cast<uint32_t>(payload.size() << 16 | 12)};
  made_.assign(reinterpret_cast<const char*>(head), sizeof head);
  made_ += payload;
  event_.type = &type;
  event_.record = made_;
}

}  // namespace boardtap::report
