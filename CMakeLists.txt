cmake_minimum_required(VERSION 3.25)
project(Octile VERSION 0.1.0 DESCRIPTION "A JIT generator of tile kernels for NVIDIA and AMD GPUs" LANGUAGES C CXX)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(OctileSettings)
include(OctileLLVM)

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

# Each folder is an object library that links only what it may use.
add_subdirectory(runtime)
add_subdirectory(simulator)
add_subdirectory(dialect)
add_subdirectory(codegen)
add_subdirectory(ops)

add_library(octile SHARED)
add_library(Octile::octile ALIAS octile)
target_link_libraries(octile
  PUBLIC octile_headers
  PRIVATE octile_runtime octile_simulator octile_layout octile_dialect octile_codegen octile_ops_host octile_ops_kernels)
# The build ID is part of the disk cache's key. LLVM's globals do not survive being unloaded, hence nodelete.
target_link_options(octile PRIVATE
  LINKER:--gc-sections LINKER:--exclude-libs,ALL LINKER:--as-needed LINKER:--build-id LINKER:-z,defs LINKER:-z,nodelete)

enable_testing()
add_subdirectory(tools)
add_subdirectory(examples)
add_subdirectory(bench)
add_subdirectory(tests)
