# A user's project in C++ alone.
cmake_minimum_required(VERSION 3.20)
project(User LANGUAGES CXX)
include(../get_octile.cmake)

add_library(kernels STATIC kernels.cpp)
target_link_libraries(kernels PUBLIC Octile::octile)

add_executable(jit jit.cpp)
target_link_libraries(jit PRIVATE kernels)

add_library(model STATIC model.cpp)
target_link_libraries(model PRIVATE Octile::runtime)
add_executable(serve serve.cpp)
target_link_libraries(serve PRIVATE model)

octile_add_bundle(own TARGETS sm_90a gfx942 KERNELS ../c/copy.mlir SOURCES bundle.cpp LINK kernels EMBED model)
