// `octile cache`, but for `export`.

#include <fcntl.h>
#include <sys/stat.h>

#include <set>

#include <fmt/format.h>

#include "octile/octile.h"
#include "tests/cache/rig.h"

namespace octile::test {
namespace {

using namespace std::chrono_literals;

bool is_safe_for_a_terminal(const std::string& text) {
  return std::ranges::all_of(text, [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); });
}

} // namespace

TEST_CASE_FIXTURE(CacheRig, "a missing folder is an empty cache, and no command makes it") {
  CHECK(output_of({"list", "--json"}) == "[]\n");
  check_has(output_of({"list"}), "0 entries");
  for (const char* command : {"verify", "prune", "clear"}) check_has(output_of({command}), "0 entries");
  check_failed(cache({"show", "ab"}), 1, "has a key that begins with 'ab'");
  CHECK_FALSE(fs::exists(folder));

  overwrite(folder, "a file");
  for (const char* command : {"list", "verify", "prune", "clear"})
    check_failed(cache({command}), 1, "cannot list the cache in " + folder.string());
  CHECK(contents(folder) == "a file");
}

TEST_CASE_FIXTURE(CacheRig, "wrong usage of the cache's commands exits with 2, and removes nothing") {
  add();
  check_failed(cache({}), 2, "use list, show, verify, prune, clear or export");
  check_failed(cache({"lisst"}), 2, "lisst");
  check_failed(cache({"show"}), 2, "key is required");
  check_failed(cache({"show", ""}), 2, "the key is empty");
  check_failed(cache({"show", "a", "--stage", "sass"}), 2, "sass");
  check_failed(cache({"export"}), 2, "required");
  check_failed(cache({"clear", "abc"}), 2, "abc");
  check_failed(cache({"list", "clear"}), 2, "clear");
  check_failed(cache({"prune", "--max-size", "lots"}), 2, "--max-size is 'lots'");
  check_failed(cache({"prune", "--max-size", ""}), 2, "empty");
  const Setting wrong("OCTILE_CACHE_MAX_SIZE", "-1");
  check_failed(cache({"prune"}), 1, "OCTILE_CACHE_MAX_SIZE is '-1'");
  check_failed(run(), 1, "OCTILE_CACHE_MAX_SIZE is '-1'");
  CHECK(files().size() == 1);
}

TEST_CASE_FIXTURE(CacheRig, "list describes each entry, and looking is not using") {
  Run quantised = norm(2, 256, "sim:gfx942");
  quantised.options = {"--set", "format=fp8", "--set", "group_size=64"};
  const fs::path older = add(quantised);
  const fs::path newer = add();
  const std::array<timespec, 2> day{{{1'700'000'000, 0}, {1'700'000'000, 0}}};
  REQUIRE(utimensat(AT_FDCWD, older.c_str(), day.data(), 0) == 0);
  const std::string table = output_of({"list"});
  output_of({"verify"});
  output_of({"show", key_of(older)});
  output_of({"export", "-o", "-"});

  const nlohmann::json all = listed();
  REQUIRE(all.size() == 2);
  CHECK(all[0]["path"] == newer.string());
  const nlohmann::json& entry = all[1];
  CHECK(entry["key"] == key_of(older));
  CHECK(entry["kernel"] == "rms_norm");
  CHECK(entry["target"] == "sim:gfx942");
  CHECK(entry["bytes"] == fs::file_size(older));
  CHECK(entry["last_use"] == "2023-11-14T22:13:20Z");
  CHECK(entry["options"] == Words{"width=256", "group_size=64"});
  CHECK(entry["damage"].is_null());
  check_has(entry["signature"], ",256] q=e4m3fnuz[");
  for (const char* field : {"key", "kernel", "target", "signature"}) check_has(table, entry[field]);
  check_has(table, "2023-11-1");
  check_has(table, "2 entries in " + folder.string());

  make_older(newer, 5min);
  CHECK(run(quantised).status == 0);
  CHECK(listed()[0]["path"] == older.string());
}

