// Whether the disk cache slows down as it fills: a hit among 10 entries and among 10,000, and `octile cache list`.
// It needs no GPU, and prints one line of JSON.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include <octile/octile.h>

namespace {

using namespace octile;
namespace fs = std::filesystem;

constexpr int64_t width = 7168;
constexpr int hit_rounds = 2001;
constexpr int list_rounds = 7;

void norm_and_quantize(Builder& k) {
  const Dim rows = k.dim("rows");
  const View x = k.input("x", {rows, width});
  const View w = k.input("w", {width});
  const View q = k.output("q", {rows, width});
  const View scales = k.output("scales", {rows, width / 128});
  const auto [r] = k.grid(rows);
  const auto [codes, s] = quantize(silu(rms_norm(cast(load(x[r]), f32), load(w))), {.format = q.dtype()});
  store(q[r], codes);
  store(scales[r], s);
}

/// One real kernel, compiled once and stored under as many names as are wanted.
class Variants {
public:
  /// With a new dispatcher, which has nothing in memory.
  void prepare(int number) const {
    const Dispatcher dispatcher(
        "norm", [&](const Target&, const Call&) { return Recipe{std::to_string(number), [&] { return artifact_; }}; });
    dispatcher.prepare(device_, {.tensors = tensors_});
  }

private:
  Device device_ = Device::open("sim:sm_90a");
  std::array<Tensor, 4> tensors_{Tensor(nullptr, bf16, {64, width}), Tensor(nullptr, bf16, {width}),
                                 Tensor(nullptr, e4m3fn, {64, width}), Tensor(nullptr, f32, {64, width / 128})};
  Artifact artifact_ =
      Program::trace("norm", norm_and_quantize, device_.target(), {.tensors = tensors_}).compile(device_.target());
};

struct Folder {
  explicit Folder(int entries) : entries(entries) {
    if (mkdtemp(path.data()) == nullptr) throw std::runtime_error("cannot make " + path);
  }
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;

  void use() const { setenv("OCTILE_CACHE_DIR", path.c_str(), 1); }

  int entries;
  std::string path = (fs::temp_directory_path() / "octile-cache-time-XXXXXX").string();
};

/// The median microseconds of `body` in each folder. They take turns, so that a drift in the host's speed favours none.
template <class Body> std::array<double, 3> medians(const std::array<Folder, 3>& folders, int rounds, Body body) {
  std::array<std::vector<double>, 3> times;
  for (int round = 0; round < rounds; ++round) {
    for (size_t turn = 0; turn < folders.size(); ++turn) {
      const size_t i = (round + turn) % folders.size();
      folders[i].use();
      const auto start = std::chrono::steady_clock::now();
      body(folders[i]);
      times[i].push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
    }
  }
  for (std::vector<double>& each : times) std::ranges::sort(each);
  return {times[0][rounds / 2], times[1][rounds / 2], times[2][rounds / 2]};
}

void run() {
  for (const char* name : {"OCTILE_CACHE_MAX_SIZE", "OCTILE_BUNDLES", "OCTILE_JIT", "OCTILE_LOG"}) unsetenv(name);
  const Variants variants;
  const std::array<Folder, 3> folders{Folder(10), Folder(1000), Folder(10000)};
  for (const Folder& folder : folders) {
    folder.use();
    for (int number = 0; number < folder.entries; ++number) variants.prepare(number);
    if (DiskCache().files().size() != static_cast<size_t>(folder.entries))
      throw std::runtime_error("the cache in " + folder.path + " did not keep every entry");
  }

  std::mt19937 random(1);
  const std::array hit = medians(folders, hit_rounds, [&](const Folder& folder) {
    variants.prepare(static_cast<int>(random() % folder.entries));
  });
  if (cache_counters().disk_hits != hit_rounds * folders.size()) throw std::runtime_error("not every call was a hit");

  setenv("OCTILE_COMMAND", OCTILE_COMMAND, 1);
  const std::array list = medians(folders, list_rounds, [](const Folder&) {
    // NOLINTNEXTLINE(bugprone-command-processor): the line is fixed.
    if (std::system(R"(exec "$OCTILE_COMMAND" cache list --json >/dev/null)") != 0)
      throw std::runtime_error("`octile cache list` failed");
  });

  std::printf(R"({"entry_bytes": %ju, "hit_us": {"10": %.1f, "1000": %.1f, "10000": %.1f}, "hit_ratio": %.3f, )"
              R"("list_ms": {"10": %.1f, "1000": %.1f, "10000": %.1f}, "list_ratio": %.2f})"
              "\n",
              static_cast<uintmax_t>(DiskCache().files().front().bytes), hit[0], hit[1], hit[2], hit[2] / hit[0],
              list[0] / 1000, list[1] / 1000, list[2] / 1000, (list[2] - list[0]) / (list[1] - list[0]));
}

} // namespace

int main() {
  try {
    run();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "cache_time: %s\n", error.what());
    return 1;
  }
}
