# Problems, their reference, and running them on a device.
find_package(Threads REQUIRED)
add_library(octile_attention_test_runs STATIC problem.cpp reference.cpp run.cpp)
target_link_libraries(octile_attention_test_runs PUBLIC octile_op_test_runs Threads::Threads)

# Most of their time is spent compiling, so suites that use the same kernels share a program.
octile_add_test(attention_test SOURCES bounds_test.cpp decode_test.cpp faults_test.cpp fp8_test.cpp passes_test.cpp
  schedules_test.cpp sizes_test.cpp
  LINK octile_attention_test_runs ${CMAKE_DL_LIBS})
octile_add_test(attention_custom_test SOURCES custom_test.cpp LINK octile_attention_test_runs)

foreach(name assembly spills)
  octile_add_test(attention_${name}_test SOURCES ${name}_test.cpp LINK octile_attention_test_runs)
  target_compile_definitions(attention_${name}_test PRIVATE OCTILE_LLVM_BIN="${OCTILE_LLVM_BIN}")
endforeach()
target_sources(attention_spills_test PRIVATE fp8_spills_test.cpp)

# With the slow cases it runs every schedule on every target, which under the sanitizers would take many hours.
set_tests_properties(attention_test PROPERTIES TIMEOUT 7200)
if(CMAKE_BUILD_TYPE STREQUAL "Sanitize")
  set_tests_properties(attention_test PROPERTIES ENVIRONMENT OCTILE_TEST_FULL=0)
endif()
