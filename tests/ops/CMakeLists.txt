# The f64 reference, and running a process; tests/tools uses them too.
add_library(octile_op_test_support STATIC reference.cpp process.cpp)
target_include_directories(octile_op_test_support PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(octile_op_test_support PUBLIC octile_headers fmt::fmt-header-only)

octile_add_test(ops_test
  SOURCES accuracy_test.cpp arguments_test.cpp buffer.cpp edges_test.cpp fused_run.cpp launch_test.cpp layouts_test.cpp
          reference_test.cpp
  LINK octile octile_op_test_support octile_test_allocations ${CMAKE_DL_LIBS})

octile_add_test(ops_host_test SOURCES refusals_test.cpp request_test.cpp sample_call.cpp typed_test.cpp
  LINK octile octile_test_allocations)

octile_add_test(ops_assembly_test SOURCES assembly_test.cpp LINK octile octile_op_test_support)
target_compile_definitions(ops_assembly_test PRIVATE OCTILE_LLVM_BIN="${OCTILE_LLVM_BIN}")
