# The package is laid out in python/ of the build folder, to be imported from there, and a wheel takes it from there.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

function(_octile_find_package_folder result name)
  execute_process(OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET COMMAND "${Python_EXECUTABLE}" -c
    "import importlib.util; print(importlib.util.find_spec('${name}').submodule_search_locations[0])")
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

_octile_find_package_folder(nanobind_ROOT nanobind)
_octile_find_package_folder(tvm_ffi_folder tvm_ffi)
find_path(OCTILE_DLPACK_INCLUDE dlpack/dlpack.h HINTS "${tvm_ffi_folder}/include")
find_package(nanobind CONFIG)
if(NOT nanobind_FOUND OR NOT OCTILE_DLPACK_INCLUDE)
  message(FATAL_ERROR "nanobind or dlpack.h is missing. Run: ${Python_EXECUTABLE} -m pip install nanobind apache-tvm-ffi")
endif()

set(package "${CMAKE_CURRENT_BINARY_DIR}/octile")
nanobind_add_module(octile_python NOMINSIZE NB_SUPPRESS_WARNINGS
  native/errors.cpp native/module.cpp native/outputs.cpp native/request.cpp native/tensors.cpp)
set_target_properties(octile_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "${package}")
target_include_directories(octile_python PRIVATE "${PROJECT_SOURCE_DIR}")
target_include_directories(octile_python SYSTEM PRIVATE "${OCTILE_DLPACK_INCLUDE}")
target_link_libraries(octile_python PRIVATE octile fmt::fmt-header-only)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" octile/*.py octile/*.pyi octile/py.typed)
foreach(source IN LISTS sources)
  configure_file("${source}" "${source}" COPYONLY)
endforeach()

add_custom_command(OUTPUT "${package}/ops.pyi"
  COMMAND Python::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/write_stub.py" "${package}"
  DEPENDS octile_python write_stub.py octile/_signatures.py octile/_table.py VERBATIM)
add_custom_target(octile_python_stub ALL DEPENDS "${package}/ops.pyi")

if(SKBUILD)
  # A wheel holds no links, so the library's file has the name that programs ask for.
  set_target_properties(octile PROPERTIES VERSION 0)
  set_target_properties(octile_python PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
  set_target_properties(octile_command PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
  install(TARGETS octile_python LIBRARY DESTINATION octile)
  install(TARGETS octile LIBRARY DESTINATION octile/lib NAMELINK_SKIP)
  install(TARGETS octile_command RUNTIME DESTINATION octile/bin)
  install(DIRECTORY octile DESTINATION . PATTERN __pycache__ EXCLUDE)
  install(FILES "${package}/ops.pyi" DESTINATION octile)
  install(FILES octile_command.py DESTINATION .)
endif()
