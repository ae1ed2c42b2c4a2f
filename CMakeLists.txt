cmake_minimum_required(VERSION 3.25)

# A wheel is built as ./dev builds, with LLVM's own clang, unless CXX is set.
if(SKBUILD AND NOT DEFINED ENV{CXX})
  find_program(CMAKE_CXX_COMPILER NAMES clang++-22 clang++ c++)
endif()

project(Octile VERSION 0.1.0 DESCRIPTION "A JIT generator of tile kernels for NVIDIA and AMD GPUs" LANGUAGES C CXX)

option(OCTILE_RUNTIME_ONLY "Build only liboctile_runtime, which needs no LLVM" OFF)
option(OCTILE_BUILD_TESTS "Build Octile's tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(OCTILE_INSTALL "Include Octile in cmake --install" ${PROJECT_IS_TOP_LEVEL})
option(OCTILE_PYTHON "Build the Python package, for the interpreter in Python_EXECUTABLE" OFF)

include(cmake/OctileSettings.cmake)
include(cmake/OctileBundle.cmake)
if(NOT OCTILE_RUNTIME_ONLY)
  include(cmake/OctileLLVM.cmake)
  if(NOT TARGET nlohmann_json::nlohmann_json)
    find_package(nlohmann_json REQUIRED)
  endif()
endif()
if(NOT TARGET fmt::fmt-header-only)
  find_package(fmt REQUIRED)
endif()
find_package(Threads REQUIRED)

configure_file(cmake/exports.map.in exports.map @ONLY)

# Each library is whole by itself, so a program links one or the other.
function(_octile_add_library name alias)
  add_library(${name} SHARED ${ARGN})
  add_library(Octile::${alias} ALIAS ${name})
  set(exports "${PROJECT_BINARY_DIR}/exports.map")
  set_target_properties(${name} PROPERTIES
    EXPORT_NAME ${alias} VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS "${exports}")
  target_link_libraries(${name} PUBLIC octile_headers PRIVATE octile_runtime_core octile_ops_host)
  # The build ID is part of the disk cache's key. Neither LLVM's globals nor loaded kernels survive being unloaded, hence
  # nodelete. runtime/no_destructors.cpp explains the wraps.
  target_link_options(${name} PRIVATE "LINKER:--version-script=${exports}"
    LINKER:--gc-sections LINKER:--exclude-libs,ALL LINKER:--as-needed LINKER:--build-id LINKER:-z,defs LINKER:-z,nodelete
    LINKER:--wrap=__cxa_atexit LINKER:--wrap=__cxa_thread_atexit)
endfunction()

# Each folder is an object library that links only what it may use.
add_subdirectory(runtime)
add_subdirectory(ops)
_octile_add_library(octile_runtime runtime ops/no_library.cpp runtime/no_simulator.cpp)

if(NOT OCTILE_RUNTIME_ONLY)
  add_subdirectory(simulator)
  add_subdirectory(dialect)
  add_subdirectory(codegen)
  add_subdirectory(aot)
  _octile_add_library(octile octile ops/custom_attention.cpp ops/trace.cpp)
  target_link_libraries(octile PRIVATE
    octile_simulator octile_layout octile_dialect octile_codegen octile_expansions octile_ops_kernels octile_aot)
  add_subdirectory(tools)
  if(OCTILE_PYTHON)
    add_subdirectory(python)
  endif()
endif()

if(OCTILE_INSTALL)
  include(cmake/OctileInstall.cmake)
endif()

if(OCTILE_BUILD_TESTS)
  enable_testing()
  if(NOT OCTILE_RUNTIME_ONLY)
    add_subdirectory(examples)
    add_subdirectory(bench)
  endif()
  add_subdirectory(tests)
endif()
