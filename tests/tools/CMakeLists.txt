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
