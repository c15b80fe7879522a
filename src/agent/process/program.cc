#include "agent/process/program.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "agent/core/liveness.h"
#include "base/file.h"
#include "base/parse.h"
#include "wire/runtime/command_line.h"

namespace boardtap::agent {
namespace {

bool is_executable(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         ::access(path.c_str(), X_OK) == 0;
}

// Android has no /bin/sh.
std::string shell() {
  return is_executable("/bin/sh") ? "/bin/sh" : search_path("sh").value_or("/bin/sh");
}

Program in_shell(const std::string& script) { return {shell(), {"sh", "-c", "--", script}}; }

// A built-in has no file, and nor need a BusyBox applet.
bool shell_knows(const std::string& name) {
  if (name.starts_with('-')) return false;
  const std::string path = shell();
  const pid_t child = ::fork();
  if (child == 0) {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
      ::close(stream);
      ::open("/dev/null", O_RDWR);
    }
    ::execl(path.c_str(), "sh", "-c", "type \"$1\"", "sh", name.c_str(), nullptr);
    ::_exit(127);
  }
  return child > 0 && wait_for_child(child) == 0;
}

Status check_executable(const std::string& path) {
  if (is_executable(path)) return ok();
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) {
    return Error{"command not found on the board: " + path,
                 "--push FILE copies a file into the directory where -c runs"};
  }
  if (!S_ISREG(status.st_mode)) return Error{"cannot run " + path + ": it is not a file"};
  return Error{"cannot run " + path + ": it is not executable",
               "give it execute permission with chmod +x"};
}

// As in a shell, text with no #! line is a shell script.
bool is_bare_script(const std::string& path) {
  const auto start = read_file(path, 128);
  return start && !start->starts_with("#!") && start->find('\0') == std::string::npos;
}

}  // namespace

std::optional<std::string> search_path(const std::string& name) {
  const char* variable = std::getenv("PATH");
  const char* directories = variable != nullptr ? variable : "/usr/sbin:/usr/bin:/sbin:/bin";
  for (const std::string& directory : split(directories, ':')) {
    std::string path = (directory.empty() ? "." : directory) + "/" + name;
    if (is_executable(path)) return path;
  }
  return std::nullopt;
}

Result<Program> find_program(const std::string& command) {
  auto line = wire::parse_command_line(command);
  if (!line) return line.error();
  const std::string name = line->program.value_or("");
  if (!line->program) return in_shell(line->script);

  std::string path = name;
  if (name.find('/') != std::string::npos) {
    BOARDTAP_TRY(check_executable(path));
  } else if (const auto found = search_path(name)) {
    path = *found;
  } else if (shell_knows(name)) {
    return in_shell(command);
  } else {
    return Error{"command not found on the board: " + name,
                 is_executable(name) ? "for the file in the run's directory, write ./" + name : ""};
  }
  if (line->words.empty()) return in_shell(line->script);
  if (!is_bare_script(path)) return Program{path, line->words};
  line->words.front() = path;
  line->words.insert(line->words.begin(), "sh");
  return Program{shell(), line->words};
}

}  // namespace boardtap::agent
