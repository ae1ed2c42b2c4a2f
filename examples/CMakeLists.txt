# Each example checks its own result, and so is a test: on the default device, and on the other vendor's FP8.
foreach(example demo 01_vector_add 02_softmax 03_fused_norm_fp8 04_delayed_scaling)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE Octile::octile)
  add_test(NAME example_${example} COMMAND ${example})
  add_test(NAME example_${example}_gfx942 COMMAND ${example} sim:gfx942)
  set_tests_properties(example_${example} example_${example}_gfx942 PROPERTIES
    ENVIRONMENT "OCTILE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache")
endforeach()
