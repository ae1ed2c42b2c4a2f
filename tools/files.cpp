#include "tools/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <utility>

#include <fmt/format.h>

#include "octile/error.h"
#include "runtime/text.h"

namespace octile::tools {
namespace {

namespace fs = std::filesystem;

std::string describe(int error) { return std::generic_category().message(error); }

/// Unlike fs::canonical, this follows a link to a file that does not exist yet.
fs::path follow_links(fs::path path) {
  constexpr int most_links = 40;
  for (int count = 0; count < most_links; ++count) {
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

mode_t mode_of_new_files() {
  const mode_t mask = umask(0);
  umask(mask);
  return 0666 & ~mask;
}

} // namespace

// O_NONBLOCK keeps a pipe with no writer from hanging the open; it does nothing to a regular file.
InputFile::InputFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0)
    throw Error(fmt::format("cannot read {}: {}; check the path", text::shown(path_), describe(errno)));
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    throw Error(fmt::format("cannot read {}: it is not a regular file; name one", text::shown(path_)));
  }
  size_ = static_cast<uint64_t>(status.st_size);
}

InputFile::~InputFile() { close(descriptor_); }

std::string InputFile::read(uint64_t offset, uint64_t bytes) const {
  std::string result(bytes, '\0');
  for (uint64_t done = 0; done < bytes;) {
    const ssize_t count = pread(descriptor_, result.data() + done, bytes - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0)
      throw Error(fmt::format("cannot read {}: {}; check that nothing else is changing it", text::shown(path_),
                              count < 0 ? describe(errno) : "it ended early"));
    done += static_cast<uint64_t>(count);
  }
  return result;
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  struct stat status{};
  const bool exists = stat(path_.c_str(), &status) == 0;
  if (path_ == "-") {
    descriptor_ = dup(STDOUT_FILENO);
  } else if (exists && !S_ISREG(status.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    const fs::path destination = follow_links(path_);
    destination_ = destination.string();
    temporary_ = (destination.parent_path() / ".octile-XXXXXX").string();
    descriptor_ = mkostemp(temporary_.data(), O_CLOEXEC);
    // Some file systems have no modes, and the contents matter more.
    if (descriptor_ >= 0) fchmod(descriptor_, exists ? status.st_mode & 0777 : mode_of_new_files());
  }
  if (descriptor_ < 0) fail(errno);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail(errno);
    bytes = bytes.subspan(static_cast<size_t>(count));
  }
}

void OutputFile::commit() {
  if (close(std::exchange(descriptor_, -1)) != 0) fail(errno);
  if (!temporary_.empty() && std::rename(temporary_.c_str(), destination_.c_str()) != 0) fail(errno);
  temporary_.clear();
}

void OutputFile::fail(int error) const {
  throw Error(fmt::format("cannot write {}: {}; name a file in a folder that exists, is writable and has room",
                          path_ == "-" ? "standard output" : text::shown(path_), describe(error)));
}

void prepare_for_failed_writes() {
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  // The next file to be opened would take a closed stream's number, and with it the messages.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
}

void print(std::string_view text) {
  OutputFile out("-");
  out.write(text);
  out.commit();
}

} // namespace octile::tools
