// A program that takes Octile in with dlopen, as Python does. It carries out its arguments in order:
//
//     llvm=PATH      loads another LLVM for the whole process, and uses it
//     open=PATH      loads liboctile
//     run=WIDTH      compiles and runs the fused norm, and checks its scales
//     launch=WIDTH   launches it on a stand-in for the CUDA driver, which computes nothing
//     fork           goes on in a child, and exits as the child does
//     close          unloads liboctile
//     peak           prints the most memory that the process has held, in MiB

#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>
#include <vector>

#include "octile/c_api.h"

namespace {

void require(bool holds, const char* otherwise) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", otherwise);
  std::exit(1);
}

void* open_library(const std::string& path, int scope) {
  void* library = dlopen(path.c_str(), RTLD_NOW | scope);
  if (library == nullptr) require(false, dlerror());
  return library;
}

template <class Function> Function* function_in(void* library, const char* name) {
  void* address = dlsym(library, name);
  require(address != nullptr, name);
  return reinterpret_cast<Function*>(address);
}

void use_llvm(const std::string& path) {
  void* llvm = open_library(path, RTLD_GLOBAL);
  function_in<void(void*)>(llvm, "LLVMContextDispose")(function_in<void*()>(llvm, "LLVMContextCreate")());
}

/// Returns the scales. Rows of 2 normalise to 1, so with weights of 448 each is 1.
std::vector<float> launch_norm(void* octile, const char* device_name, int64_t width) {
  constexpr int64_t rows = 128;
  const int64_t groups = width / 128;
  std::vector<float> x(rows * width, 2);
  std::vector<float> weight(width, 448);
  std::vector<uint8_t> q(rows * width);
  std::vector<float> scales(rows * groups);
  const std::array<octile_tensor, 4> tensors{{{"x", x.data(), OCTILE_F32, 2, {rows, width}, {width, 1}},
                                              {"weight", weight.data(), OCTILE_F32, 1, {width}, {1}},
                                              {"q", q.data(), OCTILE_E4M3FN, 2, {rows, width}, {width, 1}},
                                              {"scale", scales.data(), OCTILE_F32, 2, {rows, groups}, {groups, 1}}}};

  const auto check = [&](octile_status status) {
    require(status == OCTILE_OK, function_in<decltype(octile_last_error)>(octile, "octile_last_error")());
  };
  octile_device* device = nullptr;
  check(function_in<decltype(octile_device_open)>(octile, "octile_device_open")(device_name, &device));
  check(function_in<decltype(octile_run)>(octile, "octile_run")(device, "fused_rms_fp8_group_quant", tensors.data(),
                                                                tensors.size(), nullptr, 0, nullptr, 0));
  return scales;
}

void run_norm(void* octile, int64_t width) {
  for (const float scale : launch_norm(octile, "sim:sm_90a", width))
    require(std::abs(scale - 1) <= 1e-5F, "a scale is wrong");
}

void go_on_in_a_child() {
  const pid_t child = fork();
  require(child >= 0, "cannot fork");
  if (child == 0) {
    alarm(120);
    return;
  }
  int status = 0;
  require(waitpid(child, &status, 0) == child && WIFEXITED(status), "the child crashed or hung");
  std::exit(WEXITSTATUS(status));
}

void print_peak() {
  rusage usage{};
  require(getrusage(RUSAGE_SELF, &usage) == 0, "getrusage failed");
  std::printf("%ld\n", usage.ru_maxrss / 1024);
}

} // namespace

int main(int argc, char** argv) {
  void* octile = nullptr;
  for (const std::string step : std::span(argv + 1, argv + argc)) {
    const std::string value = step.substr(step.find('=') + 1);
    if (step.starts_with("llvm="))
      use_llvm(value);
    else if (step.starts_with("open="))
      octile = open_library(value, RTLD_LOCAL);
    else if (step.starts_with("run="))
      run_norm(octile, std::strtol(value.c_str(), nullptr, 10));
    else if (step.starts_with("launch="))
      launch_norm(octile, "cuda", std::strtol(value.c_str(), nullptr, 10));
    else if (step == "fork")
      go_on_in_a_child();
    else if (step == "close")
      require(dlclose(octile) == 0, "dlclose failed");
    else if (step == "peak")
      print_peak();
    else
      require(false, "there is no such step");
  }
}
