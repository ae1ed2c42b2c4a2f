# Finds LLVM, MLIR and lld 22, and offers them as Octile::LLVM and Octile::MLIR.
#
# Distributions' own CMake targets point at the shared libLLVM, and at z3. Octile has to work beside another LLVM in
# one process, so it links the archives themselves and hides their symbols.

find_program(OCTILE_LLVM_CONFIG NAMES llvm-config-22 llvm-config HINTS /usr/lib/llvm-22/bin)
set(remedy "Install LLVM, MLIR and lld 22 with their static libraries, and name their prefix in CMAKE_PREFIX_PATH. "
           "On Debian 12, ./dev build installs them. For the runtime alone, set OCTILE_RUNTIME_ONLY=ON.")
if(NOT OCTILE_LLVM_CONFIG)
  message(FATAL_ERROR "llvm-config was not found. " ${remedy})
endif()

function(_octile_llvm_config result)
  execute_process(COMMAND "${OCTILE_LLVM_CONFIG}" ${ARGN} OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  set(${result} "${output}" PARENT_SCOPE)
endfunction()

_octile_llvm_config(llvm_version --version)
if(NOT llvm_version MATCHES "^22\\.")
  message(FATAL_ERROR "${OCTILE_LLVM_CONFIG} is LLVM ${llvm_version}. " ${remedy})
endif()
_octile_llvm_config(OCTILE_LLVM_BIN --bindir)
_octile_llvm_config(OCTILE_LLVM_INCLUDE --includedir)
_octile_llvm_config(OCTILE_LLVM_LIB --libdir)

foreach(needed libLLVMCore.a libLLVMNVPTXCodeGen.a libLLVMAMDGPUCodeGen.a libMLIRIR.a liblldELF.a)
  if(NOT EXISTS "${OCTILE_LLVM_LIB}/${needed}")
    message(FATAL_ERROR "${OCTILE_LLVM_LIB}/${needed} is missing. " ${remedy})
  endif()
endforeach()

find_package(ZLIB REQUIRED)
find_library(OCTILE_ZSTD_STATIC NAMES libzstd.a zstd REQUIRED)

# The linker takes only the members that are used, and lld needs the archives in no particular order.
add_link_options(-fuse-ld=lld "-B${OCTILE_LLVM_BIN}")
file(GLOB llvm_archives "${OCTILE_LLVM_LIB}/libLLVM*.a" "${OCTILE_LLVM_LIB}/libPolly*.a")
file(GLOB mlir_archives "${OCTILE_LLVM_LIB}/libMLIR*.a")

add_library(Octile::LLVM INTERFACE IMPORTED)
target_include_directories(Octile::LLVM INTERFACE "${OCTILE_LLVM_INCLUDE}")
target_link_libraries(Octile::LLVM INTERFACE
  "${OCTILE_LLVM_LIB}/liblldELF.a" "${OCTILE_LLVM_LIB}/liblldCommon.a" ${llvm_archives} ZLIB::ZLIB "${OCTILE_ZSTD_STATIC}"
  ${CMAKE_DL_LIBS})
target_link_options(Octile::LLVM INTERFACE LINKER:--gc-sections)

add_library(Octile::MLIR INTERFACE IMPORTED)
target_link_libraries(Octile::MLIR INTERFACE ${mlir_archives} Octile::LLVM)
