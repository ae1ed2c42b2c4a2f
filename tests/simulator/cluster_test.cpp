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

std::string arrive_at(const std::string& mbarrier = "@shared") {
  return fmt::format("call i64 @llvm.nvvm.mbarrier.arrive.shared(sptr {}) @@12\n", mbarrier);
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

TEST_CASE("an access to a block that may not have started") {
  CHECK(reports(ring(2, 32, full_sync, full_sync)) == "");
  for (const std::string& first : {std::string("BARRIER"), relaxed_arrive}) {
    const std::string said = reports(ring(2, 32, first, ""));
    CHECK_SAYS(said, "model.cpp:1: probe: block (1, 0, 0), thread 0: early store of 4 bytes at byte 0 of shared memory "
                     "in rank 0, whose block may not have started");
  }
  CHECK(reports(ring(1, 32, "", "")) == "");
}

TEST_CASE("an access to a block that may have exited") {
  const auto read_next = [](const std::string& last) {
    return in_cluster(3, 64,
                      when("eq i32 %t, 0", "store i32 %block, sptr @shared") + full_sync + R"(
      %theirs = call cptr @llvm.nvvm.mapa.shared.cluster(sptr @shared, i32 %next)
      %r = load i32, cptr %theirs @@4)" +
                          store_result + last);
  };
  TestKernel small = read_next(full_sync);
  small.threads = 2;
  CHECK(small.run(6) == std::vector{1, 1, 2, 2, 0, 0});
  const auto said = [&](const std::string& last) {
    TestKernel kernel = read_next(last);
    kernel.body = replaced(kernel.body, store_result, "\n");
    return reports(kernel);
  };
  CHECK(said(full_sync) == "");
  CHECK(said(arrive + when("ult i32 %t, 32", cluster_wait)) == "");
  for (const std::string& last : {std::string("BARRIER"), arrive, relaxed_sync})
    CHECK_SAYS(said(last), "model.cpp:4: probe: block (2, 0, 0), thread 0: late load at byte 0 of shared memory in "
                           "rank 0, whose block may have exited");

  TestKernel unread = all_reduce(2, 32, relaxed_sync, when("eq i32 %rank, 0", spin("0")) + "ret void\nunused:\n");
  CHECK_SAYS(reports(unread), "late st.async at byte");
  CHECK_SAYS(reports(unread), "in rank 1, whose block may have exited; have that block wait on the mbarrier");
}

TEST_CASE("an access outside the cluster's shared memory") {
  const TestKernel ranked = in_cluster(3, 1, relaxed_sync + when("eq i32 %rank, 0", R"(
    %theirs = call cptr @llvm.nvvm.mapa.shared.cluster(sptr @shared, i32 %n)
    store i32 0, cptr %theirs @@3)") + full_sync);
  CHECK(ranked.report(2) == "");
  CHECK(ranked.report(3) == "model.cpp:3: probe: block (0, 0, 0), thread 0: out-of-range store of 4 bytes at rank 3, "
                            "in a cluster of 3 blocks; check the rank that mapa is given");
  CHECK_SAYS(ranked.report(-1), "at rank 253 or more");

  const TestKernel kernel = ring(2, 1, relaxed_sync, full_sync);
  CHECK_SAYS(kernel.report(8192), "out-of-range store of 4 bytes at byte 8192 of shared memory in rank");
  CHECK_SAYS(kernel.report(-4), "out-of-range store of 4 bytes at byte -4 of shared memory in rank");
  CHECK_SAYS(kernel.report(2), "misaligned store of 4 bytes at byte 2 of shared memory in rank");
  CHECK_SAYS(reports(kernel, 4), "model.cpp:2: probe: block (0, 0, 0), thread 0: uninitialised load at byte 0");
}

TEST_CASE("a vector through a pointer that is chosen from two blocks") {
  const TestKernel kernel = in_cluster(2, 1,
                                       relaxed_sync + R"(
    %own = addrspacecast sptr @shared to cptr
    %other = call cptr @llvm.nvvm.mapa.shared.cluster(sptr @shared, i32 %next)
    %stays = icmp eq i32 %n, 0
    %chosen = select i1 %stays, cptr %own, cptr %other
    %vector = insertelement <4 x i32> zeroinitializer, i32 %block, i32 3
    store <4 x i32> %vector, cptr %chosen
    )" + full_sync + "%r = load i32, sptr getelementptr (i32, sptr @shared, i32 3)" +
                                           store_result);
  CHECK(kernel.run(2, {}, 0) == std::vector{0, 1});
  CHECK(kernel.run(2, {}, 1) == std::vector{1, 0});
}

