// Turns one handler into one BPF program. Each emit_*.cc holds one kind of operation.
//
// A number is computed into R0, and R1 holds the other operand: with R6, these are the registers
// that the 32-bit JIT keeps in real ones. Anything may overwrite R0 to R5.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compile/bpf/assembler.h"
#include "compile/bpf/capacity.h"
#include "compile/bpf/frame.h"
#include "compile/bpf/generate.h"
#include "compile/bpf/layout.h"
#include "wire/runtime/format.h"
#include "wire/runtime/record.h"

namespace boardtap::compile::bpf {

class Emitter {
 public:
  Emitter(const Handler& handler, const ir::Program& program, const Layout& layout,
          const Target& target);

  // The handler's program, and then those that its loops go on in.
  std::vector<wire::BpfProgram> run();
  uint32_t scratch_size() const { return frame_.scratch_size(); }
  // At most, over all the iterations of the loops that the verifier goes through.
  uint64_t branches_in_iterations() const { return branches_in_iterations_; }
  bool sends_records() const { return record_space_ > 0; }
  uint32_t record_size() const { return sizeof(wire::RecordHeader) + record_space_; }  // At most.
  // Whether it uses wire::kSpillMap.
  bool spills() const { return sends_records() && target_.facts.cpus > 1 && !is_stack_only(); }

 private:
  const wire::Site& site() const { return program_.handlers[handler_.index].site; }

  Address size_field() const { return record_ + offsetof(wire::RecordHeader, size); }
  wire::Place place() const { return program_.handlers[handler_.index].place; }
  bool is_stack_only() const { return layout_.plan.is_stack_only; }
  bool has_chained_loops() const { return layout_.loop_maps.contains(handler_.index); }

  // A value that has been computed and put aside.
  struct Saved {
    Buffer buffer;
    bool is_text = false;
  };

  // An entry of an array that the handler reads more than once. Its keys are fixed for the hit.
  struct CachedCell {
    const Node* access = nullptr;
    Address pointer;  // What the lookup gave.
  };

  // The scratch value starts with the counters, then these.
  static constexpr uint32_t kNameSize = 16;
  static constexpr Address kFault{kScratch, sizeof(wire::Counters)};
  static constexpr Address kIds{kScratch, kFault.offset + sizeof(wire::Fault)};
  static constexpr Address kUsers{kScratch, kIds.offset + 8};
  static constexpr Address kCpu{kScratch, kUsers.offset + 8};
  static constexpr Address kName{kScratch, kCpu.offset + 8};
  static_assert(kName.offset + kNameSize == kScratchHeader);

  // emitter.cc: the program's frame, and statements
  void begin();
  void find_scratch();
  void enter_level();
  void run_handler();
  void take_level();
  void end();
  void allocate_locals();
  void statement(const Node& node);
  // Calls `arm` with 1 for the code of a true `test`, and with 2 for that of a false one.
  void if_else(const Node& test, const std::function<void(size_t)>& arm);
  void set_local(const Node& node);
  void try_catch(const Node& node);
  void act(const Node& node);
  void count(size_t counter);
  void find_value(wire::FixedMap map);
  void look_up(wire::FixedMap map);
  void request_stop();
  // The detail of the fault is in R0.
  void fault(wire::FaultKind kind, wire::Place place);
  Saved save(const Node& node);

  // emit_loops.cc
  void loop(const Node& node);
  void chained_loop(const Node& node);
  void repeat_body(const Node& node);
  void loop_for_a_while(const Node& node, Label top);
  void find_held_level();
  void start_counting_iterations();
  void begin_later_iterations(uint32_t map);

  // emit_stack_only.cc
  void initialize(Address on_stack, uint32_t size);
  void use_bounce();
  void to_stack(Address to, Address from, uint32_t size);
  void take_text(Address to, Address from, uint32_t size, uint32_t offset, Label ended);
  void read_text(Buffer into, Address address, bool user, const std::function<void()>& fail);
  void read_piece(Address address, uint32_t offset, bool user, Address readable, Label failed);
  void count_characters(Buffer text);
  void count_in_bucket(Address buckets, int32_t first, int32_t end, Label done);
  Address open_placed_item(uint32_t most);
  void send_fragments(Label done);
  void send_part();

  // emit_context.cc
  void context(Intrinsic which);
  void half_of(bpf_func_id helper, Fact fact, Address kept, bool upper);
  void now();
  void clock_offset();
  void fetch_name(Buffer into, bool padded);
  Buffer kept_name();
  void name(Buffer into, bool padded);
  void leave_if_own();

