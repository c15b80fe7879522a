#include "agent/kernel/bpf.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "agent/kernel/version.h"

namespace boardtap::agent {
namespace {

constexpr size_t kLogSize = size_t{4} << 20;
constexpr int kLogLines = 4;
constexpr int kLoadTries = 5;
constexpr int kNotSupported = 524;  // The kernel's own ENOTSUPP, which no C library names.

// The kernel refuses an attribute that has anything in a field it does not use.
bpf_attr blank() {
  bpf_attr attr;
  std::memset(&attr, 0, sizeof attr);
  return attr;
}

long bpf(bpf_cmd command, bpf_attr& attr) {
  return ::syscall(SYS_bpf, command, &attr, sizeof attr);
}

Fd make(bpf_cmd command, bpf_attr& attr) { return Fd(static_cast<int>(bpf(command, attr))); }

uint64_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

long call(bpf_cmd command, const Fd& map, const void* key, const void* value) {
  bpf_attr attr = blank();
  attr.map_fd = static_cast<uint32_t>(map.get());
  attr.key = address_of(key);
  attr.value = address_of(value);
  return bpf(command, attr);
}

bpf_map_type type_of(wire::BpfMap::Kind kind) {
  switch (kind) {
    case wire::BpfMap::Kind::Array:
    case wire::BpfMap::Kind::ArrayOfCpus:
      return BPF_MAP_TYPE_ARRAY;
    case wire::BpfMap::Kind::PerCpuArray:
      return BPF_MAP_TYPE_PERCPU_ARRAY;
    case wire::BpfMap::Kind::Hash:
      return BPF_MAP_TYPE_HASH;
    case wire::BpfMap::Kind::PerfBuffers:
      return BPF_MAP_TYPE_PERF_EVENT_ARRAY;
    case wire::BpfMap::Kind::Programs:
      return BPF_MAP_TYPE_PROG_ARRAY;
  }
  return BPF_MAP_TYPE_UNSPEC;
}

bpf_attr program_attributes(bpf_prog_type type, std::span<const bpf_insn> code, uint32_t version) {
  bpf_attr attr = blank();
  attr.prog_type = type;
  attr.insns = address_of(code.data());
  attr.insn_cnt = static_cast<uint32_t>(code.size());
  attr.license = address_of("GPL");  // The helpers that read memory require it.
  attr.kern_version = version;
  return attr;
}

// Before Linux 5.0, a kprobe program must state the kernel's LINUX_VERSION_CODE. uname has only its
// first two parts for certain: distributions hide the third, and late stable kernels cap it at 255.
uint32_t find_version_code() {
  constexpr uint32_t kLastSublevel = 511;
  constexpr bpf_insn kEmpty[] = {{BPF_ALU64 | BPF_MOV, 0, 0, 0, 0},
                                 {BPF_JMP | BPF_EXIT, 0, 0, 0, 0}};
  const uint32_t series = series_of(kernel_version()) << 8;
  for (uint32_t sublevel = 0; sublevel <= kLastSublevel; sublevel++) {
    bpf_attr attr = program_attributes(BPF_PROG_TYPE_KPROBE, kEmpty, series + sublevel);
    const Fd program = make(BPF_PROG_LOAD, attr);
    if (program || errno != EINVAL) return series + sublevel;
  }
  return series;
}

// Zeros where the kernel does not say.
bpf_prog_info info_of(const Fd& program) {
  bpf_prog_info info;
  std::memset(&info, 0, sizeof info);
  bpf_attr attr = blank();
  attr.info.bpf_fd = static_cast<uint32_t>(program.get());
  attr.info.info_len = sizeof info;
  attr.info.info = address_of(&info);
  bpf(BPF_OBJ_GET_INFO_BY_FD, attr);
  return info;
}

std::string last_lines(const std::string& log) {
  size_t start = log.size();
  for (int line = 0; line <= kLogLines && start != 0 && start != std::string::npos; line++) {
    start = log.rfind('\n', start - 1);
  }
  return log.substr(start == std::string::npos ? 0 : start);
}

}  // namespace

Result<Map> Map::create(const wire::BpfMap& shape, uint32_t cpus) {
  bpf_attr attr = blank();
  attr.map_type = type_of(shape.kind);
  attr.key_size = shape.key_size;
  attr.value_size = shape.value_size;
  const bool is_by_cpu = shape.kind == wire::BpfMap::Kind::ArrayOfCpus;
  attr.max_entries = shape.entries * (is_by_cpu ? cpus : 1);
  Map map;
  map.fd_ = make(BPF_MAP_CREATE, attr);
  if (!map.fd_) {
    return Error{system_error("cannot make a BPF map").message,
                 "make arrays smaller with -DMAXMAPENTRIES, or keys with -DMAXSTRINGLEN"};
  }
  const bool per_cpu = is_by_cpu || shape.kind == wire::BpfMap::Kind::PerCpuArray;
  map.key_size_ = shape.key_size;
  map.value_size_ = per_cpu ? ((shape.value_size + 7) & ~7U) * cpus : shape.value_size;
  map.parts_ = is_by_cpu ? cpus : 1;
  map.entries_ = shape.entries;
  return map;
}

bool Map::call_on_parts(bpf_cmd command, uint32_t index, const char* value) const {
  if (key_size_ != sizeof index) return false;
  for (uint32_t part = 0; part < parts_; part++, index += entries_) {
    if (call(command, fd_, &index, value + size_t{part} * (value_size_ / parts_)) != 0)
      return false;
  }
  return true;
}

Result<std::string> Map::get(uint32_t index) const {
  std::string value(value_size_, '\0');
  if (call_on_parts(BPF_MAP_LOOKUP_ELEM, index, value.data())) return value;
  return system_error("cannot read a BPF map");
}

Status Map::set(uint32_t index, const std::string& value) const {
  if (value.size() != value_size_) return Error{"the plan does not match its own maps"};
  if (call_on_parts(BPF_MAP_UPDATE_ELEM, index, value.data())) return ok();
  return system_error("cannot write a BPF map");
}

Status Map::set(const std::string& key, const std::string& value) const {
  if (key.size() != key_size_ || value.size() != value_size_) {
    return Error{"the plan does not match its own maps"};
  }
  if (call(BPF_MAP_UPDATE_ELEM, fd_, key.data(), value.data()) == 0) return ok();
  return system_error("cannot write a BPF map");
}

Status Map::take_all(const std::function<void(std::string, std::string)>& take) const {
  const auto take_one = [&](const std::string& key) {
    std::string value(value_size_, '\0');
    const bool is_there = call(BPF_MAP_LOOKUP_ELEM, fd_, key.data(), value.data()) == 0 &&
                          call(BPF_MAP_DELETE_ELEM, fd_, key.data(), nullptr) == 0;
    if (is_there) take(key, std::move(value));
    return is_there;
  };
  // The first key is the one after any that the map lacks: before Linux 4.12, none may be null.
  std::string key(key_size_, '\xff');
  take_one(key);
  // Asking for the first key each time would search the emptied buckets again and again.
  std::string next(key_size_, '\0');
  for (bool is_entry = false, more = true; more; is_entry = true, key = next) {
    more = call(BPF_MAP_GET_NEXT_KEY, fd_, key.data(), next.data()) == 0;
    if (!more && errno != ENOENT) return system_error("cannot list a BPF map");
    if (is_entry && !take_one(key)) return system_error("cannot take an entry from a BPF map");
  }
  return ok();
}

void wait_for_programs() {
  const auto small_map = [](bpf_map_type type, int inner) {
    bpf_attr attr = blank();
    attr.map_type = type;
    attr.key_size = attr.value_size = sizeof(uint32_t);
    attr.max_entries = 1;
    attr.inner_map_fd = static_cast<uint32_t>(inner);
    return make(BPF_MAP_CREATE, attr);
  };
  static const Fd inner = small_map(BPF_MAP_TYPE_ARRAY, 0);
  static const Fd outer = small_map(BPF_MAP_TYPE_ARRAY_OF_MAPS, inner.get());
  const uint32_t index = 0;
  const int value = inner.get();
  if (outer) call(BPF_MAP_UPDATE_ELEM, outer, &index, &value);
}

Result<Fd> load_program(bpf_prog_type type, std::span<const bpf_insn> code, bool explain,
                        bool* is_jit_refusal) {
  static const uint32_t version = find_version_code();
  bpf_attr attr = program_attributes(type, code, version);
  for (int tries = 0; tries < kLoadTries; tries++) {
    Fd program = make(BPF_PROG_LOAD, attr);
    if (program) return program;
    if (errno != EAGAIN) break;  // A signal interrupted the verifier.
  }
  if (errno == E2BIG) {
    return Error{"the handler has too many paths for the kernel to check",
                 "try --engine split, or divide it among several probes on the same point"};
  }
  if (errno == kNotSupported) {
    if (is_jit_refusal != nullptr) *is_jit_refusal = true;
    return Error{
        "the kernel's JIT cannot compile the BPF program",
        "on ARMv6 or older it takes only short ones, and net.core.bpf_jit_enable could not "
        "be set to 0 (CONFIG_BPF_JIT_ALWAYS_ON forbids it); run, or build again, with --without "
        "bpf"};
  }
  Error error = system_error("the kernel refused the BPF program");
  if (!explain) return error;

  std::string log(kLogSize, '\0');
  attr.log_buf = address_of(log.data());
  attr.log_size = kLogSize;
  attr.log_level = 1;
  const Fd again = make(BPF_PROG_LOAD, attr);
  log.resize(std::strlen(log.c_str()));
  error.advice = "a simpler handler may pass. The verifier's log ends:" + last_lines(log);
  return error;
}

Fd open_raw_tracepoint(const std::string& name, const Fd& program) {
  bpf_attr attr = blank();
  attr.raw_tracepoint.name = address_of(name.c_str());
  attr.raw_tracepoint.prog_fd = static_cast<uint32_t>(program.get());
  return make(BPF_RAW_TRACEPOINT_OPEN, attr);
}

bool run_once(const Fd& program, std::span<const uint64_t> arguments) {
  bpf_attr attr = blank();
  attr.test.prog_fd = static_cast<uint32_t>(program.get());
  attr.test.ctx_in = address_of(arguments.data());
  attr.test.ctx_size_in = static_cast<uint32_t>(arguments.size_bytes());
  return bpf(BPF_PROG_TEST_RUN, attr) == 0 && attr.test.retval == 0;
}

bool is_jit_compiled(const Fd& program) { return info_of(program).jited_prog_len > 0; }

Fd time_programs() {
  bpf_attr attr = blank();
  attr.enable_stats.type = BPF_STATS_RUN_TIME;
  return make(BPF_ENABLE_STATS, attr);
}

uint64_t run_time(const Fd& program) { return info_of(program).run_time_ns; }

void lift_resource_limits() {
  const rlimit unlimited{RLIM_INFINITY, RLIM_INFINITY};
  ::setrlimit(RLIMIT_MEMLOCK, &unlimited);
  constexpr rlim_t kDescriptors = 1 << 18;
  rlimit files{kDescriptors, kDescriptors};
  if (::setrlimit(RLIMIT_NOFILE, &files) != 0 && ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
}

}  // namespace boardtap::agent