TEST_CASE("a race between blocks, in shared memory and in global") {
  for (const std::string pointer : {"cptr %first", "gptr %out"}) {
    CAPTURE(pointer);
    // Every thread reads what one wrote, and then thread n of rank 1 writes.
    const auto said = [&](const std::string& first, const std::string& second, int writer = 0) {
      const std::string store = "store i32 1, " + pointer;
      return reports(in_cluster(3, 64,
                                relaxed_sync +
                                    "%first = call cptr @llvm.nvvm.mapa.shared.cluster(sptr @shared, i32 0)" +
                                    when("eq i32 %rank, 0", when("eq i32 %t, 0", store)) + full_sync +
                                    when("eq i32 %rank, 2", when("eq i32 %t, 5", store + " @@1")) + first +
                                    "\n%v = load i32, " + pointer + " @@2\n" + second +
                                    when("eq i32 %rank, 1", when("eq i32 %t, %n", store + " @@3")) + full_sync),
                     writer);
    };
    CHECK(said(full_sync, full_sync) == "");
    for (const std::string& weak : {std::string("BARRIER"), relaxed_sync}) {
      CHECK_SAYS(said(weak, full_sync), "between this load and the store by thread 5 of rank 2 at model.cpp:1; put a "
                                        "cluster barrier between them");
      for (const int writer : {0, 63}) CHECK_SAYS(said(full_sync, weak, writer), "model.cpp:3: probe: block (1, 0, 0)");
    }
  }
}

TEST_CASE("work between an arrive and its wait is not ordered") {
  const std::string store = when("eq i32 %block, 0", when("eq i32 %t, 0", "store i32 1, gptr %out\n"));
  const std::string load = "\n%v = load i32, gptr %out\n";
  CHECK(reports(in_cluster(2, 64, store + arrive + "\n" + cluster_wait + load)) == "");
  CHECK_SAYS(reports(in_cluster(2, 64, arrive + store + cluster_wait + load)), "race on byte 0 of out");
  CHECK_SAYS(reports(in_cluster(2, 64, store + arrive + load + cluster_wait)), "race on byte 0 of out");
}

TEST_CASE("block and warp barriers keep their reach in a cluster") {
  const auto said = [](const std::string& barrier, int distance) {
    return reports(in_cluster(2, 64, R"(
      %mine = getelementptr i32, sptr @shared, i32 %t
      %partner = xor i32 %t, %n
      %theirs = getelementptr i32, sptr @shared, i32 %partner
      store i32 1, sptr %mine
      )" + barrier + "\natomicrmw add sptr %theirs, i32 1 monotonic\nstore i32 2, sptr %theirs"),
                   distance);
  };
  CHECK(said("BARRIER", 32) == "");
  CHECK(said("WARP_BARRIER", 1) == "");
  CHECK_SAYS(said("", 1), "race on byte");
  CHECK_SAYS(said("WARP_BARRIER", 32), "uninitialised atomic");
}

TEST_CASE("atomics of different blocks race with loads, but not with each other") {
  const std::string add = "atomicrmw add gptr %out, i32 1 monotonic\n";
  const std::string load = "\n%v = load i32, gptr %out";
  CHECK(in_cluster(3, 64, add + full_sync + load).run(1) == std::vector{192});
  CHECK_SAYS(reports(in_cluster(3, 64, add + "BARRIER" + load)), "between this load and the atomic by thread");
}