TEST_CASE_FIXTURE(CacheRig, "names and paths stay plain text") {
  const fs::path strange = folder / "a \"b\"\\\n\x1B[2J\xFF";
  const Setting there("OCTILE_CACHE_DIR", strange.c_str());
  const std::string name = "../k\"\\\x1B[31m\n\xC2\x9B";
  const Kernel copy("copy", [](Builder& k) { store(k.output("y", {4}), load(k.input("x", {4}))); });
  const Device device = Device::open("sim:sm_90a");
  const std::array tensors{Tensor(nullptr, f32, {4}), Tensor(nullptr, f32, {4})};
  // The tile language would refuse the name, but a dispatcher takes any.
  const Dispatcher dispatcher(name, [&](const Target& target, const Call& call) {
    return Recipe{"build", [&] { return copy.trace(target, call).compile(target); }};
  });
  dispatcher.prepare(device, {.tensors = tensors});

  const nlohmann::json all = listed();
  REQUIRE(all.size() == 1);
  CHECK(all[0]["kernel"] == name);
  check_has(all[0]["path"], "a \"b\"\\\n\x1B[2J\xEF\xBF\xBD/");
  for (const Words& words : {Words{"list"}, {"list", "--json"}, {"show", all[0]["key"]}, {"verify"}, {"clear"}})
    CHECK(is_safe_for_a_terminal(output_of(words)));
  CHECK(fs::is_empty(strange));
}

TEST_CASE_FIXTURE(CacheRig, "show gives the key's parts and the launch") {
  Run call = norm(2, 300, "sim:gfx942");
  call.options = {"--set", "format=e5m2", "--set", "scale_layout=e8m0"};
  const fs::path entry = add(call);
  const Finished shown = cache({"show", key_of(entry).substr(0, 4)});
  CHECK(shown.status == 0);
  CHECK(shown.err == "");
  const Artifact artifact = DiskCache().files().at(0).read()->artifact;
  const Launch& launch = artifact.launches.at(0);
  for (const std::string& part :
       Words{key_of(entry), "x: bf16, rank 2, unit axis 1, aligned to 8\n", "width=300 scale_layout=e8m0",
             "x.shape[1] = 300\n", fmt::format("compiler build  {} (this one)", compiler_build()),
             fmt::format("threads         {}\n", launch.threads),
             fmt::format("shared memory   {} bytes", launch.shared_bytes), "scalar ones (compiled for the real chip)",
             "spills          0 bytes", entry.string()})
    check_has(shown.out, part);
  CHECK(std::stod(shown.out.substr(shown.out.find("compile time") + 12)) > 0);
  CHECK(output_of({"show", entry.string()}) == shown.out);
}

TEST_CASE_FIXTURE(CacheRig, "show says when the registers are unknown") {
  const Setting none("OCTILE_PTXAS", "none");
  check_has(output_of({"show", key_of(add())}), "registers       unknown: only ptxas can tell");
}

TEST_CASE_FIXTURE(CacheRig, "show prints each stage") {
  const std::string nvidia = key_of(add(norm(2, 256)));
  const std::string amd = key_of(add(norm(2, 256, "sim:gfx942")));
  const auto compiled = [](const char* target, const char* stage) {
    return octile({"compile", "rms_norm", "--arg", "x=bf16[2,256]", "--target", target, "--emit", stage, "-o", "-"})
        .out;
  };
  CHECK(output_of({"show", nvidia, "--stage", "mlir"}) == compiled("sm_90a", "mlir"));
  CHECK(output_of({"show", nvidia, "--stage", "ptx"}) == compiled("sm_90a", "ptx"));
  CHECK(output_of({"show", amd, "--stage", "amdgcn"}) == compiled("gfx942", "amdgcn"));
  check_has(output_of({"show", amd, "--stage", "llvm"}), "define amdgpu_kernel void");
  check_failed(cache({"show", amd, "--stage", "ptx"}), 1, "has no ptx; use --stage amdgcn");

  const std::string real = key_of(add({.device = "cuda", .environment = {"LD_LIBRARY_PATH=" OCTILE_STAND_IN}}));
  check_has(output_of({"show", real, "--stage", "ptx"}), ".target sm_");
  check_has(output_of({"show", real}), "assembler       CUDA 1");
}

TEST_CASE_FIXTURE(CacheRig, "an ambiguous prefix lists its matches") {
  fs::create_directories(folder);
  for (const char* key : {"abc0000000000000", "abd0000000000000", "0ab0000000000000"})
    overwrite(folder / fmt::format("k-sm_80-{}.oct", key), "");
  const Finished both = cache({"show", "AB"});
  check_failed(both, 1, "2 keys begin with it");
  check_has(both.err, "abc0000000000000");
  check_has(both.err, "abd0000000000000");
  check_failed(cache({"show", "abc"}), 1, "abc0000000000000.oct is damaged: it is empty");
}