  // emit_numbers.cc
  void number(const Node& node);
  bool is_simple(const Node& node) const;
  void simple(const Node& node, Reg into);
  void operands(const Node& left, const Node& right);
  void arithmetic(const Node& node);
  void division(const Node& node);
  void branch(const Node& node, bool when, Label to);
  void frame_address();
  void read_number(const Node& node);
  void field(const Node& node);
  void extend(const Node& node);
  bpf_func_id read_helper(bool user, bool text) const;
  void probe_read(Address to, uint32_t size, bool user = false, bool text = false);  // From R3.
  void read_fault(const Node& read, Address address);

  // emit_strings.cc
  void string(const Node& node, Buffer into, bool padded = false);
  Buffer string_temporary(const Node& node, bool padded = false);
  void literal(const Node& node, Buffer into, bool padded);
  bool is_short(const Buffer& buffer) const;
  void clear(Buffer buffer, bool padded, uint32_t from = 0);
  void copy_words(Address to, Address from, uint32_t bytes);
  void copy_string(Buffer to, Buffer from, bool padded = false);
  void copy_to_nul(Address to, uint32_t capacity, Address from);
  void read_string(const Node& node, Buffer into, bool padded);
  void field_text(const Node& node, Buffer into, bool padded);
  void concatenate(const Node& node, Buffer into, bool padded);
  void branch_on_strings(const Node& node, bool when_equal, Label to);
  void branch_unless_literal(Buffer value, const std::string& text, Label to);
  void string_length(const Node& node);

  // emit_globals.cc
  void choose_cached_cells();
  void forget_cells(uint32_t global);
  Address make_key(const Node& node, const wire::SharedGlobal& shared);
  // An update also takes the cell, or none for a new one of zeros.
  void map_call(bpf_func_id helper, const wire::SharedGlobal& shared, Address key,
                std::optional<Address> cell = {});
  void use_table(const wire::SharedGlobal& shared, Address key, Label done,
                 const std::function<void()>& on_cell);
  void look_up_entry(const Node& node);
  void read_cell(const Node& node, const std::function<void(Address)>& found,
                 const std::function<void()>& missing);
  Address claim_cell(const Node& node, const wire::SharedGlobal& shared, Address key);
  void write_global(const Node& node);
  void write_entry(const Node& node, const wire::SharedGlobal& shared);
  bool write_by_key_length(const Node& node);
  void replace_entry(const Node& node, const wire::SharedGlobal& shared, Address key);
  void array_full(const Node& node);
  void increase(const Node& node, const wire::SharedGlobal& shared, Address key);
  void sample(Address cell, Address value, const wire::Global& global);
  void note_idle_thread(const Node& node, const wire::SharedGlobal& shared, Address key);

  // emit_record.cc
  uint32_t record_space() const;
  void start_record();
  Address find_room(uint32_t most);
  Address open_item(wire::ItemKind kind, uint32_t id, uint32_t most, bool is_text);
  void grow_record(std::optional<uint32_t> by);
  void close_item(Address item);
  void append(wire::ItemKind kind, uint32_t id, const Saved* value,
              const Node* iteration = nullptr);
  void append_fault(wire::ItemKind kind, uint32_t id, const Node* iteration = nullptr);
  void print(const Node& node);
  Saved capture(const Node& node);
  void report_failure(const Node* error);
  void send_whole(Label done);
  void keep_unsent();
  void send_record();

  // emit_output.cc
  std::optional<wire::Format> binary_format(const Node& print) const;
  void print_binary(const wire::Format& format, const std::vector<Saved>& arguments);
  void store_unaligned(Address to, uint32_t size);

  // emit_dispatch.cc
  void dispatch();

  // emit_stack.cc
  const arch::Architecture& cpu() const { return arch::traits(target_.facts.cpu); }
  uint32_t stack_size() const;
  void append_stack();
  void send_user_stack();

  const Handler& handler_;
  const ir::Program& program_;
  const Layout& layout_;
  const Target& target_;
  const Capacities capacities_;
  const uint32_t record_space_;  // For items. 0 if the handler never sends a record.
  const Address record_;
  Assembler code_;
  Frame frame_;
  std::vector<Buffer> locals_;
  std::vector<CachedCell> cached_cells_;
  std::map<uint32_t, Label> blocks_;
  std::vector<Label> catchers_;  // Where a failure goes. The first is outside every try.
  uint32_t placed_size_ = sizeof(wire::RecordHeader);  // With is_stack_only(): the record so far.
  // With has_chained_loops(). The second counts the parts of the record that have been sent.
  Address kept_gate_;
  Address parts_;
  Address iterations_;  // Where BPF has loops: how many iterations this program has made.
  uint64_t branches_in_iterations_ = 0;
  std::map<const Node*, uint32_t> loop_maps_;
  std::map<uint32_t, Label> loop_starts_;  // By map: of the program that is in it.
  Label finished_;                         // Sends the record, if there is one.
  Label oversized_;
  Label own_;
  Label out_;
};

}  // namespace boardtap::compile::bpf
