#include "report/export/ctf_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/clock.h"
#include "report/catalog.h"
#include "report/text.h"

namespace boardtap::report {
namespace {

constexpr uint32_t kMagic = 0xc1fc1fc1;
constexpr size_t kPacketHead = 4 + 4 + 8 + 6 * 8 + 4;
constexpr size_t kFullPacket = 1 << 17;
constexpr std::string_view kStreamPrefix = "channel0_";

// Trace Compass picks its kernel analyses, and the names that they look for, by `env`.
constexpr std::string_view kMetadata = R"(/* CTF 1.8 */

typealias integer {{ size = 32; align = 8; signed = false; }} := uint32_t;
typealias integer {{ size = 32; align = 8; signed = true; }} := int32_t;
typealias integer {{ size = 64; align = 8; signed = false; }} := uint64_t;

trace {{
	major = 1;
	minor = 8;
	byte_order = le;
	packet.header := struct {{
		uint32_t magic;
		uint32_t stream_id;
		uint64_t stream_instance_id;
	}};
}};

env {{
	hostname = "{}";
	domain = "kernel";
	sysname = "Linux";
	kernel_release = "{}";
	tracer_name = "lttng-modules";
	tracer_major = 2;
	tracer_minor = 10;
	tracer_patchlevel = 0;
	converted_by = "boardtap";
}};

clock {{
	name = "monotonic";
	freq = 1000000000;
	offset_s = {};
	offset = {};
	absolute = TRUE;
}};

typealias integer {{
	size = 64; align = 8; signed = false;
	map = clock.monotonic.value;
}} := uint64_clock_monotonic_t;

stream {{
	id = 0;
	packet.context := struct {{
		uint64_clock_monotonic_t timestamp_begin;
		uint64_clock_monotonic_t timestamp_end;
		uint64_t content_size;
		uint64_t packet_size;
		uint64_t packet_seq_num;
		uint64_t events_discarded;
		uint32_t cpu_id;
	}};
	event.header := struct {{
		uint32_t id;
		uint64_clock_monotonic_t timestamp;
	}};
	event.context := struct {{
		int32_t _pid;
		int32_t _tid;
		string _procname;
	}};
}};
)";

// The metadata is a program of sorts, so nothing but these characters gets into it.
std::string plain(std::string_view text, std::string_view also = "") {
  std::string made(text);
  for (char& c : made) {
    if (!std::isalnum(static_cast<unsigned char>(c)) && also.find(c) == std::string_view::npos) {
      c = '_';
    }
  }
  return made;
}

std::string integer_type(Integer type, bool in_hex) {
  return fmt::format("integer {{ size = {}; align = 8; signed = {}; base = {}; }}", type.size * 8,
                     type.is_signed, in_hex ? 16 : 10);
}

}  // namespace

bool is_ctf_entry(std::string_view name) {
  return name == "metadata" || name.starts_with(kStreamPrefix);
}

CtfWriter::Stream& CtfWriter::stream_of(uint32_t cpu) {
  const auto found = streams_.find(cpu);
  if (found != streams_.end()) return found->second;
  Stream stream{folder_.entry(fmt::format("{}{}", kStreamPrefix, cpu))};
  return streams_.emplace(cpu, std::move(stream)).first->second;
}

void CtfWriter::write_packet(uint32_t cpu, Stream& stream) {
  std::string& out = stream.out.bytes;
  const uint64_t bits = 8 * (kPacketHead + stream.events.size());
  append_binary(out, kMagic);
  append_binary(out, uint32_t{0});
  for (const uint64_t value :
       {uint64_t{cpu}, stream.begin, stream.end, bits, bits, stream.packets++, stream.discarded}) {
    append_binary(out, value);
  }
  append_binary(out, cpu);
  out += stream.events;
  stream.events.clear();
  stream.begin = stream.end;
  stream.out.drain();
}

