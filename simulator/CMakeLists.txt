octile_add_room(octile_simulator
  amd.cpp backend.cpp builder.cpp decode.cpp floating.cpp integer.cpp interpreter.cpp memory.cpp nvidia.cpp races.cpp
  registers.cpp)
target_link_libraries(octile_simulator PRIVATE Octile::LLVM)
