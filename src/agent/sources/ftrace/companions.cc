#include "agent/sources/ftrace/companions.h"

#include <utility>

namespace boardtap::agent::ftrace {

using Kind = Layout::Companion::Kind;

Companions::Companions(const Layout& layout)
    : empty_looks_failed_(layout.support.empty_looks_failed),
      if_missing_(layout.places.size()),
      texts_(layout.places.size()) {
  for (const Layout::Companion& companion : layout.companions) {
    const bool is_check = companion.kind == Kind::Check;
    for (const uint32_t fetch : companion.fetches) {
      if_missing_[fetch] = is_check ? Verdict::Readable : Verdict::TooLong;
    }
  }
  clear();
}

void Companions::add(const Layout::Companion& companion, const linux::TraceRecord& record,
                     uint32_t text_at) {
  expect_thread(record.thread());
  for (const uint32_t fetch : companion.fetches) {
    const linux::DataLoc string(record.bytes, text_at);
    bool is_read = string.size != 0;
    texts_[fetch].clear();
    if (companion.kind != Kind::Proofs) {
      is_read |= empty_looks_failed_ && record.bytes.size() > text_at + 4;
      texts_[fetch] = linux::text_at(record.bytes, string.offset, string.size);
    }
    verdicts_[fetch] = !is_read                         ? Verdict::Failed
                       : companion.kind == Kind::Proofs ? Verdict::Readable
                                                        : Verdict::Text;
    text_at += 4;
  }
}

void Companions::expect_thread(uint32_t thread) {
  if (std::exchange(thread_, thread) != thread) clear();
}

void Companions::clear() { verdicts_ = if_missing_; }

}  // namespace boardtap::agent::ftrace
