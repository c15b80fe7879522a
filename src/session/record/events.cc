#include "session/record/events.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>
#include <string_view>

#include "base/failure.h"
#include "base/near_names.h"
#include "base/parse.h"

namespace boardtap::session {
namespace {

struct Preset {
  std::string_view name;
  const char* patterns;  // A kernel need not have them all.
  const char* option;    // What a kernel that has none of them lacks.
};

constexpr Preset kPresets[] = {
    {"scheduling",
     "sched:sched_switch sched:sched_waking sched:sched_wakeup sched:sched_wakeup_new "
     "sched:sched_migrate_task sched:sched_pi_setprio sched:sched_process_fork "
     "sched:sched_process_exec sched:sched_process_exit sched:sched_process_free",
     "CONFIG_EVENT_TRACING"},
    {"interrupts", "irq:irq_handler_* irq:softirq_* ipi:ipi_entry ipi:ipi_exit ipi:ipi_raise",
     "CONFIG_EVENT_TRACING"},
    // The events of single calls leave out the 32-bit programs of an arm64 kernel.
    {"syscalls", "raw_syscalls:*", "CONFIG_FTRACE_SYSCALLS"},
    {"memory",
     "kmem:mm_page_alloc kmem:mm_page_free kmem:rss_stat vmscan:mm_vmscan_kswapd_* "
     "vmscan:mm_vmscan_direct_reclaim_* compaction:mm_compaction_begin "
     "compaction:mm_compaction_end oom:mark_victim",
     "CONFIG_EVENT_TRACING"},
    {"files",
     "syscalls:sys_*_open syscalls:sys_*_openat syscalls:sys_*_openat2 syscalls:sys_*_close "
     "syscalls:sys_*_read syscalls:sys_*_readv syscalls:sys_*_pread64 syscalls:sys_*_write "
     "syscalls:sys_*_writev syscalls:sys_*_pwrite64 syscalls:sys_*_fsync syscalls:sys_*_fdatasync "
     "filemap:mm_filemap_* writeback:writeback_start writeback:writeback_written",
     "CONFIG_FTRACE_SYSCALLS"},
    {"block", "block:block_rq_* block:block_bio_queue block:block_bio_complete", "CONFIG_BLOCK"},
    {"network",
     "net:net_dev_queue net:net_dev_xmit net:netif_receive_skb net:netif_rx napi:napi_poll "
     "skb:kfree_skb sock:inet_sock_set_state tcp:tcp_retransmit_skb tcp:tcp_*_reset",
     "CONFIG_NET"},
};

std::string trimmed(const std::string& text) {
  const size_t start = text.find_first_not_of(" \t\n");
  if (start == std::string::npos) return "";
  return text.substr(start, text.find_last_not_of(" \t\n") + 1 - start);
}

std::string joined(const std::string& left, const char* how, const std::string& right) {
  return fmt::format("({}) {} ({})", left, how, right);
}

std::vector<std::string> matching(const std::string& pattern, const std::vector<std::string>& all) {
  std::vector<std::string> found;
  std::ranges::copy_if(all, std::back_inserter(found), [&](const std::string& event) {
    return ::fnmatch(pattern.c_str(), event.c_str(), 0) == 0;
  });
  return found;
}

[[noreturn]] void fail_unknown(const std::string& name, const std::vector<std::string>& all) {
  std::set<std::string> known;
  for (const std::string& event : all) {
    const size_t colon = event.find(':');
    if (name.find(':') == std::string::npos) {
      known.insert({event.substr(0, colon), event.substr(colon + 1)});
    } else {
      known.insert(name.ends_with(":*") ? event.substr(0, colon) + ":*" : event);
    }
  }
  for (const Preset& preset : kPresets) known.emplace(preset.name);
  std::vector<std::string> notes = did_you_mean(near_names(name, known));
  notes.push_back("'boardtap record --list' names the board's events; the presets are " +
                  preset_names());
  throw Failure(fmt::format("no event of the board's kernel matches '{}'", name), notes);
}

std::vector<std::string> resolve(const std::string& name, const std::vector<std::string>& all) {
  std::vector<std::string> found;
  const Preset* preset = std::ranges::find(kPresets, name, &Preset::name);
  if (preset != std::end(kPresets)) {
    for (const std::string& pattern : split(preset->patterns, ' ')) {
      std::ranges::copy(matching(pattern, all), std::back_inserter(found));
    }
    if (!found.empty()) return found;
    throw Failure(fmt::format("the board's kernel has no event of the preset '{}'", name),
                  {fmt::format("it needs {}", preset->option)});
  }
  if (name.find(':') != std::string::npos) {
    found = matching(name, all);
  } else {
    found = matching(name + ":*", all);
    std::ranges::copy(matching("*:" + name, all), std::back_inserter(found));
  }
  if (found.empty()) fail_unknown(name, all);
  return found;
}

}  // namespace

std::string preset_names() {
  std::string names;
  for (const Preset& preset : kPresets) names.append(names.empty() ? "" : ", ").append(preset.name);
  return names;
}

std::vector<EventPattern> parse_event_lists(const std::vector<std::string>& lists,
                                            const std::string& filter) {
  std::vector<EventPattern> patterns;
  for (const std::string& list : lists) {
    const size_t keyword = (list + " ").find(" if ");
    std::string condition = filter;
    if (keyword != std::string::npos) {
      const std::string own = trimmed(list.substr(keyword + 3));
      if (own.empty()) throw Failure(fmt::format("-e '{}' has no filter after 'if'", list));
      condition = filter.empty() ? own : joined(own, "&&", filter);
    }
    for (std::string name : split(list.substr(0, keyword), ',')) {
      name = trimmed(name);
      if (name.empty() || name.find_first_of(" \t\n") != std::string::npos) {
        throw Failure(fmt::format("-e takes events with commas between them, not '{}'", list),
                      {"as in -e 'irq:*,sched:sched_switch' or -e 'sched_switch if prev_pid == 1'; "
                       "a script goes in -E"});
      }
      std::ranges::replace(name, '/', ':');
      patterns.push_back({std::move(name), condition});
    }
  }
  return patterns;
}

std::vector<wire::ChosenEvent> choose_events(const std::vector<EventPattern>& patterns,
                                             const std::string& available) {
  const std::vector<std::string_view> names = split_words(available, " \t\r\n");
  std::vector<std::string> all(names.begin(), names.end());
  // The probes of other runs come and go.
  std::erase_if(all, [](const std::string& event) { return event.starts_with("boardtap:"); });
  std::map<std::string, wire::ChosenEvent> chosen;
  for (const EventPattern& pattern : patterns) {
    for (std::string name : resolve(pattern.name, all)) {
      const bool is_named = name == pattern.name || name.ends_with(":" + pattern.name);
      std::ranges::replace(name, ':', '/');
      wire::ChosenEvent& event =
          chosen.try_emplace(name, wire::ChosenEvent{name, pattern.filter, true}).first->second;
      event.optional &= !is_named;
      // A hit is recorded if any pattern asks for it.
      if (event.filter.empty() || event.filter == pattern.filter) continue;
      event.filter = pattern.filter.empty() ? "" : joined(event.filter, "||", pattern.filter);
    }
  }
  std::vector<wire::ChosenEvent> events;
  events.reserve(chosen.size());
  for (auto& [name, event] : chosen) events.push_back(std::move(event));
  return events;
}

}  // namespace boardtap::session
