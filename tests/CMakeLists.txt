find_package(doctest REQUIRED)

add_library(octile_test_main OBJECT main.cpp)
target_link_libraries(octile_test_main PUBLIC doctest::doctest octile_headers fmt::fmt-header-only)
target_include_directories(octile_test_main PUBLIC "${PROJECT_SOURCE_DIR}")

add_library(octile_test_allocations OBJECT allocations.cpp)
target_include_directories(octile_test_allocations PUBLIC "${PROJECT_SOURCE_DIR}")

# A doctest program, run by CTest with a disk cache of its own.
function(octile_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE octile_test_main ${arg_LINK})
  target_compile_options(${name} PRIVATE -O1)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

# Like the real drivers, the stand-ins are called through pointers whose handle types are void*.
set(stand_in_options -O1 $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)

add_subdirectory(runtime)
add_subdirectory(fuzz)
if(OCTILE_RUNTIME_ONLY)
  return()
endif()

foreach(suite simulator layout lit language ops attention tools aot cache install)
  add_subdirectory(${suite})
endforeach()
if(OCTILE_PYTHON)
  add_subdirectory(python)
endif()
