# It is preloaded ahead of any sanitizer's runtime, so it must need none.
add_library(octile_io_faults MODULE io_faults.cpp)
target_compile_options(octile_io_faults PRIVATE -O1 -U_FORTIFY_SOURCE -fno-sanitize=all)
target_link_libraries(octile_io_faults PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(octile_io_faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

octile_add_test(cache_command_test
  SOURCES commands_test.cpp export_test.cpp faults_test.cpp resources_test.cpp ../tools/command.cpp
  LINK octile octile_op_test_support nlohmann_json::nlohmann_json)
target_compile_definitions(cache_command_test PRIVATE OCTILE_COMMAND="$<TARGET_FILE:octile_command>"
  OCTILE_LIBRARY="$<TARGET_SONAME_FILE:octile>" OCTILE_IO_FAULTS="$<TARGET_FILE:octile_io_faults>"
  OCTILE_STAND_IN="$<TARGET_FILE_DIR:octile_graph_stand_in>")
add_dependencies(cache_command_test octile_command octile_io_faults octile_graph_stand_in)
