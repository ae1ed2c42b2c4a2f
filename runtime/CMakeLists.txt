octile_add_room(octile_runtime
  array.cpp artifact_format.cpp artifact_validation.cpp device.cpp disk_cache.cpp dispatcher.cpp driver.cpp dtype.cpp
  elements.cpp gpu_backend.cpp overlap.cpp plan.cpp process.cpp refusals.cpp survey.cpp target.cpp tensor.cpp
  cuda/backend.cpp cuda/driver.cpp hip/backend.cpp hip/driver.cpp)

find_path(OCTILE_XXHASH_INCLUDE xxhash.h REQUIRED)
target_include_directories(octile_runtime SYSTEM PRIVATE "${OCTILE_XXHASH_INCLUDE}")
target_link_libraries(octile_runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
