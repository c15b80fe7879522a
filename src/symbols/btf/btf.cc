#include "symbols/btf/btf.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <dwarf.h>
#include <fmt/core.h>
#include <gelf.h>

#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/failure.h"
#include "symbols/dwarf/dwarf_writer.h"

namespace boardtap::symbols {
namespace {

using Btf = std::unique_ptr<btf, void (*)(btf*)>;

constexpr uint64_t kMaxCodeSize = uint64_t{1} << 30;

Failure damaged(const std::string& name) {
  return Failure(fmt::format("{} cannot be read: it is damaged, or newer than libbpf", name),
                 {"give the kernel's vmlinux with -r"});
}

Btf parse(std::string_view bytes, btf* base, const std::string& name) {
  libbpf_set_print(nullptr);
  // libbpf 1.1 takes a module's BTF only from a file.
  const Fd file = memory_file(bytes);
  Btf parsed(btf__parse_raw_split(fmt::format("/proc/self/fd/{}", file.get()).c_str(), base),
             btf__free);
  if (!parsed || btf__endianness(parsed.get()) != BTF_LITTLE_ENDIAN) throw damaged(name);
  return parsed;
}

// The tag of an entry that only qualifies, names or points to another.
const std::map<int, int> kWrapperTags{
    {BTF_KIND_PTR, DW_TAG_pointer_type},
    {BTF_KIND_TYPEDEF, DW_TAG_typedef},
    {BTF_KIND_CONST, DW_TAG_const_type},
    {BTF_KIND_VOLATILE, DW_TAG_volatile_type},
    {BTF_KIND_RESTRICT, DW_TAG_restrict_type},
    // Such as __user. Like restrict, it changes no layout or spelling.
    {BTF_KIND_TYPE_TAG, DW_TAG_restrict_type}};

class Translator {
 public:
  Translator(const btf* types, const BtfInput& input, const arch::Architecture& cpu)
      : types_(types), input_(input), out_(cpu.word_size), is_wanted_(btf__type_cnt(types)) {
    for (uint32_t id = 1; id < is_wanted_.size(); ++id) {
      const btf_type* type = at(id);
      marks_signed_enums_ |= btf_is_enum64(type) || (btf_is_enum(type) && btf_kflag(type));
    }
  }

  // A module's image has its own types, from `first` on, and only those others that they lead to.
  ImageParts translate(uint32_t first, const SymbolTable& symbols) {
    ImageParts parts;
    parts.sections.push_back({".text", "", SHF_ALLOC | SHF_EXECINSTR, kImageStart, kMaxCodeSize});
    parts.symbols.push_back({"_stext", 0, kImageStart});
    out_.begin(DW_TAG_compile_unit);
    out_.text(DW_AT_producer, input_.is_by_clang ? "clang" : "GCC");
    out_.code(kImageStart, kMaxCodeSize);
    out_.children();
    functions(first, symbols, parts);
    for (uint32_t id = first; id < is_wanted_.size(); ++id) {
      const int kind = btf_kind(at(id));
      if (kind != BTF_KIND_FUNC && kind != BTF_KIND_FUNC_PROTO && kind != BTF_KIND_VAR &&
          kind != BTF_KIND_DATASEC && kind != BTF_KIND_DECL_TAG) {
        want(id);
      }
    }
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows as it is walked.
    for (size_t i = 0; i < wanted_.size(); ++i) type_entry(wanted_[i]);
    out_.close();
    out_.add_sections_to(parts);
    return parts;
  }

 private:
  const btf_type* at(uint32_t id) const {
    const btf_type* type = btf__type_by_id(types_, id);
    if (type == nullptr) throw damaged(input_.name);
    return type;
  }

  std::string_view text(uint32_t offset) const {
    const char* found = btf__str_by_offset(types_, offset);
    if (found == nullptr) throw damaged(input_.name);
    return found;
  }

  void want(uint32_t id) {
    if (id >= is_wanted_.size()) throw damaged(input_.name);
    if (!is_wanted_[id]) wanted_.push_back(id);
    is_wanted_[id] = true;
  }