TEST_CASE_FIXTURE(CacheRig, "verify names a damaged entry, which a call then repairs") {
  const fs::path other = add(norm(1, 8));
  const fs::path entry = add();
  std::string bytes = contents(entry);
  std::string cause = "its checksum is wrong";
  SUBCASE("cut to nothing") { std::tie(bytes, cause) = std::pair("", "it is empty"); }
  SUBCASE("cut in half") { bytes.resize(bytes.size() / 2); }
  SUBCASE("one byte flipped") { bytes[bytes.size() / 2] ^= 1; }
  SUBCASE("another entry under its name") {
    std::tie(bytes, cause) = std::pair(contents(other), "its contents belong");
  }
  overwrite(entry, bytes);

  const Finished verified = cache({"verify"});
  CHECK(verified.status == 1);
  check_has(verified.out, entry.string() + " is damaged: " + cause);
  CHECK(std::ranges::count(verified.out, '\n') == 1);
  check_has(verified.err, "1 of 2 entries is damaged");
  check_has(output_of({"list"}), "damaged: " + cause);
  make_older(other, 5min);
  const nlohmann::json damaged = listed().at(0);
  CHECK(damaged["kernel"] == "cast");
  CHECK(damaged["target"] == "sim:sm_90a");
  check_has(damaged["damage"], cause);

  const Ran ran = run({.environment = {"OCTILE_LOG=compiles"}});
  CHECK(ran.cast_rightly());
  check_has(ran.err, "is damaged (" + cause);
  check_has(output_of({"verify"}), "2 entries");
}

TEST_CASE_FIXTURE(CacheRig, "prune removes the damaged, and then the least recently used") {
  const std::array entries{add(norm(1, 8)), add(norm(1, 16)), add(norm(1, 32)), add()};
  overwrite(entries[3], "damaged");
  make_older(entries[0], 1min);
  make_older(entries[1], 3min);
  make_older(entries[2], 2min);
  check_has(output_of({"prune"}), "Removed 1 file (7 B)");
  check_has(output_of({"prune", "--max-size", std::to_string(bytes())}), "Removed 0 files");
  output_of({"prune", "--max-size", std::to_string(bytes() - 1)});
  CHECK(files().size() == 2);
  CHECK_FALSE(fs::exists(entries[1]));
  const Setting cap("OCTILE_CACHE_MAX_SIZE", std::to_string(fs::file_size(entries[0])).c_str());
  output_of({"prune"});
  CHECK(files() == std::vector{entries[0]});
}

TEST_CASE_FIXTURE(CacheRig, "only Octile's own files are removed") {
  const fs::path entry = add();
  const std::string name = entry.filename().string();
  const std::string bytes = contents(entry);
  const Scratch outside;
  const std::string linked = outside.write(name, bytes);
  output_of({"export", "-o", (folder / "model.octb").string()});
  for (const std::string& foreign :
       Words{"notes.txt", "octave.oct", "a-b-0123.oct", "a-b-0123456789ABCDEF.oct", "a-b-c-0123456789abcdef.oct",
             "copy of " + name, name + ".bak", name + "b", ".editor.tmp", "." + name + ".tmp", "." + name + ".swp"})
    overwrite(folder / foreign, bytes);
  fs::create_directory(folder / "d-sm_80-0123456789abcdef.oct");
  overwrite(folder / "d-sm_80-0123456789abcdef.oct" / name, bytes);
  fs::create_symlink(linked, folder / "l-sm_80-0123456789abcdef.oct");
  fs::create_directory_symlink(outside.folder(), folder / "elsewhere");
  REQUIRE(mkfifo((folder / "p-sm_80-0123456789abcdef.oct").c_str(), 0600) == 0);
  const auto present = [&] {
    const std::vector<fs::path> all = files();
    return std::set(all.begin(), all.end());
  };
  std::set<fs::path> foreign = present();
  foreign.erase(entry);
  overwrite(folder / ("." + name + ".123-0123abcd.tmp"), "abandoned");
  for (const fs::path& path : files()) make_older(path, 60min);
  overwrite(folder / "emptied-sm_80-0123456789abcdef.oct", "");
  CHECK(listed().size() == 2);

  SUBCASE("by clear") { output_of({"clear"}); }
  SUBCASE("by prune") { output_of({"prune", "--max-size", "0"}); }
  SUBCASE("by eviction") {
    Run call = norm(1, 8);
    call.environment = {"OCTILE_CACHE_MAX_SIZE=0"};
    CHECK(run(call).status == 0);
  }
  CHECK(present() == foreign);
  CHECK(contents(linked) == bytes);
  CHECK(contents(folder / "d-sm_80-0123456789abcdef.oct" / name) == bytes);
}

TEST_CASE_FIXTURE(CacheRig, "the log names a library op's options") {
  Run call = norm(1, 256);
  call.options = {"--set", "format=fp8"};
  add(call);
  call.options.insert(call.options.end(), {"--set", "group_size=64"});
  call.environment = {"OCTILE_LOG=compiles"};
  check_has(run(call).err, "the cache has no entry (against its nearest, group_size is 64, not 128)\n");
  CHECK(run(call).err == "");
}

} // namespace octile::test
