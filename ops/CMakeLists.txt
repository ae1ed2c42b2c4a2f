# The host half: the op table, argument checks, typed calls and the C API. Only trace.cpp needs the compiler.
octile_add_room(octile_ops_host
  host/c_api.cpp
  host/check.cpp
  host/fused_rms_fp8_group_quant.cpp
  host/request.cpp
  host/rows.cpp
  host/table.cpp
  host/trace.cpp)

add_subdirectory(kernels)
