// A program that forks or exits at an awkward moment. Its argument names the scene; it exits 0, silently, if all is
// well.

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <latch>
#include <map>
#include <optional>
#include <thread>

#include "octile/octile.h"

using namespace octile;

namespace {

void require(bool holds, const char* otherwise) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", otherwise);
  _exit(1);
}

void add_one(Builder& k) {
  const View x = k.inout("x", {k.static_dim("n")});
  store(x, load(x) + 1);
}

void check_launch(const Kernel& kernel, Device device) {
  const Array x(device, f32, {2}, std::vector{1.0F, 5.0F});
  kernel(device.stream(), x);
  require(x.read() == std::vector{2.0F, 6.0F}, "the kernel's result is wrong");
}

/// Goes through MLIR, both back ends and lld, and never through the cache.
void compile_for_both() {
  const Kernel kernel("add_one", add_one);
  for (const auto& [name, part] :
       {std::pair("sm_90a", ".entry octile_add_one"), std::pair("gfx942", "octile_add_one.kd")}) {
    const Target target = Target::named(name);
    const std::string code = kernel.trace(target, Tensor(nullptr, f32, {64})).compile(target).code;
    require(code.find(part) != std::string::npos, "the code lacks its kernel");
  }
}

constinit std::atomic<int> rounds{0};

void keep_compiling() {
  std::thread([] {
    for (;; ++rounds) compile_for_both();
  }).detach();
}

void await_rounds(int count) {
  for (const int last = rounds + count; rounds < last;) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void compile_in_a_child() {
  const pid_t child = fork();
  require(child >= 0, "cannot fork");
  if (child == 0) {
    alarm(60);
    compile_for_both();
    check_launch(Kernel("add_one", add_one), Device::open("sim:sm_90a"));
    _exit(0);
  }
  int status = 0;
  require(waitpid(child, &status, 0) == child && status == 0, "the child crashed or hung");
}

/// A first compile fills LLVM's globals under their locks. Only a new process has one, so each delay gets its own.
void fork_while_compiling() {
  for (int delay = 0; delay < 24; ++delay) {
    const pid_t parent = fork();
    require(parent >= 0, "cannot fork");
    if (parent == 0) {
      keep_compiling();
      std::this_thread::sleep_for(std::chrono::microseconds(40 * delay * delay));
      compile_in_a_child();
      await_rounds(1);
      _exit(0);
    }
    int status = 0;
    require(waitpid(parent, &status, 0) == parent && status == 0, "the parent failed");
  }
}

/// As a body in Python would, while the thread that forks holds the interpreter's lock.
void fork_while_a_body_waits() {
  std::latch tracing(1);
  std::latch forked(1);
  const Kernel kernel("waits", [&](Builder& k) {
    add_one(k);
    tracing.count_down();
    forked.wait();
  });
  const std::jthread thread([&] { check_launch(kernel, Device::open("sim:sm_90a")); });
  tracing.wait();
  compile_in_a_child();
  forked.count_down();
}

/// Streams are flushed last of all, after the destructors of every library. This one holds the exit there.
void exit_while_compiling() {
  const auto write = [](void*, const char*, size_t bytes) {
    await_rounds(3);
    return static_cast<ssize_t>(bytes);
  };
  std::fputc('.', fopencookie(nullptr, "w", {.write = write}));
  keep_compiling();
  await_rounds(1);
}

/// The global is older than what LLVM makes on first use, and so is destroyed later.
void compile_in_a_destructor() {
  struct Late {
    ~Late() {
      compile_for_both();
      check_launch(Kernel("add_one", add_one), Device::open("sim:sm_90a"));
    }
  };
  static const Late late;
  compile_for_both();
}

const Kernel global_kernel("global", add_one);
std::optional<Array> global_array;

void destroy_the_context_first() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  require(driver != nullptr, "there is no CUDA driver");
  const auto call = [&]<class... Args>(const char* name, Args... args) {
    const auto function = reinterpret_cast<int (*)(Args...)>(dlsym(driver, name));
    require(function != nullptr && function(args...) == 0, name);
  };
  void* context = nullptr;
  call("cuInit", 0U);
  call("cuCtxCreate_v2", &context, 0U, 0);
  const Device device = Device::open("cuda:0");
  global_kernel(device.stream(), global_array.emplace(device, f32, std::vector<int64_t>{64}));
  device.stream().synchronize();
  call("cuCtxDestroy_v2", context);
}

} // namespace

int main(int argc, char** argv) {
  const std::map<std::string_view, void (*)()> scenes{{"fork_while_compiling", fork_while_compiling},
                                                      {"fork_while_a_body_waits", fork_while_a_body_waits},
                                                      {"exit_while_compiling", exit_while_compiling},
                                                      {"compile_in_a_destructor", compile_in_a_destructor},
                                                      {"destroy_the_context_first", destroy_the_context_first}};
  require(argc == 2 && scenes.contains(argv[1]), "there is no such scene");
  alarm(300);
  scenes.at(argv[1])();
}
