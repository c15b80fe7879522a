// Types and prototypes from BTF that is made here.
#include <bpf/btf.h>

#include <random>

#include "fake_board.h"
#include "small_kernel.h"
#include "symbols/kernel/modules.h"

namespace boardtap::symbols {
namespace {

using namespace test;
using testing::HasSubstr;
using Btf = std::unique_ptr<btf, void (*)(btf*)>;

std::string bytes_of(const Btf& types) {
  uint32_t size = 0;
  const void* data = btf__raw_data(types.get(), &size);
  return {static_cast<const char*>(data), size};
}

struct Described : FakeBoard {
  Described() {
    const Btf kernel(btf__new_empty(), btf__free);
    btf* types = kernel.get();
    const int number = btf__add_int(types, "int", 4, BTF_INT_SIGNED);
    const int wide = btf__add_typedef(types, "loff_t", btf__add_int(types, "long long int", 8, 1));
    const int pair = btf__add_array(types, number, number, 2);
    const int mood = btf__add_enum(types, "mood", 4);
    btf__add_enum_value(types, "LOW", -1);
    const int either = btf__add_union(types, nullptr, 8);
    btf__add_field(types, "pair", pair, 0, 0);
    const int file = btf__add_struct(types, "file", 24);
    btf__add_field(types, "mood", mood, 0, 0);
    btf__add_field(types, "depth", number, 35, 5);
    btf__add_field(types, nullptr, either, 64, 0);
    btf__add_field(types, "pos", wide, 128, 0);
    for (const char* member : {"one", "other"}) {
      btf__add_struct(types, "private", 4);
      btf__add_field(types, member, number, 0, 0);
    }
    const int pointer = btf__add_ptr(types, btf__add_type_tag(types, "user", file));
    const int prototype = btf__add_func_proto(types, wide);
    btf__add_func_param(types, "file", pointer);
    btf__add_func_param(types, "offset", wide);
    btf__add_func_param(types, "whence", number);
    for (const char* name : {"seek", "hidden", "twin", "cloned"}) {
      btf__add_func(types, name, BTF_FUNC_STATIC, prototype);
    }

    const Btf module(btf__new_empty_split(types), btf__free);
    const int own = btf__add_func_proto(module.get(), 0);
    btf__add_func_param(module.get(), "opened", pointer);
    btf__add_func(module.get(), "poke", BTF_FUNC_STATIC, own);
    files = {{"/sys/kernel/btf/vmlinux", bytes_of(kernel)},
             {"/sys/kernel/btf/widget", bytes_of(module)},
             {"/proc/version", "Linux version 6.1.0 (gcc)"},
             {"/proc/modules", "widget 8192 0 - Live 0xbf000000\n"},
             {"/proc/kallsyms",
              "c0008000 T _stext\nc0008100 T seek\nc0008200 t hidden\nc0008300 t twin\n"
              "c0008400 t twin\nc0008500 t cloned.isra.0\nc0009000 T _etext\n"
              "bf000010 t poke\t[widget]\n"}};
  }
};

std::string recipe(const Value& value) { return to_string(value.number()); }

TEST(Btf, GivesArgumentsMembersAndBitFields) {
  Described board;
  Kernel kernel(board.sources());
  const Scope seek = scope(kernel, "seek");
  const Value file = seek.variable("file");
  EXPECT_EQ(file.type().name(), "struct file*");
  EXPECT_EQ(recipe(file.member("pos")), "s64[(r0 + 16)]");
  EXPECT_EQ(recipe(file.member("mood")), "s32[r0]");
  EXPECT_EQ(recipe(file.member("pair").element(Expression::constant(1))), "s32[(r0 + 12)]");
  const Expression byte = Expression::read(
      Expression::binary(Expression::Op::Add, Expression::register_word(0), 4), 1, false);
  EXPECT_EQ(file.member("depth").number(), extract_bits(byte, 3, 5, true));
  EXPECT_THAT(recipe(seek.variable("offset")), testing::AllOf(HasSubstr("r2"), HasSubstr("r3")));
  EXPECT_EQ(recipe(seek.variable("whence")), "s32[r13]");
  EXPECT_THAT(recipe(seek.return_value()), HasSubstr("r1"));
  EXPECT_EQ(kernel.type("struct file").size(), 24U);
  EXPECT_EQ(kernel.type("long long").size(), 8U);
}

TEST(Btf, OfAModuleExtendsTheKernels) {
  Described board;
  Kernel kernel(board.sources());
  Kernel& widget = kernel.modules().get("widget").kernel();
  EXPECT_EQ(recipe(scope(widget, "poke").variable("opened").member("pos")), "s64[(r0 + 16)]");
}

TEST(Btf, RefusesWhatItCannotBeSureOf) {
  Described board;
  Kernel kernel(board.sources());
  for (const char* symbol : {"twin", "cloned.isra.0"}) {
    EXPECT_THAT(failure_of([&] { scope(kernel, symbol); }), HasSubstr("BTF does not say where"));
  }
  EXPECT_THAT(failure_of([&] { kernel.type("private"); }), HasSubstr("2 different types"));
  EXPECT_THAT(failure_of([&] { kernel.global("jiffies"); }),
              HasSubstr("needs the kernel's vmlinux"));
  EXPECT_EQ(recipe(scope(kernel, "hidden").variable("file")), "r0");

  board.files["/proc/version"] = "Linux version 6.1.0 (clang version 14)";
  Kernel by_clang(board.sources());
  EXPECT_EQ(recipe(scope(by_clang, "seek").variable("file")), "r0");
  EXPECT_THAT(failure_of([&] { scope(by_clang, "hidden").variable("file"); }),
              HasSubstr("optimised out"));
}

TEST(Btf, DamageIsAnErrorAndNeverACrash) {
  const Described whole;
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
    Described board = whole;
    std::string& bytes = board.files["/sys/kernel/btf/vmlinux"];
    bytes[random() % bytes.size()] = static_cast<char>(random() % (round % 2 == 0 ? 20 : 256));
    Kernel kernel(board.sources());
    const auto read = [&] { scope(kernel, "seek").variable("file").member("depth").number(); };
    refused += failure_of(read) != "no failure" ? 1 : 0;
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace boardtap::symbols
