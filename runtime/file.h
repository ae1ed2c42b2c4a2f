#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <system_error>

namespace octile::runtime {

/// A regular file that any thread may read. It is not mapped, since a mapping of a file that shrinks ends the process.
class File {
public:
  /// Throws std::system_error, whose code is EINVAL for a pipe or a device.
  explicit File(const std::string& path);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  int descriptor() const { return descriptor_; }

  /// When it was opened.
  uint64_t size() const { return size_; }

  /// Fewer bytes if the file ends first. Throws std::system_error.
  std::string read(uint64_t offset, size_t bytes) const;

private:
  int descriptor_;
  uint64_t size_ = 0;
};

/// The cause of an error from File, for a message.
std::string explain(const std::system_error& error);

/// Whether a file must survive a power cut.
enum class Durable : uint8_t { no, yes };

/// Writes ".NAME.PID-RANDOM.tmp" beside `path`, and renames it. On an error nothing is left, and `path` is as it was.
std::error_code replace_file(const std::string& path, std::string_view bytes, Durable durable);

} // namespace octile::runtime
