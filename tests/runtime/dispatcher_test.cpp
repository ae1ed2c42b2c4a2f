#include <latch>
#include <map>
#include <thread>

#include "tests/runtime/checks.h"

using namespace octile;
using namespace octile::testing;

namespace {

struct Rig : FreshCache {
  void launch(const Call& call) { dispatcher.launch(backend.stream(), call); }

  /// Launches a kernel that no other call shares.
  void launch_once(const Artifact& artifact, const Call& call) {
    Dispatcher("once", always(artifact, std::to_string(kernels++))).launch(backend.stream(), call);
  }

  FakeBackend backend;
  Dispatcher dispatcher{"copy", always(copy_rows())};
  int kernels = 0;
};

/// A kernel of integer scalars alone, with this grid.
Artifact with_grid(std::vector<Expression> grid, std::vector<Parameter> parameters = {}) {
  return {.launches = {{.symbol = "k", .parameters = std::move(parameters), .grid = std::move(grid), .threads = 32}}};
}

} // namespace

TEST_CASE_FIXTURE(Rig, "parameters lie in order at their natural alignment") {
  Artifact artifact = copy_rows();
  artifact.launches[0].parameters = {{scalar_at(0), f32}, {address_of(1), i64}, {stride_of(0, 0), i32},
                                     {scalar_at(1), f32}, {scalar_at(1), i64},  {grid_offset(0), i64},
                                     {scalar_at(2), i32}};
  const CopyCall copy(5);
  // Through a double, this would round twice, and to the f32 below.
  const int64_t awkward = (int64_t{1} << 60) + (int64_t{1} << 36) + 1;
  const std::array<Scalar, 3> scalars{0.25, awkward, -7};
  launch_once(artifact, {.tensors = copy.tensors, .scalars = scalars});

  const FakeBackend::Record& record = backend.launches.at(0);
  CHECK(record.code == "assembled code");
  CHECK(record.grid == std::array<uint32_t, 3>{5, 1, 1});
  CHECK(record.parameters.size() == 44);
  CHECK(record.at<float>(0) == 0.25F);
  CHECK(record.at<int32_t>(4) == 0);
  CHECK(record.at<void*>(8) == copy.tensors[1].data);
  CHECK(record.at<int32_t>(16) == 8);
  CHECK(record.at<float>(20) == 0x1.000002p60F);
  CHECK(record.at<int64_t>(24) == awkward);
  CHECK(record.at<int64_t>(32) == 0);
  CHECK(record.at<int32_t>(40) == -7);
}

TEST_CASE_FIXTURE(Rig, "each part of the key, and nothing else, makes a variant") {
  for (int64_t rows = 1; rows <= 2000; ++rows) launch(CopyCall(rows));
  CHECK(compiles() == 1);

  const auto compiles_once = [&](const Call& call) {
    const uint64_t earlier = compiles();
    launch(call);
    launch(call);
    return compiles() == earlier + 1;
  };
  const auto with_x = [](const Tensor& x) {
    CopyCall call;
    call.tensors[0] = x;
    return call;
  };
  const CopyCall copy;
  CHECK(compiles_once(with_x({address(0x1000), i32, {4, 8}})));
  CHECK(compiles_once(with_x({address(0x1004), f32, {4, 8}})));
  CHECK(compiles_once(with_x({address(0x1000), f32, {4, 8}, {1, 4}})));
  CHECK(compiles_once(with_x({address(0x1000), f32, {4, 8, 4}, {8, 1, 32}})));
  CHECK(compiles_once(with_x(copy.tensors[1])));
  CHECK(compiles_once({.tensors = copy.tensors, .scalars = std::array<Scalar, 1>{1}}));
  CHECK(compiles_once({.tensors = copy.tensors, .scalars = std::array<Scalar, 1>{1.0}}));
  CHECK_FALSE(compiles_once({.tensors = copy.tensors, .scalars = std::array<Scalar, 1>{2.0}}));
  for (int64_t constant = 0; constant < 300; ++constant)
    CHECK(compiles_once({.tensors = copy.tensors, .constants = {&constant, 1}}));

  FakeBackend second;
  dispatcher.launch(second.stream(), copy);
  CHECK(second.loads == 1);
  CHECK(disk_hits() == 1);
}

