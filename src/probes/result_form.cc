#include "probes/result_form.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "base/failure.h"
#include "probes/user_place.h"

namespace boardtap::probes {
namespace {

using Kind = symbols::Type::Kind;

// Each list of names has a space at both ends. Other libraries define the first list's too.
constexpr std::string_view kAllocators =
    " malloc calloc realloc reallocarray memalign aligned_alloc valloc pvalloc strdup strndup mmap "
    "mmap64 mremap sbrk Znwj Znwm Znaj Znam ZnwjRKSt9nothrow_t ZnwmRKSt9nothrow_t "
    "ZnajRKSt9nothrow_t ZnamRKSt9nothrow_t ZnwjSt11align_val_t ZnwmSt11align_val_t "
    "ZnajSt11align_val_t ZnamSt11align_val_t cxa_allocate_exception ";
constexpr std::string_view kPointers =
    " shmat memcpy memmove memset memchr memrchr memccpy mempcpy memmem rawmemchr strcpy strncpy "
    "stpcpy stpncpy strcat strncat strchr strrchr strchrnul strstr strcasestr strpbrk strtok "
    "strtok_r strsep index rindex strerror strsignal wcsdup wcscpy wcschr fopen fopen64 fdopen "
    "freopen freopen64 fmemopen open_memstream popen tmpfile tmpfile64 fgets opendir fdopendir "
    "readdir readdir64 getenv secure_getenv getcwd get_current_dir_name realpath basename dirname "
    "mkdtemp ttyname setlocale newlocale bsearch tsearch tfind localtime localtime_r gmtime "
    "gmtime_r ctime ctime_r asctime strptime getpwnam getpwuid getgrnam getgrgid gethostbyname "
    "gethostbyaddr getservbyname inet_ntoa inet_ntop gai_strerror dlopen dlmopen dlsym dlvsym "
    "dlerror sem_open iconv_open signal errno_location pthread_getspecific pthread_self "
    "backtrace_symbols ";
constexpr std::string_view kUnsignedLongs =
    " strtoul strlen strnlen strspn strcspn strftime fread fwrite malloc_usable_size getauxval ";
constexpr std::string_view kUnsignedInts =
    " getuid geteuid getgid getegid htonl ntohl inet_addr sleep alarm umask arc4random ";
constexpr std::string_view kLongLongs =
    " strtoll strtoull strtoimax strtoumax atoll llabs lseek64 llseek ftello64 time64 mktime64 "
    "timegm64 ";
constexpr std::string_view kLongLongsOfMusl = " lseek ftello ";
constexpr std::string_view kInts =
    " open open64 openat openat64 creat close dup dup2 dup3 pipe pipe2 fcntl fcntl64 ioctl access "
    "faccessat stat stat64 fstat fstat64 lstat lstat64 fstatat fstatat64 statfs statvfs unlink "
    "unlinkat rename renameat link symlink mkdir rmdir chdir chmod fchmod chown fchown truncate "
    "ftruncate ftruncate64 fsync fdatasync flock mount umount mkstemp isatty closedir munmap "
    "mprotect madvise msync mlock brk posix_memalign shm_open shmget socket socketpair bind listen "
    "accept accept4 connect shutdown getsockopt setsockopt getsockname getaddrinfo inet_pton poll "
    "ppoll select pselect epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd "
    "timerfd_create inotify_init1 inotify_add_watch fork execve execv execvp posix_spawn system "
    "wait waitpid wait4 kill raise sigaction sigprocmask getpid getppid gettid setuid setgid "
    "setsid nanosleep clock_nanosleep usleep clock_gettime gettimeofday sched_yield "
    "sched_setscheduler sched_setaffinity setenv unsetenv putenv fclose pclose fflush fseek fgetc "
    "getc getchar fputc putc putchar fputs puts printf fprintf sprintf snprintf vprintf vfprintf "
    "vsprintf vsnprintf asprintf scanf fscanf sscanf strcmp strncmp strcasecmp strncasecmp strcoll "
    "memcmp atoi abs rand getopt getopt_long dlclose sem_wait sem_trywait sem_timedwait sem_post "
    "pthread_create pthread_join pthread_mutex_lock pthread_mutex_trylock pthread_mutex_unlock "
    "pthread_cond_wait pthread_cond_timedwait pthread_cond_signal pthread_cond_broadcast ";

// "malloc" for "__libc_malloc", and "memcpy" for "__memcpy_neon", which an IFUNC chooses.
std::string_view public_name(std::string_view symbol) {
  const bool is_variant = symbol.starts_with("__mem") || symbol.starts_with("__str");
  // A program's own functions may start with these words too, but not with an underscore.
  const bool is_reserved = symbol.starts_with("__") || symbol.starts_with("_IO_");
  symbol.remove_prefix(std::min(symbol.size(), symbol.find_first_not_of('_')));
  for (const std::string_view prefix : {"libc_", "IO_", "new_"}) {
    if (is_reserved && symbol.starts_with(prefix)) symbol.remove_prefix(prefix.size());
  }
  return symbol.substr(0, symbol.find_first_of(is_variant ? "_@" : "@"));
}

// A static program has the C library in it.
bool has_c_library(const symbols::Program& program) {
  const std::vector<std::string> own = program.dynamic_strings(DT_SONAME);
  if (own.empty()) return program.dynamic_strings(DT_NEEDED).empty();
  return std::ranges::any_of(
      std::array{"libc.", "libpthread.", "libdl.", "librt.", "libuClibc", "ld-musl"},
      [&](const char* start) { return own[0].starts_with(start); });
}

ResultForm standard_form(const symbols::Program& program, std::string_view symbol) {
  const std::string name = " " + std::string(public_name(symbol)) + " ";
  const auto is_in = [&](std::string_view list) { return list.find(name) != std::string::npos; };
  const ResultForm word = ResultForm{8} * program.word_size();
  if (is_in(kAllocators)) return word | kAddressResult;
  if (!has_c_library(program)) return kUnknownResult;
  if (is_in(kPointers)) return word | kAddressResult;
  if (is_in(kUnsignedLongs)) return word;
  if (is_in(kUnsignedInts)) return 32;
  if (is_in(kInts)) return 32 | kSignedResult;
  const bool is_musl =
      program.path().find("musl") != std::string::npos || program.path().ends_with("/libc.so");
  return is_in(kLongLongs) || (is_musl && is_in(kLongLongsOfMusl)) ? 64 : kUnknownResult;
}

ResultForm form_of(const symbols::Type& type, bool is_in_kernel) {
  const auto bits = static_cast<ResultForm>(8 * type.size().value_or(0));
  if (type.kind() == Kind::Pointer) return bits | kAddressResult;
  if (type.kind() != Kind::Integer || bits == 0 || bits > 64) return kUnknownResult;
  if (type.is_signed()) return bits | kSignedResult;
  // That is the kernel's type for an address or an error, as in do_mmap().
  const std::string name = type.name();
  const bool is_address = is_in_kernel && (name == "long unsigned int" || name == "unsigned long");
  return bits | (is_address ? kAddressResult : 0);
}

std::optional<ResultForm> described_form(const Site& site, const wire::Site& wire,
                                         symbols::Kernel& kernel) {
  try {
    const symbols::TextOffset entry = site.text_offset();
    const symbols::Scope scope = site.symbol.empty() && !site.user
                                     ? kernel.image_at(entry).scope(entry, wire.function)
                                     : scope_of(site, kernel);
    const std::optional<symbols::Variable> result = scope.result();
    // DWARF gives no type to a function that is written in assembler.
    if (!result || result->type.kind() == Kind::Void) return std::nullopt;
    return form_of(result->type, !site.user);
  } catch (const Failure&) {
    return std::nullopt;  // returnval() works with no types at all.
  }
}

}  // namespace

ResultForm result_form(const Site& site, symbols::Kernel& kernel) {
  if (!site.wire || !site.is_return() || site.calls) return kUnknownResult;
  if (const auto form = described_form(site, *site.wire, kernel)) return *form;
  return site.user ? standard_form(*site.user->program, site.symbol) : kUnknownResult;
}

}  // namespace boardtap::probes