void CtfWriter::begin(const Event& event, std::string_view name, size_t kind) {
  auto& named = classes_[kind];
  auto found = named.find(name);
  declaring_ = nullptr;
  if (found == named.end()) {
    found = named.emplace(name, Class{class_count_++}).first;
    declaring_ = &found->second;
  }
  Stream& stream = stream_of(event.cpu);
  if (stream.events.size() >= kFullPacket) write_packet(event.cpu, stream);
  stream.end = std::max(stream.end, event.time);
  if (stream.events.empty()) stream.begin = stream.end;
  payload_ = &stream.events;
  append_binary(*payload_, found->second.id);
  append_binary(*payload_, stream.end);
  const uint32_t no_process = event.tid == 0 ? 0 : UINT32_MAX;
  append_binary(*payload_, event.thread != nullptr ? event.thread->pid : no_process);
  append_binary(*payload_, event.tid);
  append_utf8(*payload_, event.thread_name());
  *payload_ += '\0';
}

// Readers drop one underscore from the front of a name, which keeps it from being a keyword.
std::string CtfWriter::declare(std::string_view type, std::string_view name,
                               std::string_view suffix) {
  std::string unique = "_" + plain(name);
  std::vector<std::string>& names = declaring_->names;
  while (std::ranges::find(names, unique) != names.end()) unique += '_';
  names.push_back(unique);
  declaring_->fields += fmt::format("\t\t{} {}{};\n", type, unique, suffix);
  return unique;
}

void CtfWriter::number(std::string_view name, Integer type, int64_t value, bool in_hex) {
  if (declaring_ != nullptr) declare(integer_type(type, in_hex), name);
  payload_->append(reinterpret_cast<const char*>(&value), type.size);
}

void CtfWriter::text(std::string_view name, std::string_view value) {
  if (declaring_ != nullptr) declare("string", name);
  append_utf8(*payload_, value);
  *payload_ += '\0';
}

void CtfWriter::numbers(std::string_view name, Integer type, std::string_view bytes, bool in_hex) {
  if (declaring_ != nullptr) {
    const std::string length = declare("uint32_t", fmt::format("_{}_length", name));
    declare(integer_type(type, in_hex), name, "[" + length + "]");
  }
  const size_t count = bytes.size() / type.size;
  append_binary(*payload_, static_cast<uint32_t>(count));
  *payload_ += bytes.substr(0, count * type.size);
}

// A reader places a loss between the end of one packet and the end of the next, so an empty packet
// spans it. It takes a packet's number that is skipped as a loss of unknown size.
void CtfWriter::lose(const Loss& loss) {
  Stream& stream = stream_of(loss.cpu);
  stream.end = std::max(stream.end, std::min(loss.from, loss.to));
  if (stream.events.empty()) stream.begin = stream.end;
  write_packet(loss.cpu, stream);
  stream.end = std::max(stream.end, loss.to);
  stream.discarded += loss.count;
  if (loss.count == 0) {
    ++stream.packets;
    stream.begin = stream.end;
  }
  write_packet(loss.cpu, stream);
}

void CtfWriter::finish() {
  for (auto& [cpu, stream] : streams_) {
    if (!stream.events.empty()) write_packet(cpu, stream);
    stream.out.flush();
  }
  Output out = folder_.entry("metadata");
  int64_t whole = about_.realtime_offset / kSecond;
  int64_t rest = about_.realtime_offset % kSecond;
  if (rest < 0) {
    --whole;
    rest += kSecond;
  }
  out.bytes = fmt::format(kMetadata, plain(about_.hostname, ".-"), plain(about_.release, ".-+"),
                          whole, rest);
  for (const auto& [kind, named] : classes_) {
    for (const auto& [name, each] : named) {
      out.bytes += fmt::format(
          "\nevent {{\n\tname = \"{}\";\n\tid = {};\n\tstream_id = 0;\n"
          "\tfields := struct {{\n{}\t}};\n}};\n",
          plain(name), each.id, each.fields);
    }
  }
  out.flush();
}

}  // namespace boardtap::report
