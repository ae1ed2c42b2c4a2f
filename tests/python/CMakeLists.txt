foreach(name calls library dropin fp8_pass ranks transformers wheel)
  add_test(NAME python_${name}_test
    COMMAND "${Python_EXECUTABLE}" -m pytest -q -rs -p no:cacheprovider "${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py")
  set_tests_properties(python_${name}_test PROPERTIES ENVIRONMENT
    "PYTHONPATH=${PROJECT_BINARY_DIR}/python;PYTHONPYCACHEPREFIX=${CMAKE_CURRENT_BINARY_DIR}/bytecode;OMP_NUM_THREADS=1")
endforeach()
set_tests_properties(python_wheel_test PROPERTIES TIMEOUT 3600 SKIP_REGULAR_EXPRESSION "1 skipped")
