cmake_minimum_required(VERSION 3.25)
project(Octile VERSION 0.1.0 DESCRIPTION "A JIT generator of tile kernels for NVIDIA and AMD GPUs" LANGUAGES C CXX)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(OctileSettings)
include(OctileLLVM)

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

# Each folder is an object library that links only what it may use.
foreach(room runtime simulator dialect codegen ops)
  if(EXISTS "${PROJECT_SOURCE_DIR}/${room}/CMakeLists.txt")
    add_subdirectory(${room})
  endif()
endforeach()

if(TARGET octile_codegen AND TARGET octile_simulator AND TARGET octile_ops_kernels)
  add_library(octile SHARED)
  add_library(Octile::octile ALIAS octile)
  target_link_libraries(octile
    PUBLIC octile_headers
    PRIVATE octile_runtime octile_simulator octile_layout octile_dialect octile_codegen octile_ops_host octile_ops_kernels)
  target_link_options(octile PRIVATE
    LINKER:--gc-sections LINKER:--exclude-libs,ALL LINKER:--as-needed LINKER:--build-id LINKER:-z,defs LINKER:-z,nodelete)
endif()

enable_testing()
foreach(room tools examples bench tests)
  if(EXISTS "${PROJECT_SOURCE_DIR}/${room}/CMakeLists.txt")
    add_subdirectory(${room})
  endif()
endforeach()