  void type_is(uint32_t id) {
    if (id == 0) return;  // void
    want(id);
    out_.reference(DW_AT_type, id);
  }

  void begin(int tag, uint32_t name, uint32_t id = 0) {
    out_.begin(tag, id);
    out_.text(DW_AT_name, text(name));
  }

  // BTF has no addresses, and keeps one prototype for all the static functions of a name.
  void functions(uint32_t first, const SymbolTable& symbols, ImageParts& parts) {
    std::unordered_map<std::string_view, int> prototypes;
    std::unordered_map<std::string_view, std::vector<const Symbol*>> copies;
    for (uint32_t id = first; id < is_wanted_.size(); ++id) {
      if (btf_is_func(at(id))) ++prototypes[text(at(id)->name_off)];
    }
    for (const Symbol& symbol : symbols.all()) {
      const auto distance = static_cast<uint64_t>(symbol.offset.bytes) - input_.origin.bytes;
      const SymbolName name(symbol.name);
      if (symbol.kind == Symbol::Kind::Function && !name.is_fragment && distance < kMaxCodeSize) {
        copies[name.function].push_back(&symbol);
      }
    }
    for (uint32_t id = first; id < is_wanted_.size(); ++id) {
      const btf_type* type = at(id);
      if (!btf_is_func(type)) continue;
      const std::string_view name = text(type->name_off);
      const std::vector<const Symbol*>& found = copies[name];
      if (prototypes[name] != 1 || found.size() != 1 || found[0]->name != name) continue;
      const uint64_t address = kImageStart + (found[0]->offset.bytes - input_.origin.bytes);
      parts.symbols.push_back(
          {std::string(name), 0, address, 1, GELF_ST_INFO(STB_LOCAL, STT_FUNC)});
      function(type, address, found[0]->is_global);
    }
  }

  void function(const btf_type* type, uint64_t address, bool is_global) {
    const btf_type* prototype = at(type->type);
    if (!btf_is_func_proto(prototype)) throw damaged(input_.name);
    begin(DW_TAG_subprogram, type->name_off);
    if (is_global) out_.flag(DW_AT_external);
    type_is(prototype->type);
    out_.code(address, 1);
    out_.children();
    for (const btf_param& parameter : std::span(btf_params(prototype), btf_vlen(prototype))) {
      if (parameter.type == 0) break;  // ...
      begin(DW_TAG_formal_parameter, parameter.name_off);
      type_is(parameter.type);
      out_.end();
    }
    out_.close();
  }

  void type_entry(uint32_t id) {
    const btf_type* type = at(id);
    switch (const int kind = btf_kind(type)) {
      case BTF_KIND_INT:
      case BTF_KIND_FLOAT:
        return base_type(type, id);
      case BTF_KIND_STRUCT:
      case BTF_KIND_UNION:
        return record(type, id);
      case BTF_KIND_ENUM:
      case BTF_KIND_ENUM64:
        return enumeration(type, id);
      case BTF_KIND_ARRAY:
        return array(*btf_array(type), id);
      case BTF_KIND_FWD:
        begin(btf_kflag(type) ? DW_TAG_union_type : DW_TAG_structure_type, type->name_off, id);
        out_.flag(DW_AT_declaration);
        return out_.end();
      case BTF_KIND_FUNC_PROTO:
        out_.begin(DW_TAG_subroutine_type, id);
        break;
      default:
        if (!kWrapperTags.contains(kind)) throw damaged(input_.name);
        begin(kWrapperTags.at(kind), kind == BTF_KIND_TYPEDEF ? type->name_off : 0, id);
    }
    type_is(type->type);
    out_.end();
  }

  void base_type(const btf_type* type, uint32_t id) {
    int encoding = DW_ATE_float;
    if (btf_is_int(type)) {
      const bool is_signed = (btf_int_encoding(type) & BTF_INT_SIGNED) != 0;
      encoding = is_signed ? DW_ATE_signed : DW_ATE_unsigned;
      if (type->size == 1) encoding = is_signed ? DW_ATE_signed_char : DW_ATE_unsigned_char;
      if ((btf_int_encoding(type) & BTF_INT_BOOL) != 0) encoding = DW_ATE_boolean;
    }
    begin(DW_TAG_base_type, type->name_off, id);
    out_.number(DW_AT_byte_size, type->size);
    out_.number(DW_AT_encoding, encoding);
    out_.end();
  }

