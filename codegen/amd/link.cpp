// lld takes only paths, so its input and output are descriptors that it reaches through /proc. No folder need be
// writable, and a process that is killed leaves nothing behind.

#include "codegen/amd/link.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>

#include <fmt/format.h>
#include <lld/Common/CommonLinkerContext.h>
#include <lld/Common/Driver.h>

#include "octile/error.h"
#include "runtime/fork_guard.h"

LLD_HAS_DRIVER(elf)

namespace octile::codegen {
namespace {

[[noreturn]] void fail() {
  throw Error(fmt::format("cannot pass the kernel to the linker: {}; raise the limits on memory and open files",
                          std::generic_category().message(errno)));
}

class Descriptor {
public:
  explicit Descriptor(int number) : number_(number) {
    if (number < 0) fail();
  }
  ~Descriptor() { close(number_); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  std::string path() const { return fmt::format("/proc/self/fd/{}", number_); }

  void write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = ::write(number_, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) fail();
      bytes.remove_prefix(std::max<ssize_t>(written, 0));
    }
  }

  std::string read_to_end() const {
    std::string bytes;
    std::array<char, 16384> piece{};
    while (true) {
      const ssize_t count = read(number_, piece.data(), piece.size());
      if (count == 0 || (count < 0 && errno != EINTR)) return bytes;
      bytes.append(piece.data(), std::max<ssize_t>(count, 0));
    }
  }

private:
  int number_;
};

/// lld keeps its state in globals. No child inherits this locked, since a link runs under a ForkGuard.
constinit std::mutex linker_lock;

} // namespace

std::string link_code_object(std::string_view object) {
  const runtime::ForkGuard guard;
  const Descriptor input(memfd_create("octile", MFD_CLOEXEC));
  input.write(object);

  // The output is a pipe, since lld would replace a regular file by renaming another over it.
  const std::scoped_lock lock(linker_lock);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail();
  const Descriptor source(ends[0]);
  auto sink = std::make_unique<Descriptor>(ends[1]);
  std::string messages;
  bool done = false;
  // lld allocates in thread-local arenas, which are freed only as their thread ends. On the caller's thread they
  // would grow with each link.
  std::jthread linker([&, sink = std::move(sink)]() mutable {
    llvm::raw_string_ostream log(messages);
    done = lld::elf::link(
        {"ld.lld", "-shared", "--threads=1", "--no-undefined", input.path().c_str(), "-o", sink->path().c_str()}, log,
        log, /*exitEarly=*/false, /*disableOutput=*/false);
    lld::CommonLinkerContext::destroy();
    sink.reset();
  });
  std::string linked = source.read_to_end();
  linker.join();
  if (!done || linked.empty()) throw InternalError("lld could not link the kernel: " + messages);
  return linked;
}

} // namespace octile::codegen
