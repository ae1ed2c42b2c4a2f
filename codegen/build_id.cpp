// The compiler's build is named by the linker's hash of the library that holds it.

#include <elf.h>
#include <link.h>

#include <cstring>
#include <span>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "octile/error.h"
#include "octile/program.h"
#include "runtime/fork_guard.h"

namespace octile {
namespace {

using Segment = ElfW(Phdr);
using Note = ElfW(Nhdr);

std::string id_among(std::span<const unsigned char> notes) {
  const auto padded = [](size_t size) { return (size + 3) / 4 * 4; };
  for (size_t at = 0; at + sizeof(Note) <= notes.size();) {
    Note note;
    std::memcpy(&note, &notes[at], sizeof note);
    at += sizeof note + padded(note.n_namesz);
    if (note.n_type == NT_GNU_BUILD_ID) return fmt::format("{:02x}", fmt::join(notes.subspan(at, note.n_descsz), ""));
    at += padded(note.n_descsz);
  }
  return {};
}

int visit_library(dl_phdr_info* library, size_t /*size*/, void* result) {
  const std::span<const Segment> segments(library->dlpi_phdr, library->dlpi_phnum);
  const uintptr_t here = reinterpret_cast<uintptr_t>(&visit_library) - library->dlpi_addr;
  bool ours = false;
  for (const Segment& segment : segments) ours |= segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
  if (!ours) return 0;

  for (const Segment& segment : segments) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
    const auto* start = reinterpret_cast<const unsigned char*>(library->dlpi_addr + segment.p_vaddr);
    if (segment.p_type == PT_NOTE) *static_cast<std::string*>(result) += id_among({start, segment.p_memsz});
  }
  return 1;
}

} // namespace

std::string_view compiler_build() {
  const runtime::ForkGuard guard;
  // Never destroyed, so that a kernel may still be compiled while the process exits.
  static const std::string* const id = [] {
    std::string found;
    dl_iterate_phdr(visit_library, &found);
    if (found.empty())
      throw InternalError("liboctile has no build ID, so its cache could go stale; link it with --build-id");
    return new std::string(found);
  }();
  return *id;
}

} // namespace octile
