octile_add_test(command_test SOURCES command_test.cpp LINK octile_op_test_support nlohmann_json::nlohmann_json)
target_compile_definitions(command_test PRIVATE OCTILE_COMMAND="$<TARGET_FILE:octile_command>")
add_dependencies(command_test octile_command)

# Plain C99, so that the header is proved to be C.
add_executable(c_api_test c_api_test.c)
set_target_properties(c_api_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(c_api_test PRIVATE -pedantic)
target_link_libraries(c_api_test PRIVATE octile m Threads::Threads)
add_test(NAME c_api_test COMMAND c_api_test)
set_tests_properties(c_api_test PROPERTIES ENVIRONMENT "OCTILE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache")

# HIP and Triton bring an LLVM of their own into the process, so ours must stay hidden.
add_test(NAME exported_symbols_test COMMAND "${CMAKE_NM}" --dynamic --defined-only --demangle $<TARGET_FILE:octile>)
set_tests_properties(exported_symbols_test PROPERTIES
  PASS_REGULAR_EXPRESSION "octile_run" FAIL_REGULAR_EXPRESSION "llvm::|mlir::|lld::| LLVM")

add_executable(host_program host_program.cpp)
target_link_libraries(host_program PRIVATE octile_headers ${CMAKE_DL_LIBS})
octile_add_test(embedding_test SOURCES embedding_test.cpp LINK octile_op_test_support)
llvm_config(llvm_lib --libdir)
target_compile_definitions(embedding_test PRIVATE OCTILE_LIBRARY="$<TARGET_FILE:octile>"
  OCTILE_HOST_PROGRAM="$<TARGET_FILE:host_program>" OCTILE_SHARED_LLVM="${llvm_lib}/libLLVM.so")
add_dependencies(embedding_test octile host_program)
