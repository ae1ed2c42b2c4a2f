#include "aot/ptxas.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <ranges>
#include <system_error>
#include <vector>

#include <fmt/format.h>

#include "octile/error.h"

namespace octile::aot {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

bool is_program(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

[[noreturn]] void fail(std::string_view doing, int error) {
  throw Error(fmt::format("cannot {} ({})", doing, std::generic_category().message(error)));
}

/// A file with no name, so nothing is left behind, and no name can enter the cubin.
class MemoryFile {
public:
  explicit MemoryFile(std::string_view contents = {}) : descriptor_(memfd_create("octile", MFD_CLOEXEC)) {
    if (descriptor_ < 0) fail("make a file for ptxas", errno);
    if (pwrite(descriptor_, contents.data(), contents.size(), 0) == std::ssize(contents)) return;
    close(descriptor_);
    fail("write a file for ptxas", ENOSPC);
  }
  ~MemoryFile() { close(descriptor_); }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  int descriptor() const { return descriptor_; }

  std::string contents() const {
    std::string bytes(std::max<off_t>(lseek(descriptor_, 0, SEEK_END), 0), '\0');
    if (pread(descriptor_, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) fail("read what ptxas wrote", EIO);
    return bytes;
  }

private:
  int descriptor_;
};

/// Whether it succeeded, as far as can be known: a program that ignores SIGCHLD gets no status.
bool run(std::vector<std::string> words, const std::array<MemoryFile, 3>& standard_files) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int number = 0; const MemoryFile& file : standard_files)
    posix_spawn_file_actions_adddup2(&actions, file.descriptor(), number++);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail("run " + words[0], error);

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

} // namespace

bool Ptxas::declined() { return environment("OCTILE_PTXAS") == "none"; }

std::optional<Ptxas> Ptxas::find() {
  if (declined()) return std::nullopt;
  if (const std::string chosen(environment("OCTILE_PTXAS")); !chosen.empty()) {
    if (is_program(chosen)) return Ptxas(chosen);
    throw UsageError(
        fmt::format("OCTILE_PTXAS is '{}', which is no program; give the path of ptxas, or 'none'", chosen));
  }
  std::vector<std::string> folders;
  for (const auto folder : std::views::split(environment("PATH"), ':'))
    folders.emplace_back(folder.begin(), folder.end());
  for (const std::string_view toolkit : {environment("CUDA_HOME"), environment("CUDA_PATH"), {"/usr/local/cuda"}})
    if (!toolkit.empty()) folders.push_back(fmt::format("{}/bin", toolkit));
  for (const std::string& folder : folders)
    if (!folder.empty() && is_program(folder + "/ptxas")) return Ptxas(folder + "/ptxas");
  return std::nullopt;
}

std::string Ptxas::assemble(std::string_view ptx, const Target& target) const {
  const std::array<MemoryFile, 3> files{MemoryFile(ptx), MemoryFile(), MemoryFile()};
  const bool succeeded = run({path_, "-arch", target.name, "-o", "/dev/stdout", "/dev/stdin"}, files);
  std::string cubin = files[1].contents();
  if (succeeded && cubin.starts_with("\177ELF")) return cubin;
  const std::string said = files[2].contents();
  throw Error(fmt::format("{} made no cubin for {} ({})", path_, target.name,
                          said.empty() ? "it gave no reason" : said.substr(0, said.find('\n'))));
}

} // namespace octile::aot