TEST_CASE("threads that have exited count as arrived, but release nothing") {
  const std::string twice = full_sync + full_sync;
  CHECK(reports(in_cluster(3, 64, when("ne i32 %rank, 1", when("ult i32 %t, 40", twice)))) == "");
  const auto handed_over = [&](const std::string& last) {
    return reports(in_cluster(2, 1,
                              when("eq i32 %rank, 0", "store i32 1, gptr %out\n" + last) +
                                  when("eq i32 %rank, 1", twice + "%v = load i32, gptr %out")));
  };
  CHECK(handed_over(arrive) == "");
  CHECK_SAYS(handed_over(""), "race on byte 0 of out");
}

TEST_CASE("a misused cluster barrier") {
  CHECK_SAYS(in_cluster(2, 32, arrive + "\n" + relaxed_arrive + " @@6").report(), "arrives twice with no wait between");
  CHECK_SAYS(in_cluster(1, 32, cluster_wait + " @@6").report(),
             "model.cpp:6: probe: block (0, 0, 0), thread 0: deadlock: this thread waits at a cluster barrier at "
             "which it has not arrived");

  const TestKernel split = in_cluster(2, 64,
                                      when("ult i32 %t, %n", arrive + " @@5\n" + cluster_wait + " @@6") +
                                          when("eq i32 %rank, 1", "BARRIER @@7"));
  CHECK(reports(split, 64) == "");
  CHECK_SAYS(reports(split, 32), "model.cpp:6: probe: block (0, 0, 0), thread 0: deadlock: this cluster barrier waits "
                                 "for thread 32 of rank 1, which waits at a different barrier at model.cpp:7");
  CHECK_SAYS(reports(split, 40), "model.cpp:5: probe: block (1, 0, 0), thread 32: deadlock: this cluster barrier waits "
                                 "for thread 40 of rank 1");
}

TEST_CASE("an mbarrier that is not initialised or not published") {
  CHECK_SAYS(in_cluster(1, 1, spin("0")).report(),
             "model.cpp:13: probe: block (0, 0, 0), thread 0: uninitialised mbarrier at byte 0 of shared memory");

  const auto unfenced = [](const std::string& publish) {
    TestKernel kernel = all_reduce(2, 16, publish, spin("0"));
    kernel.body = replaced(kernel.body, fence, "");
    return reports(kernel);
  };
  CHECK(unfenced(full_sync) == "");
  CHECK_SAYS(unfenced("BARRIER\n" + relaxed_sync),
             "model.cpp:14: probe: block (0, 0, 0), thread 1: unpublished mbarrier at byte 0 of shared memory in rank "
             "1, since nothing orders this use after the mbarrier.init by thread 0 of rank 1 at model.cpp:10");
  CHECK_SAYS(unfenced(when("eq i32 %t, 1", fence) + relaxed_sync), "unpublished mbarrier");

  const std::string by_one = when("eq i32 %t, 0", init("32"));
  CHECK(reports(in_cluster(1, 32, by_one + "BARRIER\n" + arrive_at())) == "");
  CHECK_SAYS(reports(in_cluster(1, 32, by_one + arrive_at())), "thread 1: unpublished mbarrier");
}

TEST_CASE("the data of a st.async is read without a wait") {
  // Even a cluster barrier after the stores does not say that they have landed.
  const std::string said = reports(all_reduce(2, 16, relaxed_sync, full_sync));
  CHECK_SAYS(said, "model.cpp:15: probe: block (0, 0, 0), thread 0: race on byte 16 of shared memory in rank 0 between "
                   "this load and the st.async by thread 0 of rank 0 at model.cpp:14; wait on its mbarrier first");
  CHECK_SAYS(reports(all_reduce(2, 16, relaxed_sync, full_sync + spin("1"))), "deadlock: phase 1 of the mbarrier");

  const auto one_waits = [] { return when("eq i32 %t, 0", spin("0")); };
  CHECK(reports(all_reduce(2, 16, relaxed_sync, one_waits() + "BARRIER\n")) == "");
  CHECK_SAYS(reports(all_reduce(2, 16, relaxed_sync, full_sync + one_waits())), "wait on its mbarrier first");
}

