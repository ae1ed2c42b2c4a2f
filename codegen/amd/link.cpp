#include "codegen/amd/link.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <system_error>

#include <fmt/format.h>
#include <lld/Common/CommonLinkerContext.h>
#include <lld/Common/Driver.h>

#include "octile/error.h"

LLD_HAS_DRIVER(elf)

namespace octile::codegen {
namespace {

/// A file that lives in memory. lld takes only paths, so it is reached through /proc.
class MemoryFile {
public:
  MemoryFile() : descriptor_(memfd_create("octile", MFD_CLOEXEC)) {
    if (descriptor_ < 0) fail("create");
  }
  ~MemoryFile() { close(descriptor_); }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  std::string path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

  void write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) fail("write");
      bytes.remove_prefix(std::max<ssize_t>(written, 0));
    }
  }

private:
  [[noreturn]] static void fail(std::string_view action) {
    throw Error(fmt::format("cannot {} the linker's input in memory: {}; raise the limits on memory and open files",
                            action, std::generic_category().message(errno)));
  }

  int descriptor_;
};

/// lld keeps its state in globals. A fork waits for the lock, so that the child never inherits half a link.
std::mutex& linker_lock() {
  static std::mutex lock;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { lock.lock(); }, [] { lock.unlock(); }, [] { lock.unlock(); });
  return lock;
}

} // namespace

std::string link_code_object(std::string_view object) {
  const MemoryFile input;
  input.write(object);
  const std::string path = input.path();

  // With "-o -" lld writes the result to the stream that it is given.
  std::string linked;
  std::string messages;
  llvm::raw_string_ostream output(linked);
  llvm::raw_string_ostream errors(messages);
  const std::scoped_lock lock(linker_lock());
  const bool done = lld::elf::link({"ld.lld", "-shared", "--threads=1", "--no-undefined", path.c_str(), "-o", "-"},
                                   output, errors, /*exitEarly=*/false, /*disableOutput=*/false);
  lld::CommonLinkerContext::destroy();
  if (!done || linked.empty()) throw InternalError("lld could not link the kernel: " + messages);
  return linked;
}

} // namespace octile::codegen
