# A user's project in C alone.
cmake_minimum_required(VERSION 3.20)
project(User LANGUAGES C)
include(../get_octile.cmake)

add_executable(serve main.c)
target_link_libraries(serve PRIVATE Octile::runtime)

if(TARGET Octile::octile)
  octile_add_bundle(model MANIFEST model.json EMBED serve OUTPUT "out put/the \"mödel's\" ??=.octb")
  add_executable(jit main.c)
  target_link_libraries(jit PRIVATE Octile::octile)
endif()
