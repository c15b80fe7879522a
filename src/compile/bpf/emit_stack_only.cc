// What is done differently for the BPF of Linux 4.4 to 4.17.
//
// A helper there reads and writes only the stack, and only a constant number of bytes. A map's
// value can be used only at constant offsets, and nothing reads a string. So keys, cells and
// records pass through Frame::kBounce, every string is padded with zeros, and probe_read, which
// takes any address for its source, does the copying that depends on a value.
#include <algorithm>

#include "compile/bpf/emitter.h"
#include "compile/ir/placed_failure.h"

namespace boardtap::compile::bpf {
namespace {

constexpr uint32_t kMaxCopyByWordsLength = 32;
constexpr int32_t kMinPageSize = 4096;
constexpr int32_t kPiece = 64;  // Of a string.
constexpr Address kText = Frame::kBounce;
constexpr Address kPageEnd{R10, Frame::kBounce.offset + kPiece};  // Another piece follows it.
constexpr int64_t kLowBits = 0x0101010101010101;
constexpr auto kHighBits = static_cast<int64_t>(0x8080808080808080);

static_assert(sizeof(wire::FragmentHeader) + wire::kFragmentSize == Frame::kBounceSize);

}  // namespace

// The verifier of Linux 4.4 does not let a helper be the first to write somewhere.
void Emitter::initialize(Address on_stack, uint32_t size) {
  if (!is_stack_only()) return;
  for (uint32_t at = 0; at < size; at += 8) code_.store(on_stack + at, 0);
}

void Emitter::use_bounce() {
  if (target_.facts.features.event_programs || code_.available().facts[kHasBounce]) return;
  initialize(Frame::kBounce, Frame::kBounceSize);
  code_.available().facts.set(kHasBounce);
}

// `from` is in the scratch value.
void Emitter::to_stack(Address to, Address from, uint32_t size) {
  if (size <= kMaxCopyByWordsLength) {
    for (uint32_t at = 0; at < size; at += 4) {
      code_.load(R0, from + at, 4);
      code_.store(to + at, R0, 4);
    }
    return;
  }
  code_.pointer(R1, to);
  code_.constant(R2, size);
  code_.pointer(R3, from);
  code_.call(read_helper(false, false));
}

// Copies the part of a string that starts at `offset` in it, a word at a time, and goes to `ended`
// after its NUL. kCell has the most characters that the whole may have.
void Emitter::take_text(Address to, Address from, uint32_t size, uint32_t offset, Label ended) {
  code_.constant(R4, kLowBits);
  code_.constant(R5, kHighBits);
  for (uint32_t at = 0; at < size; at += 8) {
    // A mask of the bits that are within the length.
    code_.pointer(R1, {kCell, -static_cast<int32_t>(offset + at)});
    code_.alu(BPF_LSH, R1, 3);
    code_.constant(R2, 63);
    code_.alu(BPF_SUB, R2, R1);
    code_.alu(BPF_ARSH, R2, 63);
    code_.alu(BPF_AND, R1, 63);
    code_.constant(R0, 1);
    code_.alu(BPF_LSH, R0, R1);
    code_.alu(BPF_SUB, R0, 1);
    code_.alu(BPF_OR, R0, R2);
    code_.load(R1, from + at);
    code_.alu(BPF_AND, R0, R1);
    // The lowest bit that is set in R1 is then the top one of the first NUL.
    code_.move(R1, R0);
    code_.alu(BPF_SUB, R1, R4);
    code_.move(R2, R0);
    code_.alu(BPF_XOR, R2, -1);
    code_.alu(BPF_AND, R1, R2);
    code_.alu(BPF_AND, R1, R5);
    code_.pointer(R2, {R1, -1});
    code_.alu(BPF_XOR, R2, R1);
    code_.alu(BPF_AND, R0, R2);
    code_.store(to + at, R0);
    code_.jump_if(BPF_JNE, R1, 0, ended);
  }
}

// Reads into kText. If the piece runs into missing memory, the rest of it is not 0, and `readable`
// is given the offset at which that starts.
void Emitter::read_piece(Address address, uint32_t offset, bool user, Address readable,
                         Label failed) {
  const auto find_piece = [&] {
    code_.load(R3, address);
    code_.pointer(R3, {R3, static_cast<int32_t>(offset)});
  };
  const Label whole = code_.label();
  find_piece();
  probe_read(kText, kPiece, user);
  code_.jump_if(BPF_JEQ, R0, 0, whole);

  find_piece();
  code_.alu(BPF_OR, R3, kMinPageSize - 1);
  code_.alu(BPF_SUB, R3, kPiece - 1);
  probe_read(kPageEnd, kPiece, user);
  code_.jump_if(BPF_JNE, R0, 0, failed);
  for (int32_t at = 0; at < kPiece; at += 8) code_.store(kPageEnd + kPiece + at, -1);
  find_piece();
  code_.move(R0, R3);
  code_.alu(BPF_AND, R0, kPiece - 1);
  code_.constant(R1, offset + kPiece);
  code_.alu(BPF_SUB, R1, R0);
  code_.store(readable, R1);
  code_.pointer(R3, kPageEnd);
  code_.alu(BPF_ADD, R3, R0);
  probe_read(kText, kPiece);
  code_.bind(whole);
}

// R0 has the most characters to read, which is less than the buffer's capacity.
void Emitter::read_text(Buffer into, Address address, bool user,
                        const std::function<void()>& fail) {
  const Address length = frame_.bytes(8);
  const Address readable = frame_.bytes(8);
  const uint32_t size = align8(into.capacity);
  const Label ended = code_.label();
  const Label failed = code_.label();
  const Label done = code_.label();
  // Through scratch memory, the verifier forgets what it knows of the length.
  code_.store(length, R0);
  code_.load(kCell, length);
  code_.store(readable, static_cast<int32_t>(size));
  use_bounce();
  clear(into, true);
  for (uint32_t offset = 0; offset < size; offset += kPiece) {
    code_.load(R0, length);
    code_.jump_if(BPF_JEQ, R0, static_cast<int32_t>(offset), ended);
    read_piece(address, offset, user, readable, failed);
    take_text(into.at + offset, kText, std::min<uint32_t>(kPiece, size - offset), offset, ended);
  }
  // It must have ended before the memory did.
  code_.bind(ended);
  code_.load(R0, readable);
  code_.jump_if(BPF_JGE, R0, static_cast<int32_t>(size), done);
  code_.pointer(R3, into.at);
  code_.alu(BPF_ADD, R3, R0);
  probe_read(kText, 1);
  code_.load(R0, kText, 1);
  code_.jump_if(BPF_JEQ, R0, 0, done);
  code_.bind(failed);
  fail();
  code_.bind(done);
}

// Leaves in R0 how many of its bytes are not 0.
void Emitter::count_characters(Buffer text) {
  code_.constant(R0, 0);
  code_.constant(R4, kLowBits);
  code_.constant(R5, ~kHighBits);
  for (uint32_t at = 0; at < text.capacity; at += 8) {
    code_.load(R1, text.at + at);
    code_.move(R2, R1);
    code_.alu(BPF_AND, R2, R5);
    code_.alu(BPF_ADD, R2, R5);
    code_.alu(BPF_OR, R1, R2);  // The top bit of each byte is now set unless the byte was 0.
    code_.alu(BPF_RSH, R1, 7);
    code_.alu(BPF_AND, R1, R4);
    code_.alu(BPF_MUL, R1, R4);
    code_.alu(BPF_RSH, R1, 56);
    code_.alu(BPF_ADD, R0, R1);
  }
}

// Adds 1 to bucket R0, which is from `first` to before `end`.
void Emitter::count_in_bucket(Address buckets, int32_t first, int32_t end, Label done) {
  if (end - first == 1) {
    code_.load(R1, buckets + int64_t{8} * first);
    code_.alu(BPF_ADD, R1, 1);
    code_.store(buckets + int64_t{8} * first, R1);
    return code_.jump(done);
  }
  const int32_t middle = (first + end) / 2;
  code_.unless(BPF_JGE, R0, middle, [&] { count_in_bucket(buckets, first, middle, done); });
  count_in_bucket(buckets, middle, end, done);
}

// Gives the next place in the record, and makes it the last item, as wire/runtime/record.h
// describes.
Address Emitter::open_placed_item(uint32_t most) {
  const uint32_t start = placed_size_;
  const Address link = record_ + start + sizeof(wire::ItemHeader) + align8(most);
  placed_size_ += sizeof(wire::ItemHeader) + align8(most) + sizeof(wire::ItemLink);
  if (placed_size_ > sizeof(wire::RecordHeader) + record_space_) {
    throw PlacedFailure(place(), "a handler with so much to send needs Linux 4.18");
  }
  code_.load(R0, size_field(), 2);
  code_.store(link + offsetof(wire::ItemLink, previous_end), R0, 4);
  code_.store(link + offsetof(wire::ItemLink, start), static_cast<int32_t>(start), 4);
  code_.store(size_field(), static_cast<int32_t>(placed_size_), 2);
  code_.available().record_size.reset();
  return record_ + start;
}

// Goes to `done`, unless the buffer is full.
void Emitter::send_fragments(Label done) {
  const Label dropped = code_.label();
  use_bounce();
  for (uint32_t at = 0; at < placed_size_; at += wire::kFragmentSize) {
    const uint32_t size = std::min(wire::kFragmentSize, placed_size_ - at);
    has_chained_loops() ? code_.load(R0, parts_) : code_.constant(R0, 0);
    code_.store(Frame::kBounce + offsetof(wire::FragmentHeader, part), R0, 4);
    code_.store(Frame::kBounce + offsetof(wire::FragmentHeader, offset), static_cast<int32_t>(at),
                4);
    to_stack(Frame::kBounce + 8, record_ + at, size);
    code_.call(BPF_FUNC_get_smp_processor_id);
    code_.alu32(BPF_MOV, R3, R0);
    code_.move(R1, kContext);
    code_.relocated(R2, wire::Relocation::Kind::Map, wire::kRecordMap);
    code_.pointer(R4, Frame::kBounce);
    code_.constant(R5, 8 + size);
    code_.call(BPF_FUNC_perf_event_output);
    code_.jump_if(BPF_JNE, R0, 0, dropped);
    code_.load(R0, size_field(), 2);
    code_.jump_if(BPF_JLE, R0, static_cast<int32_t>(at + size), done);
  }
  code_.bind(dropped);
}

// Frees the record's places for the next iterations of a loop.
void Emitter::send_part() {
  const Label sent = code_.label();
  const Label done = code_.label();
  code_.load(R0, size_field(), 2);
  code_.jump_if(BPF_JEQ, R0, sizeof(wire::RecordHeader), done);
  leave_if_own();
  send_fragments(sent);
  keep_unsent();
  code_.jump(out_);
  code_.bind(sent);
  count(parts_.offset);
  code_.store(size_field(), sizeof(wire::RecordHeader), 2);
  code_.bind(done);
}

}  // namespace boardtap::compile::bpf
