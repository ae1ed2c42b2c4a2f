#include "runtime/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>

#include <fmt/format.h>

namespace octile::runtime {
namespace {

std::error_code last_error() { return {errno, std::generic_category()}; }

std::error_code write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(file, bytes.data(), bytes.size());
    if (count == 0) return std::make_error_code(std::errc::io_error);
    if (count > 0)
      bytes.remove_prefix(count);
    else if (errno != EINTR)
      return last_error();
  }
  return {};
}

} // namespace

// Opening a pipe would wait, but for O_NONBLOCK.
File::File(const std::string& path) : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) throw std::system_error(last_error());
  struct stat status{};
  int error = fstat(descriptor_, &status) == 0 ? 0 : errno;
  if (error == 0 && !S_ISREG(status.st_mode)) error = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
  if (error != 0) {
    close(descriptor_);
    throw std::system_error(error, std::generic_category());
  }
  size_ = status.st_size;
}

File::~File() { close(descriptor_); }

std::string File::read(uint64_t offset, size_t bytes) const {
  std::string result(bytes, '\0');
  size_t done = 0;
  while (done < bytes) {
    const ssize_t count = pread(descriptor_, result.data() + done, bytes - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count > 0)
      done += count;
    else if (errno != EINTR)
      throw std::system_error(last_error());
  }
  result.resize(done);
  return result;
}

std::string explain(const std::system_error& error) {
  return error.code() == std::errc::invalid_argument ? "It is not a regular file" : error.code().message();
}

std::error_code replace_file(const std::string& path, std::string_view bytes, Durable durable) {
  constexpr size_t longest_name = 200;
  const size_t name = path.rfind('/') + 1;
  // Process numbers repeat between the containers and hosts that share a folder.
  const std::string temporary = fmt::format("{}.{}.{}-{:08x}.tmp", path.substr(0, name),
                                            path.substr(name, longest_name), getpid(), std::random_device()());
  const int file = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) return last_error();
  std::error_code error = write_all(file, bytes);
  if (!error && durable == Durable::yes && fsync(file) != 0) error = last_error();
  if (close(file) != 0 && !error) error = last_error();
  if (!error && std::rename(temporary.c_str(), path.c_str()) != 0) error = last_error();
  if (error) unlink(temporary.c_str());
  return error;
}

} // namespace octile::runtime
