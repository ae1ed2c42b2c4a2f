#pragma once

// What the examples share: picking a device, making inputs, and comparing results with exact ones.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>
#include <string_view>
#include <vector>

#include <octile/runtime.h>

namespace example {

/// Runs `body` on the device that the command line names, or the default one, and gives the exit status.
inline int run(int argc, char** argv, bool (*body)(octile::Device)) {
  if (argc > 2 || (argc == 2 && std::string_view(argv[1]).starts_with('-'))) {
    std::fprintf(stderr, "usage: %s [DEVICE]\nDEVICE is cuda[:N], hip[:N], or sim:TARGET (sim:gfx942, say)\n", argv[0]);
    return 2;
  }
  try {
    const octile::Device device = argc == 2 ? octile::Device::open(argv[1]) : octile::Device::open_default();
    std::printf("On %s:\n", device.name().c_str());
    const bool correct = body(device);
    std::puts(correct ? "Correct." : "WRONG.");
    return correct ? 0 : 1;
  } catch (const octile::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}

/// Normally distributed values, the same in every run.
inline octile::Array random_array(octile::Device device, octile::DType dtype, const std::vector<int64_t>& shape) {
  static std::mt19937 generator(2024);
  std::normal_distribution<float> normal;
  std::vector<float> values(octile::Tensor(nullptr, dtype, shape).elements());
  for (float& value : values) value = normal(generator);
  return {device, dtype, shape, values};
}

/// An output that starts as NaN, so that an element that is never written fails its check.
inline octile::Array output_array(octile::Device device, octile::DType dtype, const std::vector<int64_t>& shape) {
  return {device, dtype, shape, std::vector<float>(octile::Tensor(nullptr, dtype, shape).elements(), NAN)};
}

/// Counts the elements of one result that are too far from their exact values.
class Check {
public:
  explicit Check(const char* name) : name_(name) {}

  void add(double got, double exact, double tolerance) {
    const double error = std::abs(got - exact);
    if (!(error <= tolerance)) ++wrong_; // Negated, so that a NaN is wrong.
    largest_error_ = std::max(largest_error_, error);
    ++count_;
  }

  /// Prints one line, and says whether all were right.
  bool report() const {
    std::printf("  %-14s%8zu elements, %zu wrong; largest error %.2g\n", name_, count_, wrong_, largest_error_);
    return count_ > 0 && wrong_ == 0;
  }

private:
  const char* name_;
  size_t count_ = 0;
  size_t wrong_ = 0;
  double largest_error_ = 0;
};

} // namespace example
