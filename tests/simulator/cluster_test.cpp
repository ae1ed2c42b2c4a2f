// Clusters, distributed shared memory and mbarriers: what they compute, and each report beside its mended twin.

#include <cstdlib>
#include <set>

#include "tests/simulator/harness.h"

namespace octile::test {
namespace {

const std::string arrive = "call void @llvm.nvvm.barrier.cluster.arrive.aligned()";
const std::string relaxed_arrive = "call void @llvm.nvvm.barrier.cluster.arrive.relaxed.aligned()";
const std::string cluster_wait = "call void @llvm.nvvm.barrier.cluster.wait.aligned()";
const std::string full_sync = arrive + "\n" + cluster_wait + "\n";
const std::string relaxed_sync = relaxed_arrive + "\n" + cluster_wait + "\n";
const std::string fence = "call void @llvm.nvvm.fence.mbarrier_init.release.cluster()";

/// The body also finds %rank, %size and %next, the rank after its own.
TestKernel in_cluster(int blocks, int threads, const std::string& body) {
  return {.body = R"(
    %rank = call i32 @llvm.nvvm.read.ptx.sreg.cluster.ctarank()
    %size = call i32 @llvm.nvvm.read.ptx.sreg.cluster.nctarank()
    %above = add i32 %rank, 1
    %next = urem i32 %above, %size
    )" + body,
          .threads = threads,
          .shared_bytes = 8192,
          .cluster = blocks};
}

/// Runs `code` in the threads for which the icmp `condition` holds.
std::string when(const std::string& condition, const std::string& code) {
  static int labels = 0;
  return fmt::format("\n%if{0} = icmp {1}\nbr i1 %if{0}, label %then{0}, label %end{0}\nthen{0}:\n{2}\n"
                     "br label %end{0}\nend{0}:\n",
                     labels++, condition, code);
}

std::string init(const std::string& count, const std::string& mbarrier = "@shared") {
  return fmt::format("call void @llvm.nvvm.mbarrier.init.shared(sptr {}, i32 {}) @@10\n", mbarrier, count);
}

std::string arrive_expecting(const std::string& bytes) {
  return fmt::format("call i64 @llvm.nvvm.mbarrier.arrive.expect.tx.scope.cta.space.cta(sptr @shared, i32 {}) @@11\n",
                     bytes);
}

std::string spin(const std::string& parity, const std::string& mbarrier = "@shared") {
  static int labels = 0;
  return fmt::format(R"(
    br label %spin{0}
  spin{0}:
    %ok{0} = call i1 @llvm.nvvm.mbarrier.try.wait.parity.scope.cta.space.cta(sptr {1}, i32 {2}) @@13
    br i1 %ok{0}, label %spun{0}, label %spin{0}
  spun{0}:
  )",
                     labels++, mbarrier, parity);
}

const std::string store_async = R"(call void asm sideeffect
  "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [$0], $1, [$2];", "l,r,l,~{memory}"
  (cptr %there, i32 %value, cptr %counter) @@14
)";

/// Stores the i32 %r at the thread's place in the grid.
const std::string store_result = R"(
  %threads = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %before = mul i32 %block, %threads
  %index = add i32 %before, %t
  %result = getelementptr i32, gptr %out, i32 %index
  store i32 %r, gptr %result
)";

/// The reports of a run under each of several seeds, a line for each distinct one.
std::string reports(const TestKernel& kernel, int32_t n = 0) {
  std::set<std::string> distinct;
  for (int seed = 0; seed < 8; ++seed) {
    setenv("OCTILE_SIM_SEED", std::to_string(seed).c_str(), 1);
    distinct.insert(kernel.report(n));
  }
  unsetenv("OCTILE_SIM_SEED");
  if (distinct.contains("")) return distinct.size() == 1 ? "" : "only some seeds have a report";
  std::string text;
  for (const std::string& report : distinct) text += report + "\n";
  return text;
}

