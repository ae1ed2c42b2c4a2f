// While the process exits, another thread may be compiling, and the destructor of a user's global may still launch. So
// nothing of the library, LLVM included, is destroyed at exit. The linker's --wrap sends here the calls that would
// register its destructors.

#include <pthread.h>

#include <memory>
#include <optional>

namespace {

using Destructor = void (*)(void*);

/// A thread's thread-local objects, newest first.
struct Local {
  Destructor destructor;
  void* object;
  Local* older;
};

void destroy_locals(void* newest) {
  for (std::unique_ptr<Local> local(static_cast<Local*>(newest)); local; local.reset(local->older))
    local->destructor(local->object);
}

/// Unlike a thread-local's, a key's destructor runs when its thread ends, and not when that thread calls exit.
const std::optional<pthread_key_t> locals_key = [] {
  pthread_key_t key{};
  return pthread_key_create(&key, destroy_locals) == 0 ? std::optional(key) : std::nullopt;
}();

} // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker chooses the names.
extern "C" int __wrap___cxa_atexit(Destructor /*destructor*/, void* /*object*/, void* /*library*/) { return 0; }

extern "C" int __wrap___cxa_thread_atexit(Destructor destructor, void* object, void* /*library*/) {
  if (!locals_key) return 0;
  auto* older = static_cast<Local*>(pthread_getspecific(*locals_key));
  return pthread_setspecific(*locals_key, new Local{destructor, object, older});
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