TEST_CASE_FIXTURE(Rig, "guards choose among the artifacts of one key") {
  const Dispatcher by_size("by_size", [](const Target&, const Call& call) {
    if (call.tensors[0].shape[0] == 13) throw UsageError("not thirteen");
    const bool few = call.tensors[0].shape[0] <= 8;
    Artifact artifact = copy_rows();
    artifact.code = few ? "few" : "many";
    artifact.guards.push_back({.value = extent_of(0, 0), .min = few ? 0 : 9, .max = few ? 8 : 100});
    return Recipe{artifact.code, [=] { return artifact; }};
  });
  CHECK_REFUSED(UsageError, "not thirteen", by_size.launch(backend.stream(), CopyCall(13)));
  for (const int64_t rows : {8, 9, 2, 100}) {
    by_size.launch(backend.stream(), CopyCall(rows));
    CHECK(backend.launches.back().code == (rows <= 8 ? "assembled few" : "assembled many"));
  }
  CHECK(compiles() == 2);

  CHECK_REFUSED(UsageError, "by_size: the extent of axis 0 of x is 101, but must be from 9 to 100",
                by_size.launch(backend.stream(), CopyCall(101)));
  CopyCall mismatched;
  mismatched.tensors[1].shape[0] = 5;
  CHECK_REFUSED(UsageError, "axis 0 of y is 5 and the extent of axis 0 of x is 4, but they must be equal",
                by_size.launch(backend.stream(), mismatched));
  CHECK(backend.launches.size() == 4);
  CHECK(backend.loads == 2);
}

TEST_CASE_FIXTURE(Rig, "a bad tensor is refused by name, warm or cold") {
  CopyCall call;
  const auto refused = [&](const char* text) {
    CHECK_REFUSED(UsageError, text, launch(call));
    CHECK_REFUSED(UsageError, text, launch(call));
    CHECK(backend.launches.empty());
    call = CopyCall();
  };
  Tensor& x = call.tensors[0];
  Tensor& y = call.tensors[1];
  y.data = nullptr;
  refused("copy: y is f32[4, 8], but its pointer is null");
  x.data = address(0x1002);
  refused("x is at 0x1002, but f32 elements lie at multiples of 4 bytes");
  y.dtype = fp8;
  refused("tensor 1 has the type fp8");
  y.dtype = static_cast<DType>(99);
  refused("unknown type number 99");
  x.rank = 9;
  refused("has 9 axes");
  x.shape[1] = -1;
  refused("negative extent");
  x.strides[0] = INT64_MIN;
  refused("spans more memory than any device has");
  y.strides[0] = 0;
  refused("y (f32[4, 8] at 0x700000000000 with strides [0, 1]) is written, and overlaps itself");
  y.data = address(0x10000004);
  refused("is written, and overlaps x");
}

TEST_CASE_FIXTURE(Rig, "too many or too few arguments are refused") {
  const CopyCall copy;
  CHECK_REFUSED(UsageError, "33 tensors, but at most 32", launch({.tensors = std::vector<Tensor>(33)}));
  CHECK_REFUSED(UsageError, "33 scalars", launch({.scalars = std::vector<Scalar>(33)}));
  CHECK_REFUSED(UsageError, "33 constants", launch({.constants = std::vector<int64_t>(33)}));
  CHECK_REFUSED(UsageError, "2 tensors but 1 slots",
                launch({.tensors = copy.tensors, .slots = std::vector<TensorSlot>(1)}));
  CHECK_REFUSED(UsageError, "takes 2 tensors", launch({.tensors = std::span(copy.tensors).first(1)}));

  std::vector<Tensor> most;
  for (uintptr_t i = 1; i <= max_tensors; ++i) most.push_back({address(i << 12), f32, {4, 8}});
  launch(
      {.tensors = most, .scalars = std::vector<Scalar>(max_scalars), .constants = std::vector<int64_t>(max_constants)});
  CHECK(backend.launches.size() == 1);
}