TEST_CASE("a block's place in its cluster") {
  const auto read = [](const std::string& name) {
    TestKernel kernel = in_cluster(3, 1, "%r = call i32 @llvm.nvvm.read.ptx.sreg." + name + "()" + store_result);
    kernel.grid = {2, 1, 1};
    return kernel.run(6);
  };
  CHECK(read("ctaid.x") == std::vector{0, 1, 2, 3, 4, 5});
  CHECK(read("nctaid.x") == std::vector(6, 6));
  CHECK(read("cluster.ctarank") == std::vector{0, 1, 2, 0, 1, 2});
  CHECK(read("cluster.nctarank") == std::vector(6, 3));
  CHECK(read("cluster.ctaid.y") == std::vector(6, 0));
  CHECK(read("cluster.nctaid.z") == std::vector(6, 1));
  CHECK(read("clusterid.x") == std::vector{0, 0, 0, 1, 1, 1});
  CHECK(read("nclusterid.x") == std::vector(6, 2));
}

/// Each thread stores its block's index in the next block, and reads what it was sent.
TestKernel ring(int blocks, int threads, const std::string& first, const std::string& second) {
  return in_cluster(blocks, threads,
                    first + R"(
    %mine = getelementptr i32, sptr @shared, i32 %t
    %base = call cptr @llvm.nvvm.mapa.shared.cluster(sptr @shared, i32 %next)
    %stray = getelementptr i8, cptr %base, i32 %n
    %theirs = getelementptr i32, cptr %stray, i32 %t
    store i32 %block, cptr %theirs @@1
    )" + second + "\n%r = load i32, sptr %mine @@2" +
                        store_result);
}

TEST_CASE("stores to another block's shared memory") {
  for (const std::string target : {"sm_90a", "sm_100a", "sm_120"}) {
    for (const auto [blocks, threads] : {std::pair{1, 32}, {7, 40}, {8, 1024}}) {
      TestKernel kernel = ring(blocks, threads, relaxed_sync, full_sync);
      kernel.target = target;
      kernel.grid = {2, 1, 1};
      CHECK(kernel.run(2 * blocks * threads) == tabulate(2 * blocks * threads, [&](int i) {
              const int block = i / threads;
              return (block / blocks * blocks) + ((block + blocks - 1) % blocks);
            }));
    }
  }
}

/// Thread t of each block sends one more than its block's index to rank t. Every thread sums what its block was sent.
TestKernel all_reduce(int blocks, int threads, const std::string& publish, const std::string& receive) {
  std::string sum = "%sum0 = add i32 0, 0\n";
  for (int i = 0; i < blocks; ++i)
    sum += fmt::format("%part{0} = load i32, sptr getelementptr (i32, sptr @shared, i32 {1}) @@15\n"
                       "%sum{2} = add i32 %sum{0}, %part{0}\n",
                       i, 4 + i, i + 1);
  return in_cluster(blocks, threads,
                    "%sent = mul i32 %size, 4\n%bytes = add i32 %sent, %n" +
                        when("eq i32 %t, 0", init("1") + arrive_expecting("%bytes") + fence) + publish + R"(
    %value = add i32 %block, 1
    %slot = getelementptr i32, sptr getelementptr (i8, sptr @shared, i32 16), i32 %rank
    %there = call cptr @llvm.nvvm.mapa.shared.cluster(sptr %slot, i32 %t)
    %counter = call cptr @llvm.nvvm.mapa.shared.cluster(sptr @shared, i32 %t))" +
                        when("ult i32 %t, %size", store_async) + receive + sum +
                        fmt::format("%r = add i32 %sum{}, 0", blocks) + store_result);
}

TEST_CASE("a sum over a cluster by st.async") {
  for (const auto [blocks, threads] : {std::pair{1, 32}, {7, 128}, {8, 1024}}) {
    TestKernel kernel = all_reduce(blocks, threads, relaxed_sync, spin("0"));
    kernel.grid = {3, 1, 1};
    CHECK(kernel.run(3 * blocks * threads) == tabulate(3 * blocks * threads, [&](int i) {
            return (i / threads / blocks * blocks * blocks) + (blocks * (blocks + 1) / 2);
          }));
  }
  CHECK(reports(all_reduce(4, 16, relaxed_sync, spin("0"))) == "");
}

} // namespace
} // namespace octile::test