TEST_CASE("a wait for a st.async does not order the sender's other accesses") {
  const std::string store = when("eq i32 %block, 0", when("eq i32 %t, 1", "store i32 1, gptr %out @@8"));
  const std::string load = when("eq i32 %block, 1", "%v = load i32, gptr %out") + "ret void\nunused:\n";
  CHECK(reports(all_reduce(2, 16, store + full_sync, spin("0") + load)) == "");
  CHECK_SAYS(reports(all_reduce(2, 16, full_sync + store, spin("0") + load)),
             "between this load and the store by thread 1 of rank 0 at model.cpp:8");
}

TEST_CASE("an mbarrier that never completes") {
  CHECK(reports(all_reduce(2, 16, relaxed_sync, spin("0")), 4) ==
        "model.cpp:13: probe: block (0, 0, 0), thread 0: deadlock: phase 0 of the mbarrier at byte 0 of shared memory "
        "in rank 0 never completes, with 0 of 1 arrivals and 4 bytes pending; for a pipe between roles, match the pops "
        "to the pushes, and otherwise match its count to the arrivals, and the "
        "bytes expected to those sent. Threads 0 to 15 of rank 0 wait at the mbarrier at model.cpp:13; threads 0 to 15 "
        "of rank 1 wait at the mbarrier at model.cpp:13\n");
  CHECK_SAYS(all_reduce(8, 1024, relaxed_sync, spin("0")).report(8), "0 of 1 arrivals and 8 bytes pending");
  CHECK_SAYS(in_cluster(1, 1, init("3") + arrive_at() + spin("0")).report(), "2 of 3 arrivals and 0 bytes pending");
}

TEST_CASE("a poll of an mbarrier can fail, and bytes can land before they are expected") {
  const auto poll = [](const std::string& before) {
    return in_cluster(1, 1,
                      init("1") + R"(
      %value = add i32 0, 7
      %counter = addrspacecast sptr @shared to cptr
      %there = getelementptr i8, cptr %counter, i32 8
      )" + store_async + before +
                          R"(
      %ok = call i1 @llvm.nvvm.mbarrier.test.wait.parity.scope.cta.space.cta(sptr @shared, i32 0)
      %r = zext i1 %ok to i32)" +
                          store_result + when("eq i1 %ok, false", arrive_expecting("4")) + spin("0"))
        .run(1)[0];
  };
  CHECK(poll("") == 0);
  CHECK(poll(arrive_expecting("4")) == 1);
  CHECK(poll("call void @llvm.nvvm.mbarrier.expect.tx.scope.cta.space.cta(sptr @shared, i32 4)\n" + arrive_at()) == 1);
}

/// Thread 0 hands the numbers 1 to 5 through one buffer to threads 32 to 95, of which thread n never hands it back.
TestKernel pipeline(int returns) {
  const std::string empty = "getelementptr (i8, sptr @shared, i32 8)";
  const std::string producer = spin("%opposite", empty) + "store i32 %number, sptr %buffer @@1\n" + arrive_at();
  const std::string consumer = spin("%parity") + R"(
    %got = load i32, sptr %buffer @@2
    atomicrmw add gptr %out, i32 %got monotonic)" +
                               when("ne i32 %t, %n", arrive_at(empty));
  return in_cluster(1, 96,
                    when("eq i32 %t, 0", init("1") + init(std::to_string(returns), empty)) + R"(
    BARRIER
    %buffer = getelementptr i8, sptr @shared, i32 16
    br label %start
  start:
    br label %loop
  loop:
    %round = phi i32 [0, %start], [%number, %latch]
    %number = add i32 %round, 1
    %parity = and i32 %round, 1
    %opposite = xor i32 %parity, 1)" +
                        when("eq i32 %t, 0", producer) + when("uge i32 %t, 32", consumer) + R"(
    br label %latch
  latch:
    %more = icmp ult i32 %number, 5
    br i1 %more, label %loop, label %done
  done:)");
}

TEST_CASE("a pipeline through the phases of two mbarriers") {
  CHECK(pipeline(64).run(1) == std::vector{64 * 15});
  CHECK(reports(pipeline(64)) == "");
  for (const int silent : {32, 50, 95})
    CHECK_SAYS(reports(pipeline(63), silent),
               fmt::format("between this store and the load by thread {} at model.cpp:2", silent).c_str());
}

