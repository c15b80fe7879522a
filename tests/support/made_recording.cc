#include "support/made_recording.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "linux/page_builder.h"
#include "recording/writer.h"

namespace boardtap::test {
namespace {

std::string bytes_of(int64_t value, size_t size) {
  std::string bytes(reinterpret_cast<const char*>(&value), sizeof value);
  bytes.resize(size);
  return bytes;
}

}  // namespace

MadeRecording::MadeRecording(uint32_t word_size) {
  description.machine = word_size == 4 ? "armv7l" : "aarch64";
  description.release = "6.1.0";
  description.cpus = 2;
  description.word_size = word_size;
  const auto number = [](const std::string& name) { return Member{"int " + name, 4, true}; };
  const auto word = [&](const std::string& name) {
    return Member{"long " + name, word_size, true};
  };
  declare("sched", "sched_switch",
          {{"char prev_comm[16]", 16},
           number("prev_pid"),
           number("prev_prio"),
           word("prev_state"),
           {"char next_comm[16]", 16},
           number("next_pid"),
           number("next_prio")},
          R"("%s:%d %s ==> %s:%d", REC->prev_comm, REC->prev_pid, REC->prev_state ? )"
          R"(__print_flags(REC->prev_state, "|", { 1, "S" }, { 2, "D" }) : "R", REC->next_comm, )"
          R"(REC->next_pid)");
  declare("sched", "sched_wakeup", {{"char comm[16]", 16}, number("pid")},
          R"("comm=%s pid=%d", REC->comm, REC->pid)");
  declare("irq", "irq_handler_entry", {number("irq"), {"__data_loc char[] name", 4}},
          R"-("irq=%d name=%s", REC->irq, __get_str(name))-");
  declare("irq", "irq_handler_exit", {number("irq"), number("ret")}, R"("irq=%d", REC->irq)");
  for (const char* name : {"softirq_entry", "softirq_exit"}) {
    declare("irq", name, {{"unsigned int vec", 4}},
            R"-("vec=%u [action=%s]", REC->vec, __print_symbolic(REC->vec, { 1, "TIMER" }))-");
  }
  declare("raw_syscalls", "sys_enter", {word("id"), {"unsigned long args[6]", 6 * word_size}},
          R"-("NR %ld (%lx, %lx)", REC->id, REC->args[0], REC->args[1])-");
  declare("raw_syscalls", "sys_exit", {word("id"), word("ret")},
          R"("NR %ld = %ld", REC->id, REC->ret)");
  declare("ftrace", "print", {{"unsigned long ip", word_size}, {"char buf[]", 0}},
          R"("%ps: %s", (void *)REC->ip, REC->buf)");
  symbols = {{0x1000, 0x100, 't', "tracing_mark_write", ""},
             {0x1100, 0x40, 'T', "vfs_read", ""},
             {0x1140, 4, 'T', "_etext", ""}};
}

std::string& MadeRecording::declare(const std::string& system, const std::string& name,
                                    const std::vector<Member>& members, const std::string& print) {
  types_.push_back({name, members});
  std::string text = fmt::format("name: {}\nID: {}\nformat:\n", name, types_.size());
  uint32_t offset = 0;
  const auto list = [&](const std::vector<Member>& some) {
    for (const Member& member : some) {
      text += fmt::format("\tfield:{};\toffset:{};\tsize:{};\tsigned:{:d};\n", member.declaration,
                          offset, member.size, member.is_signed);
      offset += member.size;
    }
    text += "\n";
  };
  list({{"unsigned short common_type", 2},
        {"unsigned char common_flags", 1},
        {"unsigned char common_preempt_count", 1},
        {"int common_pid", 4, true}});
  list(members);
  description.events.push_back({system, text + "print fmt: " + print + "\n"});
  return description.events.back().format;
}

void MadeRecording::thread(uint32_t pid, uint32_t tid, const std::string& name,
                           uint32_t word_size) {
  state.threads.push_back({0, recording::Thread::Change::Found, tid, pid, 1, name, false,
                           word_size != 0 ? word_size : description.word_size, 'S'});
}

std::string& MadeRecording::add(uint64_t time, uint32_t cpu, uint32_t tid, const std::string& name,
                                const std::vector<Value>& values) {
  const auto type = std::ranges::find(types_, name, &Type::name);
  if (type == types_.end()) throw std::logic_error("no event is declared as " + name);
  size_t fixed = 8;
  for (const Member& member : type->members) fixed += member.size;
  std::string record = bytes_of(type - types_.begin() + 1, 4) + bytes_of(tid, 4);
  std::string rest;
  for (size_t at = 0; at < type->members.size(); ++at) {
    const Member& member = type->members[at];
    const auto* bytes = std::get_if<std::string>(&values.at(at));
    if (bytes == nullptr) {
      record += bytes_of(std::get<int64_t>(values[at]), member.size);
    } else if (member.size == 0) {
      rest += *bytes + '\0';
    } else if (member.declaration.find("_loc ") != std::string::npos) {
      const size_t base = member.declaration.starts_with("__rel") ? record.size() + 4 : 0;
      const bool is_text = member.declaration.find(" char[]") != std::string::npos;
      const std::string data = is_text ? *bytes + '\0' : *bytes;
      record += bytes_of(static_cast<int64_t>(data.size() << 16 | (fixed + rest.size() - base)), 4);
      rest += data;
    } else {
      record += (*bytes + std::string(member.size, '\0')).substr(0, member.size);
    }
  }
  return entries_.emplace_back(Entry{{time, time, cpu}, record + rest}).record;
}

std::string& MadeRecording::call(uint64_t time, uint32_t tid, int64_t number,
                                 const std::vector<int64_t>& words) {
  std::string registers;
  for (const int64_t word : words) registers += bytes_of(word, description.word_size);
  return add(time, 0, tid, "sys_enter", {number, registers});
}

std::string MadeRecording::name_of(uint32_t tid) const {
  const auto found = std::ranges::find(state.threads, tid, &recording::Thread::tid);
  return found != state.threads.end() ? found->name : "swapper";
}

void MadeRecording::switch_to(uint64_t time, uint32_t cpu, uint32_t from, uint32_t to,
                              int64_t from_state) {
  add(time, cpu, from, "sched_switch",
      {name_of(from), from, 120, from_state, name_of(to), to, 120});
}

void MadeRecording::lose(uint64_t from, uint64_t to, uint32_t cpu, uint64_t count) {
  entries_.push_back({{from, to, cpu, count}, ""});
}

std::string MadeRecording::save() {
  std::string path = folder_.path() + "/made.btr";
  recording::Writer writer(Fd(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)),
                           path, description);
  writer.write(state);
  writer.write(symbols);
  if (!changes.empty()) writer.write(changes);
  if (!output.empty()) writer.write(output);
  uint64_t end = 0;
  for (const auto& [place, record] : entries_) {
    end = std::max(end, place.to);
    linux::PageBuilder page(description.word_size, description.page_size);
    if (record.empty()) {
      writer.write_loss(recording::Buffer::Own, place);
    } else if (page.add(place.to, record)) {
      writer.write_pages(recording::Buffer::Own, place.cpu, page.trimmed());
    }
  }
  writer.finish({end, ""});
  return path;
}

}  // namespace boardtap::test
