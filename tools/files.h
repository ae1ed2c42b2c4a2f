#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace octile::tools {

/// A regular file, read in pieces: a checkpoint may be far larger than the tensors that are wanted from it.
class InputFile {
public:
  explicit InputFile(std::string path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }
  std::string read(uint64_t offset, uint64_t bytes) const;

private:
  std::string path_;
  int descriptor_;
  uint64_t size_ = 0;
};

/// Replaces a file only once all of it is written: without `commit`, what was there stays as it was.
/// "-" is standard output. That, and any other device or pipe, is written directly.
class OutputFile {
public:
  explicit OutputFile(std::string path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void commit();

private:
  [[noreturn]] void fail(int error) const;

  std::string path_;
  std::string destination_; ///< `path_`, with symbolic links followed.
  std::string temporary_;   ///< Empty if writes go straight to the destination.
  int descriptor_ = -1;
};

/// After this, a limit on file sizes, a pipe with no reader or a closed stream fails a write, which is then reported
/// and cleaned up, where a signal would have ended the process.
void prepare_for_failed_writes();

/// Writes to standard output. Throws Error if that fails.
void print(std::string_view text);

} // namespace octile::tools