TEST_CASE_FIXTURE(Rig, "only the allowed pairs may be in place") {
  NormCall norm(true);
  const auto run = [&](bool with_slots) {
    Call call = norm;
    if (!with_slots) call.slots = {};
    launch_once(norm.artifact(), call);
  };
  SUBCASE("the stated pairs") {
    norm.tensors[7] = norm.tensors[2];
    norm.tensors[8] = norm.tensors[0];
    CHECK_NOTHROW(run(true));
  }
  SUBCASE("two inputs") {
    norm.tensors[2] = norm.tensors[0];
    CHECK_NOTHROW(run(true));
    norm.tensors[7] = norm.tensors[0];
    CHECK_REFUSED(UsageError, "residual_out cannot be written in place of x", run(true));
    CHECK_NOTHROW(run(false));
  }
  SUBCASE("two outputs") {
    norm.tensors[7] = norm.tensors[8];
    CHECK_REFUSED(UsageError, "y cannot be written in place of residual_out", run(true));
    CHECK_REFUSED(UsageError, "y cannot be written in place of residual_out", run(false));
  }
  SUBCASE("the same memory as another type") {
    norm.tensors[8] = norm.tensors[0];
    norm.tensors[8].dtype = f16;
    CHECK_REFUSED(UsageError, "overlaps x", run(true));
  }
}

TEST_CASE_FIXTURE(Rig, "prepare takes null pointers for separate, aligned memory, and launches nothing") {
  CopyCall unplaced;
  for (Tensor& tensor : unplaced.tensors) tensor.data = nullptr;
  dispatcher.prepare(backend.device(), unplaced);
  CHECK(backend.launches.empty());
  launch(CopyCall());
  CHECK(compiles() == 1);

  unplaced.tensors[1].strides[0] = 4;
  CHECK_REFUSED(UsageError, "overlaps itself", dispatcher.prepare(backend.device(), unplaced));
}

TEST_CASE_FIXTURE(Rig, "an integer scalar must be an integer, and fit its parameter") {
  Artifact artifact = with_grid({{push(1)}}, {{scalar_at(0), i32}});
  artifact.scalars = {{"count", i32}};
  const Dispatcher counted("counted", always(artifact));
  const auto run = [&](Scalar count) { counted.launch(backend.stream(), {.scalars = {&count, 1}}); };
  run(INT32_MIN);
  run(INT32_MAX);
  CHECK_REFUSED(UsageError, "count is 2147483648, which does not fit", run(int64_t{INT32_MAX} + 1));
  CHECK_REFUSED(UsageError, "count is an integer, but the floating-point value 1.5", run(1.5));
  CHECK(backend.launches.size() == 2);
}

TEST_CASE_FIXTURE(Rig, "grid expressions") {
  using enum Step::Op;
  const auto evaluate = [&](int64_t a, Step::Op op, int64_t b) {
    const std::array<Scalar, 2> scalars{a, b};
    launch_once(with_grid({{push(100), push(scalar_at(0)), push(scalar_at(1)), {op}, {add}}}), {.scalars = scalars});
    return int64_t{backend.launches.back().grid[0]} - 100;
  };
  CHECK(evaluate(7, add, 2) == 9);
  CHECK(evaluate(2, subtract, 7) == -5);
  CHECK(evaluate(7, multiply, -2) == -14);
  CHECK(evaluate(-7, divide, 2) == -3);
  CHECK(evaluate(7, divide, -1) == -7);
  CHECK(evaluate(7, ceil_divide, 2) == 4);
  CHECK(evaluate(-7, ceil_divide, 2) == -3);
  CHECK(evaluate(-7, remainder, 2) == -1);
  CHECK(evaluate(INT64_MIN, remainder, -1) == 0);
  CHECK(evaluate(7, min, 2) == 2);
  CHECK(evaluate(7, max, 2) == 7);
  for (const Step::Op op : {divide, ceil_divide, remainder}) CHECK(evaluate(7, op, 0) == 0);

  CHECK_REFUSED(UsageError, "axis 0 of the grid overflows", evaluate(INT64_MAX, add, 1));
  CHECK_REFUSED(UsageError, "overflows", evaluate(INT64_MIN, subtract, 1));
  CHECK_REFUSED(UsageError, "overflows", evaluate(int64_t{1} << 32, multiply, int64_t{1} << 31));
  CHECK_REFUSED(UsageError, "overflows", evaluate(INT64_MIN, ceil_divide, -1));

  Expression deepest(max_expression_depth, push(1));
  deepest.resize((2 * max_expression_depth) - 1, {add});
  launch_once(with_grid({deepest}), {});
  CHECK(backend.launches.back().grid[0] == max_expression_depth);
  CHECK_REFUSED(InternalError, "axis 0 of its grid is malformed", launch_once(with_grid({{push(1), {add}}}), {}));
}

TEST_CASE_FIXTURE(Rig, "an empty grid launches nothing") {
  CopyCall empty(0);
  empty.tensors[0].data = nullptr;
  launch(empty);
  launch_once(with_grid({{push(INT64_MAX)}, {push(-1)}}), {});
  CHECK(backend.launches.empty());
}