  void record(const btf_type* type, uint32_t id) {
    const std::span members(btf_members(type), btf_vlen(type));
    // Types of one name are told apart by their lines, for which the layout stands in.
    size_t layout = 0;
    for (const btf_member& member : members) {
      layout = layout * 31 + std::hash<std::string_view>()(text(member.name_off)) + member.offset;
    }
    begin(btf_is_union(type) ? DW_TAG_union_type : DW_TAG_structure_type, type->name_off, id);
    out_.number(DW_AT_byte_size, type->size);
    out_.number(DW_AT_decl_line, layout & INT32_MAX);
    out_.children();
    for (uint32_t i = 0; i < members.size(); ++i) {
      uint64_t offset = btf_member_bit_offset(type, i);
      uint32_t width = btf_member_bitfield_size(type, i);
      // The older way to write a bit field is an integer type of its own.
      const int inner = btf__resolve_type(types_, members[i].type);
      if (!btf_kflag(type) && inner > 0 && btf_is_int(at(inner)) &&
          btf_int_bits(at(inner)) != at(inner)->size * 8) {
        offset += btf_int_offset(at(inner));
        width = btf_int_bits(at(inner));
      }
      begin(DW_TAG_member, members[i].name_off);
      type_is(members[i].type);
      if (width != 0) out_.number(DW_AT_bit_size, width);
      out_.number(width != 0 ? DW_AT_data_bit_offset : DW_AT_data_member_location,
                  width != 0 ? offset : offset / 8);
      out_.end();
    }
    out_.close();
  }

  void enumeration(const btf_type* type, uint32_t id) {
    // Before Linux 6.0 BTF takes every enumerator for an int, as C does.
    const bool is_signed = btf_kflag(type) || !marks_signed_enums_;
    begin(DW_TAG_enumeration_type, type->name_off, id);
    out_.number(DW_AT_byte_size, type->size);
    out_.children();
    for (int i = 0; i < btf_vlen(type); ++i) {
      int64_t value = 0;
      if (btf_is_enum64(type)) {
        begin(DW_TAG_enumerator, btf_enum64(type)[i].name_off);
        value = static_cast<int64_t>(btf_enum64_value(btf_enum64(type) + i));
      } else {
        begin(DW_TAG_enumerator, btf_enum(type)[i].name_off);
        value = btf_enum(type)[i].val;
        if (!is_signed) value &= UINT32_MAX;
      }
      if (is_signed) {
        out_.signed_number(DW_AT_const_value, value);
      } else {
        out_.number(DW_AT_const_value, value);
      }
      out_.end();
    }
    out_.close();
  }

  void array(const struct btf_array& shape, uint32_t id) {
    out_.begin(DW_TAG_array_type, id);
    type_is(shape.type);
    out_.children();
    out_.begin(DW_TAG_subrange_type);
    if (shape.nelems != 0) out_.number(DW_AT_count, shape.nelems);
    out_.end();
    out_.close();
  }

  const btf* types_;
  const BtfInput& input_;
  DwarfWriter out_;
  std::vector<bool> is_wanted_;
  std::vector<uint32_t> wanted_;
  bool marks_signed_enums_ = false;
};

}  // namespace

std::unique_ptr<ElfImage> image_from_btf(const BtfInput& input, const arch::Architecture& cpu,
                                         const SymbolTable& symbols) {
  const Btf kernel = parse(input.kernel, nullptr, input.name);
  const Btf module = input.module.empty() ? Btf(nullptr, btf__free)
                                          : parse(input.module, kernel.get(), input.name);
  Translator translator(module ? module.get() : kernel.get(), input, cpu);
  const uint32_t first = module ? btf__type_cnt(kernel.get()) : 1;
  return make_image(input.name, cpu, translator.translate(first, symbols), input.origin);
}

}  // namespace boardtap::symbols