TEST_CASE("a misused mbarrier") {
  const auto said = [](const std::string& body) { return in_cluster(1, 1, body).report(); };
  CHECK_SAYS(said(init("0")), "model.cpp:10: probe: block (0, 0, 0), thread 0: misused mbarrier at byte 0 of shared "
                              "memory, which cannot expect 0 arrivals");
  CHECK_SAYS(said(init("1048576")), "cannot expect 1048576 arrivals");
  CHECK_SAYS(said(init("1", "getelementptr (i8, sptr @shared, i32 4)")), "misaligned mbarrier operation of 8 bytes");
  CHECK_SAYS(said(init("1") + arrive_expecting("1048576")), "cannot count 1048576 pending bytes");
  CHECK_SAYS(said(init("1") + arrive_expecting("4") + arrive_at()), "an arrival of count 1 with 0 pending in phase 0");
  CHECK_SAYS(said(init("2") + "call i64 @llvm.nvvm.mbarrier.arrive.scope.cta.space.cta(sptr @shared, i32 3)"),
             "an arrival of count 3 with 2 pending");
  CHECK_SAYS(said(init("1") + arrive_at() + arrive_at()), "before any wait has seen phase 0 complete");
  CHECK(said(init("1") + arrive_at() + spin("0") + arrive_at()) == "");
  CHECK_SAYS(said(init("1") + spin("2")), "has no phase of parity 2");

  const std::string inval = "call void @llvm.nvvm.mbarrier.inval.shared(sptr @shared)\n";
  CHECK_SAYS(said(init("1") + "store i32 0, sptr @shared"), "forbidden store at byte 0 of shared memory, which holds");
  CHECK_SAYS(said(init("1") + init("1")), "forbidden mbarrier.init");
  CHECK(said(init("1") + inval + "store i32 0, sptr @shared\n" + init("1")) == "");
  CHECK_SAYS(said(init("1") + inval + arrive_at()), "uninitialised mbarrier");

  TestKernel crossed = all_reduce(2, 16, relaxed_sync, spin("0"));
  crossed.body = replaced(crossed.body, "(sptr %slot, i32 %t)", "(sptr %slot, i32 0)");
  CHECK_SAYS(reports(crossed), "map both addresses to one rank");
}

TEST_CASE("a cluster that the plan or the target does not have") {
  CHECK_SAYS((TestKernel{.cluster = 2, .cluster_dim = "4"}.report()),
             "declares clusters of 4 blocks, and its plan has clusters of 2");
  CHECK_SAYS((TestKernel{.cluster = 2, .cluster_dim = "1"}.report()), "declares clusters of 1 blocks");
  CHECK(TestKernel{.cluster = 2, .cluster_dim = "2,1,1"}.report() == "");
  CHECK_SAYS((TestKernel{.cluster = 4, .cluster_dim = "2,2"}.report()), "no model of clusters of the shape 2,2");
  CHECK_SAYS(TestKernel{.cluster = 9}.report(), "has clusters of 9 blocks, and a cluster can have 1 to 8");
  CHECK_SAYS((TestKernel{.target = "sm_89", .cluster = 2}.report()), "a cluster can have 1 to 1");

  const auto on_sm_80 = [](const std::string& body) {
    return TestKernel{.body = body, .target = "sm_80", .threads = 1, .shared_bytes = 8}.report();
  };
  CHECK(on_sm_80(init("1") + arrive_at()) == "");
  for (const std::string& body : {arrive, cluster_wait, fence, arrive_expecting("4"), spin("0"),
                                  std::string("call cptr @llvm.nvvm.mapa.shared.cluster(sptr @shared, i32 0)")})
    CHECK_SAYS(on_sm_80(body), "sm_80 has no llvm.nvvm.");

  TestKernel wider = all_reduce(2, 16, relaxed_sync, spin("0"));
  wider.body = replaced(wider.body, "bytes.b32", "bytes.b64");
  CHECK_SAYS(wider.report(), "no model of the inline assembly");
  CHECK_SAYS(wider.report(), "bytes.b64 [$0], $1, [$2];");
}

} // namespace
} // namespace octile::test
