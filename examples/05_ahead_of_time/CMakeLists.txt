# Lesson 5, concluded. In a project of your own, begin with find_package(Octile REQUIRED).

# The program links the small runtime, and carries its kernels inside it. An NVIDIA chip with no code of its own in the
# bundle takes the PTX of sm_80.
add_executable(05_ahead_of_time serve.cpp)
target_link_libraries(05_ahead_of_time PRIVATE Octile::runtime)
octile_add_bundle(05_kernels SOURCES kernels.cpp TARGETS sm_80 sm_90a gfx942 EMBED 05_ahead_of_time)

# The simulator is part of the whole library. So to try the same program with no GPU, link that.
add_executable(05_ahead_of_time_simulated serve.cpp)
target_link_libraries(05_ahead_of_time_simulated PRIVATE Octile::octile)
octile_add_bundle(05_simulated_kernels SOURCES kernels.cpp TARGETS sim:sm_90a sim:gfx942
  EMBED 05_ahead_of_time_simulated)
