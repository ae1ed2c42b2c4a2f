cmake_minimum_required(VERSION 3.25)
project(Octile VERSION 0.1.0 DESCRIPTION "A JIT generator of tile kernels for NVIDIA and AMD GPUs" LANGUAGES C CXX)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(OctileSettings)
include(OctileLLVM)
include(OctileBundle)

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

# Each folder is an object library that links only what it may use.
add_subdirectory(runtime)
add_subdirectory(simulator)
add_subdirectory(dialect)
add_subdirectory(codegen)
add_subdirectory(ops)
add_subdirectory(aot)

# Each library is whole by itself, so a program links one or the other.
add_library(octile SHARED ops/trace.cpp)
add_library(Octile::octile ALIAS octile)
target_link_libraries(octile PRIVATE octile_simulator octile_layout octile_dialect octile_codegen octile_ops_kernels octile_aot)

add_library(octile_runtime SHARED ops/no_library.cpp runtime/no_simulator.cpp)
add_library(Octile::runtime ALIAS octile_runtime)

foreach(library octile octile_runtime)
  target_link_libraries(${library} PUBLIC octile_headers PRIVATE octile_runtime_core octile_ops_host)
  # The build ID is part of the disk cache's key. Neither LLVM's globals nor loaded kernels survive being unloaded, hence
  # nodelete.
  target_link_options(${library} PRIVATE
    LINKER:--gc-sections LINKER:--exclude-libs,ALL LINKER:--as-needed LINKER:--build-id LINKER:-z,defs LINKER:-z,nodelete)
endforeach()

enable_testing()
add_subdirectory(tools)
add_subdirectory(examples)
add_subdirectory(bench)
add_subdirectory(tests)
