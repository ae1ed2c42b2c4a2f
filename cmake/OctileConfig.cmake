# find_package(Octile [VERSION] [COMPONENTS runtime compiler])
#
# The runtime is Octile::runtime. The compiler, if it was installed, is Octile::octile, Octile::command and
# octile_add_bundle.

if(CMAKE_VERSION VERSION_LESS 3.20)
  set(Octile_FOUND FALSE)
  set(Octile_NOT_FOUND_MESSAGE "Octile needs CMake 3.20 or later, and this is ${CMAKE_VERSION}.")
  return()
endif()

set(Octile_runtime_FOUND TRUE)
set(Octile_compiler_FOUND FALSE)
if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/OctileCompiler.cmake")
  set(Octile_compiler_FOUND TRUE)
endif()

foreach(_octile_component IN LISTS Octile_FIND_COMPONENTS)
  if(Octile_FIND_REQUIRED_${_octile_component} AND NOT Octile_${_octile_component}_FOUND)
    set(Octile_FOUND FALSE)
    set(Octile_NOT_FOUND_MESSAGE
      "This Octile has no component '${_octile_component}'. A whole installation has runtime and compiler.")
    return()
  endif()
endforeach()

include("${CMAKE_CURRENT_LIST_DIR}/OctileRuntime.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/OctileCompiler.cmake" OPTIONAL)
include("${CMAKE_CURRENT_LIST_DIR}/OctileBundle.cmake")
