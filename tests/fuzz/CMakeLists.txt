option(OCTILE_FUZZ "Build the libFuzzer program. CMAKE_CXX_FLAGS must have -fsanitize=fuzzer-no-link" OFF)
find_package(nlohmann_json REQUIRED)

add_library(octile_fuzz_readers OBJECT bundle.cpp entry.cpp safetensors.cpp signature.cpp
  ../../ops/no_library.cpp ../../tools/files.cpp ../../tools/safetensors.cpp)
target_link_libraries(octile_fuzz_readers PUBLIC octile_runtime_core PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(octile_fuzz_readers SYSTEM PRIVATE "${OCTILE_XXHASH_INCLUDE}")
target_compile_options(octile_fuzz_readers PRIVATE -O1)
set(readers octile_fuzz_readers octile_runtime_core octile_ops_host octile_fake_backend)

octile_add_test(fuzz_replay_test SOURCES replay_test.cpp LINK ${readers})
target_compile_definitions(fuzz_replay_test PRIVATE OCTILE_FINDINGS="${CMAKE_CURRENT_SOURCE_DIR}/findings")

# Without libFuzzer's main it is only compiled, which keeps it in step with the readers.
add_library(octile_fuzzer OBJECT fuzzer.cpp)
target_link_libraries(octile_fuzzer PRIVATE octile_runtime_core)
if(OCTILE_FUZZ)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE octile_fuzzer ${readers})
  # The shared ASan would have to come ahead of the C++ library, which libFuzzer puts first.
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer -static-libsan)
endif()
