octile_add_room(octile_simulator
  access_log.cpp amd.cpp backend.cpp builder.cpp cluster.cpp decode.cpp floating.cpp integer.cpp interpreter.cpp
  mbarriers.cpp memory.cpp nvidia.cpp nvidia_cluster.cpp ordering.cpp races.cpp registers.cpp)
target_link_libraries(octile_simulator PRIVATE Octile::LLVM)
