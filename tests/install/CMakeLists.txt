find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)

# The second file's constructor uses the first's StandIn, so their order matters.
add_library(octile_one_gpu_stand_in SHARED ../runtime/stand_ins/cuda.cpp one_gpu_stand_in.cpp)
target_include_directories(octile_one_gpu_stand_in PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_options(octile_one_gpu_stand_in PRIVATE ${stand_in_options})
set_target_properties(octile_one_gpu_stand_in PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/stand_in")

# The tests build the users' programs. These targets give clang-tidy their flags.
add_library(octile_users_programs OBJECT EXCLUDE_FROM_ALL
  c/main.c cxx/bundle.cpp cxx/jit.cpp cxx/kernels.cpp cxx/model.cpp cxx/serve.cpp ../../cmake/bundle_main.cpp)
target_link_libraries(octile_users_programs PRIVATE octile_headers)

set(environment "OCTILE_TEST_BUILD=${PROJECT_BINARY_DIR}" PYTHONDONTWRITEBYTECODE=1)
foreach(name libraries install bundle_arguments archive fetch_content)
  add_test(NAME ${name}_test COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py")
  set_tests_properties(${name}_test PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77)
endforeach()
# Both write the list of installed files into the build folder.
set_tests_properties(install_test archive_test PROPERTIES RESOURCE_LOCK install_manifest)
set_tests_properties(fetch_content_test PROPERTIES TIMEOUT 3600)