TEST_CASE_FIXTURE(Rig, "a grid past the limit runs in pieces that cover it once") {
  backend.grid_limit = {4, 3, 2};
  const std::vector<Parameter> offsets{{grid_offset(0), i64}, {grid_offset(1), i32}, {grid_offset(2), i32}};
  launch_once(with_grid({{push(9)}, {push(6)}, {push(3)}}, offsets), {});
  CHECK(backend.launches.size() == 3 * 2 * 2);
  std::map<std::array<int64_t, 3>, int> runs;
  for (const FakeBackend::Record& piece : backend.launches) {
    for (int axis = 0; axis < 3; ++axis) CHECK(piece.grid[axis] <= backend.grid_limit[axis]);
    for (int64_t x = 0; x < piece.grid[0]; ++x)
      for (int64_t y = 0; y < piece.grid[1]; ++y)
        for (int64_t z = 0; z < piece.grid[2]; ++z)
          CHECK(++runs[{x + piece.at<int64_t>(0), y + piece.at<int32_t>(8), z + piece.at<int32_t>(12)}] == 1);
  }
  CHECK(runs.size() == 9 * 6 * 3);
  CHECK(runs.rbegin()->first == std::array<int64_t, 3>{8, 5, 2});

  backend.launches.clear();
  CHECK_REFUSED(UsageError, "the grid [5, 1, 1] is too large", launch_once(with_grid({{push(5)}}), {}));
  CHECK_REFUSED(UsageError, "too large", launch_once(with_grid({{push(INT64_MAX)}}, offsets), {}));
  CHECK(backend.launches.empty());
}

TEST_CASE_FIXTURE(Rig, "several launches run in order, or not at all") {
  Artifact artifact = with_grid({{push(2)}});
  artifact.launches.push_back(with_grid({{push(0)}}).launches[0]);
  artifact.launches.push_back(with_grid({{push(scalar_at(0)), push(3), {Step::Op::multiply}}}).launches[0]);
  CHECK_REFUSED(UsageError, "overflows", launch_once(artifact, {.scalars = std::array<Scalar, 1>{INT64_MAX}}));
  CHECK(backend.launches.empty());
  launch_once(artifact, {.scalars = std::array<Scalar, 1>{5}});
  REQUIRE(backend.launches.size() == 2);
  CHECK(backend.launches[1].launch_index == 2);
  CHECK(backend.launches[1].grid[0] == 15);
}

TEST_CASE_FIXTURE(Rig, "sixteen cold threads compile each key once, and different keys in parallel") {
  std::latch start(16);
  std::latch both_compiling(2);
  const Dispatcher shared("shared", [&](const Target&, const Call&) {
    return Recipe{"", [&] {
                    both_compiling.arrive_and_wait();
                    return copy_rows();
                  }};
  });
  {
    std::array<std::jthread, 16> threads;
    for (int i = 0; i < 16; ++i) {
      threads[i] = std::jthread([&, constant = int64_t{i % 2}] {
        const CopyCall copy;
        start.arrive_and_wait();
        shared.launch(backend.stream(), {.tensors = copy.tensors, .constants = {&constant, 1}});
      });
    }
  }
  CHECK(compiles() == 2);
  CHECK(backend.loads == 2);
  CHECK(backend.launches.size() == 16);
}

TEST_CASE_FIXTURE(Rig, "a child that is forked during a compile does not wait for it") {
  const pid_t parent = getpid();
  std::latch compiling(1);
  std::latch child_done(1);
  const Dispatcher slow("slow", [&](const Target&, const Call&) {
    if (getpid() == parent) {
      compiling.count_down();
      child_done.wait();
    }
    return Recipe{"", copy_rows};
  });
  const std::jthread thread([&] { slow.launch(backend.stream(), CopyCall()); });
  compiling.wait();
  CHECK(succeeds(spawn([&] {
    slow.launch(backend.stream(), CopyCall());
    return backend.launches.size() == 1;
  })));
  child_done.count_down();
}

TEST_CASE_FIXTURE(Rig, "a kernel that launches itself while it compiles is refused") {
  const Dispatcher recursive("recursive", [&](const Target&, const Call& call) {
    recursive.launch(backend.stream(), call);
    return Recipe{"", copy_rows};
  });
  CHECK_REFUSED(UsageError, "its own body", recursive.launch(backend.stream(), CopyCall()));
}
