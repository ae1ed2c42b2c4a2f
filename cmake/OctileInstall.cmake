# What `cmake --install` and CPack deliver. No installed file holds the prefix, so the tree can be moved.
#
# The components are `runtime`, `development` (what builds a program against the runtime) and `compiler` (the rest).

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/Octile")
set(staging "${PROJECT_BINARY_DIR}/package")

function(_octile_install_pkg_config name library description component)
  set(here "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig")
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY "${here}" OUTPUT_VARIABLE to_include)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_BINDIR BASE_DIRECTORY "${here}" OUTPUT_VARIABLE to_bin)
  configure_file(cmake/octile.pc.in "${staging}/${name}.pc" @ONLY)
  install(FILES "${staging}/${name}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" COMPONENT ${component})
endfunction()

set_target_properties(octile_headers PROPERTIES EXPORT_NAME headers)
install(TARGETS octile_runtime octile_headers EXPORT OctileRuntime
  LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
  INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES LICENSE NOTICE DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/octile" COMPONENT runtime)

write_basic_package_version_file("${staging}/OctileConfigVersion.cmake" COMPATIBILITY SameMajorVersion)
install(FILES cmake/OctileConfig.cmake "${staging}/OctileConfigVersion.cmake" cmake/OctileBundle.cmake
  DESTINATION "${package_dir}" COMPONENT development)
install(EXPORT OctileRuntime NAMESPACE Octile:: DESTINATION "${package_dir}" COMPONENT development)
install(DIRECTORY include/octile TYPE INCLUDE COMPONENT development)
_octile_install_pkg_config(octile-runtime octile_runtime "Launches Octile's kernels from bundles" development)

if(NOT OCTILE_RUNTIME_ONLY)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY "${CMAKE_INSTALL_FULL_BINDIR}" OUTPUT_VARIABLE to_lib)
  set_target_properties(octile_command PROPERTIES EXPORT_NAME command)
  set_property(TARGET octile_command APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${to_lib}")
  install(TARGETS octile octile_command EXPORT OctileCompiler LIBRARY COMPONENT compiler RUNTIME COMPONENT compiler)
  install(EXPORT OctileCompiler NAMESPACE Octile:: DESTINATION "${package_dir}" COMPONENT compiler)
  install(FILES cmake/OctileEmbed.cmake cmake/bundle_main.cpp DESTINATION "${package_dir}" COMPONENT compiler)
  _octile_install_pkg_config(octile octile "${PROJECT_DESCRIPTION}" compiler)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_PACKAGE_NAME octile)
  if(OCTILE_RUNTIME_ONLY)
    set(CPACK_PACKAGE_NAME octile-runtime)
  endif()
  set(CPACK_PACKAGE_FILE_NAME "${CPACK_PACKAGE_NAME}-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
  set(CPACK_GENERATOR TGZ)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "/\\.git/" "^${PROJECT_SOURCE_DIR}/build(-[^/]*)?/")
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()
