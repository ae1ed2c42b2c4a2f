add_executable(launch_time launch_time.cpp)
target_link_libraries(launch_time PRIVATE Octile::octile ${CMAKE_DL_LIBS})
