# Ahead of time: from signatures and kernels to a bundle.
octile_add_room(octile_aot builder.cpp compile.cpp kernel_variants.cpp manifest.cpp op_variants.cpp ptxas.cpp
  resources.cpp)
target_link_libraries(octile_aot PRIVATE nlohmann_json::nlohmann_json Octile::LLVM)
