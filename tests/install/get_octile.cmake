# How the users' projects get Octile: from a git repository if they are given one, and otherwise installed.

if(NOT DEFINED REPOSITORY)
  find_package(Octile 0.1 REQUIRED)
  return()
endif()

function(describe_settings result)
  set(text)
  foreach(variable CMAKE_BUILD_TYPE CMAKE_C_FLAGS CMAKE_CXX_FLAGS CMAKE_CXX_STANDARD CMAKE_CXX_VISIBILITY_PRESET
                   CMAKE_EXPORT_COMPILE_COMMANDS CMAKE_MODULE_PATH CMAKE_POSITION_INDEPENDENT_CODE
                   CMAKE_RUNTIME_OUTPUT_DIRECTORY CPACK_GENERATOR)
    string(APPEND text "${variable}=${${variable}}\n")
  endforeach()
  foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES LINK_OPTIONS)
    get_directory_property(value ${property})
    string(APPEND text "${property}=${value}\n")
  endforeach()
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

describe_settings(before)
include(FetchContent)
FetchContent_Declare(Octile GIT_REPOSITORY "${REPOSITORY}" GIT_TAG main)
FetchContent_MakeAvailable(Octile)
describe_settings(after)
if(NOT after STREQUAL before)
  message(FATAL_ERROR "Octile changed this project's settings from\n${before}to\n${after}")
endif()
